"""One proposal's evidence, packed as the report packs it, so that the report's views draw it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from contract_guard.core.decisions import Decision
from contract_guard.interfaces.report.history import KINDS, Evidence, History
from contract_guard.interfaces.report.packing import packed
from contract_guard.interfaces.web.site import Visit
from contract_guard.ledger import seals
from contract_guard.ledger.tables import CHANGES, FINDINGS, IMPACTS, TRACES, Record, to_rows


def packed_evidence(visit: Visit, whole: Decision, traces: Sequence[Decision]) -> dict[str, Any]:
    """The first decision is `whole`, which has the evidence of all the traces."""
    rows = {t: [seals.plain(t, row) for row in own] for t, own in to_rows(whole).items()}
    kinds = {
        "findings": [row for row in rows[FINDINGS] if row["status"] != "pass"],
        "passes": [row for row in rows[FINDINGS] if row["status"] == "pass"],
        "impacts": rows[IMPACTS],
        "changes": rows[CHANGES],
    }
    return _packed(rows[TRACES], kinds)


def no_evidence() -> dict[str, Any]:
    return _packed([], {})


def _packed(decisions: list[Record], kinds: dict[str, list[Record]]) -> dict[str, Any]:
    evidence = {}
    for name, kind in KINDS.items():
        rows = [tuple(map(row.get, kind.columns)) for row in kinds.get(name, ())]
        evidence[name] = Evidence({first["trace_id"]: rows for first in decisions[:1]}, {})
    return packed(History("", {}, len(decisions), len(decisions), decisions, evidence))
