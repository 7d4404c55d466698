"""Removes a retired version: first its files, and once that is published, its table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Outcome
from contract_guard.core.errors import error
from contract_guard.core.text import listed
from contract_guard.ledger.state import DeployedAsset
from contract_guard.ledger.versions import OldVersion
from contract_guard.manifest.versions import Version
from contract_guard.operations.migrate import dbt_versions, model_files, unit_tests
from contract_guard.operations.migrate.edits import UNCHANGED, Edits
from contract_guard.operations.migrate.odcs_contracts import remove_contract
from contract_guard.operations.migrate.stored_contract import odcs_part
from contract_guard.operations.migrate.subject import models_named
from contract_guard.pipeline.entry import Entry, new_trace
from contract_guard.pipeline.load import load_proposed
from contract_guard.warehouse.protocol import Warehouse


def plan(context: Context, folders: Sequence[Path], name: str) -> tuple[list[Version], Edits]:
    diff = replace(context.diff, proposed=load_proposed(context), selected=())
    project, edits = diff.proposed.project, Edits(context.invocation.project_dir)
    found = [old for m in models_named(project, name) if (old := OldVersion.of(diff, m.id))]
    if not found:
        raise error(
            f"{name} has no old version beside a deployed newer one.",
            "`contract-guard status` lists them. After `migrate`, run `dbt build` first.",
        )
    if not (retired := [old for old in found if old.obstacle() is None]):
        causes = (f"{old.version} is not retired: {old.obstacle()}." for old in found)
        hint = f"Move its readers to {found[0].successor.ref}, and build them. {UNCHANGED}"
        is_read = any(old.readers() for old in found)
        raise error(" ".join(causes), hint if is_read else "To remove it now takes an approval.")
    for old in retired:
        asset = project.assets[old.version.id]
        edits.texts[str(model_files.path_of(asset))] = None
        dbt_versions.remove_version(edits, asset, old.version, old.successor)
        unit_tests.remove_version(edits, folders, old.version)
        if contract := odcs_part(diff.proposed.contracts.get(asset.id)):
            remove_contract(edits, contract)
    return [old.version for old in retired], edits


def leftovers(context: Context, warehouse: Warehouse, name: str) -> list[DeployedAsset]:
    """The removed versions whose tables are still there."""
    project, deployed = context.proposed.project, context.deployed
    model = models_named(project, name)[0]
    own = Version.of(model.id, model.name)
    found = []
    for asset_id, state in deployed.states.items():
        version = Version.of(asset_id, model.name)
        if not (own and version and version.model_id == own.model_id) or asset_id in project.assets:
            continue
        table = deployed.as_asset(asset_id).table_name
        readers = [s.definition.name for s in deployed.readers(asset_id) if _stays(context, s)]
        if not state.is_retired and state.definition.contract:
            raise error(f"The removal of {version} is not published yet.", "Run `dbt build`.")
        if readers:
            cause = f"{version} is still read by {listed(readers, 5)}, as deployed."
            raise error(cause, "Move and build them first.")
        if table not in project.by_table_name and warehouse.has_table(table):
            found.append(state)
    if not found:
        raise error(
            f"No removed version of {model.name} has a table left.",
            f"Run `contract-guard migrate {model.name} --finish` and `dbt build` first.",
        )
    return found


def _stays(context: Context, state: DeployedAsset) -> bool:
    is_promised = state.definition.contract or state.asset_id.startswith("exposure.")
    return bool(is_promised) or state.asset_id in context.proposed.project.assets


def drop_table(context: Context, warehouse: Warehouse, state: DeployedAsset) -> None:
    """With its trace. It fails, and drops nothing else, if the database knows a dependent."""
    asset = context.deployed.as_asset(state.asset_id)
    decision = new_trace(
        context,
        Outcome.ALLOWED,
        action="drop",
        asset=asset.name,
        asset_id=asset.id,
        owner=asset.owner,
        proposed_change=f"Drop {asset.relation}.",
        reason=f"{Version.of(asset.id, asset.name)} has been removed, and nobody reads it.",
    )
    dropping = warehouse.engine.dropping("view" if state.is_view else "table", asset.relation)

    warehouse.commit_aside([dropping, *Entry(decision).statements(context)])
