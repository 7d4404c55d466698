"""Reads what dbt's constraints and tests claim about an asset's rows.

Enforcing turns the claims into rules, and `draft` into ODCS. Neither reads the manifest's
constraints or test arguments itself.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

from sqlglot import exp

from contract_guard.core.yaml_tree import to_number
from contract_guard.manifest import data_tests
from contract_guard.manifest.data_tests import Threshold
from contract_guard.manifest.documentation import Entry, documented, path_in, unquoted
from contract_guard.manifest.project import Asset, Project
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.parsing import UnreadableSqlError, parse_query, tables_read

Kind = Literal["required", "unique", "primaryKey", "values", "range", "relationship", "sql"]
NO_RULE = "no rule says the same"

_CONSTRAINTS: dict[str, Kind] = {
    "not_null": "required",
    "unique": "unique",
    "primary_key": "primaryKey",
    "foreign_key": "relationship",
}
_TESTS: dict[tuple[str | None, str], Kind] = {
    (None, "not_null"): "required",
    (None, "unique"): "unique",
    (None, "accepted_values"): "values",
    (None, "relationships"): "relationship",
    ("dbt_utils", "unique_combination_of_columns"): "unique",
    ("dbt_utils", "accepted_range"): "range",
}
_BOUNDS = {
    "min_value": ("minimum", "exclusiveMinimum"),
    "max_value": ("maximum", "exclusiveMaximum"),
}
_NAME = re.compile(r'([^\W\d]\w*)|"([^"]+)"|`([^`]+)`')
_CALL = re.compile(r"[{\s]*(ref|source)\s*\(")
_TEMPLATE = re.compile(r"\{[{%]|^\s*(env_var|var|ref|source|doc)\s*\(")


@dataclass(frozen=True, kw_only=True)
class Claim:
    """One constraint or test."""

    name: str
    """The constraint's type, the generic test's name, or `data_tests.SINGULAR`."""
    title: str
    """For messages, such as `the test unique on id`."""
    test: Asset | None = None
    column: str | None = None
    """The column under which the YAML lists it, unless that is an expression."""
    paths: tuple[tuple[str, ...], ...] = ()
    kind: Kind | None = None
    """None if only dbt's SQL says what it means."""
    obstacle: str | None = None
    """Why no rule can say it."""
    is_exact: bool = True
    """Whether a rule can take the place of dbt's SQL. If not, it is close enough to draft."""
    is_blocking: bool = True
    where: str | None = None
    warn_if: Threshold | None = None
    error_if: Threshold | None = None
    tolerated: int | None = 0
    """How many failures pass at its severity. None if that is no plain number."""
    values: tuple[str, ...] = ()
    bounds: tuple[tuple[str, Decimal], ...] = ()
    """By their keys in ODCS."""
    target: Asset | None = None
    target_columns: tuple[str, ...] = ()
    expression: str | None = None

    @property
    def is_singular(self) -> bool:
        return self.test is not None and not self.test.node.get("test_metadata")


def claims_of(project: Project, asset: Asset) -> Iterator[Claim]:
    """Constraints first, then tests. A contract's digest depends on this order."""
    for constraint in asset.node.get("constraints") or ():
        yield _constraint(project, asset, constraint, constraint.get("columns") or [])
    for column in documented(asset).values():
        for constraint in column.get("constraints") or ():
            claim = _constraint(project, asset, constraint, [column["name"]])
            yield replace(claim, column=unquoted(column["name"]))
    for test in data_tests.about(project, asset):
        yield claim_of_test(project, test)


def _constraint(project: Project, asset: Asset, given: Entry, names: Sequence[str]) -> Claim:
    name, columns = str(given["type"]), documented(asset)
    entries = (columns.get(unquoted(each).lower(), {"name": each}) for each in names)
    claim = Claim(
        name=name,
        title=_title(f"the {name} constraint", names),
        paths=tuple(path_in(asset, entry) for entry in entries),
        kind=_CONSTRAINTS.get(name),
        expression=given.get("expression"),
    )
    if name == "check" and claim.expression:
        return replace(claim, kind="sql")
    if claim.kind is None:
        return replace(claim, obstacle=NO_RULE)
    if not names:
        return replace(claim, obstacle="it lists no columns")
    if claim.kind == "relationship":
        return _with_target(claim, project, asset, given.get("to"), given.get("to_columns") or ())
    return claim


