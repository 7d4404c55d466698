"""What running a model's query does not show."""

from __future__ import annotations

from collections.abc import Collection

from contract_guard.graph import config_uses, hooks
from contract_guard.graph.code import HOOKS
from contract_guard.graph.project import Asset
from contract_guard.workflows.merge import Merge

_PLAIN = ("table", "view", "incremental")


def of_change(old: Asset, new: Asset, parts: Collection[str]) -> str | None:
    """Why equal queries would not mean equal rows, where these parts of the code differ."""
    if old.is_python or new.is_python:
        return f"{new.name} is a Python model, which only a build can run"
    if any(part.startswith(HOOKS) for part in parts):
        return f"a hook or the sql_header of {new.name} changed, and only a build runs those"
    if "config" not in parts or new.kind == "seed":
        return None
    if old.materialized not in _PLAIN or new.materialized not in _PLAIN:
        return f"the config of {new.name} changed how it is stored"
    merges = [Merge(asset) for asset in (old, new) if asset.materialized == "incremental"]
    is_same = merges[0].method == merges[-1].method if merges else True
    if not is_same or (len(merges) == 1 and not merges[0].is_plain):
        return f"the config of {new.name} changed how its batches are merged"
    return None


def of_differing_rows(asset: Asset) -> str | None:
    """Why columns that differ could reach others once the query has run."""
    for hook in asset.config.get("post-hook") or ():
        if hooks.may_change_rows([hook]) and "this" in config_uses.words(hook["sql"]):
            return f"a post-hook of {asset.name} may carry its changed columns into others"
    return None
