"""An asset's live relation, which may be missing or unreadable."""

from __future__ import annotations

from contract_guard.core.types import Shape
from contract_guard.manifest.project import Asset
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Missing, Unreadable, Warehouse


def describe(warehouse: Warehouse, asset: Asset) -> Rows | Missing | Unreadable:
    return warehouse.describe(asset.relation, asset.table_name if asset.is_table else None)


def live_rows(warehouse: Warehouse, asset: Asset) -> Rows | None:
    """None if it is not built. Raises if it may be, and cannot be read."""
    found = describe(warehouse, asset) if asset.is_stored else None
    if isinstance(found, Unreadable):
        raise found.cause
    return found if isinstance(found, Rows) else None


def known_shape(warehouse: Warehouse, asset: Asset) -> Shape | None:
    """None if it is unknown, for whichever reason. Callers must then assume the worst."""
    found = describe(warehouse, asset) if asset.is_stored else None
    return found.shape if isinstance(found, Rows) else None
