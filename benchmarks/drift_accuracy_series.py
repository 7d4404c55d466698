"""A table with a date column, replayed as daily builds with and without an error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from random import Random

from contract_guard.checks.profiles.profiling import profile_of
from contract_guard.core.profiles import Family, Profile
from contract_guard.core.types import parse_type
from contract_guard.sql.rows import Rows

sys.path.append(str(Path(__file__).parents[1] / "python/tests"))
from plain_duckdb import Connection

KINDS = ("unit", "nulls", "volume", "case", "swap", "mix")
FIRST_ERROR = 14
"""The number of builds before the first with an error."""


@dataclass(frozen=True)
class Trial:
    """One build, and faulty ones that might have come in its place."""

    clean: Profile
    faulty: dict[str, Profile]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def profile(warehouse: Connection, query: str, at: datetime, covers: timedelta | None) -> Profile:
    """By the product's own SQL. With `covers`, the rows are a batch."""
    described = warehouse.execute(f"describe {query}")
    shape = tuple((name, parse_type(kind)) for name, kind, *_ in described)
    return replace(
        profile_of(warehouse, Rows(f"({query})", shape)),
        at=at,
        is_batch=covers is not None,
        covers_seconds=covers.total_seconds() if covers else None,
    )


def replay(
    warehouse: Connection, date_column: str, days: list[date], chance: Random, *, is_batch: bool
) -> Iterator[Trial]:
    """Builds the table `source` on each of `days`: with the new rows, or with all so far."""
    day_of = f"cast({quoted(date_column)} as date)"
    previous = start = days[0] - timedelta(days=1)
    for number, day in enumerate(days):
        period = f"{day_of} > '{previous if is_batch else start}' and {day_of} <= '{day}'"
        warehouse.execute(f"create or replace table build as from source where {period}")
        at = datetime.combine(day + timedelta(days=1), time(6), UTC)
        at += timedelta(minutes=chance.uniform(-30, 30))
        covers = day - previous if is_batch else None
        clean = profile(warehouse, "from build", at, covers)
        faulty = {}
        if number >= FIRST_ERROR and clean.row_count:
            kind = KINDS[number % len(KINDS)]
            if query := _with_error(kind, clean, chance):
                faulty[kind] = profile(warehouse, query, at, covers)
        yield Trial(clean, faulty)
        previous = day


def _with_error(kind: str, clean: Profile, chance: Random) -> str | None:
    """In a column picked at random from those that it would change, if there is one."""
    filled = [column for column in clean.columns.values() if column.null_share < 0.5]
    numbers = [column for column in filled if column.family is Family.NUMBER and column.mean]
    texts = [column for column in filled if column.family is Family.TEXT]

    def in_some_rows(name: str, value: str, *shares: float) -> str:
        some = f"hash(rowid) % 100 < {100 * chance.choice(shares)}"
        return f"select * replace (if({some}, {value}, {name}) as {name}) from build"

    if kind == "volume":
        changes = ["where rowid % 2 = 0", "where rowid % 10 = 0", "union all from build"]
        return f"from build {chance.choice(changes)}"
    if kind == "unit" and (measures := [c for c in numbers if not c.name.endswith(("_id", "ID"))]):
        name = quoted(chance.choice(measures).name)
        return in_some_rows(name, f"{name} * {chance.choice([2, 10, 0.01])}::double", 1)
    if kind == "nulls":
        return in_some_rows(quoted(chance.choice(filled).name), "null", 0.2, 0.5, 1)
    cases = [("upper", column) for column in texts if column.lower_share > 0.5]
    cases += [("lower", column) for column in texts if column.upper_share > 0.5]
    if kind == "case" and cases:
        function, column = chance.choice(cases)
        return in_some_rows(quoted(column.name), f"{function}({quoted(column.name)})", 0.2, 0.5, 1)
    if kind == "swap" and (groups := [group for group in (numbers, texts) if len(group) > 1]):
        a, b = (quoted(column.name) for column in chance.sample(chance.choice(groups), 2))
        return f"select * replace ({a} as {b}, {b} as {a}) from build"
    if kind == "mix" and (mixed := [column for column in texts if len(column.mix or ()) > 1]):
        column = chance.choice(mixed)
        rarest = min(column.mix, key=column.mix.get).replace("'", "''")
        return in_some_rows(quoted(column.name), f"'{rarest}'", 0.3, 0.5)
    return None
