"""Keeps --empty, --sample and clone from replacing the real rows of a contracted table."""

from __future__ import annotations

from contract_guard.checks.candidate import Candidate, Result
from contract_guard.checks.context import Context
from contract_guard.core.decisions import Finding, Status
from contract_guard.warehouse.protocol import Warehouse


def check(context: Context, warehouse: Warehouse, candidate: Candidate) -> Result:
    if not candidate.partial:
        return Result()
    own, flag = candidate.asset, context.invocation.partial
    is_contracted = candidate.contract or context.deployed.has_contract(own.id)
    replaced = [own, *candidate.views] if is_contracted and candidate.is_built else candidate.views
    findings = [
        Finding(
            asset=asset.name,
            rule="partialBuild",
            status=Status.FAIL,
            expected=f"a full build, as {asset.name} is contracted and holds rows",
            observed=f"{flag} would replace them",
            fix=f"Use {flag} on a target with a fresh schema.",
            location=(context.guarded.contracts.get(asset.id) or asset).location,
        )
        for asset in replaced
        if not context.diff.holds_partial_rows(asset) and warehouse.has_rows(asset.relation)
    ]
    return Result(findings)
