"""The latency SLA."""

from __future__ import annotations

from contract_guard.contracts.types import Family, parse_type
from contract_guard.rules.coercion import typed
from contract_guard.rules.values import Value
from contract_guard.sql import Expression, call, cast, sql, string


def newest(value: Value) -> Expression:
    """An aggregate: the latest moment, in seconds since 1970."""
    value = typed(value)
    if value.type.family is Family.TEXT:
        value = Value(
            cast(value.sql, "TIMESTAMP", lenient=True), parse_type("TIMESTAMP"), value.field
        )
    if value.type.family not in (Family.DATE, Family.TIMESTAMP):
        raise value.inapplicable()
    latest = sql(
        "max(case when :finite then :v end)",
        finite=call("is_finite_moment", value.sql),
        v=value.sql,
    )
    if value.type.family is Family.DATE:
        # A date says only that the row is from some time that day.
        latest = sql(":day + 1", day=latest)
    if not value.type.has_time_zone:
        latest = cast(latest, "TIMESTAMP")
        if value.field and value.field.time_zone != "UTC":
            latest = call("in_zone", latest, string(value.field.time_zone))
    return call("epoch", latest)
