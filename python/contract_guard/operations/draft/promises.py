"""Turns dbt's tests and constraints into promises that are never stricter than they are."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from contract_guard.core.types import NUMERIC
from contract_guard.core.yaml_tree import to_number
from contract_guard.dialects import ambient_dialect
from contract_guard.manifest import data_tests
from contract_guard.manifest.documentation import constraints_of, unquoted
from contract_guard.manifest.project import Asset, Project
from contract_guard.operations.draft import values
from contract_guard.operations.draft.links import Links
from contract_guard.operations.draft.sketch import Column, Promise, Sketch, UntranslatableError
from contract_guard.sql.parsing import UnreadableSqlError, tables_read

_TESTS = {
    None: ("not_null", "unique", "accepted_values", "relationships"),
    "dbt_utils": ("unique_combination_of_columns", "accepted_range"),
}
_BOUNDS = {"min_value": "Minimum", "max_value": "Maximum"}
_Reading = tuple[str, Callable[[], Promise]]


class Translation:
    def __init__(self, project: Project, links: Links, sketch: Sketch) -> None:
        self._project = project
        self._links = links
        self._sketch = sketch

    def add_promises(self) -> None:
        sketch, found = self._sketch, []
        for origin, read in (*self._constraints(), *self._tests()):
            try:
                found.append(replace(read(), origin=origin))
            except UntranslatableError as cause:
                sketch.notes.append(f"Left to dbt: {origin}, as {cause}.")
        sketch.promises += [
            promise
            for promise in dict.fromkeys(found)
            if promise.is_blocking or replace(promise, is_blocking=True) not in found
        ]

    def _column(self, written: object) -> Column:
        name = str(written or "").strip()
        for path in ((name,), (unquoted(name),), tuple(map(unquoted, name.split(".")))):
            if column := self._sketch.column_at(path):
                return column
        raise UntranslatableError("it is about no column of the contract")

    def _paths(self, names: object) -> tuple[tuple[str, ...], ...]:
        if not isinstance(names, list) or not names:
            raise UntranslatableError("it lists no columns")
        return tuple(dict.fromkeys(self._column(name).path for name in names))

    def _constraints(self) -> Iterator[_Reading]:
        for each, names in constraints_of(self._sketch.asset):
            place = f" on {', '.join(names)}" if names else ""
            yield f"the {each['type']} constraint{place}", partial(self._constraint, each, names)

    def _constraint(self, given: Mapping[str, Any], names: object) -> Promise:
        match str(given["type"]):
            case "not_null" if len(self._paths(names)) == 1:
                return Promise("required", self._paths(names))
            case "unique":
                return Promise("unique", self._paths(names))
            case "primary_key":
                return Promise("primaryKey", self._paths(names))
            case "foreign_key":
                promise = Promise("relationship", self._paths(names))
                to, columns = given.get("to") or "", given.get("to_columns") or ()
                return self._links.linked(self._sketch, promise, to, columns)
            case "check" if given.get("expression"):
                return Promise("sql", (), query=_breaches(given["expression"]))
        raise UntranslatableError("no rule says the same")

    def _tests(self) -> Iterator[_Reading]:
        for test in data_tests.about(self._project, self._sketch.asset):
            if generic := test.node.get("test_metadata"):
                column = generic["kwargs"].get("column_name")
                place = f" on {column}" if column else ""
                yield f"the test {generic['name']}{place}", partial(self._test, test, generic)

    def _test(self, test: Asset, generic: Mapping[str, Any]) -> Promise:
        name, namespace = generic["name"], generic.get("namespace")
        if name not in _TESTS.get(namespace, ()):
            raise UntranslatableError("no rule says the same")
        if data_tests.is_redefined(self._project, test):
            raise UntranslatableError("the project redefines that test")
        if test.config.get("where"):
            raise UntranslatableError("it has a `where`")
        is_blocking = str(test.config.get("severity") or "error").lower() == "error"
        tolerated = _tolerated(test.config, "error_if" if is_blocking else "warn_if")
        # The other tests count failing values, where a rule counts rows.
        if tolerated is None or (tolerated and name != "not_null"):
            raise UntranslatableError("it has a threshold")
        promise = Promise("required", (), is_blocking=is_blocking, tolerated=tolerated)
        return self._rule(name, generic["kwargs"], promise)

    def _rule(self, name: str, given: Mapping[str, Any], promise: Promise) -> Promise:
        if name == "unique_combination_of_columns":
            paths = self._paths(given.get("combination_of_columns"))
            return replace(promise, kind="unique", paths=paths)
        column = self._column(given.get("column_name"))
        promise = replace(promise, paths=(column.path,))
        match name:
            case "unique":
                return replace(promise, kind="unique")
            case "accepted_values":
                is_quoted = bool(given.get("quote", True))
                allowed = values.accepted(given.get("values"), column.kind, is_quoted=is_quoted)
                return replace(promise, kind="values", values=allowed)
            case "accepted_range":
                return replace(promise, kind="range", bounds=tuple(_bounds(given, column)))
            case "relationships":
                promise = replace(promise, kind="relationship")
                to, field = str(given.get("to")), str(given.get("field"))
                return self._links.linked(self._sketch, promise, to, [field])
        return promise


def _tolerated(config: Mapping[str, Any], key: str) -> int | None:
    """How many failures pass. None if that is no plain number."""
    most = data_tests.tolerated(str(config.get(key) or "!= 0"))
    if most is None or (config.get("fail_calc") or "count(*)").lower() != "count(*)":
        return None
    limit = config.get("limit")
    return most if limit is None or int(limit) > most else None


def _bounds(given: Mapping[str, Any], column: Column) -> Iterator[tuple[str, Decimal]]:
    if column.kind is None or column.kind.family not in NUMERIC:
        raise UntranslatableError("the column is not known to be a number")
    written = {end: given[key] for key, end in _BOUNDS.items() if given.get(key) is not None}
    if not written:
        raise UntranslatableError("it has no bound")
    for end, bound in written.items():
        if (number := to_number(str(bound))) is None:
            raise UntranslatableError("its bound is computed")
        yield end.lower() if given.get("inclusive", True) else f"exclusive{end}", number


def _breaches(condition: str) -> str:
    rest = f"where not ({condition.strip()})"
    try:
        is_on_one_row = tables_read(f"select 1 from own {rest}", ambient_dialect()) == {("own",)}
    except UnreadableSqlError:
        is_on_one_row = False
    if not is_on_one_row:
        raise UntranslatableError("its expression is no plain condition")
    return f"select count(*) from {{object}} {rest}"
