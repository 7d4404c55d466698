"""The decisions of a run that belong to no single build: at its start and at its end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from contract_guard.checks.views import view_finding
from contract_guard.contracts.binding import bind_contracts
from contract_guard.core.decisions import Outcome, Status
from contract_guard.core.errors import GuardError, Problem
from contract_guard.core.memory import uncollected
from contract_guard.core.text import listed
from contract_guard.ledger import chain
from contract_guard.manifest import declarations
from contract_guard.manifest.project import BUILT_KINDS, GUARDED_MATERIALIZATIONS, Asset
from contract_guard.operations.build import publication
from contract_guard.operations.source_audit import audit_source
from contract_guard.pipeline import backups
from contract_guard.pipeline.attempt import (
    decide,
    decide_error,
    escaped,
    new_decision,
    states_after,
)
from contract_guard.pipeline.declarations import settle
from contract_guard.pipeline.deployment import Landing
from contract_guard.pipeline.review import Case
from contract_guard.pipeline.runner import Run
from contract_guard.policy.files import load_policy
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.protocol import Warehouse


def review(run: Run, warehouse: Warehouse, wiring_problems: Sequence[Problem]) -> None:
    """Loads the contracts. Traces and raises whatever must stop the whole run."""
    problems = list(wiring_problems)
    for load in (_load_contracts, _load_policy):
        try:
            load(run)
        except GuardError as failure:
            problems += failure.problems
    if problems:
        reason = listed(map(str, problems), 10, " ")
        decision = new_decision(run, run.project.name, "Start a build.", Outcome.ERROR, reason)
        run.record(warehouse, replace(decision, next_step=problems[0].hint))
        raise GuardError(*problems)
    if not engine().is_tested:
        run.bound.notices.append(
            f"The {engine().name} adapter is untested. "
            "The guard assumes that it has no transactions."
        )
    run.bound.notices += settle(run, warehouse)
    if run.contracts:
        run.views_at_start = run.read_views(warehouse)
    if unguardable := list(_unguardable(run)):
        for asset, problem in unguardable:
            run.record(warehouse, decide_error(run, asset, "Build", GuardError(problem)))
        raise GuardError(*(problem for _, problem in unguardable))
    if not run.invocation.is_check:
        backups.sweep(run.ledger, warehouse)
    if not (run.invocation.is_check or engine().has_transactions):
        publication.reconcile(run, warehouse)


@uncollected()
def _load_contracts(run: Run) -> None:
    once_built = {
        state.known_as.lower()
        for state in run.baseline.states.values()
        if state.snapshot or state.definition.contract
    }
    run.bound = bind_contracts(run.project, run.invocation.project_dir, once_built, run.baseline)
    run.baseline.contracts, run.baseline.origins = run.bound.contracts, run.bound.origins
    run.bound.contracts.load(run.invocation.selected)
    for exposure in (a for a in run.project.assets.values() if a.kind == "exposure"):
        declarations.needs_of(exposure)
        declarations.deadline_of(exposure)
        run.bound.notices += declarations.unread_settings(exposure)


def _load_policy(run: Run) -> None:
    run.baseline.policy = load_policy(run.invocation.project_dir)


def _unguardable(run: Run) -> Iterator[tuple[Asset, Problem]]:
    """A custom materialization need not run any hook, so only the run's start can stop it."""
    for asset_id in sorted(run.invocation.selected):
        if asset_id in run.contracts and _is_custom(asset := run.project.assets[asset_id]):
            cause = (
                f"{asset.name} has a contract, but the guard cannot check the materialization "
                f"'{asset.materialized}' before it writes."
            )
            hint = f"Use one of: {', '.join(GUARDED_MATERIALIZATIONS)}."
            yield asset, Problem(cause, hint, run.contracts[asset_id].location)


def _is_custom(asset: Asset) -> bool:
    return asset.kind in BUILT_KINDS and asset.materialized not in GUARDED_MATERIALIZATIONS


def trace_the_rest(run: Run, warehouse: Warehouse, failures: Mapping[str, str | None]) -> None:
    """Traces what dbt ran without reaching the guard, and the sources that nothing read."""
    refused = {decision.asset_id for decision in run.decisions if not decision.lands}
    traced = {decision.asset_id for decision in run.decisions}
    for asset_id, failure in failures.items():
        asset = run.project.assets.get(asset_id)
        if asset is None or asset.is_ledger or not asset.is_stored:
            continue
        if failure and asset_id not in refused:
            run.record(warehouse, decide_error(run, asset, "Build", failure))
        elif not failure and asset_id not in traced and _is_custom(asset):
            _trace_unhooked(run, warehouse, asset)
    audit_unread_sources(run, warehouse)


def _trace_unhooked(run: Run, warehouse: Warehouse, asset: Asset) -> None:
    """It has been built, so all that is left is to say whether it should have been."""
    why = f"the materialization '{asset.materialized}' runs no hooks"
    findings = [
        view_finding(run.contracts[view.id], Status.NOT_EVALUATED, why)
        for view in run.views_showing(asset)
    ]
    case = Case(run, warehouse, asset)
    if case.needs_validation:
        case.validate()
    assessment = case.weigh()
    decision = decide(run, asset, f"Build {asset.materialized}", findings, assessment)
    grant, shape = assessment.grant, run.live_shape(warehouse, asset)
    states = states_after(run, asset, decision, Landing(shape=shape, spends_approval=bool(grant)))
    run.record(warehouse, decision if decision.lands else escaped(decision), states, grant.signed)


def audit_unread_sources(run: Run, warehouse: Warehouse, *, only_changed: bool = False) -> None:
    every = run.contracts if run.invocation.selects_everything and not only_changed else ()
    for asset_id in sorted({*every, *run.held}):
        if asset_id.startswith("source.") and asset_id in run.project.assets:
            audit_source(run, warehouse, run.project.assets[asset_id])


def finish(run: Run, warehouse: Warehouse) -> None:
    if not engine().has_temporary_tables:
        publication.drop_scratch(run, warehouse)
    if not run.invocation.is_read_only:
        chain.link(run.ledger, warehouse)
