"""The scratch schema: the one place for rows that the guard needs only for a while.

It is the connection's temporary schema. On an engine that has none it is the ledger's schema,
which `drop_leftovers` cleans at the end of a run.
"""

from __future__ import annotations

import uuid

from contract_guard.core.errors import WarehouseError
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.engine import SCRATCH_PREFIX
from contract_guard.warehouse.protocol import Warehouse


class Scratch:
    """Tables and views for one purpose, on one connection."""

    def __init__(self, warehouse: Warehouse, purpose: str) -> None:
        self.warehouse = warehouse
        self.names: dict[str, str] = {}
        """The plain name of each relation."""
        is_shared = not warehouse.engine.has_temporary_tables
        self._prefix = f"{SCRATCH_PREFIX}{purpose}{uuid.uuid4().hex[:8] if is_shared else ''}_"
        self._kinds: dict[str, str] = {}

    def table(self, rows: str, key: str | None = None) -> Rows:
        """Computes the rows, once. It replaces an earlier relation with the same `key`."""
        return self._create("table", rows, key)

    def view(self, rows: str, key: str | None = None) -> Rows:
        return self._create("view", rows, key)

    def count(self, rows: Rows) -> int:
        return int(self.warehouse.read(f"select count(*) from {rows.sql} as counted")[0][0])

    def dropping(self) -> list[str]:
        """The statements that drop it all, the newest first."""
        engine = self.warehouse.engine
        return [engine.dropping(kind, relation) for relation, kind in reversed(self._kinds.items())]

    def drop(self, rows: Rows) -> None:
        if kind := self._kinds.get(rows.sql):
            self.warehouse.execute(self.warehouse.engine.dropping(kind, rows.sql))

    def clear(self) -> None:
        for statement in self.dropping():
            self.warehouse.execute(statement)

    def _create(self, kind: str, rows: str, key: str | None) -> Rows:
        engine = self.warehouse.engine
        # The last underscore keeps one name from being the start of another.
        name = f"{self._prefix}{key or len(self._kinds)}_"
        relation = engine.temporary(name)
        self.names[relation], self._kinds[relation] = name, kind
        engine.create_temporary(self.warehouse.execute, kind, name, rows)
        return self.warehouse.rows(relation)


def drop_leftovers(warehouse: Warehouse, database: str, schema: str) -> None:
    engine = warehouse.engine
    if engine.has_temporary_tables:
        return
    for name in engine.tables_in(warehouse.read, database, schema):
        if name.startswith(SCRATCH_PREFIX):
            try:
                warehouse.execute(engine.dropping("view", engine.temporary(name)))
            except WarehouseError:  # The list of names does not say which are tables.
                warehouse.execute(engine.dropping("table", engine.temporary(name)))
