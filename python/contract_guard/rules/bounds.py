"""Rules on magnitude: ranges, lengths, collection sizes and multiples."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, time
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from contract_guard.core.times import to_moment
from contract_guard.core.types import NUMERIC, Family
from contract_guard.core.yaml_tree import to_number
from contract_guard.rules.coercion import typed
from contract_guard.rules.model import Rule, Step
from contract_guard.rules.values import Value, ValueRule
from contract_guard.sql.nodes import Expression, number, verbatim

_BREAKS = {">=": ":v < :bound", ">": ":v <= :bound", "<=": ":v > :bound", "<": ":v >= :bound"}
_FLOAT_TOLERANCE = {"FLOAT": "1e-6", "DOUBLE": "1e-14"}
_COMPARISON = {">=": "at least", ">": "above", "<=": "at most", "<": "below", "=": "exactly"}
_SIZE_UNIT = {"value": "", "length": " characters", "items": " items", "properties": " properties"}


@dataclass(frozen=True, kw_only=True)
class Bound(ValueRule):
    of: Literal["value", "length", "items", "properties"]
    operator: Literal[">=", ">", "<=", "<", "="]
    bound: str

    stored = Rule.stored.extended("Bound", "of", "operator", "bound")

    @property
    def demand(self) -> str:
        return f"{_COMPARISON[self.operator]} {self.bound}{_SIZE_UNIT[self.of]}"

    def is_broken_by(self, value: Value) -> Expression:
        dialect, breaks = value.dialect, _BREAKS.get(self.operator, ":v <> :bound")
        if self.of != "value":
            return dialect.sql(breaks, v=_size(self.of, value), bound=number(int(self.bound)))
        value = typed(value)
        if value.type.family not in NUMERIC:
            moment, limit = _moments(value, self.bound)
            return dialect.sql(breaks, v=moment, bound=limit)
        if (bound := to_number(self.bound)) is None:
            raise value.inapplicable()
        outside = dialect.sql(breaks, v=value.sql, bound=number(bound))
        if value.type.family is not Family.FLOAT:
            return outside
        # The engine sorts NaN above every number, so it would meet any minimum.
        return dialect.any_of([outside, dialect.call("is_nan", value.sql)])

    def counts_all_of(self, old: Self) -> bool:
        if (self.paths, self.of, self.operator[0]) != (old.paths, old.of, old.operator[0]):
            return False
        ends: list[Any] = [
            to_moment(rule.bound) if to_number(rule.bound) is None else to_number(rule.bound)
            for rule in (self, old)
        ]
        if ends[0] == ends[1]:
            return self.operator in (old.operator, "<", ">")
        try:
            return bool({">": ends[0] > ends[1], "<": ends[0] < ends[1]}.get(old.operator[0]))
        except TypeError:  # A number and a date, for example, have no order.
            return False


@dataclass(frozen=True, kw_only=True)
class MultipleOf(ValueRule):
    factor: Decimal

    stored = Rule.stored.extended("MultipleOf", "factor")

    @property
    def demand(self) -> str:
        return f"a multiple of {self.factor}"

    def is_broken_by(self, value: Value) -> Expression:
        dialect, value, factor = value.dialect, typed(value), number(self.factor)
        if value.type.family not in NUMERIC:
            raise value.inapplicable()
        if value.type.family is not Family.FLOAT:
            return dialect.sql(":v % :factor <> 0", v=value.sql, factor=factor)
        # 0.3 is no exact multiple of 0.1 in binary.
        q = dialect.render(dialect.sql("cast(:v as double) / :factor", v=value.sql, factor=factor))
        is_finite = dialect.render(dialect.call("is_finite", value.sql))
        tolerance = _FLOAT_TOLERANCE[value.type.name]
        return verbatim(f"NOT {is_finite} OR ABS({q} - ROUND({q})) > {tolerance} * ABS({q})")

    def counts_all_of(self, old: Self) -> bool:
        return self.paths == old.paths and Fraction(self.factor) % Fraction(old.factor) == 0


def _size(of: str, value: Value) -> Expression:
    dialect = value.dialect
    if of == "length":
        if value.type.family is Family.BINARY:
            return dialect.call("octet_length", value.sql)
        return dialect.call("length", value.as_text())
    if of == "properties" and value.type.family is Family.STRUCT:
        total = number(0)
        for name, _ in value.type.members:
            member = value.member(name).sql
            total = dialect.sql(":total + cast(:v is not null as int)", total=total, v=member)
        return dialect.sql("case when :v is not null then :total end", v=value.sql, total=total)
    return dialect.call("size", value.items(Step.ITEM if of == "items" else Step.KEY)[0])


def _moments(value: Value, written: str) -> tuple[Expression, Expression]:
    """The value and the bound in one type, whatever the session's time zone."""
    dialect, moment, family = value.dialect, to_moment(written), value.type.family
    if isinstance(moment, time) and family is Family.TIME:
        return value.sql, dialect.cast(dialect.string(moment.isoformat()), value.type.text)
    if not isinstance(moment, datetime) or family not in (Family.DATE, Family.TIMESTAMP):
        raise value.inapplicable()
    zone = ZoneInfo(value.field.time_zone) if value.field else UTC
    if value.type.has_time_zone:
        instant = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        return value.sql, dialect.cast(dialect.string(instant.isoformat()), "TIMESTAMPTZ")
    local = moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment
    limit = dialect.cast(dialect.string(local.isoformat()), "TIMESTAMP")
    return dialect.cast(value.sql, "TIMESTAMP"), limit
