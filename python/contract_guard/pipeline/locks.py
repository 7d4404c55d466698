"""Lets several processes share a warehouse: each locks the assets that it writes and reads."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager

from contract_guard.checks.context import Context
from contract_guard.core.errors import error
from contract_guard.ledger.state import DeployedAsset
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.runner import Runner
from contract_guard.rules.keys import ForeignKey
from contract_guard.warehouse.protocol import Warehouse


def for_build(context: Context, warehouse: Warehouse, asset: Asset) -> AbstractContextManager[None]:
    inputs = context.guarded.project.inputs(asset, through=("ephemeral", "view"))
    return _locked(context, warehouse, asset, inputs)


def for_write(context: Context, warehouse: Warehouse, asset: Asset) -> AbstractContextManager[None]:
    """Until it ends, no build or write changes the table, or one that its rules read."""
    rules, assets = context.guarded.contracts[asset.id].rules, context.guarded.project.assets
    targets = (assets.get(rule.target_id or "") for rule in rules if isinstance(rule, ForeignKey))
    return _locked(context, warehouse, asset, filter(None, targets))


def _locked(
    context: Context, warehouse: Warehouse, asset: Asset, read: Iterable[Asset]
) -> AbstractContextManager[None]:
    written = [asset, *context.guarded.contracted_views(asset)]
    own, shared = (
        [".".join(a.table_name) for a in each if a.is_stored] for each in (written, read)
    )
    return warehouse.locked(own, shared)


def catch_up(runner: Runner, warehouse: Warehouse, asset: Asset) -> bool:
    """Takes in what another run has published since this one began. True if it is this proposal."""
    context = runner.context
    known = context.deployed.states.get(asset.id)
    rows = context.ledger.latest_states(warehouse.read, asset.id)
    state = DeployedAsset.from_row(rows[0]) if rows else None
    if state is None or (known and state.revision == known.revision):
        return False
    before = context.deployed.digest(asset.id)
    now = state.definition.digest(context.policy.run_parameters)
    if state.is_retired or now not in (before, context.proposed.digest(asset.id)):
        raise error(
            f"Another run has published a different change to {asset.name} since this one began.",
            "Bring that change into this working tree, then build again.",
        )
    runner.catch_up(state)
    return now != before
