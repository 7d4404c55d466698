"""The row count that a build should have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from contract_guard.checks.profiles.learning import wording
from contract_guard.checks.profiles.learning.forecast import (
    RECENT,
    Band,
    Forecast,
    Limits,
    bands,
    best_forecast,
    fitting,
    half_width,
)
from contract_guard.checks.profiles.learning.history import Build, History
from contract_guard.checks.profiles.learning.schedule import SHORTEST_SCHEDULE
from contract_guard.checks.profiles.learning.series import Series, series_of
from contract_guard.checks.profiles.learning.tolerance import Tolerance
from contract_guard.core.profiles import ROW_COUNT, Acceptance, Expectation, Profile

_LEAST_OF_TABLE = math.log(1.2)
_LEAST_OF_BATCH = math.log(1.45)
_LEAST_LOSS_WHILE_GROWING = 0.03
_FEW_ROWS = 3


def expect_rows(profile: Profile, history: History, tolerance: Tolerance) -> Expectation | None:
    """None if no earlier build has rows to learn from."""
    builds = history.of_rows()
    filled = [build for build in builds if build.profile.row_count]
    series = series_of(ROW_COUNT, filled, [math.log(build.profile.row_count) for build in filled])
    if not series.values:
        return None
    judge = _batch_band if profile.is_batch else _table_band
    low, high = judge(profile, series, history, tolerance)
    if not profile.row_count and _may_be_empty(profile, builds):
        low = 0
    expectation = Expectation(
        metric=ROW_COUNT,
        observed=profile.row_count,
        low=max(math.floor(low), 0),
        high=math.ceil(high),
    )
    if expectation.is_met:
        return expectation
    counts = [(build, build.profile.row_count) for build in filled]
    basis = wording.basis(ROW_COUNT, counts) + wording.batch_length(profile, _usual_cover(filled))
    return replace(expectation, basis=basis)


def is_growing(counts: Sequence[float]) -> bool:
    """Whether most builds add rows, and hardly any are ever lost."""
    steps = [b - a for a, b in pairwise(counts[-RECENT:])]
    gains = [step for step in steps if step > 0]
    return len(gains) >= max(3, len(steps) / 2) and sum(steps) >= 0.95 * sum(gains)


def _table_band(profile: Profile, series: Series, history: History, tolerance: Tolerance) -> Band:
    limits = Limits(tolerance.deviations, _LEAST_OF_TABLE * tolerance.leniency)
    counts = [math.exp(value) for value in series.values[-RECENT:]]
    last = counts[-1]
    if not is_growing([round(count) for count in counts]):
        logs = bands(series, best_forecast(series), limits)
        low, high = fitting(profile.row_count, (Band(*map(math.exp, band)) for band in logs))
        return Band(max(min(low, last - _FEW_ROWS), 1), max(high, last + _FEW_ROWS))
    added = [b - a for a, b in pairwise(counts) if b > a]
    usual = max(median(added), median(added[-3:]))
    # A run may have been skipped, or the rows may be late, without the clock showing it.
    strides = max(-series.builds[-1].moment / history.gap, 2.0)
    most = max(usual * (1.25 * strides + 1), 1.5 * max(added)) * max(tolerance.leniency, 0.8)
    high = max(last + most, last * math.exp(limits.least), last + _FEW_ROWS)
    # A few rises in a row may be chance, and the table may then fall back.
    by_chance = min(last - counts[0], 0.08 * last) if len(added) < 7 else 0.0
    lost = 3 * max(a - b for a, b in pairwise(counts))
    least = last * _LEAST_LOSS_WHILE_GROWING * tolerance.leniency
    low = max(last - max(least, by_chance, lost, _FEW_ROWS), 1)
    for way in (0.0, *series.ways_back):
        band = Band(low * math.exp(way - (limits.least if way else 0)), high * math.exp(way))
        if band.low <= profile.row_count <= band.high:
            return band
    return Band(low, high)


def _batch_band(profile: Profile, series: Series, history: History, tolerance: Tolerance) -> Band:
    rows = profile.row_count
    limits = Limits(tolerance.deviations, _LEAST_OF_BATCH * tolerance.leniency)
    plain = best_forecast(series)
    chosen, forecast = series, plain
    by_clock, by_dates = _clock_lengths(profile, series), _date_lengths(profile, series, history)
    for lengths in (by_clock, by_dates):
        if lengths and max(lengths[:-1]) > 1.2 * min(lengths[:-1]):
            rescaled = _as_long_as_last(series, lengths)
            rival = best_forecast(rescaled)
            if half_width(rival, limits) < 0.8 * half_width(forecast, limits):
                chosen, forecast = rescaled, rival
    logs = bands(chosen, forecast, limits)
    band = fitting(rows, (_with_arrivals(each, forecast, limits) for each in logs))
    if band.low <= rows <= band.high:
        return band

    # The batch's length may explain its rows, but rows that ignore its length are no alarm.
    width = half_width(forecast, limits)
    levels = (plain.centre, median(series.values[-7:]))
    ratios = [1.0] if chosen is not series else []
    if by_clock:
        ratios.append(by_clock[-1] / median(by_clock[:-1]))
    # Dates that end early are what missing rows look like, so they explain only a longer batch.
    if by_dates:
        ratios.append(max(by_dates[-1] / median(by_dates[:-1]), 1.0))
    ratios.append(max(-series.builds[-1].moment / history.gap, 1.0))
    if chosen is series and all(0.8 < ratio < 1.25 for ratio in ratios):
        return band
    low = math.exp(min(levels) - width) * min(*ratios, 1.0) if min(ratios) > 0.5 else 0.0
    high = math.exp(max(levels) + width) * max(*ratios, 1.0)
    return Band(min(low, band.low), max(high, band.high))


def _with_arrivals(logs: Band, forecast: Forecast, limits: Limits) -> Band:
    """In rows, and wide enough for rows that arrive at random, unless they are clearly steadier."""
    centre = math.exp((logs.low + logs.high) / 2)
    steadiness = min(max(1.3 * forecast.noise * math.sqrt(centre), 0.55), 1.0)
    spread = limits.deviations * steadiness / 2  # The root of a Poisson count deviates by a half.
    low = min(math.exp(logs.low), max(math.sqrt(centre) - spread, 0.0) ** 2, centre - _FEW_ROWS)
    return Band(low, max(math.exp(logs.high), (math.sqrt(centre) + spread) ** 2))


def _clock_lengths(profile: Profile, series: Series) -> list[float] | None:
    """The seconds that each batch covers, ending with the one being judged."""
    usual = _usual_cover(series.builds)
    if usual is None or profile.covers_seconds is None:
        return None
    covers = [*(build.profile.covers_seconds for build in series.builds), profile.covers_seconds]
    return [max(usual if cover is None else cover, SHORTEST_SCHEDULE) for cover in covers]


def _date_lengths(profile: Profile, series: Series, history: History) -> list[float] | None:
    """How far each batch's newest row is past that of the batch before."""
    times = [history.latest_time(build.profile) for build in history.builds]
    advances = {}
    previous = None
    for key, time in zip(
        [*map(id, history.builds), id(profile)], [*times, history.latest_time(profile)], strict=True
    ):
        if time is not None:
            if previous is not None and time > previous:
                advances[key] = time - previous
            previous = time
    if id(profile) not in advances:
        return None
    usual = median(advances.values())
    return [advances.get(id(each), usual) for each in (*series.builds, profile)]


def _as_long_as_last(series: Series, lengths: Sequence[float]) -> Series:
    pairs = zip(series.values, lengths, strict=False)
    return replace(series, values=[value + math.log(lengths[-1] / own) for value, own in pairs])


def _usual_cover(builds: Sequence[Build]) -> float | None:
    covers = [cover for build in builds if (cover := build.profile.covers_seconds) is not None]
    return median(covers) if covers else None


def _may_be_empty(profile: Profile, builds: Sequence[Build]) -> bool:
    """An empty batch is a rerun, unless it covers a period that has always had rows."""
    empty = [
        build
        for build in builds
        if not build.profile.row_count and build.accepted.get(ROW_COUNT) is not Acceptance.ONE_OFF
    ]
    if not profile.is_batch:
        return any(build.accepted.get(ROW_COUNT) is not Acceptance.WARNED for build in empty)
    usual = _usual_cover([build for build in builds if build.profile.row_count])
    if usual is None or usual < SHORTEST_SCHEDULE:
        return True
    covers = [build.profile.covers_seconds or 0.0 for build in empty]
    return (profile.covers_seconds or 0.0) < 0.8 * usual or max(covers, default=0) >= 0.8 * usual
