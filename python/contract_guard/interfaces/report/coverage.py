"""Which of the deployed assets have a contract, and which refusals still await a signature."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from contract_guard.checks.context import Context
from contract_guard.checks.invocation import Invocation
from contract_guard.core.errors import GuardError
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import Record
from contract_guard.lineage.graph import Promise
from contract_guard.manifest.project import TABLE_KINDS, Asset
from contract_guard.operations import status
from contract_guard.operations.pending import pending
from contract_guard.pipeline.load import deployed_context, ledger_context
from contract_guard.rules.unenforced import Unenforced
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Coverage:
    assets: list[Record]
    """The models without a contract, as `status` ranks them, and then the other assets."""
    problems: list[str]
    """Why the deployed state cannot be trusted. There are then no assets."""
    awaited: list[str] | None = None
    """The traces that `pending` would list. None if that cannot be told."""


def read_coverage(warehouse: Warehouse, ledger: Ledger, project_dir: Path) -> Coverage:
    invocation = Invocation(project_dir=project_dir)
    try:
        assets = _assets(deployed_context(warehouse, ledger, invocation))
        waiting = pending(ledger_context(warehouse, ledger, invocation), warehouse.read)
    except GuardError as failure:
        return Coverage([], list(map(str, failure.problems)))
    sets = (refused for entry in waiting for refused in entry.sets)
    return Coverage(assets, [], [trace.trace_id for refused in sets for trace in refused.traces])


def _assets(context: Context) -> list[Record]:
    project, contracts = context.guarded.project, context.guarded.contracts
    exposures = defaultdict(list)
    for exposure in (each for each in project.assets.values() if each.kind == "exposure"):
        for asset_id in project.upstream([exposure.id]):
            exposures[asset_id].append(exposure.name)
    ranked = {
        model.unique_id: {"slas_below": model.slas, "models_below": model.models}
        for model in status.coverage(project, contracts).uncontracted
    }
    tables = (a for a in project.assets.values() if a.kind in TABLE_KINDS and not a.is_ledger)
    others = sorted(
        (asset for asset in tables if asset.id not in ranked),
        key=lambda asset: (asset.id in contracts, asset.name),
    )
    return [
        _record(context, asset)
        | {"exposures": sorted(exposures[asset.id])}
        | ranked.get(asset.id, {})
        for asset in (*map(project.assets.__getitem__, ranked), *others)
    ]


def _record(context: Context, asset: Asset) -> Record:
    record = {
        "name": asset.name,
        "kind": asset.kind,
        "owner": asset.owner,
        "mode": context.diff.mode(asset.id),
    }
    if (contract := context.guarded.contracts.get(asset.id)) is None:
        return record
    return record | {
        "owner": contract.owner or asset.owner,
        "contract": f"{contract.id} {contract.version}",
        "columns": len(contract.fields),
        "rules": len(contract.rules),
        "unchecked": sum(isinstance(r, Unenforced) and not r.deadline for r in contract.rules),
        "on_violation": str(contract.on_violation),
        "sla": Promise.of(contract).sla,
    }
