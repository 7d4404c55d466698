"""Judges every figure of a build, and picks the departures worth telling."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from contract_guard.checks.profiles.learning.columns import Column
from contract_guard.checks.profiles.learning.figures import expect
from contract_guard.checks.profiles.learning.history import History, finite, is_rerun, runs
from contract_guard.checks.profiles.learning.mix import Mix
from contract_guard.checks.profiles.learning.tolerance import (
    BUILDS_NEEDED,
    FOR_FIGURES,
    FOR_NEW_VALUES,
    FOR_ROWS,
    Tolerance,
)
from contract_guard.checks.profiles.learning.volume import expect_rows
from contract_guard.core.profiles import ROW_COUNT, Expectation, Metric, Profile, Sensitivity

# Of one column's departures, the first of these is told. The others are its echoes.
_MOST_TELLING = (
    "null_share",
    "mean",
    "stddev",
    "blank_share",
    "upper_share",
    "lower_share",
    "mix",
    "mean_length",
    "distinct_count",
)


@dataclass(frozen=True, kw_only=True)
class Assessment:
    expectations: Sequence[Expectation] = ()
    """One for each metric that was judged, met or not. A rerun has none."""
    departures: Sequence[Expectation] = ()
    """The unmet ones, the most telling first, without those that only echo another."""
    drifted: frozenset[Metric] = frozenset()
    """Every unmet metric, echoes included."""
    unjudged: Sequence[str] = ()
    """The columns with too little history."""
    builds: int = 0
    """How many earlier builds counted, reruns included."""
    why_not: str | None = None
    """Set if nothing could be judged."""


def assess(profile: Profile, history: Sequence[Profile], sensitivity: Sensitivity) -> Assessment:
    """Judges `profile` by the table's published builds, which come oldest first."""
    builds = sum(1 for earlier in history if earlier.row_count)
    if builds < BUILDS_NEEDED:
        some = f"{builds or 'no'} earlier build{'' if builds == 1 else 's'}"
        kind = "" if builds == len(history) else " with rows"
        why_not = f"it has {some}{kind}, and needs {BUILDS_NEEDED}"
        return Assessment(unjudged=tuple(profile.columns), builds=builds, why_not=why_not)
    same_period = (earlier for earlier in history if earlier.at == profile.at and profile.is_batch)
    if any(is_rerun(profile, earlier) for earlier in (history[-1], *same_period)):
        return Assessment(builds=builds)

    past = History(profile, history)
    rows = None
    with_rows = [build for build in past.of_rows() if build.profile.row_count]
    if None not in profile.resets and runs(with_rows) >= BUILDS_NEEDED:
        rows = expect_rows(profile, past, Tolerance.of(sensitivity, FOR_ROWS))
    columns, unjudged = [], []
    for name, column in profile.columns.items():
        earlier = [] if name in profile.resets else past.of_column(name, column.family)
        if runs(earlier) < BUILDS_NEEDED:
            unjudged.append(name)
        elif profile.row_count:
            columns.append(Column(name, profile, earlier))
    expectations = [rows] if rows else []
    expectations += _expect_columns(profile, columns, rows, sensitivity)
    unmet = [expectation for expectation in expectations if not expectation.is_met]
    why_not = f"it needs {BUILDS_NEEDED} builds since its code or columns changed"
    return Assessment(
        expectations=expectations,
        departures=_without_echoes(unmet),
        drifted=frozenset(expectation.metric for expectation in unmet),
        unjudged=unjudged,
        builds=builds,
        why_not=None if expectations else why_not,
    )


def _expect_columns(
    profile: Profile, columns: Sequence[Column], rows: Expectation | None, sensitivity: Sensitivity
) -> Iterator[Expectation]:
    figures = [list(column.figures()) for column in columns]
    mixes = [Mix.of(column) for column in columns]
    shares = sum(len(mix.shares) for mix in mixes if mix)
    tolerance = Tolerance.of(sensitivity, FOR_FIGURES, sum(map(len, figures)) + shares)
    closed = sum(1 for mix in mixes if mix and mix.is_closed)
    if_closed = Tolerance.of(sensitivity, FOR_NEW_VALUES, closed)
    for column, own, mix in zip(columns, figures, mixes, strict=True):
        for figure in own:
            is_mean = figure.metric.name == "mean"
            expectation = expect(figure, profile, tolerance)
            if expectation and (expectation.is_met or not (is_mean and column.is_row_number())):
                yield expectation
                if is_mean and (total := _expect_sum(column, expectation, rows)):
                    yield total
        if mix:
            found = [expect(figure, profile, tolerance) for figure in mix.figures()]
            found.append(mix.unlikely_arrivals(if_closed if mix.is_closed else tolerance))
            if judged := [expectation for expectation in found if expectation]:
                yield next((each for each in judged if not each.is_met), judged[0])


def _expect_sum(column: Column, mean: Expectation, rows: Expectation | None) -> Expectation | None:
    """A sum is the mean times the rows, so it departs only when one of them does."""
    total = finite(column.now.sum)
    if total is None:
        return None
    values = column.values
    if rows and not rows.is_met:
        values *= (rows.low + rows.high) / 2 / rows.observed
    band = Expectation(
        metric=Metric(column.name, "sum"),
        observed=total,
        low=mean.low * values,
        high=mean.high * values,
    )
    if mean.is_met and (rows is None or rows.is_met):
        return replace(band, low=min(band.low, total), high=max(band.high, total))
    return band


def _without_echoes(unmet: Sequence[Expectation]) -> list[Expectation]:
    rows = [expectation for expectation in unmet if expectation.metric == ROW_COUNT]
    told = _MOST_TELLING[:-1] if rows else _MOST_TELLING
    by_column: dict[str | None, Expectation] = {}
    for name in told:
        for expectation in unmet:
            if expectation.metric.name == name:
                by_column.setdefault(expectation.metric.column, expectation)
    return [*rows, *sorted(by_column.values(), key=_excess, reverse=True)]


def _excess(departure: Expectation) -> float:
    """How far outside its band, in widths of the band."""
    outside = max(departure.low - departure.observed, departure.observed - departure.high)
    return outside / (departure.high - departure.low or 1.0)
