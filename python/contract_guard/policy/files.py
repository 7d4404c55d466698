"""Reads `contracts/policy.yml`, and says how one policy differs from another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from contract_guard.contracts.files import FOLDER
from contract_guard.core import yaml_tree
from contract_guard.core.decisions import Difference, Direction
from contract_guard.core.digests import canonical
from contract_guard.core.errors import GuardError, Location, Problem, error, suggest
from contract_guard.core.text import quoted
from contract_guard.core.yaml_tree import Node
from contract_guard.manifest.project import Asset, Project
from contract_guard.policy.model import Policy
from contract_guard.policy.passkeys import Passkey

FILE = f"{FOLDER}/policy.yml"
_NAMES = ("policy.yml", "policy.yaml")
_SEE = "See policy.schema.json or docs/policy.md."


def is_policy_file(path: Path) -> bool:
    return path.name.lower() in _NAMES


def find_policy_file(folder: Path) -> Path | None:
    found = sorted(filter(is_policy_file, folder.iterdir())) if folder.is_dir() else []
    if len(found) > 1:
        raise error(f"There are two policies: {found[0].name} and {found[1].name}.", "Keep one.")
    return next(iter(found), None)


def load_policy(project_dir: Path) -> Policy:
    """The defaults, if the project has no policy."""
    path = find_policy_file(project_dir / FOLDER)
    return read_policy(path, f"{FOLDER}/{path.name}") if path else Policy()


def read_policy(path: Path, file: str) -> Policy:
    return parse_policy(yaml_tree.read_text(path, file), file)


def parse_policy(text: str, file: str) -> Policy:
    if all(line.strip()[:1] in "#" or line.strip() == "---" for line in text.splitlines()):
        return Policy()
    root = yaml_tree.parse(text, file)
    root.mapping()
    try:
        return Policy.model_validate(_plain(root))
    except ValidationError as failure:
        raise GuardError(*(_problem(root, each) for each in failure.errors())) from None


def _plain(node: Node) -> Any:
    """A key without a value has its default."""
    if isinstance(node.value, list):
        return list(map(_plain, node.value))
    if not isinstance(node.value, dict):
        return node.value
    if len({key.lower() for key in node.value}) < len(node.value):
        raise node.error(f"{node.key} has a key twice.", "Remove one of them.")
    return {k.lower(): _plain(entry) for k, entry in node.value.items() if entry.value is not None}


def _problem(root: Node, detail: Any) -> Problem:
    node, section = root, json_schema()
    for step in detail["loc"]:
        known = section.get("properties", {})
        section = section.get("items", {}) if isinstance(step, int) else known.get(step, {})
        section = json_schema()["$defs"].get(section.get("$ref", "").split("/")[-1], section)
        if isinstance(node.value, dict):
            node = {key.lower(): entry for key, entry in node.value.items()}.get(step, node)
        elif isinstance(node.value, list) and isinstance(step, int):
            node = node.value[step]
    name = "the policy" if node is root else node.key
    if detail["type"] == "extra_forbidden":
        key = detail["loc"][-1]
        return Problem(f"Unknown key {quoted(key)}.", suggest(key, known), node.location)
    if detail["type"] == "missing":
        key = detail["loc"][-1]
        return Problem(f"'{key}' is missing from {name}.", f"Add `{key}:`.", node.location)
    if detail["type"] == "value_error":
        cause, _, hint = str(detail["ctx"]["error"]).partition(". ")
        return Problem(f"In {name}, {cause}.", f"{hint}.", node.location)
    demand = {"tuple_type": "should be a list", "model_type": "should be a mapping"}.get(
        detail["type"], detail["msg"].removeprefix("Input ").removeprefix("String ")
    )
    return Problem(f"{name[0].upper()}{name[1:]} {demand}.", _SEE, node.location)


@cache
def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Policy.model_json_schema()}


def as_plain(policy: Policy) -> dict[str, Any]:
    return policy.model_dump(mode="json", exclude_defaults=True)


def compare(old: Policy, new: Policy) -> Iterator[Difference]:
    """Any edit counts as loosening: a stricter policy can shut the owners out."""
    was, now = (dict(_settings(policy.model_dump(mode="json"))) for policy in (old, new))
    for name in {**was, **now}:
        if was.get(name) != now.get(name):
            before, after = (side.get(name, "none") for side in (was, now))
            where = Location(FILE, 1)
            yield Difference("policy.edited", Direction.LOOSENED, before, after, name, where)


def _settings(plain: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in plain.items():
        if key in ("approvers", "webhooks"):
            yield from ((f"{key}.{entry['name']}", _spelled(_short(entry))) for entry in value)
        elif isinstance(value, dict):
            yield from ((f"{key}.{name}", _spelled(part)) for name, part in value.items())
        else:
            yield key, _spelled(value)


def _short(entry: dict[str, Any]) -> dict[str, Any]:
    """Passkeys by their fingerprints, which whoever signs the edit is to compare."""
    rest = {name: value for name, value in entry.items() if name != "passkeys"}
    if "key" in rest and rest["key"] is None:
        del rest["key"]
    own = [f"{p.fingerprint} at {p.origin}" for p in map(Passkey.parse, entry.get("passkeys", ()))]
    return rest | ({"passkeys": own} if own else {})


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else canonical(value)


def covered_by(project: Project, *policies: Policy) -> Callable[[Asset], bool]:
    """Whether `dbt_contracts` makes a model's dbt YAML its contract."""
    settings = [
        p.dbt_contracts for p in policies if p.dbt_contracts.folders or p.dbt_contracts.tags
    ]
    return lambda asset: any(
        each.covers(project.folder_of(asset), asset.node.get("tags") or ()) for each in settings
    )
