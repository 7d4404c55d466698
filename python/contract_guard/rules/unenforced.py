"""Promises that the guard cannot check. They are reported, and never count as passed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from contract_guard.core.errors import UnsupportedError
from contract_guard.core.times import Deadline
from contract_guard.rules.model import Contract, Rule
from contract_guard.rules.subject import CompiledRule, Subject

AVAILABLE_BY = "timeOfAvailability"


@dataclass(frozen=True, kw_only=True)
class Unenforced(Rule):
    promise: str
    why: str
    definition: str = ""
    """What else tells it from another promise."""

    stored = Rule.stored.extended("Unenforced", "promise", "why", definition="")
    hint = None

    @property
    def expected(self) -> str:
        return self.promise

    @property
    def deadline(self) -> Deadline | None:
        is_one = self.definition == AVAILABLE_BY
        return Deadline.parse([*self.promise.split(), ""][1]) if is_one else None

    def compile(self, contract: Contract, subject: Subject) -> CompiledRule:
        raise UnsupportedError(self.why)

    def counts_all_of(self, old: Self) -> bool:
        if self.paths != old.paths:
            return False
        if self.deadline and old.deadline:
            return self.deadline.is_no_later_than(old.deadline)
        return (self.id, self.promise, self.definition) == (old.id, old.promise, old.definition)
