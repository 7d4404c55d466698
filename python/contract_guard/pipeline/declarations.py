"""What no build publishes: the policy, exposures and removals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pydantic import ValidationError

from contract_guard.checks.context import Context
from contract_guard.checks.guarded_project import GuardedProject
from contract_guard.checks.new_rules import is_untried, without_untried
from contract_guard.checks.unmet_needs import unmet_needs
from contract_guard.core.decisions import Outcome, Risk
from contract_guard.core.errors import error
from contract_guard.core.text import listed
from contract_guard.ledger.differences import differences_of
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.attempt import Attempt
from contract_guard.pipeline.change_review import ChangeReview
from contract_guard.pipeline.deployment import Built, deployment
from contract_guard.pipeline.earlier_reviews import is_under_way
from contract_guard.pipeline.entry import Entry, new_trace
from contract_guard.pipeline.operation import Operation
from contract_guard.pipeline.runner import Runner
from contract_guard.policy import files
from contract_guard.policy.facts import Kind
from contract_guard.policy.limits import finding_for, risk_of
from contract_guard.policy.model import POLICY, Policy
from contract_guard.policy.reasons import ADD_AN_APPROVER
from contract_guard.policy.signatures import fingerprints
from contract_guard.rules.model import Contract
from contract_guard.warehouse.protocol import Warehouse

_POLICY = Asset(POLICY, POLICY, POLICY, (), None, {"original_file_path": files.FILE})


class Declaration(Operation):
    """A change that has no rows."""

    kind = Kind.DECLARATION

    def __init__(self, runner: Runner, warehouse: Warehouse, asset: Asset) -> None:
        verb = "Change" if runner.context.proposed.is_present(asset.id) else "Remove"
        self.change_review = ChangeReview(runner.progress, warehouse, asset)
        super().__init__(asset, "Change the" if asset is _POLICY else verb, self.change_review)
        self.is_dry_run = runner.context.invocation.is_check

    def stage(self, attempt: Attempt) -> None:
        return None

    def built(self) -> Built:
        return Built()


def decide_declarations(runner: Runner, warehouse: Warehouse) -> None:
    """Those that could need a signature are left to the review of their change sets."""
    _decide_policy(runner, warehouse)
    # The policy says which vars are no change, so every fingerprint has had to wait for it.
    proposed = replace(runner.context.proposed, run_parameters=runner.context.policy.run_parameters)
    runner.guard(GuardedProject(runner.context.deployed, proposed))
    if is_under_way(runner.context, warehouse):
        runner.widen_scope()
    context = runner.context
    deployed, diff = context.deployed, context.diff

    changed = [a for a in _declared(context) if deployed.digest(a.id) != proposed.digest(a.id)]
    gone = (name for name in deployed.assets if not proposed.is_present(name))
    removals = [deployed.as_asset(name) for name in gone if differences_of(diff, name)]
    harmless = [
        a
        for a in changed
        if Risk.worst(map(risk_of, differences_of(diff, a.id))) is Risk.LOW
        and not is_untried(context, a)
    ]
    at_issue = [*removals, *(asset for asset in changed if asset not in harmless)]
    if at_issue and context.policy.orchestrated and not context.invocation.partial:
        runner.widen_scope()  # They may belong to a change that this run does not select.
        context = runner.context
    kept = [a.id for a in at_issue if a.kind == "exposure" and not context.is_authorised(a.id)]
    guarded = GuardedProject(deployed, proposed, kept, _kept_contracts(context))
    runner.guard(guarded, held=(asset.id for asset in at_issue))

    for asset in list(harmless):
        if needs := unmet_needs(context, asset):
            runner.say(f"The edit to {asset.name} is not deployed until {listed(needs, 5)}.")
            harmless.remove(asset)
    new_sources = [a for a in at_issue if is_untried(context, a) and a.id not in deployed.states]
    _adopt(runner, warehouse, [*harmless, *new_sources])
    runner.guard(replace(guarded, deployed=runner.context.deployed))
    if not runner.context.policy.approvers:
        runner.say(ADD_AN_APPROVER)


def trust_first_approvers(runner: Runner, warehouse: Warehouse, proposed: Policy) -> None:
    """Nobody could sign for them. The rest of the same edit is theirs to judge."""
    deployed = runner.context.policy
    if deployed.approvers or not proposed.approvers:
        return
    try:
        policy = Policy.model_validate(dict(deployed) | {"approvers": proposed.approvers})
    except ValidationError:
        cause = "The first approvers cannot give the signatures that the deployed policy asks for."
        raise error(cause, "Register enough of them, with their teams, in one edit.") from None
    _take_on_trust(runner, warehouse, policy, "There was no approver.")


def _decide_policy(runner: Runner, warehouse: Warehouse) -> None:
    proposed = runner.context.proposed.policy
    if not runner.context.deployed.states and proposed != Policy():
        why = "The ledger is new, so its policy is adopted as found."
        _take_on_trust(runner, warehouse, proposed, why)
    trust_first_approvers(runner, warehouse, proposed)
    if runner.context.policy != proposed:
        runner.run(warehouse, Declaration(runner, warehouse, _POLICY))


def _take_on_trust(runner: Runner, warehouse: Warehouse, policy: Policy, reason: str) -> None:
    context = runner.context
    if names := listed(f"{a.name} ({fingerprints(a)})" for a in policy.approvers):
        reason += f" These approvers are trusted on first use: {names}."
    decision = new_trace(
        context,
        Outcome.ALLOWED,
        action=adopting(context),
        asset=POLICY,
        asset_id=POLICY,
        proposed_change="Adopt the policy.",
        reason=reason,
        mode=policy.mode_for(context.deployed.target_name),
    )
    diff = replace(context.diff, proposed=replace(context.proposed, policy=policy))
    state = deployment(diff, _POLICY, decision.trace_id, Built())
    runner.record(warehouse, Entry(decision, [state] if state else ()))
    runner.say(reason)


def _declared(context: Context) -> list[Asset]:
    """The exposures, and the sources that a contract covers or refers to."""
    proposed, referred_to = context.proposed, context.guarded.referrers

    def is_declared(source: Asset) -> bool:
        # A direct write finds the targets of its relationships in the ledger.
        is_contracted = source.id in proposed.contracts or context.deployed.has_contract(source.id)
        return is_contracted or source.id in referred_to

    assets = proposed.project.assets.values()
    return [a for a in assets if a.kind == "exposure" or (a.kind == "source" and is_declared(a))]


def _kept_contracts(context: Context) -> dict[str, Contract]:
    proposed, kept = context.proposed, {}
    for asset_id, state in context.deployed.assets.items():
        if asset_id in proposed.bound.contracts.known or not state.definition.contract:
            continue
        contract = proposed.contracts.get(asset_id)
        if state.definition.contract != (contract and contract.digest) and proposed.is_present(
            asset_id
        ):
            is_due = asset_id in context.scope or asset_id.startswith("source.")
            if not (is_due and context.is_authorised(asset_id)):
                kept[asset_id] = context.deployed.contracts([asset_id])[asset_id]
    return kept


def _adopt(runner: Runner, warehouse: Warehouse, assets: Sequence[Asset]) -> None:
    """One trace covers them all: a first run may find hundreds."""
    if not assets:
        return
    context = runner.context
    differences = ((a, d) for a in assets for d in differences_of(context.diff, a.id))
    decision = new_trace(
        context,
        Outcome.ALLOWED,
        action=adopting(context),
        asset=context.proposed.project.name,
        proposed_change=f"Adopt the declarations of {listed((a.name for a in assets), 10)}.",
        reason="They are new, or promise no less.",
        findings=tuple(finding_for(asset.name, difference) for asset, difference in differences),
    )
    diff = without_untried(context, assets)
    states = (deployment(diff, asset, decision.trace_id, Built()) for asset in assets)
    runner.record(warehouse, Entry(decision, list(filter(None, states))))


def adopting(context: Context) -> str:
    """The action of a trace that takes something as found."""
    return "check" if context.invocation.is_check else "adopt"
