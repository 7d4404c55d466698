"""The latency SLA."""

from __future__ import annotations

from contract_guard.core.types import Family, parse_type
from contract_guard.dialects import ambient_dialect
from contract_guard.rules.coercion import typed
from contract_guard.rules.values import Value
from contract_guard.sql.nodes import Expression


def newest(value: Value) -> Expression:
    """An aggregate: the latest moment, in seconds since 1970."""
    value = typed(value)
    if value.type.family is Family.TEXT:
        value = Value(
            ambient_dialect().cast(value.sql, "TIMESTAMP", lenient=True),
            parse_type("TIMESTAMP"),
            value.field,
        )
    if value.type.family not in (Family.DATE, Family.TIMESTAMP):
        raise value.inapplicable()
    latest = ambient_dialect().sql(
        "max(case when :finite then :v end)",
        finite=ambient_dialect().call("is_finite_moment", value.sql),
        v=value.sql,
    )
    if value.type.family is Family.DATE:
        # A date says only that the row is from some time that day.
        latest = ambient_dialect().sql(":day + 1", day=latest)
    if not value.type.has_time_zone:
        latest = ambient_dialect().cast(latest, "TIMESTAMP")
        if value.field and value.field.time_zone != "UTC":
            latest = ambient_dialect().call(
                "in_zone", latest, ambient_dialect().string(value.field.time_zone)
            )
    return ambient_dialect().call("epoch", latest)
