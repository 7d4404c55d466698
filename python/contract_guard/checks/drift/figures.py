"""What is measured of one column, and how the results become its `ColumnProfile`."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from contract_guard.core import types
from contract_guard.core.profiles import ColumnProfile, Family
from contract_guard.sql.dialect import Dialect

MOST_MIX_VALUES = 20
MIX_VALUE_LENGTH = 60
_ROWS_PER_MIX_VALUE = 3
"""Values that repeat less than this on average may be names, and are not kept."""
_HUGE = 1e140
"""The squares of smaller numbers can be added up without overflow."""
_FAMILIES = {
    **dict.fromkeys(types.NUMERIC, Family.NUMBER),
    types.Family.TEXT: Family.TEXT,
    types.Family.BOOLEAN: Family.BOOLEAN,
    types.Family.DATE: Family.TIME,
    types.Family.TIMESTAMP: Family.TIME,
}


class Sampled(NamedTuple):
    """An aggregate that costs too much to take over every row of a large table."""

    aggregate: str
    value: str


@dataclass(frozen=True)
class Column:
    name: str
    type: types.ColumnType
    dialect: Dialect
    is_hidden: bool
    may_have_mix: bool

    @property
    def family(self) -> Family:
        # A uuid's letters mean nothing, and a number of any length may not fit a double.
        if self.type.name in ("UUID", "BIGNUM"):
            return Family.OTHER
        return _FAMILIES.get(self.type.family, Family.OTHER)

    @property
    def sql(self) -> str:
        return self.dialect.name_of(self.name)

    @property
    def hashable(self) -> str | None:
        """The value, if every engine can hash its type."""
        if self.family is Family.TEXT:
            return self._text
        return self.sql if self.family is not Family.OTHER or self.type.name == "UUID" else None

    def exact(self) -> Iterator[tuple[str, str]]:
        """The aggregates over every row, by name."""
        yield "count", f"count({self.sql})"
        if self.is_hidden:
            return
        if self.family is Family.NUMBER:
            yield "sum", self._call("plain_sum", self._number, otherwise="sum({0})")
            yield from ((end, f"{end}({self.sql})") for end in ("min", "max"))
        elif self.family is Family.TIME and self.dialect.has("epoch"):
            is_date = self.type.family is types.Family.DATE and self.dialect.has("date_epoch")
            for end in ("min", "max"):
                moment = f"{end}({self.sql})"
                seconds = self.dialect.call_text("date_epoch" if is_date else "epoch", moment)
                is_finite = self.dialect.call_text("is_finite_moment", moment)
                yield end, f"case when {is_finite} then {seconds} end"

    def sampled(self) -> Iterator[tuple[str, Sampled]]:
        if self.is_hidden:
            return
        if self.family is Family.NUMBER:
            yield "stddev", Sampled("stddev_pop", self._number)
        if self.family is Family.TEXT:
            text = self._text
            yield "texts", Sampled("count", self.sql)
            yield "length", Sampled("avg", f"length({text})")
            yield "filled", Sampled("count", f"nullif({text}, '')")
            yield "upper", Sampled("count", f"nullif({text}, lower({text}))")
            yield "lower", Sampled("count", f"nullif({text}, upper({text}))")
        is_whole = self.family is Family.NUMBER and self.type.family is types.Family.INTEGER
        if self.may_have_mix and self.family is Family.TEXT:
            yield "mix", Sampled("mix", f"left({self._text}, {MIX_VALUE_LENGTH})")
        elif self.may_have_mix and (is_whole or self.family is Family.BOOLEAN):
            yield "mix", Sampled("mix", self.sql)

    def profile(self, rows: int, measured: Mapping[str, Any]) -> ColumnProfile:
        count, distinct = int(measured.get("count", 0)), measured.get("distinct")
        low, high = _finite(measured.get("min")), _finite(measured.get("max"))
        # The sum leaves out what would overflow it, and is then no sum of the column.
        is_whole = low is not None and high is not None and max(-low, high) < _HUGE
        total = _finite(measured.get("sum")) if is_whole else None
        texts = measured.get("texts")
        return ColumnProfile(
            name=self.name,
            family=self.family,
            null_share=(rows - count) / rows if rows else None,
            distinct_count=None if distinct is None else min(round(distinct), count),
            sum=total,
            mean=None if total is None else total / count,
            stddev=_finite(measured.get("stddev")) if is_whole else None,
            min=low,
            max=high,
            mean_length=_finite(measured.get("length")),
            blank_share=(texts - measured["filled"]) / texts if texts else None,
            upper_share=measured["upper"] / texts if texts else None,
            lower_share=measured["lower"] / texts if texts else None,
            mix=_shares(measured.get("mix")),
        )

    @property
    def _text(self) -> str:
        """Whatever the column's collation, and even if it is an enum."""
        return self._call("plain_text", self.sql, otherwise="{0}")

    @property
    def _number(self) -> str:
        number = self.dialect.cast_text(self.sql, "DOUBLE")
        if self.type.family is types.Family.FLOAT:
            return f"case when abs({self.sql}) < {_HUGE} then {number} end"
        if self.type.family is types.Family.DECIMAL and not self._has_few_digits:
            return f"case when abs({self.sql}) < {_HUGE} then {self.sql} end"
        return number

    @property
    def _has_few_digits(self) -> bool:
        return bool(self.type.parameters) and max(map(int, self.type.parameters)) < 100

    def _call(self, function: str, value: str, *, otherwise: str) -> str:
        has = self.dialect.has(function)
        return self.dialect.call_text(function, value) if has else otherwise.format(value)


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _shares(counted: str | None) -> dict[str, float] | None:
    """A value that only one row holds is left out, as it may be about one person."""
    counts: dict[str, int] = json.loads(counted or "{}")
    total = sum(counts.values())
    if not counts or total < _ROWS_PER_MIX_VALUE * len(counts):
        return None
    return {value: count / total for value, count in sorted(counts.items()) if count > 1}
