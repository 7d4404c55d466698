"""Reads numbers and dates as spreadsheets write them, or says why it cannot tell."""

from __future__ import annotations

from dataclasses import dataclass

from contract_guard.core.errors import error
from contract_guard.core.text import quoted
from contract_guard.core.types import NUMERIC, ColumnType, Family
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_guard.warehouse.engine import Reader

_GAP = "[ \u00a0\u202f\u2019']"
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = (
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%Y%m%d",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
)
_ORDERS = (("%d/%m/%Y", "%d-%m-%Y"), ("%m/%d/%Y", "%m-%d-%Y"))


def _grouped(point: str) -> str:
    """A number with this decimal mark, and perhaps the other one between thousands."""
    other = "[.]" if point == "," else ","
    return rf"[+-]?([1-9]\d{{0,2}}(({other}|{_GAP})\d{{3}})+|\d*)([{point}]\d+)?([eE][+-]?\d+)?"


def _matches(value: str, pattern: str) -> str:
    return f"regexp_full_match({value}, {DUCKDB.literal(pattern)})"


@dataclass
class Spellings:
    read: Reader
    rows: str
    """A table of text."""
    columns: dict[str, tuple[str, ColumnType | None]]
    """By their names in that table: the stored column's name and type."""
    delimiter: str
    decimal: str | None
    date_format: str | None

    def plain(self) -> list[str]:
        """SQL for each column, in the spelling that the engine reads."""
        numbers = [
            own for own, (_, kind) in self.columns.items() if kind and kind.family in NUMERIC
        ]
        point = self.decimal or self._decimal_mark(numbers)
        return [self._plain(own, kind, point) for own, (_, kind) in self.columns.items()]

    def _plain(self, own: str, kind: ColumnType | None, point: str | None) -> str:
        if kind is None or kind.name == "TEXT":
            return own
        value = f"nullif(trim({own}), '')"
        if kind.family in NUMERIC and point:
            marks = f"{'[.]' if point == ',' else ','}|{_GAP}"
            bare = f"replace(regexp_replace({value}, {DUCKDB.literal(marks)}, '', 'g'), ',', '.')"
            # With a decimal comma, 1.5 is not a number: the space makes its cast fail.
            otherwise = f"replace({value}, '.', '. ')" if point == "," else value
            return f"case when {_matches(value, _grouped(point))} then {bare} else {otherwise} end"
        if kind.family is Family.TIME:
            moment = f"try_strptime({value}, ['%I:%M %p', '%I:%M:%S %p'])"
            return f"coalesce(cast(cast({moment} as time) as varchar), {value})"
        if kind.family in (Family.DATE, Family.TIMESTAMP) and (
            formats := self._formats(own, value)
        ):
            return f"coalesce(cast({_parsed(value, formats)} as varchar), {value})"
        return value

    def _decimal_mark(self, columns: list[str]) -> str | None:
        """None if no number needs one to be chosen."""
        if not columns:
            return None
        values = " union all ".join(f"select trim({own}) as v from {self.rows}" for own in columns)
        point, comma = (_matches("v", _grouped(mark)) for mark in ".,")
        ((by_point, by_comma, either, has_marks),) = self.read(
            f"select min(v) filter ({point} and not {comma}), min(v) filter ({comma} "
            f"and not {point}), "
            f"min(v) filter ({point} and {comma} and regexp_matches(v, "
            f"'{',' if self.delimiter == ',' else '[.,]'}')), "
            f"bool_or(regexp_matches(v, {DUCKDB.literal(',|' + _GAP)})) "
            f"from ({values}) where regexp_matches(v, '[^-+0-9]')"
        )
        hint = "Say which mark is the decimal one, with --decimal."
        if by_point and by_comma:
            raise error(
                f"The file has numbers like {_masked(by_point)} and like {_masked(by_comma)}.", hint
            )
        if either and not (by_point or by_comma):
            raise error(f"A number like {_masked(either)} could have decimals or thousands.", hint)
        return "," if by_comma else "." if has_marks else None

    def _formats(self, own: str, value: str) -> list[str]:
        if self.date_format:
            return [
                self.date_format + time
                for time in _TIMES
                if not time or "%M" not in self.date_format
            ]
        others = (
            f"(select distinct {value} as v from {self.rows} where not regexp_matches({value}, "
            f"'^\\d{{4}}[-/][^Mm]*$'))"
        )
        if not self.read(f"select 1 from {others} limit 1"):
            return []
        day_first, month_first = (
            [day + time for day in order for time in _TIMES] for order in _ORDERS
        )
        ((by_day, by_month, either),) = self.read(
            "select min(v) filter (a is not null and b is null), min(v) filter (a is null "
            "and b is not null), "
            f"min(v) filter (a <> b) from (select v, {_parsed('v', day_first)} as a, "
            f"{_parsed('v', month_first)} as b from {others})"
        )
        if (by_day and by_month) or (either and not (by_day or by_month)):
            raise error(
                f"In {quoted(self.columns[own][0])}, "
                f"dates like {_masked(either or by_day)} could have the day or the month first.",
                "Say which with --date-format, such as '%d/%m/%Y'.",
            )
        return [
            *(month_first if by_month else day_first),
            *(day + time for day in _NAMED_MONTHS for time in _TIMES),
        ]


def _parsed(value: str, formats: list[str]) -> str:
    moment = f"try_strptime({value}, [{', '.join(DUCKDB.literal(each) for each in formats)}])"
    # Two digits would be read as a year of the first century.
    is_whole = f"year({moment}) >= 1000 and not {_matches(value, '[0-9]{1,7}')}"
    return f"case when {is_whole} then {moment} end"


def _masked(value: str) -> str:
    """Shows only the value's form, since the column may be classified."""
    return quoted("".join("9" if character.isdigit() else character for character in value[:40]))
