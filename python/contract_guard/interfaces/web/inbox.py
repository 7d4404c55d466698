"""What waits for an approver, what waits for others, and the builds and rows that are held."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

from contract_guard.core.decisions import Decision, departures, violations
from contract_guard.interfaces.summary.figures import team_of
from contract_guard.interfaces.web.site import Visit
from contract_guard.interfaces.web.standing import waits_for
from contract_guard.ledger import history
from contract_guard.ledger.proposals import RefusedSet
from contract_guard.operations.pending import Pending
from contract_guard.operations.write.quarantine import Quarantine
from contract_guard.pipeline.load import deployed_context
from contract_guard.policy.approvals import WRITE
from contract_guard.policy.model import POLICY

Document = dict[str, Any]
_MOST_REFUSALS = 1000
_MOST_ROWS = 200
_RECENT = timedelta(days=7)


def inbox(visit: Visit) -> Document:
    waiting = visit.service.pending()
    held = Quarantine(visit.service.context, visit.service.warehouse).counts()
    return {
        "mine": [_waiting(each) for each in waiting if waits_for(visit.approver, each)],
        "others": [_waiting(each) for each in waiting if not waits_for(visit.approver, each)],
        "stopped": list(map(heading, _stopped(visit))),
        "held": sum(held.values()),
    }


def heading(whole: Decision) -> Document:
    return {
        "trace_id": whole.trace_id,
        "kind": _kind(whole),
        "assets": list(dict.fromkeys([whole.asset, *(change.asset for change in whole.changes)])),
        "writer": whole.actor,
        "at": whole.decided_at.isoformat(),
        "dashboards": [each.name for each in whole.exposures],
        "owner": whole.owner and team_of(whole.owner),
    }


def _kind(whole: Decision) -> str:
    broken = violations(whole.findings)
    if whole.is_publishable or not whole.changes:
        return "record"
    if RefusedSet([whole]).is_blocked:
        return "stopped"
    if whole.changes[0].asset_id == POLICY:
        return "policy"
    if whole.changes[0].proposed.startswith(WRITE):
        return "write"
    return "drift" if broken and broken == departures(broken) else "change"


def _waiting(entry: Pending) -> Document:
    return heading(entry.decision) | {"needs": entry.needs}


def _stopped(visit: Visit) -> list[Decision]:
    """The latest blocked build of each asset that has not been published since."""
    ledger, read = visit.service.context.ledger, visit.service.warehouse.read
    built, recently = history.last_built(ledger, read), datetime.now(UTC) - _RECENT
    refusals = ledger.traces(read, _MOST_REFUSALS, action="build", outcome="blocked", enforced=True)
    latest = {
        row["asset_id"]: row["trace_id"]
        for row in reversed(refusals)
        if row["decided_at"].replace(tzinfo=UTC)
        > max(recently, built.get(row["asset_id"], recently))
    }
    traces = ledger.decisions(read, "trace_id", list(latest.values()))
    return [trace for trace in reversed(traces) if RefusedSet([trace]).breaches]


def held_rows(visit: Visit) -> Document:
    """Classified values are masked, which takes the deployed contracts."""
    context, warehouse = visit.service.context, visit.service.warehouse
    held = Quarantine(deployed_context(warehouse, context.ledger, context.invocation), warehouse)
    return {"total": sum(held.counts().values()), "rows": list(held.rows(_MOST_ROWS))}
