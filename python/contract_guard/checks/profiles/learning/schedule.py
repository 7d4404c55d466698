"""When builds happened: their usual spacing, and which share a time of day or of week."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

DAY = 86_400.0
WEEK = 7 * DAY
SHORTEST_SCHEDULE = 200.0
"""Builds fewer seconds apart are run by hand, so the clock says nothing of their rows."""

_LATEST = 42
_DAYS_BACK = (*range(1, 15), *range(21, 57, 7))


def wanted(moments: Sequence[datetime], now: datetime) -> list[int]:
    """Which builds to learn from: the latest, and those at the same time of day and of week.

    `moments` ascend. If `now` is among them, as in a backfill, its neighbours are wanted too.
    """
    count = len(moments)
    chosen = set(range(max(count - _LATEST, 0), count))
    place = bisect_left(moments, now)
    chosen.update(range(max(place - 5, 0), min(place + 3, count)))
    for days in _DAYS_BACK:
        target = now - timedelta(days=days)
        after = bisect_left(moments, target)
        near = [(abs(moments[i] - target), i) for i in (after - 1, after) if 0 <= i < count]
        if near and min(near)[0] <= timedelta(hours=12):
            chosen.add(min(near)[1])
    return sorted(chosen)


def usual_gap(moments: Sequence[float]) -> float:
    gaps = [later - earlier for earlier, later in pairwise(sorted(moments)[-28:])]
    return median(gaps) if gaps else 0.0


def phases(moments: Sequence[float], now: float, gap: float) -> list[list[int]]:
    """For the week, and for the day if it has several builds, each moment's slot. Now is slot 0."""
    if not 0 < gap < 2.5 * DAY:
        return []
    is_daily = gap > 0.7 * DAY
    slot = DAY if is_daily else DAY / round(DAY / gap)
    return [
        [round((moment - now) / slot) % round(period / slot) for moment in moments]
        for period in ((WEEK,) if is_daily else (WEEK, DAY))
    ]
