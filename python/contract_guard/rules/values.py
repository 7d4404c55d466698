"""Reaches the value at a field path, through structs, lists, maps and JSON."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from contract_guard.core.errors import UnsupportedError
from contract_guard.core.types import (
    ColumnType,
    Family,
    Shape,
    parse_type,
    row_type,
    spelling_in,
)
from contract_guard.dialects import ambient_dialect
from contract_guard.rules.model import Field, FieldPath, Step, label
from contract_guard.sql.nodes import Expression, column, identifier

TEXT = parse_type("VARCHAR")
JSON = parse_type("JSON")


class InapplicableError(Exception):
    """The rows lack the column, or hold it in a type that the rule cannot apply to."""


@dataclass(frozen=True)
class Value:
    sql: Expression
    type: ColumnType
    field: Field | None = None

    def as_text(self) -> Expression:
        if self.type.family is Family.JSON:
            return ambient_dialect().call("json_text", self.sql)
        # Postgres's patterns would see the spaces that pad a char(n).
        is_plain = self.type.name == "TEXT" and not self.type.text.startswith("character(")
        return self.sql if is_plain else ambient_dialect().cast(self.sql, "VARCHAR")

    def as_json(self) -> Expression:
        if self.type.family not in (Family.JSON, Family.TEXT):
            raise self.inapplicable()
        return (
            self.sql
            if self.type.family is Family.JSON
            else ambient_dialect().cast(self.sql, "JSON", lenient=True)
        )

    def items(self, step: Step = Step.ITEM) -> tuple[Expression, ColumnType]:
        """The list of this collection's items, keys or values, and their type."""
        if step is Step.ITEM and self.type.family is Family.ARRAY:
            return self.sql, self.type.members[0][1]
        if step is not Step.ITEM and self.type.family is Family.MAP:
            function, index = ("map_keys", 0) if step is Step.KEY else ("map_values", 1)
            return ambient_dialect().call(function, self.sql), self.type.members[index][1]
        if step is Step.KEY:
            return ambient_dialect().call("json_keys", self.as_json()), TEXT
        return ambient_dialect().call(
            "json_items" if step is Step.ITEM else "json_values", self.as_json()
        ), JSON

    def member(self, name: str) -> Value:
        if self.type.family is Family.STRUCT:
            if (kind := self.type.member(name)) is None:
                raise InapplicableError(f"the field {name} is missing")
            return _value(
                ambient_dialect().call("field", self.sql, ambient_dialect().string(name)), kind
            )
        if self.type.family is Family.MAP:
            return _value(
                ambient_dialect().call("entry", self.sql, ambient_dialect().string(name)),
                self.type.members[1][1],
            )
        return _value(
            ambient_dialect().call(
                "json_member",
                self.as_json(),
                ambient_dialect().string(name),
                ambient_dialect().string(pointer(name)),
            ),
            JSON,
        )

    def inapplicable(self) -> InapplicableError:
        return InapplicableError(f"the rule cannot apply to a value of type {self.type.text}")


def pointer(name: str) -> str:
    return "/" + name.replace("~", "~0").replace("/", "~1")


def _value(expression: Expression, kind: ColumnType) -> Value:
    if kind.family is Family.JSON:
        # JSON's null is a value to SQL, and would satisfy `required`.
        expression = ambient_dialect().sql(
            "case when :kind <> 'NULL' then :v end",
            kind=ambient_dialect().call("json_kind", expression),
            v=expression,
        )
    return Value(expression, kind)


def top_value(shape: Shape, path: FieldPath) -> Value:
    name = label(path[:1])
    if (kind := row_type(shape).member(name)) is None:
        raise InapplicableError(f"the column {name} is missing")
    return _value(column(spelling_in(shape, name)), kind)


def single_value(shape: Shape, path: FieldPath, field: Field | None = None) -> Value:
    """The value at a path that gives one value a row."""
    value = top_value(shape, path)
    for step in path[1:]:
        if isinstance(step, Step):
            raise UnsupportedError("the rule cannot be checked inside a list or map")
        value = value.member(step)
    return replace(value, field=field)


def search(
    value: Value, steps: FieldPath, breaks: Callable[[Value], Expression]
) -> tuple[Expression, Expression]:
    """Whether any value at the end of the steps breaks the rule, and the first that does."""
    if not steps:
        return breaks(value), value.as_text()
    step, rest = steps[0], steps[1:]
    if isinstance(step, str):
        broken, example = search(value.member(step), rest, breaks)
        # A field of an absent parent is not missing: the parent's own rule decides that.
        return ambient_dialect().sql(
            ":parent is not null and :broken", parent=value.sql, broken=broken
        ), example
    items, kind = value.items(step)
    name = f"guard_item_{len(rest)}"
    broken, _ = search(_value(column(name), kind), rest, breaks)
    offenders = ambient_dialect().call("filter", items, identifier(name), broken)
    _, example = search(_value(ambient_dialect().call("first_item", offenders), kind), rest, breaks)
    return ambient_dialect().sql(
        ":size > 0", size=ambient_dialect().call("size", offenders)
    ), example
