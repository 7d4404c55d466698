"""The order of a change that takes several runs: what comes before a model, and what follows it."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from contract_guard.checks.context import Context
from contract_guard.core.errors import error
from contract_guard.core.text import listed
from contract_guard.ledger import history, unfinished
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.change_sets import ChangeSet, changed_among, is_built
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


def still_to_follow(
    context: Context, warehouse: Warehouse, change_set: ChangeSet | None, asset: Asset
) -> set[str]:
    """The unchanged models that later runs are to rebuild for an edit which this asset passes on.

    A single build would count on them too, as on a `select *` view that has the old columns.
    """
    invocation, project = context.invocation, context.guarded.project
    if not context.policy.orchestrated or invocation.partial:
        return set()
    below = _behind_an_edit(context, warehouse, asset).union(change_set.reach if change_set else ())
    later = (below & project.assets.keys()) - project.upstream(invocation.selected & below)
    built = {name for name in later - context.pending if is_built(project.assets[name])}
    return built - changed_among(context, built)


def _behind_an_edit(context: Context, warehouse: Warehouse, asset: Asset) -> set[str]:
    """What has not been built since a recent edit above the asset, if the asset is among it."""
    project = context.guarded.project
    recent = datetime.now(UTC) - timedelta(days=context.policy.approvals.valid_days)
    states = filter(None, map(context.deployed.assets.get, project.upstream([asset.id])))
    edits = {s.asset_id: datetime.fromisoformat(s.edited_at) for s in states if s.edited_at}
    edits = {name: at for name, at in edits.items() if at > recent and name != asset.id}
    if not edits:
        return set()
    built = unfinished.built_since(context.ledger, warehouse.read, min(edits.values()))

    def is_behind(name: str, edited_at: datetime) -> bool:
        return name not in built or built[name].replace(tzinfo=UTC) <= edited_at

    return {
        name
        for edited, at in edits.items()
        if is_behind(asset.id, at)
        for name in project.descendants(edited)
        if is_behind(name, at)
    }
