"""Checks again, at the run's end, what passed on the strength of a build that was still to come."""

from __future__ import annotations

from contract_guard.checks.audit import Audit
from contract_guard.checks.row_resolver import RowResolver
from contract_guard.core.decisions import Finding, violations
from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.attempt import decide, decide_error, escaped
from contract_guard.pipeline.runner import Run
from contract_guard.rules.model import ForeignKey
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.protocol import Warehouse


def recheck(run: Run, warehouse: Warehouse) -> None:
    landed = {decision.asset_id for decision in run.decisions if decision.lands}
    for (asset_id, is_view), awaited in sorted(run.provisional.items()):
        stands = is_view or asset_id in landed
        # An asset that was awaited unseen has to be looked at even if it did land.
        if not stands or all(is_seen and other in landed for other, is_seen in awaited.items()):
            continue
        asset = run.project.assets[asset_id]
        try:
            if not (
                broken := violations(
                    run.grants.waived(asset.id, _audit(run, warehouse, asset, is_view))
                )
            ):
                continue
            decision = decide(run, asset, "Check again", broken)
        except (GuardError, WarehouseError) as cause:
            decision = decide_error(run, asset, "Check again", cause)
        run.record(warehouse, escaped(decision))


def _audit(run: Run, warehouse: Warehouse, asset: Asset, is_view: bool) -> list[Finding]:
    contract = run.baseline.deployed_contract(asset.id) or run.contracts.get(asset.id)
    if contract is None:
        return []
    live = Rows(asset.relation, engine().describe(warehouse.read, asset.relation))
    audit = Audit(
        contract, RowResolver(run, warehouse, asset, live, ()).subject(live, live), warehouse
    )
    references = [rule for rule in contract.rules if isinstance(rule, ForeignKey)]
    return (audit.everything() if is_view else audit.run(references)).findings
