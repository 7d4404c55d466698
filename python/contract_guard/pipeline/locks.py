"""Lets several runs share a warehouse: they take turns on each asset."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace

from contract_guard.core.errors import error
from contract_guard.ledger.state import DeployedAsset
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.plan import Request
from contract_guard.pipeline.runner import Run
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.protocol import Warehouse


def turn(
    warehouse: Warehouse, written: Iterable[Asset], read: Iterable[Asset]
) -> AbstractContextManager[None]:
    own, shared = (
        [".".join(a.table_name) for a in assets if a.is_stored] for assets in (written, read)
    )
    return engine().locked(warehouse.read, own, shared)


def to_build(run: Run, warehouse: Warehouse, asset: Asset) -> AbstractContextManager[None]:
    inputs = run.project.inputs(asset, through=("ephemeral", "view"))
    return turn(warehouse, [asset, *run.views_showing(asset)], inputs)


def catch_up(run: Run, warehouse: Warehouse, asset: Asset) -> bool:
    """Takes what another run has landed since this one began. True if that is this proposal."""
    baseline = run.baseline
    known = baseline.states.get(asset.id)
    for state in map(DeployedAsset.from_row, run.ledger.latest_states(warehouse.read, asset.id)):
        if known and state.revision == known.revision:
            return False
        before = baseline.deployed_digest(asset.id)
        now = state.definition.digest(baseline.run_parameters)
        if state.is_retired or now not in (before, baseline.proposed_digest(asset.id)):
            raise error(
                f"Another run has landed a different change to {asset.name} since this one began.",
                "Bring that change into this working tree, then build again.",
            )
        baseline.take([state])
        return now != before
    return False


def as_it_stands(warehouse: Warehouse, asset: Asset, request: Request) -> Request:
    """If another run has created the table since, a first build replaces it."""
    *place, name = asset.table_name
    if request.live_type or name not in engine().tables_in(warehouse.read, *place):
        return request
    return replace(
        request,
        live_type="view" if request.materialization == "view" else "table",
        full_refresh=True,
    )
