"""The earlier builds that count: reruns folded into one, each placed in time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from contract_guard.checks.profiles.learning import schedule
from contract_guard.core.profiles import Acceptance, ColumnProfile, Family, Metric, Profile

HUGE = 1e100
"""A larger figure is taken as infinite, since arithmetic on it could overflow."""
_FIGURES = (
    "sum",
    "mean",
    "null_share",
    "mean_length",
    "blank_share",
    "upper_share",
    "lower_share",
    "stddev",
    "distinct_count",
)


@dataclass(slots=True)
class Build:
    """A published build, with the reruns that followed it."""

    profile: Profile
    accepted: dict[Metric, Acceptance]
    resets: frozenset[str | None]
    runs: int = 1
    moment: float = 0.0
    """In seconds from the build being judged, so negative unless that one is a backfill."""
    slots: tuple[int, ...] = ()
    """Its time of week and of day. The build being judged is in slot 0."""


class History:
    def __init__(self, profile: Profile, published: Sequence[Profile]) -> None:
        self.builds = _without_reruns(published)
        filled = [build for build in self.builds if build.profile.row_count]
        self.time_column = _advancing_time([build.profile for build in filled])
        moments = self._moments(profile, filled)
        self.gap = schedule.usual_gap(moments) or schedule.DAY
        slots = schedule.phases(moments, 0.0, self.gap)
        for index, build in enumerate(filled):
            build.moment = moments[index]
            build.slots = tuple(period[index] for period in slots)

    def _moments(self, profile: Profile, builds: Sequence[Build]) -> list[float]:
        """By the clock, or failing that by the rows' own dates, or else a day for each build."""
        clock = [(build.profile.at - profile.at).total_seconds() for build in builds]
        if schedule.usual_gap(clock) >= schedule.SHORTEST_SCHEDULE:
            return clock
        now = self.latest_time(profile)
        times = [time for build in builds if (time := self.latest_time(build.profile)) is not None]
        if now is not None and len(times) == len(builds):
            return [time - now for time in times]
        return [(index - len(builds)) * schedule.DAY for index in range(len(builds))]

    def latest_time(self, profile: Profile) -> float | None:
        """The date of the newest row."""
        return _latest(profile, self.time_column) if self.time_column else None

    def of_rows(self) -> list[Build]:
        """The builds since the row count was last reset."""
        starts = [index for index, build in enumerate(self.builds) if None in build.resets]
        return self.builds[max(starts, default=0) :]

    def of_column(self, name: str, family: Family) -> list[Build]:
        """The builds with rows since the column appeared, changed family or was reset."""
        found = []
        for build in reversed(self.builds):
            if build.profile.row_count and build.profile.columns:
                column = build.profile.columns.get(name)
                if column is None or column.family is not family:
                    break
                found.append(build)
            if name in build.resets:
                break
        return found[::-1]


def runs(builds: Sequence[Build]) -> int:
    return sum(build.runs for build in builds)


def finite(figure: float | None) -> float | None:
    return figure if figure is not None and abs(figure) < HUGE else None


def is_rerun(one: Profile, other: Profile) -> bool:
    """Whether the figures agree, but for float noise and times, such as a load time."""
    return (
        one.row_count == other.row_count
        and one.columns.keys() == other.columns.keys()
        and all(_agree(column, other.columns[name]) for name, column in one.columns.items())
    )


def _agree(one: ColumnProfile, other: ColumnProfile) -> bool:
    if one == other:
        return True
    for name in _FIGURES:
        a, b = finite(getattr(one, name)), finite(getattr(other, name))
        if a != b and (a is None or b is None or not math.isclose(a, b, abs_tol=1e-12)):
            return False
    return one.family is other.family and one.mix == other.mix


def _without_reruns(published: Sequence[Profile]) -> list[Build]:
    builds: list[Build] = []
    for profile in published:
        accepted = dict.fromkeys(profile.drifted, profile.acceptance or Acceptance.WARNED)
        if builds and not profile.resets and _repeats(profile, builds[-1].profile):
            builds[-1].runs += 1
            builds[-1].accepted.update(accepted)
        else:
            builds.append(Build(profile, accepted, profile.resets))
    return builds


def _repeats(profile: Profile, before: Profile) -> bool:
    """A batch for another day is a build of its own, even if its figures are the same."""
    if not is_rerun(profile, before):
        return False
    if not profile.is_batch or not profile.row_count:
        return not profile.is_batch
    moves = [(_latest(profile, n) or 0) - (_latest(before, n) or 0) for n in profile.columns]
    return max([abs((profile.at - before.at).total_seconds()), *moves]) < schedule.DAY / 2


def _latest(profile: Profile, name: str) -> float | None:
    column = profile.columns.get(name)
    return finite(column.max) if column and column.family is Family.TIME else None


def _advancing_time(profiles: Sequence[Profile]) -> str | None:
    """The first time column whose newest value moves on in nearly every build."""
    recent = profiles[-10:]
    for name, column in recent[-1].columns.items() if len(recent) > 2 else ():
        if column.family is Family.TIME:
            times = [time for profile in recent if (time := _latest(profile, name)) is not None]
            advances = sum(b - a >= schedule.SHORTEST_SCHEDULE for a, b in pairwise(times))
            if advances >= 0.75 * (len(recent) - 1):
                return name
    return None
