"""The rules on how far a figure may move from that of the previous published build."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Self

from contract_guard.core.decisions import Status
from contract_guard.core.profiles import ColumnProfile, Family, Profile
from contract_guard.core.text import counted
from contract_guard.core.types import NUMERIC
from contract_guard.rules.model import Contract, Rule
from contract_guard.rules.subject import CompiledRule, Subject
from contract_guard.rules.values import InapplicableError, single_value

ROW_COUNT, SUM, NULL_SHARE = "rowCountChange", "sumChange", "nullShareChange"
FIGURES = {ROW_COUNT: "the row count", SUM: "the sum", NULL_SHARE: "the share of nulls"}
NO_SUM_IS_KEPT = "a classified column's sum is not kept"
_NOISE = 1e-12
"""Floats that are added in another order differ by up to about this share of their total size."""


class Verdict(NamedTuple):
    status: Status
    observed: str


@dataclass(frozen=True, kw_only=True)
class Change(Rule):
    """Its `id` says which figure. The limits are in percent, or for nulls in percentage points."""

    rise: Decimal | None
    fall: Decimal | None
    stored = Rule.stored.extended("Change", "rise", "fall")
    hint = "Check the model's inputs, filters and joins."
    failure = None

    @property
    def expected(self) -> str:
        unit = " percentage points" if self.id == NULL_SHARE else "%"
        ways = {"rises": self.rise, "falls": self.fall}
        if self.rise == self.fall:
            ways = {"changes": self.rise}
        limits = (
            f"{way} by at most {most.normalize():f}{unit}"
            for way, most in ways.items()
            if most is not None
        )
        return f"{FIGURES[self.id]} {' and '.join(limits)} from the previous build"

    def compile(self, contract: Contract, subject: Subject) -> CompiledRule:
        """The figures come from the profile, so this only checks the column."""
        for path in self.paths:
            value = single_value(subject.batch.shape, path, subject.dialect)
            if self.id == SUM and value.type.family not in NUMERIC:
                raise value.inapplicable()
            if self.id == SUM and contract.is_classified(path):
                raise InapplicableError(NO_SUM_IS_KEPT)
        return CompiledRule(subject.dialect.sql("count(*)"))

    def counts_all_of(self, old: Self) -> bool:
        limits = ((self.rise, old.rise), (self.fall, old.fall))
        return (self.id, self.paths) == (old.id, old.paths) and all(
            was is None or (now is not None and now <= was) for now, was in limits
        )

    def judge(self, now: Profile | None, before: Profile | None) -> Verdict:
        if now is None:
            return _skipped("only a whole build or a source audit is compared with the one before")
        if before is None:
            return _skipped("there is no previous build to compare with")
        if now.is_batch != before.is_batch:
            return _skipped("a batch cannot be compared with a whole table")
        if (now.is_batch or self.id == NULL_SHARE) and not (now.row_count and before.row_count):
            return _skipped(f"{'the previous' if now.row_count else 'this'} build has no rows")
        source = f"of the previous {'batch' if now.is_batch else 'build'}"
        if self.id == ROW_COUNT:
            rows = counted(now.row_count, "row")
            return self._relative(now.row_count, before.row_count, rows, "fewer", source)
        name = str(self.paths[0][0]).lower()
        if name not in before.columns:
            return _skipped("the previous build had no such column")
        if self.id == NULL_SHARE:
            return self._null_share(now.columns[name], before.columns[name], source)
        total, earlier = _sum(now, name), _sum(before, name)
        if total is None:
            return Verdict(Status.FAIL, "no sum: a value is classified, not finite or too large")
        if earlier is None:
            return _skipped("the previous build has no sum of this column")
        column = now.columns[name]
        noise = _NOISE * now.row_count * max(abs(column.min or 0), abs(column.max or 0))
        return self._relative(total, earlier, f"a sum of {_shown(total)}", "less", source, noise)

    def _relative(
        self, now: float, before: float, figure: str, less: str, source: str, noise: float = 0
    ) -> Verdict:
        """A percentage is of the earlier figure's size, so no change from 0 is within a limit."""
        change = now - before
        status = self._status(change, abs(before), noise)
        if abs(change) <= noise or not before:
            return Verdict(status, f"{figure}, against the {_shown(before)} {source}")
        how = f"{_percent(abs(change / before))}% {'more' if change > 0 else less}"
        return Verdict(status, f"{figure}, {how} than the {_shown(before)} {source}")

    def _null_share(self, now: ColumnProfile, before: ColumnProfile, source: str) -> Verdict:
        share, earlier = now.null_share or 0, before.null_share or 0
        observed = f"{_percent(share)}% null, against the {_percent(earlier)}% {source}"
        return Verdict(self._status(share - earlier, 1, _NOISE), observed)

    def _status(self, change: float, whole: float, noise: float) -> Status:
        most = self.rise if change > 0 else self.fall
        is_within = most is None or 100 * Decimal(abs(change) - noise) <= most * Decimal(whole)
        return Status.PASS if is_within else Status.FAIL


def _skipped(why: str) -> Verdict:
    return Verdict(Status.NOT_EVALUATED, why)


def _sum(profile: Profile, name: str) -> float | None:
    """That of no numbers is 0."""
    column = profile.columns[name]
    is_empty = column.family is Family.NUMBER and column.null_share in (None, 1)
    return 0 if is_empty else column.sum


def _shown(number: float) -> str:
    return f"{number:,.2f}".removesuffix(".00") if 1 <= abs(number) < 1e18 else f"{number:.4g}"


def _percent(share: float) -> str:
    return f"{100 * share:.4g}" if share < 10 else f"{100 * share:,.0f}"
