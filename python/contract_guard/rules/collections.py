"""Rules on a list as a whole."""

from __future__ import annotations

from contract_guard.dialects import ambient_dialect
from contract_guard.rules.values import Value
from contract_guard.sql.nodes import Expression

_UNIT_TOLERANCE = "1e-3"


def repeats_an_item(value: Value) -> Expression:
    return ambient_dialect().call("repeats_an_item", value.items()[0])


def is_not_unit_length(value: Value) -> Expression:
    vector = ambient_dialect().cast(value.items()[0], "DOUBLE[]")
    squared = ambient_dialect().call("sum_of_squares", vector)
    return ambient_dialect().sql(
        f"not abs(sqrt(:squared) - 1) <= {_UNIT_TOLERANCE}", squared=squared
    )
