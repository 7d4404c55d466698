"""Brings a stored ledger up to the format that this plugin writes."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from contract_guard.core.errors import WarehouseError, error
from contract_guard.ledger import tables
from contract_guard.ledger.store import Ledger
from contract_guard.warehouse.protocol import Warehouse

STEPS: Mapping[int, Callable[[Ledger], list[str]]] = {}
"""The statements that lead to each version from the one before.

They may add tables and nullable columns, which leaves every seal as it is, and must be safe to
run twice: not every engine has transactions.
"""


def upgrade(ledger: Ledger, warehouse: Warehouse) -> None:
    identity = ledger.identity(warehouse.read)
    for version in range(identity["format_version"] + 1, tables.FORMAT_VERSION + 1):
        noted = ledger.insert(tables.IDENTITY, [identity | {"format_version": version}])
        try:
            warehouse.commit_aside([*STEPS[version](ledger), noted])
        except WarehouseError as cause:
            raise error(
                f"The ledger cannot be brought to format {version}: {cause}",
                "Run one build as a role that owns its tables.",
            ) from cause
