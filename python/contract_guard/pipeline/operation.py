"""What differs between a build, a check, a write and an audit: how they stage and publish."""

from __future__ import annotations

from abc import ABC, abstractmethod

from contract_guard.checks.candidate import Candidate
from contract_guard.pipeline.attempt import Attempt, Proposer
from contract_guard.pipeline.entry import Entry


class Operation(Proposer, ABC):
    """One that the runner can take from start to end. In a build, dbt's macros call the steps."""

    @abstractmethod
    def stage(self, attempt: Attempt) -> Candidate | None:
        """Computes the rows to audit, where readers cannot see them. None if there are none."""

    def decide(self, attempt: Attempt) -> Entry:
        """The decision to publish. Raises if it is a refusal."""
        if candidate := self.stage(attempt):
            attempt.audit(candidate)
        self.postpone(attempt)
        return attempt.accept()

    def postpone(self, attempt: Attempt) -> None:
        """Deals with the checks that have to wait until the rows are published."""

    def publish(self, entry: Entry) -> bool:
        """Commits the rows with their trace. False if it leaves the runner to record the trace."""
        return False

    def is_worth_recording(self, entry: Entry) -> bool:
        return True

    def undo(self) -> None:
        """Removes what it staged."""
