"""Temporary tables and views on one connection, dropped when the work is done."""

from __future__ import annotations

from datetime import UTC, datetime

from contract_guard.engines import engine
from contract_guard.engines.warehouse import Reader
from contract_guard.rules.check import Rows


class Scratch:
    def __init__(self, read: Reader) -> None:
        self.read = read
        self.names: dict[str, str] = {}
        """By relation."""
        self.moment = datetime.now(UTC)
        """What the clock says in every query that is compared."""
        self._drops: list[str] = []

    def table(self, rows: str) -> Rows:
        name = self._name("table")
        return Rows(engine().temporary(name), engine().temporary_table(self.read, name, rows))

    def view(self, rows: str) -> Rows:
        name = self._name("view")
        return Rows(engine().temporary(name), engine().temporary_view(self.read, name, rows))

    def count(self, rows: Rows) -> int:
        return int(self.read(f"select count(*) from {rows.sql} as counted")[0][0])

    def _name(self, kind: str) -> str:
        name = f"contract_guard_scratch_{len(self.names)}_"
        self.names[engine().temporary(name)] = name
        self._drops.append(engine().dropping(kind, engine().temporary(name)))
        return name

    def clear(self) -> None:
        for statement in reversed(self._drops):
            self.read(statement)
