"""Writes a sketch as an ODCS 3.1 document."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from contract_guard.contracts import odcs
from contract_guard.core import yaml_tree
from contract_guard.core.yaml_editor import as_yaml
from contract_guard.manifest.documentation import meta_of, tags_of
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.columns import logical_type
from contract_guard.operations.draft.sketch import Column, ColumnPath, Promise, Sketch
from contract_guard.rules.model import Contract

Entry = dict[str, Any]
_BREAKS = {"minimum": "<", "maximum": ">", "exclusiveMinimum": "<=", "exclusiveMaximum": ">="}
LAST_KEYS = ("relationships", "quality", "customProperties", "items", "properties")


def document(sketch: Sketch, team: Entry | None = None, earlier: Contract | None = None) -> Entry:
    asset = sketch.asset
    own_id = sketch.name.removeprefix(f"{asset.package}.")
    return _tidy(
        {
            "apiVersion": "v3.1.0",
            "kind": "DataContract",
            "id": earlier.id if earlier else f"{asset.package}.{own_id}",
            "name": sketch.name,
            "version": earlier.version if earlier else "1.0.0",
            "status": "draft",
            "team": team,
            "schema": [_Object(sketch).entry()],
        }
    )


def as_contract(sketch: Sketch) -> Contract:
    """The sketch as a build would load it from its file."""
    return odcs.read_document(
        yaml_tree.parse(as_yaml(document(sketch)), sketch.name), sketch.dialect
    )[0]


def property_of(sketch: Sketch, column: Column) -> Entry:
    """Without its rules."""
    return _Object(sketch).property(column)


def rule_keys(sketch: Sketch) -> dict[ColumnPath, Entry]:
    """The keys that its rules add to each property. The empty path is the table itself."""
    return _Object(sketch).rule_keys()


def team_of(asset: Asset, groups: Mapping[str, Any]) -> Entry | None:
    name = asset.node.get("group") or asset.config.get("group")
    group: Entry = next((each for each in groups.values() if each["name"] == name), {})
    owner = group.get("owner") or asset.meta.get("owner")
    if not isinstance(owner, Mapping):
        names = owner if isinstance(owner, list) else [owner]
        return {"name": ", ".join(map(str, names))} if owner else None
    emails = owner.get("email") or []
    members = [
        {"username": str(email), "role": "Owner"}
        for email in (emails if isinstance(emails, list) else [emails])
    ]
    return _tidy({"name": str(owner.get("name") or name or ""), "members": members})


def _tidy(entry: Entry) -> Entry:
    keys = [*(key for key in entry if key not in LAST_KEYS), *LAST_KEYS]
    return {key: entry[key] for key in keys if entry.get(key) not in (None, "", [], {})}


def _setting(name: str, value: object) -> list[Entry]:
    return [{"property": name, "value": value}]


def _described(declared: Mapping[str, Any], meta: Mapping[str, Any]) -> Entry:
    # Under one name, so that no key of it is taken for a setting of the guard.
    plain = json.loads(json.dumps(meta, default=str))
    return {
        "description": (declared.get("description") or "").strip(),
        "tags": tags_of(declared),
        "customProperties": _setting("dbtMeta", plain) if plain else [],
    }


class _Object:
    def __init__(self, sketch: Sketch) -> None:
        self._sketch = sketch
        self._keys: dict[ColumnPath, Entry] = {}

    def rule_keys(self) -> dict[ColumnPath, Entry]:
        for promise in self._sketch.promises:
            self._add(promise)
        for path, rules in self._sketch.bounds.items():
            self._at(path).setdefault("quality", []).extend(rules)
        return self._keys

    def entry(self) -> Entry:
        sketch, asset = self._sketch, self._sketch.asset
        entry = {
            "name": sketch.name,
            "physicalType": "view" if asset.materialized == "view" else "table",
            **_described(asset.node, asset.meta),
            **self.rule_keys().get((), {}),
            "properties": [self.property(column) for column in sketch.columns],
        }
        if sketch.allows_extra_columns:
            entry["customProperties"] += _setting("extraColumns", "allow")
        return _tidy(entry)

    def property(self, column: Column, *, is_item: bool = False) -> Entry:
        entry = {
            "name": None if is_item else column.path[-1],
            "logicalType": logical_type(column.kind),
            "physicalType": column.physical_type,
            **_described(column.declared, meta_of(column.declared)),
            "classification": column.classification,
            **({} if is_item else self._keys.get(column.path, {})),
            "items": column.item and self.property(column.item, is_item=True),
            "properties": [self.property(member) for member in column.members],
        }
        if column.only_warns:
            entry["customProperties"] += _setting("onViolation", "warn")
        return _tidy(entry)

    def _at(self, path: ColumnPath) -> Entry:
        return self._keys.setdefault(path, {})

    def _inherits_warning(self, promise: Promise) -> bool:
        columns = (self._sketch.column_at(path[:1]) for path in promise.paths)
        return any(column and column.only_warns for column in columns)

    def _add(self, promise: Promise) -> None:
        paths, kind = promise.paths, promise.kind
        # A keyword such as `required: true` cannot have a severity or a threshold.
        is_keyword = promise.is_blocking and not (
            promise.tolerated or self._inherits_warning(promise)
        )
        own = self._at(paths[0] if len(paths) == 1 else ())
        if kind == "relationship":
            own.setdefault("relationships", []).append(self._relationship(promise))
        elif kind == "primaryKey" and is_keyword:
            for position, path in enumerate(paths, 1):
                self._at(path)["primaryKey"] = True
                if len(paths) > 1:
                    self._at(path)["primaryKeyPosition"] = position
        elif kind == "primaryKey":
            self._add(Promise("unique", paths, "", promise.is_blocking, promise.remark))
            for path in paths:
                self._add(Promise("required", (path,), "", promise.is_blocking, promise.remark))
        elif kind in ("required", "unique") and is_keyword and len(paths) == 1:
            own[kind] = True
        elif kind == "range" and is_keyword and "logicalTypeOptions" not in own:
            own["logicalTypeOptions"] = dict(promise.bounds)
        elif (rule := self._quality(promise)) not in own.setdefault("quality", []):
            own["quality"].append(rule)

    def _relationship(self, promise: Promise) -> Entry:
        assert promise.target is not None
        ends = [f"{promise.target.name}.{column}" for column in promise.target.columns]
        starts = [f"{self._sketch.name}.{path[0]}" for path in promise.paths]
        entry: Entry = {"from": starts, "to": ends} if len(ends) > 1 else {"to": ends[0]}
        if not promise.is_blocking:
            entry["customProperties"] = _setting("onViolation", "warn")
        elif self._inherits_warning(promise):
            entry["customProperties"] = _setting("onViolation", "block")
        return entry

    def _quality(self, promise: Promise) -> Entry:
        entry = _measure(promise)
        entry["mustBeLessOrEqualTo" if promise.tolerated else "mustBe"] = promise.tolerated
        if not promise.is_blocking:
            entry["severity"] = "warning"
        elif self._inherits_warning(promise):
            entry["customProperties"] = _setting("onViolation", "block")
        return _tidy(entry | {"description": promise.remark})


def _measure(promise: Promise) -> Entry:
    match promise.kind:
        case "required":
            return {"metric": "nullValues"}
        case "unique":
            names = [".".join(path) for path in promise.paths]
            return {"metric": "duplicateValues", "arguments": names[1:] and {"properties": names}}
        case "values":
            return {"metric": "invalidValues", "arguments": {"validValues": list(promise.values)}}
        case "range":
            breaks = (f"{{property}} {_BREAKS[key]} {bound:f}" for key, bound in promise.bounds)
            query = f"select count(*) from {{object}} where {' or '.join(breaks)}"
            return {"type": "sql", "query": query}
    return {"type": "sql", "query": promise.query}
