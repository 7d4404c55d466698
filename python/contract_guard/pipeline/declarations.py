"""At a run's start, settles the policy, the exposures, the removals and the source contracts."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import replace

from pydantic import ValidationError

from contract_guard.core.decisions import Outcome, Risk
from contract_guard.core.errors import error
from contract_guard.core.text import listed
from contract_guard.ledger.state import POLICY
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.attempt import new_decision
from contract_guard.pipeline.deployment import Landing, acceptance
from contract_guard.pipeline.review import Case
from contract_guard.pipeline.runner import Run
from contract_guard.policy import files
from contract_guard.policy.decide import finding_for, risk_of
from contract_guard.policy.model import Policy
from contract_guard.policy.reasons import ADD_AN_APPROVER
from contract_guard.policy.signatures import fingerprint
from contract_guard.warehouse.protocol import Warehouse

_POLICY = Asset(POLICY, POLICY, POLICY, (), None, {"original_file_path": files.FILE})
ADOPT = "adopt"


def settle(run: Run, warehouse: Warehouse) -> list[str]:
    """Returns what is to be said aloud."""
    notices = _settle_policy(run, warehouse)
    baseline = run.baseline
    # A direct write finds the targets of its relationships in the ledger.
    unlisted = (baseline.contracts[n] for n in baseline.contracts if n not in baseline.origins)
    targets = {getattr(rule, "target_id", None) for own in unlisted for rule in own.rules}
    targets |= {name for origin in baseline.origins.values() for name in origin.targets}
    declared = [
        asset
        for asset in baseline.project.assets.values()
        if asset.kind == "exposure"
        or (
            asset.kind == "source"
            and (
                asset.id in targets
                or asset.id in baseline.contracts
                or baseline.has_deployed_contract(asset.id)
            )
        )
    ]
    changed = [
        a for a in declared if baseline.deployed_digest(a.id) != baseline.proposed_digest(a.id)
    ]
    gone = [name for name in baseline.accepted if not baseline.is_present(name)]
    removals = [baseline.as_deployed(name) for name in gone if run.differences.of(name)]
    harmless = [
        a for a in changed if Risk.worst(map(risk_of, run.differences.of(a.id))) is Risk.LOW
    ]
    at_issue = [*removals, *(asset for asset in changed if asset not in harmless)]
    run.held = {asset.id for asset in at_issue}
    kept = (a for a in at_issue if a.kind == "exposure" and not run.is_authorised(a.id))
    run.project = run.project.with_assets([baseline.as_deployed(asset.id) for asset in kept])
    _choose_contracts(run)
    _adopt(run, warehouse, harmless)
    # A source's contract is judged with its rows, since a breach outranks an escalation.
    for asset in (a for a in at_issue if a.kind != "source" or a in removals):
        Case(run, warehouse, asset).settle("Remove" if asset in removals else "Change")
    return notices + [ADD_AN_APPROVER] * (not run.policy.approvers)


def _settle_policy(run: Run, warehouse: Warehouse) -> list[str]:
    proposed = run.baseline.policy
    if not run.baseline.states and proposed != Policy():
        notices = [
            _take_on_trust(
                run, warehouse, proposed, "The ledger is new, so its policy is adopted as found."
            )
        ]
    else:
        notices = trust_first_approvers(run, warehouse)
    if run.policy != proposed and Case(run, warehouse, _POLICY).settle("Change the").lands:
        run.enact(proposed)
    return notices


def trust_first_approvers(run: Run, warehouse: Warehouse) -> list[str]:
    """Nobody could sign for them. The rest of the same edit is theirs to judge."""
    first = run.baseline.policy.approvers
    if run.policy.approvers or not first:
        return []
    try:
        policy = Policy.model_validate(dict(run.policy) | {"approvers": first})
    except ValidationError:
        cause = "The first approvers cannot give the signatures that the policy in force asks for."
        raise error(cause, "Register enough of them, with their teams, in one edit.") from None
    return [_take_on_trust(run, warehouse, policy, "There was no approver.")]


def _take_on_trust(run: Run, warehouse: Warehouse, policy: Policy, why: str) -> str:
    names = listed(f"{a.name} ({fingerprint(a.key)})" for a in policy.approvers)
    reason = why + f" These approvers are trusted on first use: {names}." * bool(names)
    run.enact(policy)
    decision = new_decision(run, POLICY, "Adopt the policy.", Outcome.ALLOWED, reason)
    decision = replace(decision, asset_id=POLICY, action=_action(run))
    state = acceptance(replace(run.baseline, policy=policy), _POLICY, decision.trace_id, Landing())
    run.record(warehouse, decision, [state] if state else [])
    return reason


def _action(run: Run) -> str:
    return "check" if run.invocation.is_check else ADOPT


def _choose_contracts(run: Run) -> None:
    baseline = run.baseline
    contracts = ChainMap({}, run.bound.contracts)
    for asset_id, accepted in baseline.accepted.items():
        if asset_id in run.bound.contracts.known:
            continue
        was, proposed = accepted.definition.contract, contracts.get(asset_id)
        if was and was != (proposed and proposed.digest) and baseline.is_present(asset_id):
            is_due = asset_id in run.invocation.selected or asset_id.startswith("source.")
            if not (is_due and run.is_authorised(asset_id)):
                contracts[asset_id] = baseline.deployed_contract(asset_id) or contracts[asset_id]
    run.contracts = contracts


def _adopt(run: Run, warehouse: Warehouse, assets: list[Asset]) -> None:
    if not assets:
        return
    proposal = f"Adopt the declarations of {listed((asset.name for asset in assets), 10)}."
    decision = new_decision(
        run, run.project.name, proposal, Outcome.ALLOWED, "They are new, or promise no less."
    )
    findings = [finding_for(a.name, d) for a in assets for d in run.differences.of(a.id)]
    states = (acceptance(run.baseline, asset, decision.trace_id, Landing()) for asset in assets)
    decision = replace(decision, action=_action(run), findings=tuple(findings))
    run.record(warehouse, decision, list(filter(None, states)))
