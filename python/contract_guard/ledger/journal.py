"""Where no transaction covers several tables, a record is first written whole, in one row."""

from __future__ import annotations

import json

from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import CHAIN, JOURNAL, RECORD, TEXTS
from contract_guard.warehouse.protocol import Warehouse


def complete(ledger: Ledger, warehouse: Warehouse) -> None:
    """Writes the rest of the records that an interrupted run had begun."""
    linked = f"select 1 from {ledger.relation(CHAIN)} as c where c.trace_id = t.entry_id"
    for entry in ledger.plain_rows(
        warehouse.read, JOURNAL, f"kind = '{RECORD}' and not exists ({linked})"
    ):
        missing = [
            ledger.insert(table, rows)
            for table, rows in json.loads(entry["body"]).items()
            if table == TEXTS or not ledger.rows(warehouse.read, table, trace_id=entry["entry_id"])
        ]
        warehouse.commit_aside(missing)
