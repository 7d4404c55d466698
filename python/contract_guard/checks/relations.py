"""An asset's live relation, which may be missing or unreadable."""

from __future__ import annotations

import re

from contract_guard.core.types import Shape
from contract_guard.manifest.project import Asset
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Missing, Unreadable, Warehouse


def is_table(asset: Asset) -> bool:
    """Or a view. A source can also be a file or a function call."""
    name = ".".join(filter(None, asset.table_name))
    return asset.kind != "source" or re.sub('["`]', "", asset.relation.lower()) == name


def describe(warehouse: Warehouse, asset: Asset) -> Rows | Missing | Unreadable:
    return warehouse.describe(asset.relation, asset.table_name if is_table(asset) else None)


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
