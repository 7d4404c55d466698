"""A model's declared columns and constraints, as fields and rules."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from contract_guard.contracts.dbt.places import Places
from contract_guard.contracts.odcs import is_classified
from contract_guard.core.errors import Location
from contract_guard.core.types import parse_type
from contract_guard.manifest.documentation import (
    Entry,
    classification_of,
    constraints_of,
    documented,
    path_of,
    unquoted,
)
from contract_guard.manifest.project import Asset, Project
from contract_guard.rules import model
from contract_guard.rules.model import Field, FieldPath, Rule


def fields_of(asset: Asset, places: Places) -> Iterator[Field]:
    """Where dbt enforces nothing, a column that is only described promises nothing."""
    columns = [(_path(asset, column), column) for column in documented(asset).values()]
    types = {path[0].lower(): column.get("data_type") for path, column in columns if not path[1:]}
    # A struct is masked whole if one of its fields is.
    masked = {p[0].lower() for p, c in columns if is_classified(classification_of(c) or "")}
    for key, name in {path[0].lower(): path[0] for path, _ in columns}.items():
        if (kind := types.get(key)) or key in masked or asset.has_enforced_contract:
            yield Field(
                path=(name,),
                name=name,
                location=places.of(asset, name),
                physical_type=parse_type(kind) if kind else None,
                is_cast=True,
                classified=key in masked,
            )


def _path(asset: Asset, column: Entry) -> tuple[str, ...]:
    """An enforced contract lists the table's own columns."""
    return (unquoted(column["name"]),) if asset.has_enforced_contract else path_of(column)


def rules_of(project: Project, asset: Asset, places: Places) -> Iterator[Rule]:
    columns = documented(asset)
    for constraint, names in constraints_of(asset):
        entries = (columns.get(unquoted(name).lower(), {"name": name}) for name in names)
        paths = tuple(_path(asset, entry) for entry in entries)
        column = None if "columns" in constraint else unquoted(names[0])
        where = places.of(asset, column, str(constraint["type"]))
        yield from _rules(project, asset, constraint, paths, where)


def _rules(
    project: Project,
    asset: Asset,
    constraint: Entry,
    paths: tuple[FieldPath, ...],
    where: Location,
) -> Iterator[Rule]:
    kind, expression = str(constraint["type"]), constraint.get("expression")
    common: dict[str, Any] = {"location": where, "paths": paths}
    if kind in ("not_null", "primary_key") and paths:
        yield from (model.Present(id="required", location=where, paths=(path,)) for path in paths)
        yield from [model.Distinct(id="primaryKey", **common)] * (kind == "primary_key")
    elif kind == "unique" and paths:
        yield model.Distinct(id="unique", **common)
    elif kind == "check" and expression:
        yield model.Condition(id="check", sql=expression, **common)
    elif (
        kind == "foreign_key"
        and (target := referenced(project, asset, constraint.get("to")))
        and len(names := constraint.get("to_columns") or ()) == len(paths) > 0
    ):
        yield foreign_key(target, names, id="relationship", **common)
    else:
        promise = " ".join(filter(None, [kind, expression]))
        yield model.Unenforced(
            id="constraint", promise=promise, why="only the engine checks it", **common
        )


def referenced(project: Project, reader: Asset, written: str | None) -> Asset | None:
    """The table that a `to:` names: the reader itself or one of its parents."""
    names = re.findall(r"""["']([^"']+)["']""", written or "")
    candidates = [a for a in (*project.parents_of(reader), reader) if a.is_stored]
    found = {
        a.id: a
        for a in candidates
        if a.relation == written or (a.name in names and _is_called(a, written))
    }
    return next(iter(found.values())) if len(found) == 1 else None


def _is_called(asset: Asset, written: str | None) -> bool:
    return bool(
        re.match(rf"[{{\s]*{'source' if asset.kind == 'source' else 'ref'}\s*\(", written or "")
    )


def foreign_key(target: Asset, names: Sequence[str], **common: Any) -> Rule:
    return model.ForeignKey(
        references=tuple(f"{target.name}.{name}" for name in names),
        target_id=target.id,
        target_paths=tuple((unquoted(name),) for name in names),
        **common,
    )
