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
_CASED_LENGTH = 200
"""Letter case is judged on the start of a text, so that a sample of documents stays small."""
_ROWS_PER_MIX_VALUE = 3
"""Values that repeat less than this on average may be names, and are not kept."""
_HUGE = 1e140
"""The squares of smaller numbers can be added up without overflow."""
_COUNTED = (types.Family.INTEGER, types.Family.BOOLEAN)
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
    kept: str
    """What a sample keeps of each row."""
    template: str = "{0}"
    """Makes the aggregate's argument of that."""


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
            yield "sum", self._sum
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
            start, length = f"left({self._text}, {_CASED_LENGTH})", f"length({self._text})"
            yield "texts", Sampled("count", length)
            yield "length", Sampled("avg", length)
            yield "filled", Sampled("count", length, "nullif({0}, 0)")
            yield "upper", Sampled("count", start, "nullif({0}, lower({0}))")
            yield "lower", Sampled("count", start, "nullif({0}, upper({0}))")
            if self.may_have_mix:
                yield "mix", Sampled("mix", start, f"left({{0}}, {MIX_VALUE_LENGTH})")
        elif self.may_have_mix and self.family is not Family.OTHER and self.type.family in _COUNTED:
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
        return self.dialect.call_text("plain_text", self.sql)

    @property
    def _digits(self) -> float:
        """How many the type's numbers can have."""
        if self.type.family is types.Family.INTEGER:
            return 39 if "128" in self.type.name else 20
        return max(map(int, self.type.parameters), default=math.inf)

    @property
    def _number(self) -> str:
        """In a form that no aggregate overflows on, and else null."""
        double = self.dialect.cast_text(self.sql, "DOUBLE")
        if self.type.family is types.Family.FLOAT:
            return f"case when abs({self.sql}) < {_HUGE} then {double} end"
        if self._digits > math.log10(_HUGE):
            # Too small a number is no double either, so these stay decimals.
            return f"case when abs({self.sql}) < {_HUGE} then {self.sql} end"
        return double

    @property
    def _sum(self) -> str:
        is_narrow = self.type.family is not types.Family.FLOAT and self._digits <= 20
        return f"sum({self.sql if is_narrow and self.dialect.widens_sums else self._number})"


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _shares(counted: str | None) -> dict[str, float] | None:
    """A value that only one row holds is left out, as it may be about one person."""
    counts: dict[str, int] = json.loads(counted or "{}")
    total = sum(counts.values())
    if not counts or total < _ROWS_PER_MIX_VALUE * len(counts):
        return None
    return {value: count / total for value, count in sorted(counts.items()) if count > 1}
