"""The range that a series allows next, from its level, its trend or its rhythm."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from statistics import median
from typing import NamedTuple

from contract_guard.checks.profiles.learning.series import Series

RECENT = 28
_MAD_TO_DEVIATION = 1.4826


class Forecast(NamedTuple):
    centre: float
    noise: float
    """The standard deviation of its errors on the earlier builds."""
    freedom: int
    """How many independent errors that rests on."""
    reach: float
    """Its second largest error, which says more than `noise` if the errors have long tails."""


class Limits(NamedTuple):
    """What a band must allow, whatever the history says."""

    deviations: float
    least: float
    """The smallest change that matters."""
    sampling: float = 0.0
    """The standard deviation that comes from having only so many rows."""
    stretch: float = 1.0
    """How much noisier than usual this build should be, as it is smaller or adds more rows."""
    has_long_tails: bool = False
    """Whether a figure that varies much on most days may vary far more on a few."""


class Band(NamedTuple):
    low: float
    high: float


def best_forecast(series: Series, *, with_rhythm: bool = True) -> Forecast:
    """The forecast that would have done best on the earlier builds."""
    values = series.values[-RECENT:]
    centre = median(values)
    best = _scored(centre, [value - centre for value in values], 1, 1 + 1.5 / len(values))
    if len(values) < 3 or not best.noise:
        return best
    # The plain level wins a near tie, as one of several rivals would often beat it by luck.
    rival = min(_rivals(series, with_rhythm), key=_cost)
    if _cost(rival) >= 0.9 * _cost(best):
        return best
    # After a long pause, a trend is followed no further than it has already come.
    low, high = min(series.values), max(series.values)
    return rival._replace(centre=min(max(rival.centre, 2 * low - high), 2 * high - low))


def half_width(forecast: Forecast, limits: Limits) -> float:
    # Sampling noise is known. What the history shows beyond it is an estimate, so it gets a margin.
    known = limits.sampling**2
    excess = max((forecast.noise * limits.stretch) ** 2 - known, 0.0)
    freedom = max(forecast.freedom, 3)
    margin = 1 + limits.deviations / 2 / freedom
    # Part of a small excess is luck.
    excess *= excess / (excess + known * 4 / math.sqrt(freedom) or 1.0)
    if limits.has_long_tails and excess:
        restlessness = min(1.5 * math.sqrt(excess) / limits.least, 1.0)
        margin *= 1 + restlessness * (excess / (excess + known)) ** 3
    return max(
        limits.deviations * math.sqrt(known + excess * margin**2),
        1.5 * forecast.reach,
        limits.least * (1 + 0.5 / (1 + forecast.freedom)),
    )


def bands(series: Series, forecast: Forecast, limits: Limits) -> Iterator[Band]:
    """The band around the forecast, then those around other levels that would be no surprise."""
    width = half_width(forecast, limits)
    if series.since_move is not None and series.since_move < 3:
        width *= 1.2
    if limits.has_long_tails and forecast.noise > max(limits.least / 5, 2 * limits.sampling):
        width = max(width, 1.5 * _recurring_spike(series, forecast.centre))
    yield Band(forecast.centre - width, forecast.centre + width)
    for centre, allowed in _other_levels(series, forecast, width):
        yield Band(centre - allowed, centre + allowed)


def fitting(observed: float, candidates: Iterator[Band]) -> Band:
    """The first that holds `observed`, or else the first of all."""
    first = next(candidates)
    return next((b for b in chain([first], candidates) if b.low <= observed <= b.high), first)


def _recurring_spike(series: Series, centre: float) -> float:
    """The size of the second largest, so that one alone widens nothing."""
    sizes = sorted(abs(value - centre) for build, value in series.spikes if build.accepted)
    return sizes[-2] if len(sizes) > 1 else 0.0


def _other_levels(
    series: Series, forecast: Forecast, width: float
) -> Iterator[tuple[float, float]]:
    """Trend and rhythm may be wrong about this build, so a figure may also stay as it was."""
    close = width / 2
    last = series.values[-1]
    yield last, close
    yield median(series.values[-7:]), close
    for way in series.ways_back:
        yield forecast.centre + way, width
        yield last + way, close
    seen = [*zip(series.builds, series.values, strict=True), *series.spikes]
    seen.sort(key=lambda pair: abs(pair[0].moment))
    if series.builds[-1].moment > 0:
        yield seen[0][1], width
    for period in range(len(series.builds[-1].slots)):
        peers = [value for build, value in seen if build.slots[period] == 0 and build.moment]
        if peers:
            yield median(peers[:3]), width if len(peers) < 3 else close


def _rivals(series: Series, with_rhythm: bool) -> Iterator[Forecast]:
    values = series.values[-RECENT:]
    moments = [build.moment for build in series.builds[-RECENT:]]
    steps = [b - a for a, b in pairwise(values)]
    yield _scored(values[-1], steps, 0, 1.0)
    if len(values) < 5:
        return
    slope = _slope(moments, values)
    flat = [value - slope * moment for moment, value in zip(moments, values, strict=True)]
    centre = median(flat)
    yield _scored(centre, [value - centre for value in flat], 2, 1 + 5 / len(values))
    for period in range(len(series.builds[-1].slots)) if with_rhythm else ():
        if rhythm := _rhythm(series, period):
            yield rhythm


def _slope(moments: Sequence[float], values: Sequence[float]) -> float:
    """Theil's median of slopes, between builds whole weeks apart if there are enough."""
    lag = len(values) // 2
    lag -= lag % 7 if lag >= 7 else 0
    slopes = [
        (values[i + lag] - values[i]) / (moments[i + lag] - moments[i])
        for i in range(len(values) - lag)
        if moments[i + lag] != moments[i]
    ]
    return median(slopes) if slopes else 0.0


