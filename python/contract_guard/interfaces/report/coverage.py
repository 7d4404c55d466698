"""Which of the deployed assets have a contract."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from contract_guard.checks.context import Context
from contract_guard.checks.invocation import Invocation
from contract_guard.core.errors import GuardError
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import Record
from contract_guard.lineage.graph import Promise
from contract_guard.manifest.project import TABLE_KINDS, Asset
from contract_guard.pipeline.load import deployed_context
from contract_guard.rules.unenforced import Unenforced
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Coverage:
    assets: list[Record]
    problems: list[str]
    """Why the deployed state cannot be trusted. There are then no assets."""


def read_coverage(warehouse: Warehouse, ledger: Ledger, project_dir: Path) -> Coverage:
    try:
        context = deployed_context(warehouse, ledger, Invocation(project_dir=project_dir))
        tables = (a for a in context.guarded.project.assets.values() if a.kind in TABLE_KINDS)
        return Coverage([_record(context, a) for a in tables if not a.is_ledger], [])
    except GuardError as failure:
        return Coverage([], list(map(str, failure.problems)))


def _record(context: Context, asset: Asset) -> Record:
    readers = (
        context.guarded.project.assets[name]
        for name in context.guarded.project.children.get(asset.id, ())
    )
    record = {
        "name": asset.name,
        "kind": asset.kind,
        "owner": asset.owner,
        "mode": context.diff.mode(asset.id),
        "exposures": sorted(reader.name for reader in readers if reader.kind == "exposure"),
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
