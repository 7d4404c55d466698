"""Rules on a list as a whole."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from contract_guard.rules.model import Rule
from contract_guard.rules.values import Value, ValueRule
from contract_guard.sql.nodes import Expression

_UNIT_TOLERANCE = "1e-3"


@dataclass(frozen=True, kw_only=True)
class UniqueItems(ValueRule):
    stored = Rule.stored.extended("UniqueItems")
    demand = "a list without repeats"

    def is_broken_by(self, value: Value) -> Expression:
        return value.dialect.call("repeats_an_item", value.items()[0])

    def counts_all_of(self, old: Self) -> bool:
        return self.paths == old.paths


@dataclass(frozen=True, kw_only=True)
class UnitLength(ValueRule):
    stored = Rule.stored.extended("UnitLength")
    demand = "a vector of length 1"

    def is_broken_by(self, value: Value) -> Expression:
        dialect = value.dialect
        squared = dialect.call("sum_of_squares", dialect.cast(value.items()[0], "DOUBLE[]"))
        return dialect.sql(f"not abs(sqrt(:squared) - 1) <= {_UNIT_TOLERANCE}", squared=squared)

    def counts_all_of(self, old: Self) -> bool:
        return self.paths == old.paths
