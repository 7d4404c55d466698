"""The rules and settings under `meta.contract_guard`, for which dbt has no test or config."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from contract_guard.contracts.dbt.places import Places
from contract_guard.contracts.odcs import is_classified
from contract_guard.contracts.relative import DRIFT, DriftSetting, read_change
from contract_guard.core.errors import Location, closest, error
from contract_guard.core.text import quoted
from contract_guard.core.yaml_tree import Node
from contract_guard.manifest.documentation import classification_of, documented, meta_of, path_in
from contract_guard.manifest.project import PACKAGE, Asset
from contract_guard.rules.changes import FIGURES
from contract_guard.rules.model import FieldPath, OnViolation, Rule


def drift_of(asset: Asset, places: Places) -> DriftSetting:
    node = dict(_entries(asset.meta, asset, None, places)).get(DRIFT)
    return DriftSetting().overridden(node) if node else DriftSetting()


def changes_of(asset: Asset, places: Places) -> Iterator[Rule]:
    for key, node in _entries(asset.meta, asset, None, places):
        if key != DRIFT:
            yield _change(key, node, None, is_masked=False)
    for column in documented(asset).values():
        for key, node in _entries(meta_of(column), asset, column["name"], places):
            if key == DRIFT:
                raise node.error("drift is about the whole table.", "Move it out of the column.")
            is_masked = is_classified(classification_of(column) or "")
            yield _change(key, node, path_in(asset, column), is_masked=is_masked)


def _change(key: str, node: Node, path: FieldPath | None, *, is_masked: bool) -> Rule:
    on_violation = OnViolation.BLOCK
    if isinstance(node.value, dict) and (severity := node.get("severity")):
        node = replace(node, value={k: v for k, v in node.value.items() if k != "severity"})
        if severity.choice(("error", "warn", "warning")) != "error":
            on_violation = OnViolation.WARN
    return read_change(
        key, node, path, is_classified=is_masked, location=node.location, on_violation=on_violation
    )


def _entries(
    meta: Mapping[str, Any], asset: Asset, column: str | None, places: Places
) -> Iterator[tuple[str, Node]]:
    own = meta.get(PACKAGE)
    for written, value in sorted(own.items(), key=str) if isinstance(own, Mapping) else ():
        # Other features keep their keys here too.
        if key := closest(str(written), (DRIFT, *FIGURES), cutoff=0.8):
            location = places.of(asset, column, str(written))
            if key != written:
                raise error(f"Unknown key {quoted(written)}.", f"Did you mean '{key}'?", location)
            yield key, _node(value, key, location)


def _node(value: object, key: str, location: Location) -> Node:
    node = Node(None, location.file, location.line, key)
    if isinstance(value, Mapping):
        node.value = {str(k): _node(v, str(k), location) for k, v in value.items()}
    elif value is not None:
        node.value = "off" if value is False else str(value)  # dbt reads a plain `off` as false.
    return node
