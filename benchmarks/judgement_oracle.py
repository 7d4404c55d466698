"""Reads tables, and says whether two readings hold the same rows. Uses none of the guard's code."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import duckdb

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Table:
    types: dict[str, str]
    rows: list[tuple]

    def values(self, columns: Sequence[str]) -> list[tuple]:
        places = [list(self.types).index(column) for column in columns]
        return [tuple(row[place] for place in places) for row in self.rows]


def read(connection: duckdb.DuckDBPyConnection, relation: str, most: int | None = None) -> Table:
    """A table that cannot be read has no columns."""
    try:
        result = connection.execute(f"from {relation}")
        types = {name: str(kind) for name, kind, *_ in result.description}
        return Table(types, result.fetchall() if most is None else result.fetchmany(most))
    except duckdb.Error:
        return Table({}, [])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, float) and _is_number(new):
        both_nan = math.isnan(old) and math.isnan(new)
        return both_nan or math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 1000)
    if _is_number(old) and isinstance(new, float):
        return old == Decimal(repr(new))
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_same, old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        return _same(list(old.items()), list(new.items()))
    return old == new


def _order(row: tuple) -> tuple:
    """Numbers come last and rounded, so that float noise does not pair the wrong rows."""
    numbers = [float(value) for value in row if _is_number(value)]
    rest = [repr(value) for value in row if not _is_number(value)]
    return rest, [f"{number + 0:.7g}" for number in numbers], numbers


def same_rows(old: list[tuple], new: list[tuple]) -> bool:
    """As multisets."""
    if len(old) != len(new):
        return False
    return old == new or all(map(_same, sorted(old, key=_order), sorted(new, key=_order)))


def differs(old: Table, new: Table, columns: Sequence[str]) -> bool:
    if not {*columns} <= {*new.types}:
        return True
    return not same_rows(old.values(columns), new.values(columns))


def steady_columns(first: Table, second: Table, among: Collection[str]) -> list[str]:
    """The columns on which two builds of the same code agree, row by row."""
    steady = [column for column in first.types if column in among]
    if differs(first, second, steady):
        candidates, steady = steady, []
        for column in candidates:
            if not differs(first, second, [*steady, column]):
                steady.append(column)
    return steady
