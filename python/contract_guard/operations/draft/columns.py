"""Drafts an asset's columns, with types that fit its table and each of its queries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from contract_guard.checks.merge import added_by_dbt
from contract_guard.core.text import listed
from contract_guard.core.types import (
    ENUM_MARK,
    ColumnType,
    Family,
    Shape,
    parse_type,
    row_type,
)
from contract_guard.manifest.documentation import documented, path_of
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.shapes import Known
from contract_guard.operations.draft.sketch import Column, ColumnPath, Sketch
from contract_guard.sql.dialect import Dialect

_LOGICAL_TYPES = {
    Family.TEXT: "string",
    Family.INTEGER: "integer",
    Family.DECIMAL: "number",
    Family.FLOAT: "number",
    Family.BOOLEAN: "boolean",
    Family.DATE: "date",
    Family.TIMESTAMP: "timestamp",
    Family.TIME: "time",
    Family.STRUCT: "object",
    Family.MAP: "object",
    Family.ARRAY: "array",
}
"""JSON has none: `object` would refuse a stored list or number."""


def logical_type(kind: ColumnType | None) -> str | None:
    return _LOGICAL_TYPES.get(kind.family) if kind else None


def outline(
    asset: Asset, name: str, shapes: Sequence[Shape], known: Known, dialect: Dialect
) -> Sketch:
    """Its columns fit each of the shapes."""
    sketch = Sketch(asset, name, dialect, [])
    if shapes:
        _from_warehouse(sketch, shapes, known)
    else:
        _from_yaml(sketch, known)
    return sketch


def _from_warehouse(sketch: Sketch, shapes: Sequence[Shape], known: Known) -> None:
    asset, entries = sketch.asset, documented(sketch.asset)
    spellings = [name for name, _ in shapes[0]]
    everywhere = {name.lower() for shape in shapes for name, _ in shape}
    for name in spellings:
        kinds = [kind for shape in shapes if (kind := row_type(shape).member(name))]
        has_twin = sum(other.lower() == name.lower() for other in spellings) > 1
        if len(kinds) == len(shapes) and not has_twin:
            sketch.columns.append(_column(sketch, name, kinds, entries, known))
    if unsteady := everywhere - {column.path[0].lower() for column in sketch.columns}:
        sketch.allows_extra_columns = True
        sketch.notes.append(
            f"Extra columns are allowed, as the table and its query do not both have exactly one "
            f"{listed(sorted(unsteady), 10)}."
        )
    absent = [
        name
        for name in entries
        if not ({name, name.partition(".")[0]} & everywhere or added_by_dbt(asset, name))
    ]
    if absent:
        sketch.notes.append(f"Left out, as only the YAML has them: {listed(absent, 10)}.")


def _column(
    sketch: Sketch,
    name: str,
    kinds: Sequence[ColumnType],
    entries: Mapping[str, Mapping[str, Any]],
    known: Known,
) -> Column:
    first, entry = kinds[0], entries.get(name.lower(), {})
    written = entry.get("data_type")
    declared = sketch.dialect.declared(parse_type(written)) if written else None
    is_declared = declared is not None and all(map(declared.admits, kinds))
    is_enforced = declared is not None and sketch.asset.has_enforced_contract
    if all(first.admits(kind) and kind.admits(first) for kind in kinds):
        column = typed_column((name,), first, entries, sketch.dialect)
        if len({kind.max_length for kind in kinds}) > 1:
            column.physical_type = None
    else:
        is_alike = len(set(map(logical_type, kinds))) == 1
        column = Column((name,), first if is_alike else None, declared=entry)
        # The guard refuses a batch that the cast to the stored type would round.
        column.only_warns = sketch.asset.materialized in ("incremental", "snapshot")
        spelled = " and ".join(dict.fromkeys(kind.text for kind in kinds))
        sketch.notes.append(f"{name} has no exact type, as its table and query have {spelled}.")
    if declared and is_declared and declared.family is not Family.UNKNOWN:
        # Only the rows can show that a length holds.
        if is_enforced or declared.max_length is None or known.table or sketch.asset.kind == "seed":
            column.physical_type = written
    elif is_enforced:
        # dbt casts to the declared type, so the query's is not the table's.
        column.physical_type, column.members, column.item = None, [], None
        if logical_type(declared) != logical_type(column.kind):
            column.kind = None
    elif written and not is_declared:
        sketch.notes.append(f"{name} is {first.text}, though its data_type says {written}.")
    return column


def typed_column(
    path: ColumnPath, kind: ColumnType, entries: Mapping[str, Mapping[str, Any]], dialect: Dialect
) -> Column:
    column = Column(
        path, kind, physical_type(kind, dialect), entries.get(".".join(path).lower(), {})
    )
    if kind.family is Family.STRUCT:
        column.members = [
            typed_column((*path, name), member, entries, dialect) for name, member in kind.members
        ]
    elif kind.family is Family.ARRAY and kind.members:
        column.item = typed_column(path, kind.members[0][1], entries, dialect)
        column.item.declared = {}
    return column


def physical_type(kind: ColumnType, dialect: Dialect) -> str | None:
    """None if a contract that named the type would be read as meaning another."""
    if kind.family is Family.UNKNOWN or kind.text.endswith(ENUM_MARK):
        return None
    return kind.text if dialect.declared(parse_type(kind.text)).admits(kind) else None


def _from_yaml(sketch: Sketch, known: Known) -> None:
    is_enforced = sketch.asset.has_enforced_contract
    for entry in documented(sketch.asset).values():
        name, *fields = path_of(entry)
        if fields or added_by_dbt(sketch.asset, name):
            continue
        kind = parse_type(entry["data_type"]) if entry.get("data_type") else None
        spelling = kind.text if kind and kind.family is not Family.UNKNOWN else None
        sketch.columns.append(Column((name,), kind, spelling, entry, only_warns=not is_enforced))
    sketch.allows_extra_columns = not is_enforced
    caution = "" if is_enforced else " Columns and types only warn, and others are allowed."
    sketch.notes.append(
        f"Drafted from the YAML alone, as {known.gap}.{caution} "
        "Build it, then draft again with --force."
    )
