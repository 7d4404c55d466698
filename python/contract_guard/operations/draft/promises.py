"""Drafts a rule for each of dbt's tests and constraints. None is stricter than its origin."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from contract_guard.contracts.dbt.reader import NO_RULE, Claim
from contract_guard.core.types import NUMERIC, ColumnType, Family
from contract_guard.core.yaml_tree import to_number
from contract_guard.operations.draft.links import Links
from contract_guard.operations.draft.sketch import (
    Column,
    ColumnPath,
    Promise,
    Scalar,
    Sketch,
    UntranslatableError,
)
from contract_guard.operations.draft.source_keys import KeyClaim
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.parsing import UnreadableSqlError, tables_read


def add_promises(sketch: Sketch, claims: Iterable[Claim], links: Links) -> None:
    found = []
    for claim in claims:
        if claim.is_singular:
            continue
        try:
            found.append(_promise(sketch, claim, links))
        except UntranslatableError as cause:
            keeper = "the database" if isinstance(claim, KeyClaim) else "dbt"
            sketch.notes.append(f"Left to {keeper}: {claim.title}, as {cause}.")
    sketch.promises += [
        promise
        for promise in dict.fromkeys(found)
        if promise.is_blocking or replace(promise, is_blocking=True) not in found
    ]


def _promise(sketch: Sketch, claim: Claim, links: Links) -> Promise:
    if claim.kind is None:
        raise UntranslatableError(claim.obstacle)
    if claim.where:
        raise UntranslatableError("it has a `where`")
    # The other tests count failing values, where a rule counts rows.
    if claim.tolerated is None or (claim.tolerated and claim.kind != "required"):
        raise UntranslatableError("it has a threshold")
    promise = Promise(claim.kind, (), claim.title, claim.is_blocking, tolerated=claim.tolerated)
    if claim.kind == "sql" and claim.expression:
        return replace(promise, query=_count_of_breaches(claim.expression, sketch.dialect))
    columns = [_column(sketch, path) for path in claim.paths]
    kind = columns[0].kind if columns else None
    if claim.kind == "range" and (kind is None or kind.family not in NUMERIC):
        raise UntranslatableError("the column is not known to be a number")
    if claim.obstacle:
        raise UntranslatableError(claim.obstacle)
    promise = replace(
        promise,
        paths=tuple(dict.fromkeys(column.path for column in columns)),
        values=tuple(dict.fromkeys(typed(value, kind) for value in claim.values)),
        bounds=claim.bounds,
    )
    if claim.kind == "required" and len(promise.paths) > 1:
        raise UntranslatableError(NO_RULE)
    if claim.target:
        return links.linked(sketch, promise, claim.target, claim.target_columns)
    return promise


def _column(sketch: Sketch, path: ColumnPath) -> Column:
    # A dot may be part of a column's name, or lead to a struct's field.
    name = ".".join(path)
    if column := sketch.column_at((name,)) or sketch.column_at(tuple(name.split("."))):
        return column
    raise UntranslatableError("it is about no column of the contract")


def typed(text: str, kind: ColumnType | None) -> Scalar:
    """A number or flag only if YAML spells it the same, so that the list still equals dbt's."""
    family = kind.family if kind else None
    if family in NUMERIC and (number := to_number(text)) is not None:
        return number if f"{number:f}" == text else text
    if family is Family.BOOLEAN and text in ("true", "True", "false", "False"):
        return text.lower() == "true"
    return text


def _count_of_breaches(condition: str, dialect: Dialect) -> str:
    rest = f"where not ({condition.strip()})"
    try:
        is_on_one_row = tables_read(f"select 1 from own {rest}", dialect) == {("own",)}
    except UnreadableSqlError:
        is_on_one_row = False
    if not is_on_one_row:
        raise UntranslatableError("its expression is no plain condition")
    return f"select count(*) from {{object}} {rest}"
