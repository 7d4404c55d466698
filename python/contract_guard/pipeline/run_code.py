"""At a run's start, finds out what will really run, and judges what runs outside any build."""

from __future__ import annotations

from dataclasses import replace

from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.watches import promised
from contract_guard.checks.revision import Revision
from contract_guard.checks.side_effects import side_effects, writes_as_it_compiles
from contract_guard.core.errors import WarehouseError
from contract_guard.manifest.project import Asset
from contract_guard.manifest.setup import HOOKS
from contract_guard.pipeline import baseline
from contract_guard.pipeline.declarations import Declaration
from contract_guard.pipeline.runner import Runner
from contract_guard.warehouse.protocol import Warehouse


def deferred_relations(context: Context, warehouse: Warehouse) -> dict[str, str]:
    """Where `--defer` will take another target's relation for an asset that this run reads."""
    invocation, project = context.invocation, context.proposed.project
    others = {n: d.relation_name for n, d in invocation.deferred.items() if n in project.assets}
    others = {n: r for n, r in others.items() if r and n not in invocation.selected}
    if invocation.favors_state or not others:
        return others
    selected = filter(None, map(project.assets.get, invocation.selected))
    read = {p.id: p for asset in selected for p in project.inputs(asset) if p.id in others}
    return {n: others[n] for n, p in read.items() if not warehouse.has_table(p.table_name)}


def find_restated(runner: Runner, warehouse: Warehouse) -> None:
    """That no known part of an asset's code differs shows nothing. Equal statements do."""
    context = runner.context
    diff, proposed = context.diff, context.proposed
    suspects = [
        asset
        for asset in _due(context)
        if asset.id in context.deployed.assets
        and not (diff.has_same_inputs(asset) or diff.has_new_code(asset))
    ]
    if not suspects:
        return
    ids = (asset.id for asset in promised(context))
    feeding = {asset.id for asset in context.guarded.history.upstream_first(ids, lambda _: True)}
    suspects = [asset for asset in suspects if asset.id in feeding or asset.id in proposed.setup]
    revisions = [Revision(context, warehouse, asset) for asset in suspects]
    if restated := warehouse.aside(lambda: {r.asset.id for r in revisions if _is_restated(r)}):
        runner.guard(replace(context.guarded, proposed=replace(proposed, restated=restated)))


def _is_restated(revision: Revision) -> bool:
    try:
        return not revision.has_same_queries() or bool(revision.side_statements()[0])
    except WarehouseError:
        # An input that this run has yet to build makes both sides fail alike.
        return not revision.fails_alike()


def judge_side_effects(runner: Runner, warehouse: Warehouse) -> list[str]:
    """Returns the edits with effects that dbt cannot be made to skip: run hooks, and templates.

    If one of those is refused, so is the whole run.
    """
    context = runner.context
    diff, setup = context.diff, context.proposed.setup
    due = _due(context) if context.guarded.has_promises else [*setup.values()]
    harmless, unskippable = [], []
    for asset in due:
        is_edited = diff.has_new_code(asset)
        is_early = asset.id in setup or writes_as_it_compiles(context, warehouse, asset)
        if is_edited and is_early and side_effects(context, warehouse, asset).findings:
            unskippable.append(asset.id)
        elif asset.id in setup and (is_edited or not diff.has_same_inputs(asset)):
            harmless.append(asset)
    baseline.adopt_setup(runner, warehouse, harmless)
    for asset in filter(None, map(setup.get, unskippable)):
        runner.run(warehouse, Declaration(runner, warehouse, asset))
    return unskippable


def _due(context: Context) -> list[Asset]:
    """The run hooks, and the selected functions, models, seeds and snapshots."""
    proposed, selected = context.proposed, context.invocation.selected
    setup = [a for a in proposed.setup.values() if a.kind == HOOKS or a.id in selected]
    built = filter(None, map(proposed.project.assets.get, sorted(context.scope)))
    return [*setup, *(a for a in built if proposed.has_code(a) and not a.is_ledger)]
