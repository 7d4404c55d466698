"""A model's declared columns and constraints, as fields and rules."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from contract_guard.contracts import model
from contract_guard.contracts.model import Field, FieldPath, Rule
from contract_guard.contracts.types import parse_type
from contract_guard.errors import Location
from contract_guard.graph.project import Asset, Project
from contract_guard.workflows.native.places import Places

_SENSITIVE = re.compile(r"(contains_|is_)?(pii|phi|sensitive)$", re.IGNORECASE)


def is_enforced(asset: Asset) -> bool:
    return bool((asset.config.get("contract") or {}).get("enforced"))


def fields_of(asset: Asset, places: Places) -> Iterator[Field]:
    """Where dbt enforces nothing, a column that is only described promises nothing."""
    for name, column in _columns(asset):
        kind, is_classified = column.get("data_type"), _is_classified(column)
        if kind or is_classified or is_enforced(asset):
            yield Field(
                path=(name,),
                name=name,
                location=places.of(asset, name),
                physical_type=parse_type(kind) if kind else None,
                is_cast=True,
                classified=is_classified,
            )


def _columns(asset: Asset) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, column in (asset.node.get("columns") or {}).items():
        yield name.strip('"`'), column


def _is_classified(column: Mapping[str, Any]) -> bool:
    layers = (column, column.get("config") or {})
    meta = {key: value for layer in layers for key, value in (layer.get("meta") or {}).items()}
    words = [*(tag for layer in layers for tag in layer.get("tags") or ()), *filter(meta.get, meta)]
    level = str(meta.get("classification") or "public").lower()
    return level != "public" or any(_SENSITIVE.match(str(word)) for word in words)


def rules_of(project: Project, asset: Asset, places: Places) -> Iterator[Rule]:
    for name, column in _columns(asset):
        for constraint in column.get("constraints") or ():
            where = places.of(asset, name, str(constraint["type"]))
            yield from _rules(project, asset, constraint, ((name,),), where)
    for constraint in asset.node.get("constraints") or ():
        paths = tuple((name.strip('"`'),) for name in constraint.get("columns") or ())
        where = places.of(asset, None, str(constraint["type"]))
        yield from _rules(project, asset, constraint, paths, where)


def _rules(
    project: Project,
    asset: Asset,
    constraint: Mapping[str, Any],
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


def foreign_key(target: Asset, names: Any, **common: Any) -> Rule:
    return model.ForeignKey(
        references=tuple(f"{target.name}.{name}" for name in names),
        target_id=target.id,
        target_paths=tuple((name.strip('"`'),) for name in names),
        **common,
    )
