"""Brings a stored ledger up to the format that this plugin writes.

A format only adds tables, which leaves every seal as it is.
"""

from __future__ import annotations

from contract_guard.core.errors import WarehouseError, error
from contract_guard.ledger import tables
from contract_guard.ledger.store import Ledger
from contract_guard.warehouse.protocol import Warehouse


def upgrade(ledger: Ledger, warehouse: Warehouse) -> None:
    """Safe to run twice, since not every engine has transactions."""
    identity, read = ledger.identity(warehouse.read), warehouse.read
    if identity["format_version"] == tables.FORMAT_VERSION:
        return
    begun = ledger.missing & ledger.engine.tables_in(read, ledger.database, ledger.schema)
    for table in sorted(begun):
        ledger.check_is_own(read, table)
    statements = [each for table in sorted(ledger.missing - begun) for each in ledger.create(table)]
    noted = ledger.insert(tables.IDENTITY, [identity | {"format_version": tables.FORMAT_VERSION}])
    try:
        warehouse.commit_aside([*statements, noted])
    except WarehouseError as cause:
        raise error(
            f"The ledger cannot be brought to format {tables.FORMAT_VERSION}: {cause}",
            "Run one build as a role that may create tables in its schema.",
        ) from cause
    ledger.identity(read)
