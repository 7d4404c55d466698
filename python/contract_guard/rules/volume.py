"""The rule on how many rows a table has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from contract_guard.rules.model import Contract, Rule
from contract_guard.rules.subject import CompiledRule, Subject


@dataclass(frozen=True, kw_only=True)
class RowCount(Rule):
    stored = Rule.stored.extended("RowCount")
    hint = "Check the model's filters, joins and inputs."
    failure = None
    reads_stored_rows = True

    @property
    def expected(self) -> str:
        return f"{self.limit} rows"

    def compile(self, contract: Contract, subject: Subject) -> CompiledRule:
        return CompiledRule(subject.row_count())

    def counts_all_of(self, old: Self) -> bool:
        return self.paths == old.paths
