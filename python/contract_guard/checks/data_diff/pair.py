"""Runs one model's deployed and proposed query on the same rows, at the same moment."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TypeVar

from contract_guard.checks.data_diff.checksum import Checksum, checksum
from contract_guard.checks.data_diff.noise import steadied
from contract_guard.checks.data_diff.results import FailedError
from contract_guard.checks.data_diff.side import Computed, Side, Step
from contract_guard.checks.revision import Revision
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.policy.schedule import Timing
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.rows import Rows

_Measured = TypeVar("_Measured", Computed, Checksum)


@contextmanager
def failing(side: Side, name: str, verb: str) -> Iterator[None]:
    try:
        yield
    except WarehouseError as cause:
        when = "after the change" if side.is_proposed else "as it is deployed"
        raise FailedError(side.context, f"{name} does not {verb} {when}", cause) from cause


@dataclass
class Pair:
    revision: Revision
    sides: tuple[Side, Side]
    steps: tuple[Step, Step]
    timing: Timing | None = None

    def __post_init__(self) -> None:
        self._warehouse = self.revision.warehouse
        self._has_python = any(step.asset.is_python for step in self.steps)
        if not self._has_python:
            old, new = self.steps
            texts = steadied(old.sql, new.sql, self._warehouse)
            self.steps = replace(old, sql=texts[0]), replace(new, sql=texts[1])

    @property
    def can_stream(self) -> bool:
        """Whether the tables would hold just what the queries give."""
        is_more = self.revision.asset.kind == "snapshot" or len(self.revision.branches) > 1
        return not (self._has_python or is_more)

    def agrees_unstored(self) -> bool:
        """Whether both give the same columns and rows, and some. Neither is stored."""
        old, new = self._described(0), self._described(1)
        if old.shape != new.shape:
            return False
        names = common_names(old.shape, new.shape)
        before, after = self._both(
            lambda n: checksum(self._warehouse, (old, new)[n], old.shape, names)
        )
        return before == after and before.count > 0

    def computed(self) -> tuple[Computed, Computed]:
        return self._both(lambda n: self.sides[n].compute(self.steps[n]))

    def _described(self, n: int) -> Rows:
        with failing(self.sides[n], self.revision.asset.name, "run"):
            return self._warehouse.rows(as_rows(self.steps[n].sql))

    def _both(self, run: Callable[[int], _Measured]) -> tuple[_Measured, _Measured]:
        def measured(n: int) -> _Measured:
            with failing(self.sides[n], self.revision.asset.name, "run"):
                self.sides[n].set_up(self.steps[n])
                return run(n)

        with self._steady():
            before, after = measured(0), measured(1)
        timing = Timing(before.seconds, after.seconds)
        if timing.is_slower(self.revision.context.policy.validation.noise_seconds):
            # Another thread may have had the processor: believe only the quicker of two runs.
            later, earlier = measured(1).seconds, measured(0).seconds
            timing = Timing(min(timing.before, earlier), min(timing.after, later))
        self.timing = timing
        return before, after

    def _steady(self) -> AbstractContextManager[None]:
        """A Python model runs in a transaction of its own."""
        return nullcontext() if self._has_python else self._warehouse.transaction(is_steady=True)


def common_names(old: Shape, new: Shape) -> set[str]:
    return {name.lower() for name, _ in old} & {name.lower() for name, _ in new}
