"""Makes the targets other than production sandboxes, in the text of a policy."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contract_guard.core import yaml_editor
from contract_guard.core.decisions import Mode
from contract_guard.core.errors import error, suggest
from contract_guard.core.text import listed, quoted
from contract_guard.policy.files import FILE, parse_policy

Output = Mapping[str, str]
_PLACE_KEYS = (
    ("type",),
    ("host", "account"),
    ("port",),
    ("path",),
    ("database", "dbname", "catalog", "project"),
    ("schema", "dataset"),
)


@dataclass(frozen=True)
class Targets:
    production: str
    sandboxes: Sequence[str]
    aliases: Sequence[str]
    """Those that build in production's schema, and so could create its ledger."""

    @classmethod
    def of(cls, production: str, outputs: Sequence[Output], project_dir: Path) -> Targets:
        places = {output["name"]: _place(output, project_dir) for output in outputs}
        if not places:
            raise error(
                "--production needs the project's profile, which cannot be read.",
                "Check it with `dbt debug`, or pass --profiles-dir. Nothing was changed.",
            )
        if production not in places:
            cause = f"The profile has no target {quoted(production)}, only {listed(places, 20)}."
            raise error(cause, f"{suggest(production, places, 'Name one.')} Nothing was changed.")
        others = [name for name in places if name != production]
        aliases = [name for name in others if places[name] == places[production]]
        return cls(production, [name for name in others if name not in aliases], aliases)


def with_sandboxes(text: str, targets: Targets) -> str:
    """The user's own entries stay, and win, unless one makes production a sandbox."""
    guarded = [targets.production, *targets.aliases]
    policy = parse_policy(text, FILE)
    wrong = [
        number
        for number, rule in enumerate(policy.modes)
        if rule.target in guarded and rule.folder is None and rule.mode is Mode.SANDBOX
    ]
    rules = tuple(rule for number, rule in enumerate(policy.modes) if number not in wrong)
    rest = policy.model_copy(update={"modes": rules})
    named = {rule.target for rule in rules if rule.folder is None}
    added = [(name, Mode.ENFORCE) for name in guarded if rest.mode_for(name) is Mode.SANDBOX]
    added += [(name, Mode.SANDBOX) for name in targets.sandboxes if name not in named]
    # The last entry that applies wins, so an entry for every target must come before these.
    blanket = [n + 1 for n, rule in enumerate(rules) if not (rule.target or rule.folder)]

    def edit(document: Any) -> None:
        key = next((own for own in document if str(own).lower() == "modes"), "modes")
        if key not in document and "mode" in document:
            # After it, the list would come between the next key and that key's comment.
            document.insert(list(document).index("mode"), key, None)
        if not document.get(key):
            document[key] = []
        for number in reversed(wrong):
            yaml_editor.remove(document[key], number)
        for name, mode in reversed(added):
            entry = yaml_editor.styled({"target": name, "mode": str(mode)})
            entry.fa.set_flow_style()
            document[key].insert(max(blanket, default=0), entry)

    return yaml_editor.edited(text, FILE, edit) if wrong or added else text


def _place(output: Output, project_dir: Path) -> list[str]:
    """Where a target keeps its ledger."""
    own = dict(output)
    if "path" in own:  # A database in a file needs to name neither itself nor its schema.
        path = os.path.realpath(project_dir / own["path"])
        own = {"schema": "main", **own, "path": path, "database": ""}
    return [next((own[key].lower() for key in keys if key in own), "") for keys in _PLACE_KEYS]
