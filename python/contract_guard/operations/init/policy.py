"""The policy files that `init` writes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contract_guard.contracts.files import FOLDER
from contract_guard.core import yaml_editor, yaml_tree
from contract_guard.core.bundled import package_root
from contract_guard.core.errors import error
from contract_guard.core.text import quoted
from contract_guard.operations.init.layout import read
from contract_guard.operations.init.sandboxes import Targets, with_sandboxes
from contract_guard.policy.files import FILE, find_policy_file, parse_policy
from contract_guard.policy.model import public_key

SCHEMA = f"{FOLDER}/policy.schema.json"


def policy_files(
    project_dir: Path, approvers: Sequence[str], targets: Targets | None = None
) -> dict[Path, str]:
    """Each approver is given as `NAME=PUBLIC_KEY_FILE`."""
    own = find_policy_file(project_dir / FOLDER)
    files = {project_dir / SCHEMA: read(package_root() / SCHEMA)}
    if own and not (approvers or targets):
        return files
    text = read(own or package_root() / FILE)
    entries = list(map(_entry, approvers))
    known = {approver.name.lower(): approver.key for approver in parse_policy(text, FILE).approvers}
    added = []
    for name, key in entries:
        if name.lower() not in known:
            added.append(yaml_editor.styled({"name": name, "key": key}))
        if known.setdefault(name.lower(), key) != key:
            raise error(f"{name} is already an approver, with another key.", f"Edit {FILE}.")

    def add(policy: Any) -> None:
        if not policy.get("approvers"):
            policy["approvers"] = []
        policy["approvers"] += added

    if entries:
        text = yaml_editor.edited(text, FILE, add)
    if targets:
        text = with_sandboxes(text, targets)
    parse_policy(text, FILE)
    return files | {own or project_dir / FILE: text}


def _entry(given: str) -> tuple[str, str]:
    name, _, file = given.partition("=")
    if not (name.strip() and file):
        raise error(f"--approver is {quoted(given)}.", "Write it as NAME=PUBLIC_KEY_FILE.")
    try:
        return name.strip(), public_key(yaml_tree.read_text(Path(file).expanduser(), file))
    except ValueError as problem:
        raise error(f"Cannot use {file}: {problem}.", "Nothing was changed.") from None
