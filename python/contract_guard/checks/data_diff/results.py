"""What a data diff finds out about one promise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.comparison import Comparison
from contract_guard.checks.data_diff.side import Branch
from contract_guard.checks.data_diff.watches import Watch
from contract_guard.core.decisions import Finding
from contract_guard.core.errors import WarehouseError
from contract_guard.warehouse.failures import gist


class UnknownError(Exception):
    """Nothing can tell whether the values are the same."""


class FailedError(UnknownError):
    """A query did not compile or run."""

    def __init__(self, context: Context, what: str, cause: WarehouseError) -> None:
        masked = bool(context.guarded.classified_columns)
        message = gist(str(cause).split("Candidate bindings")[0], masked=masked)
        super().__init__(f"{what}: {message.rstrip('.')}")


@dataclass(frozen=True)
class Result:
    """For a promise whose values change, or of which that is unknown."""

    watch: Watch
    origins: frozenset[str]
    """The changes that reach it, as far up as the first changed model with a result."""
    found: Comparison | UnknownError
    branch: Branch
    breaches: Sequence[Finding] = ()
    """Of its own contract, which its build would then find."""
    probe: str | None = None
    """The probe row that showed it, where today's rows did not."""
    follows: str | None = None
    """The promised table above it from which it inherits the difference, if it has no change."""
