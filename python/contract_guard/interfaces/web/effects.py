"""What a proposal does to each dashboard, in figures, with the approver's own dashboards first."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from contract_guard.core.decisions import Impact, ImpactStatus, criticality_rank
from contract_guard.interfaces.summary.figures import Figure, figures, team_of
from contract_guard.ledger import proposals
from contract_guard.ledger.proposals import RefusedSet
from contract_guard.policy.approvals import is_owned_by
from contract_guard.policy.model import Approver


def effects(
    sets: Sequence[RefusedSet], reads: Mapping[str, Collection[str]], approver: Approver
) -> dict[str, Any]:
    """`reads` has the ids of the tables that each exposure reads."""
    moved = figures([trace for each in sets for trace in each.traces], reads)

    def is_mine(exposure: Impact) -> bool:
        return is_owned_by(exposure.owner, [approver.name, *approver.teams])

    def read_by(exposure: Impact) -> list[Figure]:
        return [f for f in moved if any(r.unique_id == exposure.unique_id for r in f.readers)]

    def urgency(exposure: Impact) -> tuple[bool, bool, int]:
        is_whole = exposure.status is not ImpactStatus.BROKEN
        return is_whole, not read_by(exposure), -criticality_rank(exposure.criticality)

    return {
        "dashboards": [
            {
                "name": exposure.name,
                "owner": exposure.owner and team_of(exposure.owner),
                "is_mine": is_mine(exposure),
                "status": exposure.status,
                "sla": exposure.sla,
                "figures": list(map(_figure, read_by(exposure))),
            }
            for exposure in sorted(proposals.together(sets).exposures, key=urgency)
        ],
        "other_figures": [_figure(f) for f in moved if not (f.readers or f.is_echo)],
    }


def _figure(figure: Figure) -> dict[str, Any]:
    finding, totals = figure.finding, figure.totals()
    is_total = len(totals) == 2
    before, after = totals if is_total else (finding.before, finding.after)
    return {
        "table": finding.asset,
        "column": finding.column,
        "is_total": is_total,
        "before": before,
        "after": after,
        "ratio": figure.ratio,
        "rows": figure.rows(),
        "examples": [sample.value for sample in finding.samples],
    }
