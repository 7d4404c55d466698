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
from contract_guard.policy.passkeys import PREFIX, Passkey

SCHEMA = f"{FOLDER}/policy.schema.json"


def policy_files(
    project_dir: Path,
    approvers: Sequence[str],
    targets: Targets | None = None,
    teams: Sequence[str] = (),
) -> dict[Path, str]:
    """Each approver is given as `NAME=PUBLIC_KEY_FILE`, or as `NAME=` and a passkey's line."""
    own = find_policy_file(project_dir / FOLDER)
    files = {project_dir / SCHEMA: read(package_root() / SCHEMA)}
    if own and not (approvers or targets):
        return files
    text = read(own or package_root() / FILE)
    for name, key in map(_entry, approvers):
        text = _with_key(text, name, key, teams)
    if targets:
        text = with_sandboxes(text, targets)
    parse_policy(text, FILE)
    return files | {own or project_dir / FILE: text}


def _with_key(text: str, name: str, key: str, teams: Sequence[str]) -> str:
    approvers, is_passkey = parse_policy(text, FILE).approvers, key.startswith(PREFIX)
    known = next((a for a in approvers if a.name.lower() == name.lower()), None)
    if known and teams and {*teams} != {*known.teams}:
        raise error(f"{name} is already an approver, with other teams.", f"Edit {FILE}.")
    if known and key in known.all_keys:
        return text
    if known and known.key and not is_passkey:
        raise error(f"{name} is already an approver, with another key.", f"Edit {FILE}.")

    def add(policy: Any) -> None:
        if not policy.get("approvers"):
            policy["approvers"] = []
        own: dict[str, object] = {"passkeys": [key]} if is_passkey else {"key": key}
        if not known:
            entry = {"name": name, **own, **({"teams": teams} if teams else {})}
            policy["approvers"].append(yaml_editor.styled(entry))
        elif is_passkey and known.passkeys:
            policy["approvers"][approvers.index(known)]["passkeys"].append(key)
        else:
            policy["approvers"][approvers.index(known)].update(yaml_editor.styled(own))

    return yaml_editor.edited(text, FILE, add)


def _entry(given: str) -> tuple[str, str]:
    name, _, file = given.partition("=")
    if not (name.strip() and file):
        raise error(f"--approver is {quoted(given)}.", "Write it as NAME=PUBLIC_KEY_FILE.")
    try:
        if file.startswith(PREFIX):
            return name.strip(), str(Passkey.parse(file))
        return name.strip(), public_key(yaml_tree.read_text(Path(file).expanduser(), file))
    except ValueError as problem:
        raise error(f"Cannot use {file}: {problem}.", "Nothing was changed.") from None
