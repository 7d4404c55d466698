"""Keeps what an approved change replaces, for as long as it may be rolled back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from contract_guard.core.digests import canonical, digest
from contract_guard.core.text import spell
from contract_guard.ledger.state import POLICY
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import KEPT, Record
from contract_guard.manifest.project import BUILT_KINDS, GUARDED_MATERIALIZATIONS, Asset
from contract_guard.pipeline.assessment import Assessment
from contract_guard.pipeline.runner import Run
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.protocol import Warehouse

_PREFIX = f"{KEPT}_"


def readiness(run: Run, assets: Sequence[Asset]) -> str:
    days = run.policy.approvals.rollback_days
    if not days:
        return "It cannot be rolled back: the policy keeps no copies."
    if obstacle := next(filter(None, (_obstacle(run, asset) for asset in assets)), None):
        return f"It cannot be rolled back: {obstacle}."
    period = spell(timedelta(days=days))
    return f"For {period} after it lands, `contract-guard rollback` restores what it replaces."


def _obstacle(run: Run, asset: Asset) -> str | None:
    if asset.id == POLICY:
        return "a policy is changed back only by another approved edit"
    if asset.kind not in BUILT_KINDS or not run.baseline.is_present(asset.id):
        return None
    if asset.materialized == "external" or asset.materialized not in GUARDED_MATERIALIZATIONS:
        return f"no copy can be kept of what '{asset.materialized}' writes for {asset.name}"
    if not run.ledger.shares_database(asset.table_name):
        return f"{asset.name} is in another database than the ledger"
    return None


def keep(run: Run, warehouse: Warehouse, assessment: Assessment) -> list[Record]:
    """Copies the live tables now. The records are for the transaction that lands the first."""
    days, assets = run.policy.approvals.rollback_days, assessment.kept
    if run.invocation.is_check or not (days and assets) or _obstacle(run, assets[0]):
        return []
    request_id = assessment.grant.signed[-1].statement.trace_id
    earlier = run.ledger.rows(warehouse.read_aside, KEPT, request_id=request_id)
    copied = {row["asset_id"] for row in earlier if row["copy"] or row["view_query"]}
    views = run.read_views(warehouse, singly=True)
    records = []
    for asset in (asset for asset in assets if not _obstacle(run, asset)):
        state = run.baseline.states.get(asset.id)
        record: Record = {
            "request_id": request_id,
            "asset_id": asset.id,
            "revision": state and state.revision,
            "is_approved": asset is assets[0],
            "expires_at": (datetime.now(UTC) + timedelta(days=days)).isoformat(),
        }
        # A move leaves the old table as it is.
        is_replaced = (
            asset.kind in BUILT_KINDS
            and run.baseline.is_present(asset.id)
            and not run.baseline.has_moved(asset)
        )
        if is_replaced and asset.id not in copied and run.live_shape(warehouse, asset):
            record["stored_as"] = canonical([asset.node["schema"], asset.node["alias"]])
            if asset.table_name in views:
                record["view_query"] = views.query(asset.table_name)
            else:
                record["copy"] = copy_name(request_id, asset.id, run.invocation.id)
                warehouse.commit_aside(
                    engine().copying(asset.relation, run.ledger.relation(record["copy"]))
                )
        records.append(record)
    return records


def copy_name(*key: str) -> str:
    return _PREFIX + digest(key)[:16]


def discard(ledger: Ledger, warehouse: Warehouse, copies: Iterable[str | None]) -> None:
    if drops := [f"drop table if exists {ledger.relation(copy)}" for copy in copies if copy]:
        warehouse.commit_aside(drops)


def sweep(ledger: Ledger, warehouse: Warehouse) -> None:
    """Drops the copies that have expired, and those of builds that never landed."""
    present = engine().tables_in(warehouse.read_aside, ledger.database, ledger.schema)
    if copies := {name for name in present if re.fullmatch(rf"{_PREFIX}[0-9a-f]{{16}}", name)}:
        # Another process's build may be about to list its copy.
        is_alone = engine().is_alone(warehouse.read_aside)
        rows = ledger.rows(warehouse.read_aside, KEPT)
        copies &= copies if is_alone else {row["copy"] for row in rows}
        discard(ledger, warehouse, copies - {row["copy"] for row in rows if is_current(row)})


def is_current(record: Record) -> bool:
    return bool(record["expires_at"].replace(tzinfo=UTC) > datetime.now(UTC))
