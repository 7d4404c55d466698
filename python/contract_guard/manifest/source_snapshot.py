"""A deployed model's source: all that is needed to compile it after the working tree changes.

Compiled SQL would not do: it has the dates, the looked-up values and the one branch of
`is_incremental()` of the run that compiled it.
"""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from contract_guard.manifest import code
from contract_guard.manifest.code import Code, Settings
from contract_guard.manifest.project import Asset, Project

_NODE_KEYS = (
    "unique_id name resource_type package_name source_name version latest_version language "
    "database schema alias identifier relation_name"
)
_REPLACEABLE = ("var ", "env ", "macro ")
_LONGEST_DIFF = 20_000


@dataclass(frozen=True, kw_only=True)
class SourceSnapshot:
    asset_id: str
    nodes: Mapping[str, Mapping[str, Any]]
    """The asset and its inputs as in a manifest, with the code of those that are compiled."""
    macros: Mapping[str, str]
    values: Mapping[str, Any]
    """The vars and environment variables that it reads, without secrets. Keyed as `Code` is."""
    unset: frozenset[str] = frozenset()
    """The macros, vars and environment variables that it is to be compiled without."""

    def part(self, asset_id: str) -> Asset:
        node = self.nodes[asset_id]
        parents = tuple(node.get("parents", ()))
        return Asset(asset_id, node["name"], node["resource_type"], parents, None, node)

    @property
    def asset(self) -> Asset:
        return self.part(self.asset_id)

    @property
    def tables(self) -> list[Asset]:
        """The tables and views that the model reads."""
        parts = (self.part(name) for name in self.nodes if name != self.asset_id)
        return [part for part in parts if part.is_stored]

    def with_text(self, template: str) -> SourceSnapshot:
        """A copy with this template in place of the model's, to compile one of its hooks."""
        own = {**self.nodes[self.asset_id], "raw_code": template}
        return replace(self, nodes={**self.nodes, self.asset_id: own})

    def against(self, own: Code, now: Code) -> SourceSnapshot:
        """A copy that overrides only the values in which `now`, the working tree's code, differs.

        Raises `LookupError` if a value has changed that was too secret to keep.
        """
        differing = [p for p in code.differing_parts(own, now) if p.startswith(_REPLACEABLE)]
        values = [p for p in differing if p in own and not p.startswith("macro ")]
        if lost := [part for part in values if part not in self.values]:
            raise LookupError(f"the earlier value of {lost[0]} is not kept, as it may be secret")
        return replace(
            self,
            values={part: self.values[part] for part in values},
            unset=frozenset(part for part in differing if part not in own),
        )


def snapshot_of(project: Project, asset: Asset, own: Code, settings: Settings) -> SourceSnapshot:
    inputs = list(project.inputs(asset))
    compiled = [asset, *(parent for parent in inputs if not parent.is_stored)]
    nodes = {each.id: _node(each) for each in inputs}
    nodes |= {each.id: _node(each) | _code(each, "meta" in own) for each in compiled}
    known = {f"var {n}": v for n, v in settings.variables.get(asset.package, {}).items()}
    known |= {f"env {name}": settings.environment[name] for name in code.environment_read(own)}
    return SourceSnapshot(
        asset_id=asset.id,
        nodes=nodes,
        macros={
            name: project.macros[name]["macro_sql"] for name in code.macros_used(project, compiled)
        },
        values={p: v for p, v in known.items() if p in own and not code.is_secret(p, v)},
    )


def _node(asset: Asset) -> dict[str, Any]:
    known = {key: asset.node[key] for key in _NODE_KEYS.split() if asset.node.get(key) is not None}
    return known | {"config": {"materialized": asset.materialized}}


def _code(asset: Asset, reads_meta: bool) -> dict[str, Any]:
    meta = {"meta": asset.meta} if reads_meta else {}
    return {
        "raw_code": asset.node.get("raw_code") or "",
        "parents": asset.parents,
        "config": code.config_with_effect(asset.config) | meta,
    }


def diff(old: SourceSnapshot, new: SourceSnapshot) -> str:
    before, after = dict(_texts(old)), dict(_texts(new))
    lines = [
        line
        for name in {**after, **before}
        for line in difflib.unified_diff(
            before.get(name, "").splitlines(),
            after.get(name, "").splitlines(),
            f"{name} (deployed)",
            f"{name} (proposed)",
            lineterm="",
        )
    ]
    text = "\n".join(lines)
    rest = len(text) - _LONGEST_DIFF
    return text if rest <= 0 else f"{text[:_LONGEST_DIFF]}\n... and {rest:,} more characters"


def _texts(snapshot: SourceSnapshot) -> Iterator[tuple[str, str]]:
    for node in snapshot.nodes.values():
        if "raw_code" in node:
            yield node["name"], node["raw_code"]
            config = json.dumps(node["config"], indent=1, sort_keys=True, default=str)
            yield f"config of {node['name']}", config
        elif node["resource_type"] == "source":
            yield f"source {node['name']}", node["relation_name"]
    yield from ((name.replace(".", " ", 1), text) for name, text in snapshot.macros.items())
    yield from ((part, json.dumps(value, default=str)) for part, value in snapshot.values.items())
