"""One model's rows before and after a change, told apart from its own randomness."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from contract_guard.checks.data_diff.comparison import Comparison, compare
from contract_guard.checks.data_diff.expressions import Expressions, expressions_of
from contract_guard.checks.data_diff.side import Computed
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.scratch import Scratch


@dataclass
class Pair:
    scratch: Scratch
    old: Computed
    new: Computed
    queries: Mapping[str, str]
    compute_old: Callable[[], Rows]
    key: Collection[str]
    tolerance: float

    @cached_property
    def names(self) -> set[str]:
        """The columns that both have."""
        old, new = ({name.lower() for name, _ in c.rows.shape} for c in (self.old, self.new))
        return old & new

    @cached_property
    def expressions(self) -> tuple[Expressions, Expressions] | None:
        old, new = (
            expressions_of(self.scratch, c.query, self.queries) for c in (self.old, self.new)
        )
        return (old, new) if old and new else None

    def is_defined_alike(self, unless: Collection[str] = ()) -> bool:
        if self.old.query == self.new.query:
            return True
        if self.expressions is None:
            return False
        old, new = self.expressions
        return old.rows == new.rows and self.names - {*unless} <= old.shared_with(new)

    def reads_more(self) -> bool:
        return (
            self.expressions is None or not self.expressions[1].inputs <= self.expressions[0].inputs
        )

    def compare(self, names: set[str]) -> Comparison:
        """A column that differs from run to run is left out, if its expression is the same."""
        found = self._compare(self.new.rows, names)
        if found.is_equal or self.expressions is None:
            return found
        old, new = self.expressions
        unchanged = old.shared_with(new)
        # One that reads its inputs would hide a change in the rows that it reads.
        if (
            excused := names
            & unchanged
            & (old.volatile if old.rows == new.rows else old.standalone)
        ):
            names = names - excused
            found = self._compare(self.new.rows, names)
        moves_unchanged = found.added or found.removed or unchanged & {*found.columns}
        if not moves_unchanged or old.rows != new.rows:
            return found
        rerun = self._compare(self._again, names - old.volatile)
        if rerun.is_equal:
            return found
        picks_other_rows = rerun.added or rerun.removed
        names = names - (unchanged if picks_other_rows else unchanged & {*rerun.columns})
        return self._compare(self.new.rows, names) if names else Comparison()

    @cached_property
    def _again(self) -> Rows:
        return self.compute_old()

    def _compare(self, other: Rows, names: Collection[str]) -> Comparison:
        return compare(self.scratch, self.old.rows, other, names, self.key, self.tolerance)
