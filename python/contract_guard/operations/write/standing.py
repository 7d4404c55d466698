"""The project as the ledger has it in force. A direct write needs no working tree."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path

from contract_guard.contracts.binding import Bound
from contract_guard.contracts.unchanged import Contracts
from contract_guard.core.errors import GuardError, Problem, WarehouseError, error, suggest
from contract_guard.core.text import quoted
from contract_guard.ledger.state import POLICY
from contract_guard.ledger.store import Ledger
from contract_guard.manifest.naming import Names
from contract_guard.manifest.project import Asset, Project
from contract_guard.operations.approve import ledger_run
from contract_guard.operations.write.clauses import Target
from contract_guard.pipeline import locks
from contract_guard.pipeline.runner import Run
from contract_guard.rules.model import ForeignKey
from contract_guard.sql.parsing import TableName
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse


class NotDeployedError(GuardError):
    """No contract in force has that name."""


def standing_run(warehouse: Warehouse, ledger: Ledger, project_dir: Path) -> Run:
    run = ledger_run(warehouse, ledger, project_dir)
    baseline = run.baseline
    baseline.stand_still(run.project)
    assets = [baseline.as_deployed(name) for name in baseline.accepted if name != POLICY]
    run.project = baseline.project = Project("", {}, warehouse.dialect).with_assets(assets)
    contracted = list(filter(baseline.has_deployed_contract, baseline.accepted))
    run.contracts = baseline.contracts = Contracts(contracted, baseline.stored_contracts)
    run.bound = Bound(Names(assets, ""))
    run.views_at_start = run.read_views(warehouse)
    return run


def _names(run: Run, asset: Asset) -> frozenset[TableName]:
    database, schema, table = asset.table_name
    known_as = run.baseline.accepted[asset.id].known_as.lower()
    dotted = (asset.name, known_as, asset.id, asset.id.split(".", 2)[2])
    return frozenset(
        [
            asset.table_name,
            (schema, table),
            (table,),
            *(tuple(n.lower().split(".")) for n in dotted),
            *[(database, table)] * (schema == "main"),
        ]
    )


def find_asset(run: Run, name: str, *, contracted: bool = True) -> Asset:
    assets = [
        a
        for a in run.project.assets.values()
        if a.id in run.contracts or (not contracted and (a.is_stored or a.kind == "exposure"))
    ]
    wanted = tuple(name.lower().replace('"', "").split("."))
    found = [asset for asset in assets if wanted in _names(run, asset)]
    if len(found) > 1:
        choices = ", ".join(sorted(".".join(asset.table_name[1:]) for asset in found))
        raise error(f"{quoted(name)} is ambiguous.", f"Write one of: {choices}.")
    if not found:
        kind = "contract" if contracted else "asset"
        hint = suggest(name, (asset.name for asset in assets), "Add one, and run `dbt build`.")
        raise NotDeployedError(Problem(f"No {kind} named {quoted(name)} is in force.", hint))
    return found[0]


def turn(run: Run, warehouse: Warehouse, asset: Asset) -> AbstractContextManager[None]:
    """Until it ends, no build or write changes the table, or one that its rules read."""
    rules = run.contracts[asset.id].rules
    targets = (
        run.project.assets.get(r.target_id or "") for r in rules if isinstance(r, ForeignKey)
    )
    return locks.turn(warehouse, [asset, *run.views_showing(asset)], filter(None, targets))


def target_of(run: Run, warehouse: Warehouse, asset: Asset) -> Target:
    is_view = run.views_at_start is not None and asset.table_name in run.views_at_start
    if is_view or asset.kind == "snapshot" or run.baseline.accepted[asset.id].relation:
        cause = f"{asset.name} is a view, a file or a snapshot, which takes no direct write."
        raise error(cause, "Write to the table that it reads.")
    try:
        table = engine().writable(warehouse.read, asset.table_name, asset.relation)
    except WarehouseError as cause:
        raise error(
            f"{asset.name} cannot be read: {gist(cause)}", "Create or build it first."
        ) from cause
    if taken := [
        n for n, _ in table.shape if n.lower() == "rowid" or n.lower().startswith("guard_")
    ]:
        raise error(
            f"{asset.name} has a column {taken[0]}, a name that the guard needs.", "Rename it."
        )
    if len({name.lower() for name, _ in table.shape}) < len(table.shape):
        why = f"{asset.name} has two columns whose names differ only in case."
        raise error(why, "Rename one.")
    if table.has_generated_column:
        why = f"{asset.name} has a generated column, whose new values the guard cannot foresee."
        raise error(why, "Compute that column in a view or a model.")
    return Target(asset, table, _names(run, asset))