def _rhythm(series: Series, period: int) -> Forecast | None:
    """Each build is forecast by the last few in its slot of the week or day, and by the trend."""
    by_slot: dict[int, list[tuple[float, float]]] = {}
    for build, value in zip(series.builds, series.values, strict=True):
        by_slot.setdefault(build.slots[period], []).append((build.moment, value))
    ends = [(own[0], own[-1]) for own in by_slot.values() if own[0][0] != own[-1][0]]
    if 0 not in by_slot or len(series.values) - len(by_slot) < 4 or not ends:
        return None
    slope = median([(b[1] - a[1]) / (b[0] - a[0]) for a, b in ends])
    flat = {slot: [value - slope * at for at, value in own] for slot, own in by_slot.items()}
    centre = median(flat[0][-4:])
    errors, alike = [], []
    for own in flat.values():
        for index in range(1, len(own)):
            forecast = median(own[max(index - 4, 0) : index])
            errors.append(own[index] - forecast)
            if abs(forecast - centre) < math.log(2):
                alike.append(errors[-1])
    # The few rows of a quiet night vary far more than those of a busy hour.
    return _scored(centre, alike if len(alike) >= 10 else errors, 1, 1.0)


def _scored(centre: float, errors: Sequence[float], fitted: int, variance: float) -> Forecast:
    """`fitted` parameters were taken from these errors, and the centre adds to their `variance`."""
    sizes = sorted(map(abs, errors))
    freedom = len(sizes) - fitted
    if freedom < 1:
        return Forecast(centre, 0.0, 0, 0.0)
    # An outlier counts only up to three robust deviations, so that it cannot hide the next.
    cap = 3 * _MAD_TO_DEVIATION * sizes[len(sizes) // 2]
    squares = sum([size * size if size < cap else cap * cap for size in sizes])
    reach = sizes[-2] if len(sizes) > 1 else 0.0
    return Forecast(centre, max(math.sqrt(squares / freedom * variance), reach / 4), freedom, reach)


def _cost(forecast: Forecast) -> float:
    return max(forecast.noise * (1 + 2 / max(forecast.freedom, 1)), forecast.reach / 2.5)
