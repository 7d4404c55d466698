"""The policy files that `init` writes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contract_guard.contracts.files import FOLDER
from contract_guard.core import yaml_tree
from contract_guard.core.errors import error
from contract_guard.core.text import quoted
from contract_guard.interfaces.cli import yaml_edit
from contract_guard.interfaces.cli.bundled import package_root
from contract_guard.policy.files import FILE, find_policy_file, parse_policy
from contract_guard.policy.model import public_key

SCHEMA = f"{FOLDER}/policy.schema.json"


def policy_files(project_dir: Path, approvers: Sequence[str]) -> dict[Path, str]:
    """Each approver is given as `NAME=PUBLIC_KEY_FILE`."""
    own = find_policy_file(project_dir / FOLDER)
    files = {project_dir / SCHEMA: (package_root() / SCHEMA).read_text(encoding="utf-8")}
    if own and not approvers:
        return files
    text = yaml_tree.read_text(own or package_root() / FILE, FILE)
    entries = list(map(_entry, approvers))
    known = {approver.name.lower(): approver.key for approver in parse_policy(text, FILE).approvers}
    added = []
    for name, key in entries:
        added += [{"name": name, "key": key}] * (name.lower() not in known)
        if known.setdefault(name.lower(), key) != key:
            raise error(f"{name} is already an approver, with another key.", f"Edit {FILE}.")

    def add(policy: Any) -> None:
        if not policy.get("approvers"):
            policy["approvers"] = []
        policy["approvers"] += added

    if entries:
        text = yaml_edit.edited(text, FILE, add)
        parse_policy(text, FILE)
    return files | {own or project_dir / FILE: text}


def _entry(given: str) -> tuple[str, str]:
    name, _, file = given.partition("=")
    if not (name.strip() and file):
        raise error(f"--approver is {quoted(given)}.", "Write it as NAME=PUBLIC_KEY_FILE.")
    try:
        return name.strip(), public_key(yaml_tree.read_text(Path(file).expanduser(), file))
    except ValueError as problem:
        cause, _, hint = str(problem).partition(". ")
        raise error(f"Cannot use {file}: {cause}.", f"{hint}.") from None
