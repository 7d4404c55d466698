"""The shares of a column's few values, and the arrival of new ones."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from contract_guard.checks.drift.learning import wording
from contract_guard.checks.drift.learning.columns import Column
from contract_guard.checks.drift.learning.figures import ANGLE, Figure
from contract_guard.checks.drift.learning.history import runs
from contract_guard.checks.drift.learning.tolerance import BUILDS_NEEDED, Tolerance
from contract_guard.core.profiles import Acceptance, Expectation, Metric

_LEAST_SHIFT = 0.1
_LEAST_NEW_SHARE = 0.04


class Mix:
    def __init__(self, column: Column, shares: Mapping[str, float]) -> None:
        self.column = column
        self.shares = shares
        self.metric = Metric(column.name, "mix")
        pairs = zip(column.builds, column.earlier, strict=True)
        mixes = [(build, earlier.mix) for build, earlier in pairs if earlier.mix]
        self.builds = [build for build, _ in mixes]
        self.earlier = [mix for _, mix in mixes]
        self.known: set[str] = set()
        self.arrivals: list[int] = []
        """For each earlier build, how many values it was the first to have."""
        self.turnovers = 0
        """How many builds after the first gave a large share to such values."""
        for build, mix in mixes:
            if build.accepted and build.accepted.get(self.metric) is Acceptance.ONE_OFF:
                continue
            new = mix.keys() - self.known
            if new and self.known:
                self.turnovers += sum(mix[value] for value in new) > _LEAST_SHIFT
            self.arrivals.append(len(new))
            self.known |= new

    @classmethod
    def of(cls, column: Column) -> Mix | None:
        """None unless the column has had few values all along, and mostly the same ones."""
        if not column.now.mix or column.values < 0.5 or column.is_calendar():
            return None
        mix = cls(column, column.now.mix)
        is_steady = mix.turnovers <= 0.25 * len(mix.builds)
        is_usual = runs(mix.builds) >= max(BUILDS_NEEDED, 0.8 * runs(column.builds))
        return mix if mix.known and is_steady and is_usual else None

    def figures(self) -> Iterator[Figure]:
        """The shares of the values that rose most and fell most since the last build."""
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
        """A departure, if more values are new than such a settled list would bring by chance."""
        new = sorted(self.shares.keys() - self.known)
        share = sum(self.shares[value] for value in new)
        least = _LEAST_NEW_SHARE * tolerance.leniency
        if share <= least:
            return None
        spellings = {value.strip().casefold() for value in self.known}
        # A known value in another spelling is hardly ever a real new one, so it counts twice.
        count = len(new) + sum(value.strip().casefold() in spellings for value in new)
        if _poisson_tail(self._expected_arrivals(), count) > tolerance.chance:
            return None
        return Expectation(
            metric=self.metric,
            observed=share,
            low=0.0,
            high=least,
            basis=wording.new_values(self.builds, new),
        )

    def _expected_arrivals(self) -> float:
        """The distinct values grow with the logarithm of the rows seen, or as they lately did."""
        counts = [build.profile.row_count for build in self.builds]
        seen = sum(counts) if self.column.is_batch else max(counts)
        rows = self.column.rows
        added = rows if self.column.is_batch else max(rows - seen, seen / 10)
        by_rows = max(len(self.known) - 1, 0.5) / math.log(seen + 2) * math.log1p(added / seen)
        lately = self.arrivals[max(len(self.arrivals) // 3, 1) :]
        return max(by_rows, sum(lately) / max(len(lately), 1))


def _poisson_tail(expected: float, count: int) -> float:
    """The chance of at least `count`."""
    below, term = 0.0, math.exp(-expected)
    for taken in range(count):
        below += term
        term *= expected / (taken + 1)
    return 1 - below