def claim_of_test(project: Project, test: Asset) -> Claim:
    generic, config = test.node.get("test_metadata") or {}, test.config
    name, given = generic.get("name") or data_tests.SINGULAR, generic.get("kwargs") or {}
    package, written = generic.get("namespace") or None, given.get("column_name")
    is_blocking = str(config.get("severity")).lower() != "warn"
    warn_if, error_if = (Threshold.parse(config.get(k) or "!= 0") for k in ("warn_if", "error_if"))
    claim = Claim(
        name=name,
        title=_title(f"the test {name}", [written] if written else []),
        test=test,
        column=_plain_name(written),
        is_blocking=is_blocking,
        where=config.get("where"),
        warn_if=warn_if,
        error_if=error_if,
        tolerated=_tolerated(error_if if is_blocking else warn_if, config),
    )
    if (kind := _TESTS.get((package, name))) is None:
        return replace(claim, obstacle=NO_RULE)
    if _is_redefined(project, test):
        return replace(claim, obstacle="the project redefines that test")
    is_combination = name == "unique_combination_of_columns"
    names = given.get("combination_of_columns") if is_combination else written and [written]
    if not (names and isinstance(names, list)):
        return replace(claim, obstacle="it lists no columns")
    is_exact = (
        package is None
        and None not in (claim.column, warn_if, error_if)
        and config.get("limit") is None
        and config.get("fail_calc") in (None, "count(*)")
        and (not claim.where or _is_on_its_own_rows(claim.where, project.dialect))
    )
    claim = replace(claim, kind=kind, paths=tuple(map(_path, names)), is_exact=is_exact)
    match kind:
        case "values":
            return _with_values(claim, given, project.dialect)
        case "range":
            return _with_bounds(claim, given)
        case "relationship":
            field = _plain_name(given.get("field"))
            claim = replace(claim, is_exact=is_exact and field is not None)
            fields = [field or str(given.get("field"))]
            return _with_target(claim, project, test, given.get("to"), fields)
    return claim


def _title(what: str, columns: Sequence[object]) -> str:
    return f"{what} on {', '.join(map(str, columns))}" if columns else what


def _plain_name(written: object) -> str | None:
    """None for an expression."""
    match = _NAME.fullmatch(str(written).strip()) if written else None
    return next(filter(None, match.groups())) if match else None


def _path(written: object) -> tuple[str, ...]:
    name = _plain_name(written)
    return (name,) if name else tuple(map(unquoted, str(written).strip().split(".")))


def _tolerated(threshold: Threshold | None, config: Mapping[str, Any]) -> int | None:
    most, limit = threshold.tolerated if threshold else None, config.get("limit")
    if most is None or (config.get("fail_calc") or "count(*)").lower() != "count(*)":
        return None
    return most if limit is None or int(limit) > most else None


def _is_redefined(project: Project, test: Asset) -> bool:
    """Whether the project's macros may give a generic test another meaning."""
    generic = test.node["test_metadata"]
    name, macros = generic["name"], test.node["depends_on"].get("macros") or ()
    is_replaced = any(each.endswith(f".test_{name}") and each in project.macros for each in macros)
    is_overridden = name in project.test_overrides or "*" in project.test_overrides
    return is_overridden or (is_replaced and not generic.get("namespace"))


def _is_on_its_own_rows(where: str, dialect: Dialect) -> bool:
    """It must name no table, since the audit query gives the rows an alias of its own."""
    query = f"select 1 where (\n{where}\n)"
    try:
        columns = parse_query(query, dialect).find_all(exp.Column)
    except UnreadableSqlError:
        return False
    return not (tables_read(query, dialect) or any(column.table for column in columns))


def _with_values(claim: Claim, given: Mapping[str, Any], dialect: Dialect) -> Claim:
    written = given.get("values")
    if not (written and isinstance(written, list)):
        return replace(claim, obstacle="its values are computed")
    values, is_exact = [], claim.is_exact
    for value in written:
        if not isinstance(value, str):
            values.append(str(value))
        elif _TEMPLATE.search(value):
            return replace(claim, obstacle="its values are computed")
        elif given.get("quote", True):
            # dbt puts quotes around a value and escapes nothing, so authors write O''Hare.
            values.append(value.replace("''", "'"))
            is_exact = is_exact and "\\" not in value  # Engines differ on backslashes.
        elif (literal := _literal(value, dialect)) is not None:
            values.append(literal)
            is_exact = False
        else:
            return replace(claim, obstacle="its values are SQL expressions")
    return replace(claim, values=tuple(values), is_exact=is_exact)


def _literal(sql: str, dialect: Dialect) -> str | None:
    if to_number(sql) is not None or sql.lower() in ("true", "false"):
        return sql
    try:
        items = parse_query(f"select {sql}", dialect).expressions
    except UnreadableSqlError:
        return None
    return items[0].name if len(items) == 1 and isinstance(items[0], exp.Literal) else None


def _with_bounds(claim: Claim, given: Mapping[str, Any]) -> Claim:
    bounds = []
    for argument, (inclusive, exclusive) in _BOUNDS.items():
        if given.get(argument) is not None:
            if (number := to_number(str(given[argument]))) is None:
                return replace(claim, obstacle="its bound is computed")
            bounds.append((inclusive if given.get("inclusive", True) else exclusive, number))
    return replace(claim, bounds=tuple(bounds), obstacle=None if bounds else "it has no bound")


def _with_target(
    claim: Claim, project: Project, node: Asset, to: object, columns: Sequence[str]
) -> Claim:
    """`to` names the node or one of its parents. dbt may have compiled it to a relation."""
    written = str(to or "")
    call, names = _CALL.match(written), re.findall(r"""["']([^"']+)["']""", written)

    def is_named(asset: Asset) -> bool:
        function = "source" if asset.kind == "source" else "ref"
        is_called = call is not None and call[1] == function and asset.name in names
        return is_called or asset.relation == written

    found = [a for a in {*project.parents_of(node), node} if a.is_stored and is_named(a)]
    if len(found) != 1:
        lack = "not one stored table" if call else "no ref() or source()"
        return replace(claim, obstacle=f"its target is {lack}")
    if len(columns) != len(claim.paths):
        return replace(claim, obstacle="it does not pair columns with columns")
    return replace(claim, target=found[0], target_columns=tuple(columns))
