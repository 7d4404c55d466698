"""The shares of a column's few values, and the arrival of new ones."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from contract_guard.checks.profiles.learning import wording
from contract_guard.checks.profiles.learning.columns import Column
from contract_guard.checks.profiles.learning.figures import ANGLE, Figure
from contract_guard.checks.profiles.learning.history import finite, runs
from contract_guard.checks.profiles.learning.tolerance import BUILDS_NEEDED, Tolerance
from contract_guard.checks.profiles.profiling import sample_size
from contract_guard.core.profiles import Acceptance, ColumnProfile, Expectation, Family, Metric

_LEAST_SHIFT = 0.1
_LEAST_NEW_SHARE = 0.04
_OPEN_AFTER_ALL = 0.2
"""The chance that a list which has stopped growing is not a fixed one."""
_DISTINCT_ERROR = 1.2


class Mix:
    def __init__(self, column: Column) -> None:
        self.column = column
        self.shares = column.now.mix or {}
        self.metric = Metric(column.name, "mix")
        self.builds = []
        self.earlier: list[Mapping[str, float]] = []
        self.known: set[str] = set()
        self.turnovers = 0
        """How many builds after the first gave a large share to new values."""
        arrivals = []
        for build, earlier in zip(column.builds, column.earlier, strict=True):
            if not earlier.mix:
                continue
            self.builds.append(build)
            self.earlier.append(earlier.mix)
            if build.accepted and build.accepted.get(self.metric) is Acceptance.ONE_OFF:
                continue
            new = earlier.mix.keys() - self.known
            if new and self.known:
                self.turnovers += sum(earlier.mix[value] for value in new) > _LEAST_SHIFT
            arrivals.append(len(new) + self._unnamed_new(earlier, build.profile.row_count))
            self.known |= new
        lately = arrivals[max(len(arrivals) // 3, 1) :]
        self.arrival_rate = sum(lately) / max(len(lately), 1)
        """New values for each build, once the first builds have shown the common ones."""
        self.is_closed = not self.arrival_rate and column.now.family is Family.TEXT

    @classmethod
    def of(cls, column: Column) -> Mix | None:
        """None unless the column has had few values all along, and mostly the same ones."""
        if not any(earlier.mix for earlier in column.earlier[-3:]):
            return None
        if column.values < 0.5 or column.is_calendar():
            return None
        mix = cls(column)
        is_steady = mix.turnovers <= 0.25 * len(mix.builds)
        is_usual = runs(mix.builds) >= max(BUILDS_NEEDED, 0.8 * runs(column.builds))
        return mix if mix.known and is_steady and is_usual else None

    def figures(self) -> Iterator[Figure]:
        """The shares of the values that rose most and fell most since the last build."""
        if not self.shares:
            return
        last = self.earlier[-1]
        change = {
            value: ANGLE.to(self.shares.get(value, 0.0)) - ANGLE.to(last.get(value, 0.0))
            for value in sorted({*last, *self.shares})
        }
        ordered = sorted(change, key=change.__getitem__)
        for value in dict.fromkeys((ordered[-1], ordered[0])):
            yield Figure(
                metric=self.metric,
                observed=self.shares.get(value, 0.0),
                builds=self.builds,
                earlier=[mix.get(value, 0.0) for mix in self.earlier],
                scale=ANGLE,
                least=0.12,
                least_plain=_LEAST_SHIFT,
                row_deviation=0.5,
                rows=self.column.values,
                is_sampled=True,
                value=value,
            )

    def unlikely_arrivals(self, tolerance: Tolerance) -> Expectation | None:
        """A departure, if more values are new than such a list would bring by chance."""
        column = self.column
        named = sorted(self.shares.keys() - self.known)
        unnamed = self._unnamed_new(column.now, column.rows)
        share = sum(self.shares[value] for value in named) + unnamed / column.values
        least = _LEAST_NEW_SHARE * tolerance.leniency
        if share <= least:
            return None
        spellings = {value.strip().casefold() for value in self.known}
        # A known value in another spelling is hardly ever a real new one, so it counts twice.
        respelled = sum(value.strip().casefold() in spellings for value in named)
        count = len(named) + unnamed + respelled
        if _poisson_tail(self._expected_arrivals(), count) > tolerance.chance:
            return None
        return Expectation(
            metric=self.metric,
            observed=min(share, 1.0),
            low=0.0,
            high=least,
            basis=wording.new_values(self.builds, named, sorted(self.known)),
        )

    def _unnamed_new(self, column: ColumnProfile, rows: int) -> int:
        """The fewest new values among those that the mix leaves out, as only one row holds each."""
        if not column.mix:
            return max(
                math.ceil((column.distinct_count or 0) / _DISTINCT_ERROR) - len(self.known), 0
            )
        left_out = 1 - sum(column.mix.values())
        if left_out < 1e-9:
            return 0
        values = sample_size(rows, self.column.table_width) * (
            1 - (finite(column.null_share) or 0.0)
        )
        return max(round(left_out * values) - len(self.known - column.mix.keys()), 0)

    def _expected_arrivals(self) -> float:
        """The distinct values grow with the logarithm of the rows seen, or as they lately did."""
        counts = [build.profile.row_count for build in self.builds]
        seen = sum(counts) if self.column.is_batch else max(counts)
        rows = self.column.rows
        added = rows if self.column.is_batch else max(rows - seen, seen / 10)
        by_rows = max(len(self.known) - 1, 0.5) / math.log(seen + 2) * math.log1p(added / seen)
        return by_rows * _OPEN_AFTER_ALL if self.is_closed else max(by_rows, self.arrival_rate)


def _poisson_tail(expected: float, count: int) -> float:
    """The chance of at least `count`."""
    below, term = 0.0, math.exp(-expected)
    for taken in range(count):
        below += term
        term *= expected / (taken + 1)
    return 1 - below
