"""The band of one of a column's figures, allowing for the number of rows behind it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from statistics import median
from typing import NamedTuple

from contract_guard.checks.profiles.learning import wording
from contract_guard.checks.profiles.learning.forecast import (
    RECENT,
    Band,
    Limits,
    bands,
    best_forecast,
    fitting,
)
from contract_guard.checks.profiles.learning.history import HUGE, Build
from contract_guard.checks.profiles.learning.series import Series, series_of
from contract_guard.checks.profiles.learning.tolerance import Tolerance
from contract_guard.checks.profiles.learning.volume import is_growing
from contract_guard.checks.profiles.profiling import sample_size
from contract_guard.core.profiles import Acceptance, Expectation, Metric, Profile

_CHARTED = ("mean", "null_share")
_MOST_SAMPLING_OF_TOTALS = 0.13
"""A few totals, always as many, are no random draw. This keeps a doubling outside their band."""
_MOST_LOG = math.log(HUGE)


class Scale(NamedTuple):
    """A way to write a figure so that its noise is about the same at every level."""

    to: Callable[[float], float]
    back: Callable[[float], float]


LINEAR = Scale(float, float)
LOG = Scale(lambda x: math.log(x) if x > 0 else -700.0, lambda y: math.exp(min(y, _MOST_LOG)))
ANGLE = Scale(
    lambda share: math.asin(math.sqrt(min(max(share, 0.0), 1.0))) if share else 0.0,
    lambda angle: math.sin(min(max(angle, 0.0), math.pi / 2)) ** 2,
)


@dataclass(slots=True, kw_only=True)
class Figure:
    metric: Metric
    observed: float
    builds: Sequence[Build]
    earlier: Sequence[float]
    scale: Scale
    least: float
    """The smallest change that matters, on the scale."""
    least_plain: float = 0.0
    """The same in the figure's own unit. A change must exceed both."""
    row_deviation: float = 0.0
    """The standard deviation of one row's part in it, on the scale."""
    rows: float = 1.0
    """How many values it was taken from."""
    is_sampled: bool = False
    follows_rows: bool = False
    """Whether it may rise and fall with the row count, as a distinct count does."""
    value: str | None = None


def expect(figure: Figure, profile: Profile, tolerance: Tolerance) -> Expectation | None:
    """None if every earlier figure was a one-off."""
    low_high = _unchanged_band(figure, profile, tolerance) or _band(figure, profile, tolerance)
    if low_high is None:
        return None
    low, high = low_high
    basis = ""
    if not low <= figure.observed <= high:
        basis = wording.basis(figure.metric, list(zip(figure.builds, figure.earlier, strict=True)))
    return Expectation(
        metric=figure.metric,
        observed=figure.observed,
        low=low,
        high=high,
        value=figure.value,
        basis=basis,
    )


def _unchanged_band(figure: Figure, profile: Profile, tolerance: Tolerance) -> Band | None:
    """Saves the fit for a figure that has barely moved, unless its band is charted."""
    last, scale = figure.earlier[-1], figure.scale
    if figure.metric in figure.builds[-1].accepted:
        return None
    if figure.metric.name in _CHARTED and min(figure.earlier) != max(figure.earlier):
        return None
    part = tolerance.leniency
    if not profile.is_batch and not figure.follows_rows:
        part *= _new_part(profile.row_count, figure.builds[-1].profile.row_count)
    centre, least, plain = scale.to(last), figure.least * part, figure.least_plain * part
    low = min(scale.back(centre - least), last - plain)
    high = max(scale.back(centre + least), last + plain)
    return _clipped(figure, low, high) if low <= figure.observed <= high else None


