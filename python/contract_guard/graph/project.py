"""A dbt project's assets, read from its manifest."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from contract_guard.decisions import Impact
from contract_guard.sql import TableName

PACKAGE = "contract_guard"
BUILT_KINDS = ("model", "seed", "snapshot")
_STRATEGY_MACRO = re.compile(
    r"get_(incremental_(default|append|merge|delete_insert|microbatch)"
    r"|merge|delete_insert_merge|insert_into)_sql$"
)


@dataclass(frozen=True)
class Asset:
    id: str
    name: str
    kind: str
    parents: tuple[str, ...]
    owner: str | None
    node: Mapping[str, Any] = field(repr=False, compare=False)

    @property
    def config(self) -> Mapping[str, Any]:
        return self.node.get("config") or {}

    @property
    def materialized(self) -> str | None:
        return self.config.get("materialized")

    @property
    def relation(self) -> str:
        return str(self.node["relation_name"])

    @property
    def table_name(self) -> TableName:
        node = self.node
        parts = (
            node.get("database"),
            node.get("schema"),
            node.get("alias") or node.get("identifier"),
        )
        return tuple((part or "").lower() for part in parts)

    @property
    def is_python(self) -> bool:
        return self.node.get("language") == "python"

    @property
    def is_stored(self) -> bool:
        return self.kind != "exposure" and self.materialized != "ephemeral"

    @property
    def may_have_indexes(self) -> bool:
        hooks = self.config.get("post-hook") or ()
        return bool(self.config.get("indexes")) or any("index" in h["sql"].lower() for h in hooks)

    @property
    def is_ledger(self) -> bool:
        return bool(self.node["package_name"] == PACKAGE)


class Project:
    def __init__(self, name: str, manifest: Mapping[str, Any]) -> None:
        """`manifest` has the sections of `manifest.json`, without dbt's own macros."""
        self.name = name
        groups = {group["name"]: group for group in manifest.get("groups", {}).values()}
        self.assets = {
            node["unique_id"]: _asset(node, groups)
            for section in ("nodes", "sources", "exposures")
            for node in manifest[section].values()
            if node["resource_type"] in (*BUILT_KINDS, "source", "exposure")
        }
        self.disabled = [
            _asset(node, groups)
            for nodes in manifest.get("disabled", {}).values()
            for node in nodes
            if node["resource_type"] in (*BUILT_KINDS, "source")
        ]
        self.macros: Mapping[str, Mapping[str, Any]] = manifest.get("macros", {})

    @cached_property
    def children(self) -> Mapping[str, list[str]]:
        children = defaultdict(list)
        for asset in self.assets.values():
            for parent in asset.parents:
                children[parent].append(asset.id)
        return dict(children)

    @cached_property
    def by_table_name(self) -> Mapping[TableName, Asset]:
        # Sources first, so that a model wins over a source that points at its table.
        stored = sorted(self.assets.values(), key=lambda asset: asset.kind != "source")
        return {asset.table_name: asset for asset in stored if asset.is_stored}

    @cached_property
    def has_own_strategy_macros(self) -> bool:
        """Whether the project redefines how a built-in incremental strategy merges."""
        return any(_STRATEGY_MACRO.search(name) for name in self.macros)

    def descendants(self, asset_id: str) -> dict[str, int]:
        """Everything downstream, with its distance in steps."""
        distances: dict[str, int] = {}
        frontier, distance = [asset_id], 0
        while frontier:
            distance += 1
            reached = (child for parent in frontier for child in self.children.get(parent, ()))
            frontier = [child for child in dict.fromkeys(reached) if child not in distances]
            distances.update(dict.fromkeys(frontier, distance))
        return distances

    def impacts(self, asset_id: str) -> tuple[Impact, ...]:
        impacts = (
            Impact(name=a.name, unique_id=a.id, kind=a.kind, owner=a.owner, distance=distance)
            for consumer_id, distance in self.descendants(asset_id).items()
            for a in [self.assets[consumer_id]]
        )
        return tuple(sorted(impacts, key=lambda impact: (impact.distance, impact.unique_id)))

    def inputs(self, asset: Asset, through: tuple[str, ...] = ("ephemeral",)) -> Iterator[Asset]:
        """The asset's parents, and those of parents with one of these materializations."""
        seen, waiting = set(), list(asset.parents)
        while waiting:
            parent = self.assets.get(waiting.pop())
            if parent and parent.id not in seen:
                seen.add(parent.id)
                yield parent
                waiting += parent.parents if parent.materialized in through else ()


def _asset(node: Mapping[str, Any], groups: Mapping[str, Any]) -> Asset:
    config = node.get("config") or {}
    group = groups.get(node.get("group") or config.get("group") or "", {})
    meta = config.get("meta") or node.get("meta") or node.get("source_meta") or {}
    return Asset(
        id=node["unique_id"],
        name=node["name"],
        kind=str(node["resource_type"]),
        parents=tuple((node.get("depends_on") or {}).get("nodes") or ()),
        owner=_owner(node.get("owner") or group.get("owner") or meta.get("owner")),
        node=node,
    )


def _owner(owner: object) -> str | None:
    if not isinstance(owner, Mapping):
        return str(owner) if owner else None
    name, email = owner.get("name"), owner.get("email")
    address = ", ".join(email) if isinstance(email, list) else email
    return f"{name} ({address})" if name and address else name or address
