"""Keeps a member of a change set from being built on other inputs than it was reviewed on."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from contract_guard.checks.context import Context
from contract_guard.core.errors import error
from contract_guard.core.text import listed
from contract_guard.ledger import history
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.change_sets import ChangeSet, is_built
from contract_guard.warehouse.protocol import Warehouse


def check_order(
    context: Context, warehouse: Warehouse, change_set: ChangeSet, asset: Asset
) -> None:
    """Within one selection dbt keeps the order. This raises for what lies outside it."""
    if not (context.orchestrated or context.deployed.owed(asset.id)):
        return
    above = context.guarded.project.upstream([asset.id]) - context.invocation.selected
    unpublished = [member.name for member in change_set.built if member.id in above]
    if names := listed([*unpublished, *_not_rebuilt(context, warehouse, asset, above)], 10):
        raise error(
            f"The change to {asset.name} was reviewed on rows that {names} does not have yet.",
            f"Build {names} first.",
        )


def _not_rebuilt(
    context: Context, warehouse: Warehouse, asset: Asset, above: set[str]
) -> Iterator[str]:
    """The tables between it and a published change that it makes up for."""
    project, owed = context.guarded.project, context.deployed.owed(asset.id)
    states = filter(None, map(context.deployed.assets.get, project.upstream([asset.id])))
    between = {
        name: datetime.fromisoformat(state.edited_at)
        for state in sorted(states, key=lambda state: state.edited_at or "")
        if state.edited_at and state.definition.name in owed
        for name in project.descendants(state.asset_id).keys() & above
        if is_built(project.assets[name]) and project.assets[name].materialized != "view"
    }
    built = history.last_built(context.ledger, warehouse.read) if between else {}
    for name, edited_at in sorted(between.items()):
        if built.get(name, edited_at) <= edited_at:
            yield project.assets[name].name
