"""Rules on magnitude: ranges, lengths, collection sizes and multiples."""

from __future__ import annotations

from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

from contract_guard.core.times import to_moment
from contract_guard.core.types import NUMERIC, Family
from contract_guard.core.yaml_tree import to_number
from contract_guard.dialects import ambient_dialect
from contract_guard.rules.coercion import typed
from contract_guard.rules.model import Bound, MultipleOf, Step
from contract_guard.rules.values import Value
from contract_guard.sql.nodes import Expression, number

_BREAKS = {">=": ":v < :bound", ">": ":v <= :bound", "<=": ":v > :bound", "<": ":v >= :bound"}
_FLOAT_TOLERANCE = {"FLOAT": "1e-6", "DOUBLE": "1e-14"}


def is_out_of_bounds(rule: Bound, value: Value) -> Expression:
    breaks = _BREAKS.get(rule.operator, ":v <> :bound")
    if rule.of != "value":
        return ambient_dialect().sql(breaks, v=_size(rule.of, value), bound=number(int(rule.bound)))
    value = typed(value)
    if value.type.family not in NUMERIC:
        subject, limit = _moments(value, rule.bound)
        return ambient_dialect().sql(breaks, v=subject, bound=limit)
    if (bound := to_number(rule.bound)) is None:
        raise value.inapplicable()
    outside = ambient_dialect().sql(breaks, v=value.sql, bound=number(bound))
    # The engine sorts NaN above every number, so it would meet any minimum.
    is_float = value.type.family is Family.FLOAT
    return (
        ambient_dialect().any_of([outside, ambient_dialect().call("is_nan", value.sql)])
        if is_float
        else outside
    )


def _size(of: str, value: Value) -> Expression:
    if of == "length":
        if value.type.family is Family.BINARY:
            return ambient_dialect().call("octet_length", value.sql)
        return ambient_dialect().call("length", value.as_text())
    if of == "properties" and value.type.family is Family.STRUCT:
        total = number(0)
        for name, _ in value.type.members:
            member = value.member(name).sql
            total = ambient_dialect().sql(
                ":total + cast(:v is not null as int)", total=total, v=member
            )
        return ambient_dialect().sql(
            "case when :v is not null then :total end", v=value.sql, total=total
        )
    return ambient_dialect().call("size", value.items(Step.ITEM if of == "items" else Step.KEY)[0])


def _moments(value: Value, written: str) -> tuple[Expression, Expression]:
    """The value and the bound in one type, whatever the session's time zone."""
    moment, family = to_moment(written), value.type.family
    if isinstance(moment, time) and family is Family.TIME:
        return value.sql, ambient_dialect().cast(
            ambient_dialect().string(moment.isoformat()), value.type.text
        )
    if not isinstance(moment, datetime) or family not in (Family.DATE, Family.TIMESTAMP):
        raise value.inapplicable()
    zone = ZoneInfo(value.field.time_zone) if value.field else UTC
    if value.type.has_time_zone:
        instant = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        return value.sql, ambient_dialect().cast(
            ambient_dialect().string(instant.isoformat()), "TIMESTAMPTZ"
        )
    local = moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment
    return ambient_dialect().cast(value.sql, "TIMESTAMP"), ambient_dialect().cast(
        ambient_dialect().string(local.isoformat()), "TIMESTAMP"
    )


def is_not_multiple(rule: MultipleOf, value: Value) -> Expression:
    value = typed(value)
    if value.type.family not in NUMERIC:
        raise value.inapplicable()
    if value.type.family is not Family.FLOAT:
        return ambient_dialect().sql(":v % :factor <> 0", v=value.sql, factor=number(rule.factor))
    # 0.3 is no exact multiple of 0.1 in binary.
    quotient = ambient_dialect().sql(
        "cast(:v as double) / :factor", v=value.sql, factor=number(rule.factor)
    )
    tolerance = _FLOAT_TOLERANCE[value.type.name]
    return ambient_dialect().sql(
        f"not :finite or abs(:q - round(:q)) > {tolerance} * abs(:q)",
        finite=ambient_dialect().call("is_finite", value.sql),
        q=quotient,
    )
