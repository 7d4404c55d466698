"""The decisions of a run that belong to no single build: at its start and at its end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from contract_guard.decisions import Outcome, Status
from contract_guard.engines.warehouse import Warehouse
from contract_guard.errors import GuardError, Problem
from contract_guard.graph import declarations
from contract_guard.graph.project import BUILT_KINDS, Asset
from contract_guard.text import listed
from contract_guard.workflows.baseline import Landing
from contract_guard.workflows.plan import GUARDED_MATERIALIZATIONS
from contract_guard.workflows.run import Run
from contract_guard.workflows.sources import audit_source
from contract_guard.workflows.views import view_finding


def review(run: Run, warehouse: Warehouse, wiring_problems: Sequence[Problem]) -> None:
    """Loads the contracts. Traces and raises whatever must stop the whole run."""
    problems = list(wiring_problems)
    try:
        run.load_contracts(warehouse)
        for exposure in (a for a in run.project.assets.values() if a.kind == "exposure"):
            declarations.needs_of(exposure)
            run.bound.notices += declarations.unread_settings(exposure)
    except GuardError as failure:
        problems += failure.problems
    if problems:
        reason = listed(map(str, problems), 10, " ")
        decision = run.new_decision(run.project.name, "Start a build.", Outcome.ERROR, reason)
        run.record(warehouse, replace(decision, next_step=problems[0].cure))
        raise GuardError(*problems)
    if unguardable := list(_unguardable(run)):
        for asset, problem in unguardable:
            run.record(warehouse, run.decide_error(asset, "Build", GuardError(problem)))
        raise GuardError(*(problem for _, problem in unguardable))
    _escalate_removals(run, warehouse)


def _unguardable(run: Run) -> Iterator[tuple[Asset, Problem]]:
    """A custom materialization need not run any hook, so only the run's start can stop it."""
    for asset_id, contract in run.contracts.items():
        asset = run.project.assets[asset_id]
        if asset_id in run.invocation.selected and _is_custom(asset):
            cause = (
                f"{asset.name} has a contract, but the guard cannot check the materialization "
                f"'{asset.materialized}' before it writes."
            )
            cure = f"Use one of: {', '.join(GUARDED_MATERIALIZATIONS)}."
            yield asset, Problem(cause, cure, contract.location)


def _is_custom(asset: Asset) -> bool:
    return asset.kind in BUILT_KINDS and asset.materialized not in GUARDED_MATERIALIZATIONS


def _escalate_removals(run: Run, warehouse: Warehouse) -> None:
    for contract in run.bound.orphans:
        decision = run.new_decision(
            contract.asset,
            f"Remove {contract.asset}.",
            Outcome.ESCALATED,
            f"It was deleted, renamed or disabled, but {contract.location} still promises it.",
        )
        run.record(
            warehouse,
            replace(
                decision,
                contract_id=contract.id,
                contract_version=contract.version,
                owner=contract.owner,
                next_step="Restore it, or have its owner retire the contract.",
            ),
        )


def trace_the_rest(run: Run, warehouse: Warehouse, failures: Mapping[str, str | None]) -> None:
    """Traces what dbt ran without reaching the guard, and the sources that nothing read."""
    refused = {decision.asset_id for decision in run.decisions if not decision.outcome.passed}
    traced = {decision.asset_id for decision in run.decisions}
    for asset_id, failure in failures.items():
        asset = run.project.assets.get(asset_id)
        if asset is None or asset.is_ledger or not asset.is_stored:
            continue
        if failure and asset_id not in refused:
            run.record(warehouse, run.decide_error(asset, "Build", failure))
        elif not failure and asset_id not in traced and _is_custom(asset):
            why = f"the materialization '{asset.materialized}' runs no hooks"
            findings = [
                view_finding(run.contracts[view.id], Status.NOT_EVALUATED, why)
                for view in run.views_showing(asset)
            ]
            decision = run.decide(asset, f"Build {asset.materialized}", findings)
            run.record(
                warehouse,
                decision,
                run.acceptance(asset, decision, Landing(shape=run.live_shape(warehouse, asset))),
            )
    audit_unread_sources(run, warehouse)


def audit_unread_sources(run: Run, warehouse: Warehouse) -> None:
    for asset_id in run.contracts if run.invocation.selects_everything else ():
        if (source := run.project.assets[asset_id]).kind == "source":
            audit_source(run, warehouse, source)
