"""Makes a decision out of what was found."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from contract_guard.core.decisions import Decision, Finding, Mode, Outcome, Risk, violations
from contract_guard.core.errors import GuardError
from contract_guard.ledger.state import DeployedAsset
from contract_guard.lineage.radius import all_downstream
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.assessment import Assessment
from contract_guard.pipeline.deployment import Landing, acceptance
from contract_guard.pipeline.runner import Run
from contract_guard.policy import reasons
from contract_guard.policy.decide import outcome_of
from contract_guard.warehouse.failures import gist

_MOST_ADOPTED_IMPACTS = 20_000


def new_decision(run: Run, asset: str, proposal: str, outcome: Outcome, reason: str) -> Decision:
    return Decision(
        trace_id=str(uuid.uuid4()),
        decided_at=datetime.now(UTC),
        invocation_id=run.invocation.id,
        actor=run.actor,
        action="check" if run.invocation.is_check else "build",
        asset=asset,
        proposed_change=proposal,
        reason=reason,
        outcome=outcome,
        risk=Risk.LOW if outcome.passed else Risk.HIGH,
        mode=run.mode(None),
    )


def decide(
    run: Run,
    asset: Asset,
    proposal: str,
    findings: Sequence[Finding],
    assessment: Assessment | None = None,
) -> Decision:
    assessment = assessment or Assessment()
    findings, grant = [*findings, *assessment.findings], assessment.grant
    outcome, broken = outcome_of(findings), violations(findings)
    signers = dict.fromkeys(filter(None, [grant.signers, *(f.approved_by for f in findings)]))
    reason = " ".join([reasons.reason_for(findings), *grant.notes])
    decision = _about(run, asset, proposal, outcome, reason, assessment)
    decision = replace(
        decision,
        findings=tuple(findings),
        owner=decision.owner or _owner_of(run, broken),
        risk=Risk.HIGH if broken or signers else assessment.risk,
        approved_by=None if broken else ", ".join(signers) or None,
        changes=assessment.changes,
        undo=assessment.undo,
    )
    if broken and decision.lands:
        reason = f"{reason} {reasons.let_through(decision.mode)}"
        return replace(decision, enforced=False, reason=reason)
    if not broken:
        return replace(decision, enforced=decision.mode is not Mode.OBSERVE)
    ask = (
        f"To go ahead, have an owner run `contract-guard approve {decision.trace_id[:8]} "
        "--key FILE --reason TEXT`, then build again."
        if run.policy.approvers
        else reasons.ADD_AN_APPROVER
    )
    return replace(
        decision, next_step=reasons.next_step_for(asset.name, _selector(asset), broken, ask)
    )


def decide_error(run: Run, asset: Asset, proposal: str, cause: object) -> Decision:
    # The value that an error quotes may come from a classified column upstream.
    masked = bool(run.classified_columns)
    reason = (
        str(cause) if isinstance(cause, GuardError) else f"It failed: {gist(cause, masked=masked)}"
    )
    next_step = f"Mend the cause, then run `dbt build --select {_selector(asset)}`."
    decision = _about(run, asset, proposal, Outcome.ERROR, reason, Assessment())
    return replace(decision, next_step=next_step)


def escaped(decision: Decision) -> Decision:
    return replace(decision, enforced=False, reason=f"{decision.reason} {reasons.ESCAPED}")


def states_after(
    run: Run, asset: Asset, decision: Decision, landing: Landing
) -> list[DeployedAsset]:
    state = acceptance(run.baseline, asset, decision.trace_id, landing) if decision.lands else None
    return [state] if state else []


def _owner_of(run: Run, broken: Sequence[Finding]) -> str | None:
    """The owner of a view or source whose contract refused an asset without an owner."""
    files = {finding.location.file for finding in broken if finding.location}
    names = {finding.asset for finding in broken}
    contracts = (run.contracts[n] for n in run.contracts if run.project.assets[n].name in names)
    return next((c.owner for c in contracts if c.location.file in files and c.owner), None)


def _selector(asset: Asset) -> str:
    source = asset.node.get("source_name")
    return f"source:{source}.{asset.name}+" if source else f"{asset.name}+"


def _about(
    run: Run, asset: Asset, proposal: str, outcome: Outcome, reason: str, assessment: Assessment
) -> Decision:
    baseline, impacts = run.baseline, assessment.impacts
    contract = baseline.contracts.get(asset.id) or baseline.deployed_contract(asset.id)
    change = baseline.change(asset)
    change = replace(change, others=(*["columns changed"] * assessment.is_reshaped, *change.others))
    if impacts is None:
        is_routine = outcome.passed and change.is_data_only
        # Adopting a deep project would list every pair of its models, and none has changed.
        is_spared = outcome.passed and change.is_new and run.listed_impacts > _MOST_ADOPTED_IMPACTS
        impacts = () if is_routine or is_spared else all_downstream(run.project, asset, run.promise)
        run.listed_impacts += len(impacts)
    was, now = baseline.accepted.get(asset.id), baseline.definition(asset.id)
    return replace(
        new_decision(run, asset.name, f"{proposal} {asset.name}: {change}.", outcome, reason),
        asset_id=asset.id,
        contract_id=contract.id if contract else None,
        contract_version=contract.version if contract else None,
        # A change of owner is for the old one to approve.
        owner=(was.definition.owner if was else None) or (now.owner if now else None),
        mode=run.mode(asset.id),
        impacts=impacts,
    )
