"""At a run's end, records that an old version is deprecated or retired, which tells its owners."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from contract_guard.checks.context import Context
from contract_guard.core.decisions import (
    Decision,
    Difference,
    Direction,
    Impact,
    ImpactStatus,
    Mode,
    Outcome,
)
from contract_guard.core.text import counted
from contract_guard.ledger.versions import OldVersion, old_versions
from contract_guard.lineage.radius import all_downstream
from contract_guard.pipeline.entry import Entry, new_trace
from contract_guard.pipeline.notices import DEPRECATE, DEPRECATED, RETIRE
from contract_guard.pipeline.runner import Runner
from contract_guard.policy.limits import RETIRED, finding_for
from contract_guard.warehouse.protocol import Warehouse


def announce(runner: Runner, warehouse: Warehouse) -> list[Decision]:
    """What the ledger does not say yet. A run that is cut short leaves it to the next."""
    context = runner.context
    # Only what is published counts now, and not what this run was going to publish.
    versions = old_versions(replace(context.diff, selected=()))
    # What a developer builds in a sandbox is no news for the owners.
    due = (v for v in versions if context.diff.mode(v.version.id) is not Mode.SANDBOX)
    news = [d for old in due if old.deprecation_date for d in _news(context, warehouse, old)]
    for decision in news:
        runner.record(warehouse, Entry(decision))
    return news


def _news(context: Context, warehouse: Warehouse, old: OldVersion) -> Iterator[Decision]:
    def last(action: str) -> dict[str, Any]:
        found = context.ledger.traces(warehouse.read, 1, asset_id=old.version.id, action=action)
        return dict(found[0]) if found else {}

    change = f"Deprecate {old.version}, as of {old.deprecation_date}."
    if last(DEPRECATE).get("proposed_change") != change:
        yield _deprecation(context, old, change)
    if not old.is_referred_to() and old.obstacle() is None and not last(RETIRE):
        yield _retirement(context, old)


def _deprecation(context: Context, old: OldVersion, change: str) -> Decision:
    date, readers = old.deprecation_date or "", old.readers()
    asset, guarded = context.proposed.asset(old.version.id), context.guarded
    impacts = {
        each.unique_id: Impact(
            name=each.name,
            unique_id=each.unique_id,
            kind=each.kind,
            status=ImpactStatus.AFFECTED,
            reason=f"It {each.how}.",
            path=(asset.name, each.name),
            via=asset.id,
            distance=1,
            owner=each.owner,
        )
        for each in readers
    }
    impacts |= {i.unique_id: i for i in all_downstream(guarded.project, asset, guarded.promise)}
    return _trace(
        context,
        old,
        Difference(DEPRECATED, Direction.TIGHTENED, "none", date, None, asset.location),
        action=DEPRECATE,
        proposed_change=change,
        reason=f"{old.version} has the deprecation date {date}, "
        f"and {counted(len(readers), 'reader')}.",
        next_step=f"Readers move to {old.successor.ref}. See `contract-guard status`.",
        impacts=tuple(impacts.values()),
    )


def _retirement(context: Context, old: OldVersion) -> Decision:
    where = context.proposed.asset(old.version.id).location
    return _trace(
        context,
        old,
        Difference(RETIRED, Direction.REMOVED, str(old.version), "no reader is left", None, where),
        action=RETIRE,
        proposed_change=f"Retire {old.version}.",
        reason=f"{old.version} is retired, as nobody reads it any more.",
        next_step=f"`contract-guard migrate {old.version.name} --finish` removes its files.",
    )


def _trace(context: Context, old: OldVersion, difference: Difference, **fields: Any) -> Decision:
    name = old.version.name
    return new_trace(
        context,
        Outcome.ALLOWED,
        asset=name,
        asset_id=old.version.id,
        owner=old.state.definition.owner,
        findings=(finding_for(name, difference),),
        **fields,
    )
