"""One proposal's evidence, packed as the report packs it, so that the report's views draw it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from contract_guard.core.decisions import DRIFT, Decision, departures
from contract_guard.interfaces.report.history import KINDS, MOST_FIGURES, Evidence, History
from contract_guard.interfaces.report.packing import packed
from contract_guard.interfaces.web.site import Visit
from contract_guard.ledger import seals
from contract_guard.ledger.drift_history import newest_figures
from contract_guard.ledger.tables import CHANGES, FINDINGS, IMPACTS, TRACES, Record, to_rows


def packed_evidence(visit: Visit, whole: Decision, traces: Sequence[Decision]) -> dict[str, Any]:
    """The first decision is `whole`, with all of the evidence. Those that drifted follow it."""
    rows = _plain_rows(whole)
    kinds = {
        "findings": [row for row in rows[FINDINGS] if _is_worth_reading(row)],
        "impacts": rows[IMPACTS],
        "changes": rows[CHANGES],
    }
    drifted = [trace for trace in traces if departures(trace.findings)]
    further = [_plain_rows(t)[TRACES][0] for t in drifted if t.trace_id != whole.trace_id]
    return _packed(rows[TRACES] + further, kinds, _figures(visit, drifted) if drifted else [])


def no_evidence() -> dict[str, Any]:
    return _packed([], {}, [])


def _plain_rows(decision: Decision) -> dict[str, list[Record]]:
    return {t: [seals.plain(t, row) for row in own] for t, own in to_rows(decision).items()}


def _is_worth_reading(finding: Record) -> bool:
    """That a table has too little history to judge its drift is no news to its owner."""
    is_unjudged = finding["rule"] == DRIFT and finding["status"] != "fail"
    return finding["status"] != "pass" and not is_unjudged


def _figures(visit: Visit, drifted: Sequence[Decision]) -> list[Record]:
    # Rows are measured before they are decided on.
    since = min(trace.decided_at for trace in drifted) - timedelta(days=1)
    assets = {trace.asset_id for trace in drifted if trace.asset_id}
    ledger, read = visit.service.context.ledger, visit.service.warehouse.read
    return newest_figures(ledger, read, since, MOST_FIGURES, assets)


def _packed(
    decisions: list[Record], kinds: dict[str, list[Record]], figures: list[Record]
) -> dict[str, Any]:
    evidence = {}
    for name, kind in KINDS.items():
        rows = [tuple(map(row.get, kind.columns)) for row in kinds.get(name, ())]
        evidence[name] = Evidence({first["trace_id"]: rows for first in decisions[:1]}, {})
    return packed(History("", {}, len(decisions), len(decisions), decisions, evidence, figures))
