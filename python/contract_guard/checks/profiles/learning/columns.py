"""Which of a column's figures are judged, on what scale, and what change in each matters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import median

from contract_guard.checks.profiles.learning.figures import ANGLE, LINEAR, LOG, Figure
from contract_guard.checks.profiles.learning.history import HUGE, Build, finite, runs
from contract_guard.checks.profiles.learning.tolerance import BUILDS_NEEDED
from contract_guard.core.profiles import Acceptance, ColumnProfile, Family, Metric, Profile

_KEY = re.compile(r"(^|_)(id|key|sk|pk|fk)$")
_CALENDAR = re.compile(
    r"(^|(?<!per)_)(year|yr|quarter|month|mnth|week|day|weekday|dow|hour|date|season)"
    r"(_(of_[a-z]+|num|number|name))?$"
)
_LEAST_OF_MEAN = 0.3
_LEAST_OF_LENGTH = math.log(1.25)
_LEAST_OF_DISTINCT = math.log(1.7)  # Two estimates, each 20% off, can be 1.5 times apart.
_LEAST_OF_STDDEV = math.log(3)


class Column:
    """A column of the build being judged, with its earlier profiles."""

    def __init__(self, name: str, profile: Profile, builds: Sequence[Build]) -> None:
        self.name = name
        self.now = profile.columns[name]
        self.builds = builds
        self.earlier = [build.profile.columns[name] for build in builds]
        self.is_batch = profile.is_batch
        self.rows = profile.row_count
        self.table_width = len(profile.columns)
        self.values = self.rows * (1 - (finite(self.now.null_share) or 0.0))

    def figures(self) -> Iterator[Figure]:
        """All but the mix. Where several depart, the first says the most."""
        family = self.now.family
        yield from self._share("null_share", self.rows)
        if family is Family.TIME or self.values < 0.5 or self.is_calendar():
            return
        if family is Family.NUMBER and not self._is_key():
            yield from self._mean_and_spread()
        elif family is Family.BOOLEAN and not self.now.mix:
            yield from self._share("mean", self.values)
        for name in ("blank_share", "upper_share", "lower_share"):
            yield from self._share(name, self.values)
        if length := self._figure("mean_length"):
            length.least, length.least_plain = _LEAST_OF_LENGTH, 1.0
            length.row_deviation, length.is_sampled = 0.3, True
            yield length
        if distinct := self._figure("distinct_count"):
            distinct.least, distinct.least_plain = _LEAST_OF_DISTINCT, 3.0
            distinct.row_deviation, distinct.rows = 0.7, max(distinct.earlier[-1], 1.0)
            distinct.follows_rows = True
            yield distinct

    def is_calendar(self) -> bool:
        """Such as `order_month`, which is constant for weeks and then moves on."""
        if not _is_named_for_calendar(self.name):
            return False
        return all(map(_is_part_of_a_date, (self.now.min or 0, self.now.max or 0)))

    def is_row_number(self) -> bool:
        """Whether it numbers the rows and did so before, so that its mean follows their count."""
        last = self.earlier[-1]
        before = last.min == self.now.min and _is_row_number(
            last, self.builds[-1].profile.row_count
        )
        return before and _is_row_number(self.now, self.rows)

    def _is_key(self) -> bool:
        """By its name, or because each batch's values begin where the last one's ended."""
        if _KEY.search(self.name):
            return True
        if not self.is_batch:
            return False
        pairs = list(pairwise(self.earlier[-6:]))
        return bool(pairs) and sum(_follows(a, b) for a, b in pairs) > 0.7 * len(pairs)

    def _figure(self, name: str) -> Figure | None:
        """On a scale of logarithms, and with no least change yet. None if it cannot be judged."""
        observed = finite(getattr(self.now, name))
        if observed is None:
            return None
        builds, earlier = self.builds, [getattr(column, name) for column in self.earlier]
        if None in earlier or not sum(map(abs, earlier)) < HUGE:
            builds = [b for b, x in zip(builds, earlier, strict=True) if finite(x) is not None]
            earlier = [x for x in earlier if finite(x) is not None]
            if runs(builds) < BUILDS_NEEDED:
                return None
        return Figure(
            metric=Metric(self.name, name),
            observed=observed,
            builds=builds,
            earlier=earlier,
            scale=LOG,
            least=0.0,
            rows=self.values,
        )

    def _share(self, name: str, rows: float) -> Iterator[Figure]:
        if share := self._figure(name):
            share.scale, share.least, share.least_plain = ANGLE, 0.1, 0.05
            share.row_deviation, share.rows = 0.5, rows
            share.is_sampled = name != "null_share"
            yield share

    def _mean_and_spread(self) -> Iterator[Figure]:
        mean = self._figure("mean")
        if mean is None:
            return
        usual = [
            build.profile.columns[self.name]
            for build in mean.builds[-9:]
            if build.accepted.get(mean.metric) in (None, Acceptance.NEW_NORMAL)
        ] or [mean.builds[-1].profile.columns[self.name]]
        stddev = finite(self.now.stddev) or 0.0
        if _is_well_above_zero(mean, usual):
            spreads = [(finite(column.stddev) or 0.0) / (column.mean or 1) for column in usual]
            own = stddev / mean.observed if mean.observed > 0 else 0.0
            mean.least = math.log(1 + _LEAST_OF_MEAN)
            mean.row_deviation = _row_deviation(spreads, own)
            yield mean
            return
        spreads = [finite(column.stddev) or 0.0 for column in usual]
        size = max(abs(usual[-1].mean or 0.0), median(spreads))
        mean.scale, mean.least = LINEAR, _LEAST_OF_MEAN * (size or stddev) + 1e-9
        mean.row_deviation = _row_deviation(spreads, stddev) if size else stddev
        yield mean
        # Values on both sides of zero can change their unit and keep their mean.
        spread = self._figure("stddev")
        if spread and min(spread.earlier) > 0 and (self.now.min or 0) < 0:
            spread.least, spread.row_deviation, spread.is_sampled = _LEAST_OF_STDDEV, 1.5, True
            yield spread


def _is_well_above_zero(mean: Figure, usual: Sequence[ColumnProfile]) -> bool:
    """If so, a ratio describes its changes. That holds for amounts with a few refunds."""
    lowest = min(mean.earlier)
    if lowest <= 0:
        return False
    if all((column.min or 0) >= 0 for column in usual):
        return True
    error = median(finite(column.stddev) or 0.0 for column in usual) / math.sqrt(mean.rows)
    return len(mean.earlier) >= 10 and lowest > max(0.3 * median(mean.earlier), 3 * error)


def _row_deviation(earlier: Sequence[float], own: float) -> float:
    """A few large values widen this build's own spread, which excuses its mean up to a point."""
    return max(median(earlier), min(0.8 * own, 3 * max(earlier)))


@lru_cache(maxsize=4096)
def _is_named_for_calendar(name: str) -> bool:
    return _CALENDAR.search(name) is not None


def _is_part_of_a_date(number: float) -> bool:
    """A day, week or month, a year, or a date such as 202703 or 20270301."""
    is_dated = any(1900 <= number // scale < 2200 for scale in (1, 100, 10_000))
    return float(number).is_integer() and (0 <= number <= 366 or is_dated)


def _follows(before: ColumnProfile, after: ColumnProfile) -> bool:
    if before.max is None or after.min is None or after.max is None:
        return False
    return before.max <= after.min < after.max


def _is_row_number(column: ColumnProfile, rows: int) -> bool:
    if column.min is None or column.max is None:
        return False
    span = column.max - column.min + 1
    return (column.distinct_count or 0) >= 0.7 * rows and abs(span - rows) <= 0.1 * rows
