"""The end of a build: decisions on what was published without the guard's last word."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from contract_guard.checks.audit import Audit
from contract_guard.checks.candidate import Assumption, Candidate, Result
from contract_guard.checks.context import Context
from contract_guard.checks.relations import known_shape, live_rows
from contract_guard.checks.row_resolver import RowResolver
from contract_guard.checks.views import view_finding
from contract_guard.core.decisions import Decision, Status, violations
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.attempt import Attempt
from contract_guard.pipeline.change_review import ChangeReview
from contract_guard.pipeline.change_sets import is_built
from contract_guard.pipeline.deployment import Built
from contract_guard.pipeline.entry import Entry
from contract_guard.pipeline.operation import Operation
from contract_guard.pipeline.runner import Runner
from contract_guard.policy import reasons
from contract_guard.rules.keys import ForeignKey
from contract_guard.warehouse.protocol import Warehouse


def trace_the_rest(
    runner: Runner,
    warehouse: Warehouse,
    failures: Mapping[str, str | None],
    compare: Callable[[Warehouse, Asset], None],
) -> None:
    """Traces what dbt ran without reaching the guard. `failures` has dbt's error for each node."""
    decisions = runner.progress.decisions
    refused = {decision.asset_id for decision in decisions if not decision.is_publishable}
    traced = {decision.asset_id for decision in decisions if decision.is_publishable}
    for asset_id, failure in failures.items():
        asset = runner.context.guarded.project.assets.get(asset_id)
        if asset is None or asset.is_ledger or not asset.is_stored:
            continue
        if failure and asset_id not in refused:
            runner.record_failure(warehouse, asset, failure)
        elif not failure and asset_id not in traced and asset.is_custom:
            compare(warehouse, asset)
            runner.run(warehouse, _Unhooked(runner, warehouse, asset))


def check_assumptions(runner: Runner, warehouse: Warehouse) -> list[Decision]:
    """Audits again what passed only because of a build that was still to come."""
    published = {d.asset_id for d in runner.progress.decisions if d.is_publishable}
    context = runner.context
    published |= context.pending - context.invocation.selected  # Other runs are to build these.
    # An asset whose rows could not be computed in advance is checked even once published.
    unmet = {
        (each.asset_id, each.scope)
        for each in runner.progress.assumptions
        if not all(is_seen and name in published for name, is_seen in each.awaited.items())
    }
    assets = runner.context.guarded.project.assets
    return [
        runner.run(warehouse, _Recheck(warehouse, assets[asset_id], scope))
        for asset_id, scope in sorted(unmet, key=lambda key: (key[0], key[1].value))
    ]


def concerns_the_selection(context: Context, decision: Decision) -> bool:
    """Whether a refusal that failed none of dbt's nodes has to fail the run."""
    project, selected = context.guarded.history, context.invocation.selected
    models = (a for a in context.proposed.project.assets.values() if a.kind == "model")
    if (name := decision.asset_id or "") in selected or context.invocation.selects_everything:
        return True
    if not decision.enforced or all(a.id in selected for a in models if is_built(a)):
        return True
    if (asset := project.assets.get(name)) is None:
        return False
    if asset.kind != "exposure":
        return not selected.isdisjoint(project.children.get(name, ()))
    versions = filter(None, (asset, context.proposed.project.assets.get(name)))
    return any(parent.id in selected for each in versions for parent in project.inputs(each))


class _AlreadyPublished(Operation):
    def annotate(self, decision: Decision) -> Decision:
        return decision if decision.is_publishable else reasons.escaped(decision)


class _Unhooked(_AlreadyPublished):
    """A custom materialization that runs no hook. All that is left is to say if it was right."""

    def __init__(self, runner: Runner, warehouse: Warehouse, asset: Asset) -> None:
        review = ChangeReview(runner.progress, warehouse, asset)
        super().__init__(asset, f"Build {asset.materialized}", review)
        self._warehouse = warehouse

    def stage(self, attempt: Attempt) -> None:
        guarded, why = (
            attempt.context.guarded,
            f"the materialization '{self.asset.materialized}' runs no hooks",
        )
        views = (guarded.contracts[view.id] for view in guarded.contracted_views(self.asset))
        attempt.add(Result([view_finding(view, Status.NOT_EVALUATED, why) for view in views]))

    def built(self) -> Built:
        return Built(shape=known_shape(self._warehouse, self.asset))


class _Recheck(_AlreadyPublished):
    def __init__(self, warehouse: Warehouse, asset: Asset, scope: Assumption.Scope) -> None:
        super().__init__(asset, "Check again")
        self._warehouse = warehouse
        self._scope = scope

    def stage(self, attempt: Attempt) -> Candidate | None:
        context, warehouse, scopes = attempt.context, self._warehouse, Assumption.Scope
        contract = context.diff.deployed_contract(self.asset.id) or context.guarded.contracts.get(
            self.asset.id
        )
        if contract is None or (live := live_rows(warehouse, self.asset)) is None:
            return None
        subject = RowResolver(context, warehouse, self.asset, live, ()).subject(live, live)
        audit = Audit(contract, subject, warehouse)
        references = [rule for rule in contract.rules if isinstance(rule, ForeignKey)]
        result = audit.everything() if self._scope is scopes.VIEW else audit.run(references)
        broken = violations(result.findings)
        attempt.add(
            Result(dropped_keys=broken) if self._scope is scopes.REFERENCED_KEYS else Result(broken)
        )
        return None

    def is_worth_recording(self, entry: Entry) -> bool:
        decision = entry.decision
        return not decision.outcome.passed or any(not f.approved_by for f in decision.findings)
