"""The figures that the drift charts draw: each table's row count, and whatever has drifted."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from contract_guard.ledger.metrics import FIGURE_COLUMNS
from contract_guard.ledger.tables import Record

_STORED_IN = {"row_count": "row_count", "mix": "value_mix", **FIGURE_COLUMNS}


class Point(NamedTuple):
    trace_id: str
    at: str
    value: float | str | None
    """A mix is a JSON object of shares."""
    low: float | None
    high: float | None
    is_published: bool
    drifted: bool


@dataclass(frozen=True)
class Series:
    asset: str
    column: str | None
    metric: str
    is_batch: bool
    points: list[Point]
    """The oldest first."""


def series_of(newest_first: Sequence[Record]) -> Iterator[Series]:
    groups = defaultdict(list)
    for row in reversed(newest_first):
        groups[row["asset_id"], row["column_name"], row["is_batch"]].append(row)
    for (_, column, is_batch), rows in groups.items():
        names = {name for row in rows for name in _drifted(row)} if column else {"row_count"}
        for metric in sorted(names & _STORED_IN.keys()):
            yield Series(rows[-1]["asset"], column, metric, is_batch, list(_points(rows, metric)))


def _points(rows: Sequence[Record], metric: str) -> Iterator[Point]:
    published = None
    for row in rows:
        value = _short(row[_STORED_IN[metric]])
        # The stored range of a mix does not say which value's share it is for.
        ranges = json.loads(row["expected"]) if row["expected"] and metric != "mix" else {}
        low, high = map(_short, ranges.get(metric, (None, None)))
        # A rerun is not judged again, so the range of the build that it repeats still stands.
        if published and not row["expected"] and published.value == value:
            low, high = published.low, published.high
        at, drifted = f"{row['measured_at']:%Y-%m-%d %H:%M}", metric in _drifted(row)
        point = Point(row["trace_id"], at, value, low, high, row["is_published"], drifted)
        published = point if point.is_published else published
        yield point


def _drifted(row: Record) -> list[str]:
    return str(row["drifted"]).split(",") if row["drifted"] else []


def _short(figure: Any) -> Any:
    """Further digits would only make the file larger."""
    return float(f"{figure:.8g}") if isinstance(figure, float) else figure