def _band(figure: Figure, profile: Profile, tolerance: Tolerance) -> Band | None:
    scale = figure.scale
    series = series_of(figure.metric, figure.builds, list(map(scale.to, figure.earlier)))
    if not series.values:
        return None
    observed = scale.to(figure.observed)
    least = figure.least * tolerance.leniency
    forecast = best_forecast(series, with_rhythm=abs(observed - series.values[-1]) > least / 2)
    counts = [build.profile.row_count for build in series.builds[-RECENT:]]
    smaller = median(counts) / profile.row_count
    sampled = sample_size(profile.row_count, len(profile.columns))
    rows = min(figure.rows, sampled) if figure.is_sampled else figure.rows
    sampling = figure.row_deviation * math.sqrt((1 + 1 / (smaller * len(counts))) / rows)
    limits = Limits(
        tolerance.deviations, least, sampling, math.sqrt(max(smaller, 1.0)), has_long_tails=True
    )
    if figure.metric.name == "mean" and scale is not ANGLE and forecast.freedom >= 4:
        # The same stores or states in each build vary less than rows drawn at random would.
        most = forecast.noise * limits.stretch * (1 + 6 / math.sqrt(forecast.freedom))
        limits = limits._replace(sampling=min(sampling, max(most, sampling / 4)))
    if figure.metric.name == "mean" and scale is LOG and {*counts} == {profile.row_count}:
        limits = limits._replace(sampling=min(limits.sampling, _MOST_SAMPLING_OF_TOTALS))
    part = 1.0
    is_exact = not figure.is_sampled or profile.row_count == sampled
    if not profile.is_batch and is_exact and not figure.follows_rows:
        if is_growing(counts) and profile.row_count > counts[-1]:
            part = _new_part(profile.row_count, counts[-1])
        limits = _for_kept_rows(limits, series, counts, profile.row_count, part)
    changes = [0.0]
    if figure.follows_rows:
        changes += [math.log(profile.row_count / count) for count in (counts[-1], median(counts))]
    # A share moves in steps of one row, and a mix leaves out a value that only one row holds.
    step = 0.75 / rows if scale is ANGLE else 0.0
    step_down = step if figure.value is None else step + 1 / rows
    plain = figure.least_plain * tolerance.leniency * part

    def in_own_unit(band: Band) -> Band:
        centre = scale.back((band.low + band.high) / 2)
        low = min(scale.back(band.low + min(changes)) - step_down, centre - plain)
        high = max(scale.back(band.high + max(changes)) + step, centre + plain)
        return _clipped(figure, low, high)

    candidates = chain(bands(series, forecast, limits), _erratic_range(figure))
    return fitting(figure.observed, map(in_own_unit, candidates))


def _erratic_range(figure: Figure) -> Iterator[Band]:
    """Warnings of many sizes show a figure that comes and goes. A fault repeats its size."""
    usual: list[float] = []
    warned: list[float] = []
    for build, earlier in list(zip(figure.builds, figure.earlier, strict=True))[-RECENT:]:
        acceptance = build.accepted.get(figure.metric)
        if acceptance is Acceptance.NEW_NORMAL:
            usual, warned = [], []
        if acceptance is not Acceptance.ONE_OFF:
            (warned if acceptance is Acceptance.WARNED else usual).append(figure.scale.to(earlier))
    if len(warned) < 3 or not usual:
        return
    centre = median(usual)
    sizes = sorted(abs(value - centre) for value in warned)
    if sizes[-1] > 1.5 * sizes[0]:
        seen = sorted([*usual, *warned], key=lambda value: abs(value - centre))[:-1]
        yield Band(2 * min(seen) - centre, 2 * max(seen) - centre)


def _for_kept_rows(
    limits: Limits, series: Series, counts: Sequence[int], rows: int, part: float
) -> Limits:
    """A table that keeps its rows moves less than a fresh sample, and mostly by its new rows."""
    steps = [abs(b - a) for a, b in pairwise(series.values[-RECENT:])]
    changed = abs(rows - counts[-1]) / max(rows, counts[-1])
    usual = [abs(b - a) / max(a, b) for a, b in pairwise(counts[-8:])]
    usual_change = median(usual) if usual else 0.0
    if part < 1 and usual_change:
        limits = limits._replace(
            least=limits.least * part, stretch=min(max(changed / usual_change, 1.0), 10.0)
        )
    if steps and sum(steps) / len(steps) > 0.5 * limits.sampling:
        return limits
    fresh = changed if part < 1 else max(changed, 0.25)
    return limits._replace(sampling=limits.sampling * math.sqrt(fresh))


def _new_part(rows: int, rows_before: int) -> float:
    """How much of a change that matters in the new rows would show in the whole table."""
    return min(max(2 * (rows - rows_before) / rows, 0.1), 1.0) if rows > rows_before else 1.0


def _clipped(figure: Figure, low: float, high: float) -> Band:
    if figure.scale is LINEAR:
        return Band(low, high)
    return Band(max(low, 0.0), min(high, 1.0) if figure.scale is ANGLE else high)
