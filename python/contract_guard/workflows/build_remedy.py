"""What a remedy means for each way in which dbt stores rows."""

from __future__ import annotations

from contract_guard.contracts.model import Contract
from contract_guard.contracts.types import row_type
from contract_guard.engines import duckdb
from contract_guard.engines.warehouse import Warehouse
from contract_guard.graph.project import Asset
from contract_guard.rules.check import Rows
from contract_guard.sql import ROWS, identifier, render
from contract_guard.workflows.merge import Merge
from contract_guard.workflows.remedies import Remedy, as_json, has_remedies
from contract_guard.workflows.run import Run


def remedy_for(
    run: Run, warehouse: Warehouse, contract: Contract, merge: Merge, stage: Rows, live: Rows | None
) -> Remedy | None:
    """`live` are the stored rows that the stage joins. A view has no rows of its own to mend."""
    asset = merge.asset
    if asset.materialized == "view" or not has_remedies(contract):
        return None
    return Remedy(
        run,
        warehouse,
        asset,
        contract,
        stage,
        stored_values=_replaced_row(merge, stage, live) if live else "null",
        only=render(merge.in_window()) if merge.window and live else "true",
        obstacle=_obstacle(run, warehouse, merge, live),
    )


def _replaced_row(merge: Merge, stage: Rows, live: Rows) -> str:
    if not merge.key or not all(
        row_type(r.shape).member(k) for r in (stage, live) for k in merge.key
    ):
        return "null"
    keys = [render(identifier(name)) for name in merge.key]
    same = " and ".join(f"guard_stored.{key} = {ROWS}.{key}" for key in keys)
    row = as_json(live.shape, lambda name: f"guard_stored.{name}")
    return f"(select min({row}) from {live.sql} as guard_stored where {same} having count(*) = 1)"


def _obstacle(run: Run, warehouse: Warehouse, merge: Merge, live: Rows | None) -> str | None:
    asset = merge.asset
    if asset.table_name[0] != run.ledger.database.lower():
        return "the model is in another database than the ledger, so no transaction covers both"
    if live and _closes_absent_rows(asset):
        return "the snapshot would take a held row for deleted"
    if live and merge.window and duckdb.has_rows(warehouse.read, merge.written(live).sql):
        return "the batch replaces stored rows, so a held row's good version would be lost"
    return None


def _closes_absent_rows(asset: Asset) -> bool:
    config = asset.config
    return bool(config.get("invalidate_hard_deletes")) or config.get("hard_deletes") not in (
        None,
        "ignore",
    )
