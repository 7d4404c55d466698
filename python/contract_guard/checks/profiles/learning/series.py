"""One figure over the earlier builds, adjusted for how each build that drifted was accepted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from contract_guard.checks.profiles.learning.history import Build
from contract_guard.core.profiles import Acceptance, Metric


@dataclass(slots=True)
class Series:
    """Values are on a scale where noise is the same at every level, such as logarithms."""

    builds: list[Build]
    values: list[float]
    """As if the figure had always been at today's level."""
    ways_back: list[float] = field(default_factory=list)
    """What to add to today's level to reach each one that it left with only a warning."""
    spikes: list[tuple[Build, float]] = field(default_factory=list)
    """Warned values that the figure came back from. They count only as rhythm."""
    since_move: int | None = None
    """How many builds have been at today's level, if it ever moved."""


def series_of(metric: Metric, builds: Sequence[Build], values: Sequence[float]) -> Series:
    if builds and not builds[-1].profile.is_batch:
        builds, values = _without_repeats(metric, builds, values)
    if not any(metric in build.accepted for build in builds if build.accepted):
        return Series(list(builds), list(values))
    series = Series([], [])
    moves: list[tuple[int, float]] = []  # Where each warned level began, and by how much it moved.
    moved_at = None
    for build, value in zip(builds, values, strict=True):
        acceptance = build.accepted.get(metric)
        if acceptance is Acceptance.ONE_OFF:
            continue
        if acceptance and series.values:
            move = value - _level(series)
            moved_at = len(series.values)
            moves = [*moves, (moved_at, move)] if acceptance is Acceptance.WARNED else []
            series.values = [earlier + move for earlier in series.values]
        elif moves:
            _go_back_if_nearer(series, moves, value)
        series.builds.append(build)
        series.values.append(value)
    series.ways_back = _ways_back(moves)
    series.since_move = None if moved_at is None else len(series.values) - moved_at
    return series


def _without_repeats(
    metric: Metric, builds: Sequence[Build], values: Sequence[float]
) -> tuple[list[Build], list[float]]:
    """A rerun that changes another column, such as a run's id, is no news of this figure."""
    kept = [
        index
        for index, build in enumerate(builds)
        if not index
        or values[index] != values[index - 1]
        or build.profile.row_count != builds[index - 1].profile.row_count
        or metric in build.accepted
        or metric in builds[index - 1].accepted
    ]
    return [builds[index] for index in kept], [values[index] for index in kept]


def _level(series: Series) -> float:
    return median(series.values[-5:]) if series.builds[-1].profile.is_batch else series.values[-1]


def _ways_back(moves: Sequence[tuple[int, float]]) -> list[float]:
    return [-sum(move for _, move in moves[index:]) for index in range(len(moves))]


def _go_back_if_nearer(series: Series, moves: list[tuple[int, float]], value: float) -> None:
    """If `value` is at a level from before a warning, the builds since then were a spike."""
    change = value - _level(series)
    ways = [*_ways_back(moves), 0.0]
    kept = min(range(len(ways)), key=lambda index: abs(change - ways[index]))
    while len(moves) > kept:
        start, move = moves.pop()
        series.spikes += zip(series.builds[start:], series.values[start:], strict=True)
        series.builds = series.builds[:start]
        series.values = [earlier - move for earlier in series.values[:start]]
