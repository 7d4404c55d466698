"""Tells whether a refusal's rollback really reaches everything that a build has done."""

from __future__ import annotations

from dataclasses import dataclass

from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.engine import Reader


@dataclass
class Reach:
    read: Reader
    covers_publishing: bool
    covers_pre_hooks: bool = True
    is_published: bool = False
    _transaction: int | None = None

    def note_transaction(self) -> None:
        """Before something that may commit it without dbt knowing."""
        self._transaction = engine().transaction_id(self.read)

    def check_transaction(self) -> None:
        if self.is_published and self.covers_publishing and self._transaction is not None:
            self.covers_publishing = engine().transaction_id(self.read) == self._transaction

    @property
    def has_escaped(self) -> bool:
        return not self.covers_pre_hooks or (self.is_published and not self.covers_publishing)
