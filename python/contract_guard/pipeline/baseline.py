"""At a run's start, brings the deployed state up to date where that changes no promise."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Outcome
from contract_guard.core.digests import canonical
from contract_guard.core.text import listed
from contract_guard.ledger import successors
from contract_guard.ledger.state import DeployedAsset
from contract_guard.manifest.project import BUILT_KINDS, Asset
from contract_guard.pipeline.declarations import adopting
from contract_guard.pipeline.deployment import Built, deployment, with_code
from contract_guard.pipeline.entry import Entry, new_trace
from contract_guard.pipeline.runner import Runner
from contract_guard.warehouse.protocol import Warehouse


def store_project_code(context: Context, warehouse: Warehouse) -> None:
    """Once for the run, and not with each model. A state names it only when it is published."""
    code, deployed = context.proposed.project.code, context.deployed
    keys = {state.project_code for state in deployed.assets.values()}
    if context.invocation.is_check or code.key in keys:
        return
    stored = {
        key for index in deployed.texts.get(filter(None, keys)) for key in index["macros"].values()
    }
    texts = {code.key: canonical(code.index)}
    for name, key in code.index["macros"].items():
        texts |= {} if key in stored else {key: canonical(code.macros[name])}
    warehouse.commit_aside([context.ledger.storing(texts)])


def follow_successors(runner: Runner, warehouse: Warehouse) -> None:
    """A model keeps its deployed state when it gets a version, or another, on the same table.

    So do its readers, for which nothing changes.
    """
    context = runner.context
    deployed, project = context.deployed, context.proposed.project
    names = (n for n in deployed.assets if n.startswith(BUILT_KINDS) and n not in project.assets)
    pairs = [
        (old, new)
        for old in map(deployed.as_asset, names)
        if (new := project.writer_of(old)).id not in deployed.assets
        and (new.kind, new.name) == (old.kind, old.name)
    ]

    moves = {old: new for new, old in {new.id: old.id for old, new in pairs}.items()}

    def states(trace_id: str) -> Iterator[DeployedAsset]:
        for was in deployed.assets.values():
            is_reader = was.snapshot and not moves.keys().isdisjoint(was.inputs)
            now = successors.reading(context.diff, was, moves) if is_reader else was
            if new := moves.get(was.asset_id):
                yield was.succeeded_by(replace(was, is_retired=True), trace_id)
                latest = deployed.states.get(new) or replace(was, revision=0)
                yield latest.succeeded_by(successors.as_successor(context.diff, now, new), trace_id)
            elif is_reader:
                yield replace(now, revision=was.revision + 1, trace_id=trace_id)

    if moves:
        pairings = listed((f"{old} as {new}" for old, new in moves.items()), 10)
        why = "It builds the same table, so its contract and code carry over."
        _record(runner, warehouse, f"Follow {pairings}.", why, states)


def upgrade_fingerprints(runner: Runner, warehouse: Warehouse) -> None:
    """Version 0.1 kept less of each asset's code. The rest is taken as found, once."""
    context = runner.context
    deployed, proposed = context.deployed, context.proposed
    built = [state for state in deployed.assets.values() if state.snapshot]
    if not built or any(state.reach is not None for state in built):
        return
    present = (proposed.asset(s.asset_id) for s in built if proposed.is_present(s.asset_id))
    unchanged = [asset for asset in present if not context.diff.has_new_code(asset)]

    def states(trace_id: str) -> Iterator[DeployedAsset | None]:
        for asset in unchanged:
            was = deployed.assets[asset.id]
            # Its `since` stays, and with it the approvals that are waiting.
            now = replace(was, revision=was.revision + 1, trace_id=trace_id)
            yield with_code(proposed, asset, now)
        yield from (deployment(context.diff, a, trace_id, Built()) for a in proposed.setup.values())

    if unchanged or proposed.setup:
        why = "The earlier release did not keep them, so they are taken as found."
        _record(runner, warehouse, "Adopt the project's macros, hooks and functions.", why, states)


def adopt_setup(runner: Runner, warehouse: Warehouse, assets: list[Asset]) -> None:
    diff = runner.context.diff

    def states(trace_id: str) -> Iterator[DeployedAsset | None]:
        return (deployment(diff, asset, trace_id, Built()) for asset in assets)

    if assets:
        names = listed((asset.name for asset in assets), 10)
        why = "They alter no value that a contract or an exposure was promised."
        _record(runner, warehouse, f"Adopt {names}.", why, states)


def _record(
    runner: Runner,
    warehouse: Warehouse,
    change: str,
    reason: str,
    states: Callable[[str], Iterable[DeployedAsset | None]],
) -> None:
    context = runner.context
    decision = new_trace(
        context,
        Outcome.ALLOWED,
        action=adopting(context),
        asset=context.proposed.project.name,
        proposed_change=change,
        reason=reason,
    )
    runner.record(warehouse, Entry(decision, list(filter(None, states(decision.trace_id)))))
