"""Rules on a list as a whole."""

from __future__ import annotations

from contract_guard.rules.values import Value
from contract_guard.sql import Expression, call, cast, sql

_UNIT_TOLERANCE = "1e-3"


def repeats_an_item(value: Value) -> Expression:
    return call("repeats_an_item", value.items()[0])


def is_not_unit_length(value: Value) -> Expression:
    vector = cast(value.items()[0], "DOUBLE[]")
    squared = call("sum_of_squares", vector)
    return sql(f"not abs(sqrt(:squared) - 1) <= {_UNIT_TOLERANCE}", squared=squared)
