"""A departure in plain figures."""

from __future__ import annotations

from collections.abc import Sequence

from contract_guard.checks.profiles.learning.history import Build, runs
from contract_guard.checks.profiles.learning.schedule import DAY, SHORTEST_SCHEDULE
from contract_guard.core.profiles import Acceptance, Expectation, Metric, Profile

_BUILDS_QUOTED = 14
_VALUES_QUOTED = 3
_SHARES = ("null_share", "blank_share", "upper_share", "lower_share", "mix")
_CLAIMS = {
    "null_share": "is null in {} of rows",
    "blank_share": "is empty in {} of its values",
    "upper_share": "has an upper-case letter in {} of its values",
    "lower_share": "has a lower-case letter in {} of its values",
    "mix": "has new values in {} of rows",
    "mean": "averages {}",
    "sum": "sums to {}",
    "stddev": "has a standard deviation of {}",
    "mean_length": "averages {} characters",
    "distinct_count": "has about {} distinct values",
}


def describe(asset_name: str, departure: Expectation) -> str:
    """Such as "orders has 2,501 rows; the last 14 builds had 4,870 to 5,040"."""
    column, name = departure.metric
    figure = _figure(name, departure.observed)
    if column is None:
        claim = f"{asset_name} has {figure} row{'' if departure.observed == 1 else 's'}"
    elif departure.value is not None:
        claim = f"{asset_name}.{column} is {_quoted(departure.value)} in {figure} of rows"
    else:
        claim = f"{asset_name}.{column} {_CLAIMS[name].format(figure)}"
    return f"{claim}; {departure.basis or f'{expected_range(departure)} was expected'}"


def expected_range(expectation: Expectation) -> str:
    name = expectation.metric.name
    return f"{_figure(name, expectation.low)} to {_figure(name, expectation.high)}"


def basis(metric: Metric, earlier: Sequence[tuple[Build, float]]) -> str:
    """The range of the latest builds, back to a new normal and without those that drifted."""
    count, skipped, figures = 0, False, []
    for build, figure in reversed(earlier):
        acceptance = build.accepted.get(metric)
        if acceptance in (Acceptance.ONE_OFF, Acceptance.WARNED):
            skipped = True
            continue
        count = min(count + build.runs, _BUILDS_QUOTED)
        figures.append(figure)
        if acceptance or count == _BUILDS_QUOTED:
            break
    if not figures:
        count, skipped, figures = 1, False, [earlier[-1][1]]
    low, high = _figure(metric.name, min(figures)), _figure(metric.name, max(figures))
    span = f"{low} to {high}" if low != high else "none" if low == "0%" else low
    return f"{_the_last(count, earlier[-1][0])}{' that did not drift' * skipped} had {span}"


def new_values(builds: Sequence[Build], new: Sequence[str], known: Sequence[str]) -> str:
    """A profile does not name every new value, and then the known ones are given."""
    named = [_quoted(value) for value in (new or known)[:_VALUES_QUOTED]]
    if more := len(new or known) - len(named):
        named.append(f"{more} more")
    had = f"never had {' or '.join(named)}" if new else f"had only {' and '.join(named)}"
    return f"{_the_last(runs(builds), builds[-1])} {had}"


def batch_length(profile: Profile, usual: float | None) -> str:
    """A clause on the time that a batch covers, if the clock tells it."""
    covers = profile.covers_seconds
    if not profile.is_batch or covers is None or usual is None or usual < SHORTEST_SCHEDULE:
        return ""
    if 0.8 < covers / usual < 1.25:
        return f", and it covers the usual {_duration(usual)}"
    return f", even allowing for its {_duration(covers)} against the usual {_duration(usual)}"


def _the_last(count: int, build: Build) -> str:
    if build.profile.is_batch:
        return f"that is one batch, where the last {f'{count} batches' if count > 1 else 'batch'}"
    return f"the last {f'{count} builds' if count > 1 else 'build'}"


def _figure(name: str, figure: float) -> str:
    if name in _SHARES:
        percent = 100 * figure
        is_near_an_end = 0 < percent < 1 or 99 < percent < 100
        return f"{percent:.{2 if is_near_an_end else 0}f}%"
    return f"{figure:,.0f}" if abs(figure) >= 1000 else f"{figure:,.4g}"


def _quoted(value: str) -> str:
    return repr(value if len(value) <= 40 else f"{value[:40]}...")


def _duration(seconds: float) -> str:
    units = (("day", DAY), ("hour", 3600.0), ("minute", 60.0))
    unit, size = next(((u, size) for u, size in units if seconds >= 0.95 * size), ("second", 1.0))
    amount = f"{round(seconds / size, 1):g}"
    return f"{amount} {unit}{'' if amount == '1' else 's'}"
