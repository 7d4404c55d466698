"""How many rows a review would read, against the policy's limit."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.scope import inputs_of
from contract_guard.core.errors import WarehouseError
from contract_guard.manifest.project import Asset
from contract_guard.warehouse.protocol import Missing, Warehouse


def beyond_limit(
    context: Context, warehouse: Warehouse, changes: Collection[str], models: Sequence[Asset]
) -> str | None:
    """Why the changed ones among these models, and those below them, may not be run."""
    if (most := context.policy.validation.max_rows) is None:
        return None
    limit = f"the policy's validation.max_rows is {most:,}"
    try:
        rows = _estimate(context, warehouse, changes, models)
    except WarehouseError:
        return f"it was not compared: the size of its inputs is unknown, and {limit}"
    why = f"it was not compared: that would read about {rows:,} rows, and {limit}"
    return why if rows > most else None


def _estimate(
    context: Context, warehouse: Warehouse, changes: Collection[str], models: Sequence[Asset]
) -> int:
    """Each table that those models read counts once, at its present size."""
    graph = context.guarded.history
    run = graph.downstream(changes) | (graph.upstream(changes) & context.pending)
    waiting = [asset for asset in models if asset.id in run]
    read: dict[str, Asset] = {}
    while waiting:
        names = inputs_of(context, waiting.pop(), with_proposed=True) - read.keys()
        for parent in filter(None, map(graph.assets.get, names)):
            read[parent.id] = parent
            waiting += [parent] if parent.materialized == "view" else []
    tables = (asset for asset in read.values() if asset.is_stored and asset.materialized != "view")
    return sum(_size(warehouse, table) for table in tables)


def _size(warehouse: Warehouse, table: Asset) -> int:
    name = table.table_name if table.is_table else None
    if isinstance(warehouse.describe(table.relation, name), Missing):
        return 0
    return warehouse.engine.estimated_rows(warehouse.read_aside, table.relation)
