"""Keeps --empty, --sample and clone from replacing real rows with stand-ins."""

from __future__ import annotations

from collections.abc import Sequence

from contract_guard.core.decisions import Finding, Status
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.runner import Run
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.protocol import Warehouse


def partial_run_violations(run: Run, warehouse: Warehouse, live: Sequence[Asset]) -> list[Finding]:
    """`live` are the existing contracted relations whose rows the build would replace."""
    partial = run.invocation.partial
    return [
        Finding(
            asset=asset.name,
            rule="partialBuild",
            status=Status.FAIL,
            expected=f"a full build, as {asset.name} is contracted and holds rows",
            observed=f"{partial} would replace them",
            fix=f"Use {partial} on a target with a fresh schema.",
            location=(run.contracts.get(asset.id) or asset).location,
        )
        for asset in live
        if not run.baseline.holds_stand_ins(asset)
        and engine().has_rows(warehouse.read, asset.relation)
    ]
