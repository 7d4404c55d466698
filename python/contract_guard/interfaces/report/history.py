"""Reads the newest decisions and their evidence, in a fixed number of queries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from contract_guard.core.decisions import DRIFT
from contract_guard.ledger.drift_history import newest_figures
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import (
    CHANGES,
    COLUMNS,
    FINDINGS,
    IMPACTS,
    SIGNATURES,
    TRACES,
    Record,
)
from contract_guard.warehouse.engine import Reader, Row

MOST_ROWS = 200_000
"""Of each kind of evidence: 10,000 decisions that each reach 500 consumers would not fit."""
MOST_FIGURES = 50_000
"""Rows of `decision_metrics`, for the charts."""


@dataclass(frozen=True)
class Kind:
    """A kind of evidence."""

    table: str
    columns: tuple[str, ...]
    order: str
    where: str = "true"


def _columns(table: str, *left_out: str) -> tuple[str, ...]:
    return tuple(name for name in COLUMNS[table] if name not in left_out)


TRACE_COLUMNS = _columns(TRACES, "seal", "idempotency_key")
_FINDING = _columns(FINDINGS, "trace_id", "finding_number")
_NO_DRIFT = f"(coalesce(rule, '') = '{DRIFT}' and coalesce(status, '') <> 'fail')"
_OTHER = f"not {_NO_DRIFT} and coalesce(status, '')"
KINDS = {
    # Apart, so that a mass of passed rules cannot crowd out a failure.
    "findings": Kind(FINDINGS, _FINDING, "finding_number", f"{_OTHER} <> 'pass'"),
    "passes": Kind(FINDINGS, _FINDING, "finding_number", f"{_OTHER} = 'pass'"),
    # Nearly every build has one, so they are kept out of the findings and the search.
    "drift_notes": Kind(FINDINGS, ("asset", "status", "observed"), "finding_number", _NO_DRIFT),
    "impacts": Kind(IMPACTS, _columns(IMPACTS, "trace_id", "asset"), "distance, consumer_id"),
    "changes": Kind(CHANGES, ("asset", "needs_signature", "summary", "diff"), "position"),
    "signatures": Kind(SIGNATURES, ("request_id", "is_use"), "request_id"),
}


@dataclass(frozen=True)
class Evidence:
    rows: dict[str, list[Row]]
    """By trace."""
    left_out: dict[str, int]
    """How many rows each trace has that did not fit."""


@dataclass(frozen=True)
class History:
    place: str
    identity: Record
    total: int
    limit: int
    decisions: list[Record]
    """The newest first."""
    evidence: dict[str, Evidence]
    """By the keys of `KINDS`."""
    figures: list[Record]
    """The newest first."""

    @property
    def has_all_figures(self) -> bool:
        return len(self.figures) < MOST_FIGURES


def read_history(ledger: Ledger, read: Reader, limit: int) -> History:
    ledger.check_exists(read)
    needed = {TRACES, *(kind.table for kind in KINDS.values())}
    if needed - ledger.engine.tables_in(read, ledger.database, ledger.schema):
        ledger.check_whole(read)
    with ledger.engine.transaction(read, is_steady=True):
        newest = f"decided_at is not null order by decided_at desc, trace_id limit {limit:d}"
        decisions = ledger.plain_rows(read, TRACES, newest, TRACE_COLUMNS)
        ((total,),) = read(f"select count(*) from {ledger.relation(TRACES)}")
        evidence = {name: _evidence(ledger, read, kind, decisions) for name, kind in KINDS.items()}
        since = decisions[-1]["decided_at"] if decisions else None
        figures = newest_figures(ledger, read, since, MOST_FIGURES) if since else []
        identity = ledger.identity(read)
        return History(ledger.place, identity, total, limit, decisions, evidence, figures)


def _evidence(ledger: Ledger, read: Reader, kind: Kind, decisions: Sequence[Record]) -> Evidence:
    def rows_back_to(oldest: Record) -> str:
        # By time, not by rank: without transactions, a trace added meanwhile would shift ranks.
        traces = (
            f"select trace_id from {ledger.relation(TRACES)} "
            f"where decided_at >= {ledger.engine.moment(oldest['decided_at'])}"
        )
        return f"from {ledger.relation(kind.table)} where {kind.where} and trace_id in ({traces})"

    if not decisions:
        return Evidence({}, {})
    counted = read(f"select trace_id, count(*) {rows_back_to(decisions[-1])} group by trace_id")
    counts = {trace_id: int(count) for trace_id, count in counted}
    room, oldest = MOST_ROWS, None
    for decision in decisions:
        room -= counts.get(decision.get("trace_id"), 0)
        if room < 0:
            break
        oldest = decision
    rows: dict[str, list[Row]] = defaultdict(list)
    if oldest and counts:
        names = ", ".join(ledger.selecting(kind.table, kind.columns))
        for row in read(f"select trace_id, {names} {rows_back_to(oldest)} order by {kind.order}"):
            rows[row[0]].append(tuple(row[1:]))
    return Evidence(dict(rows), {key: count for key, count in counts.items() if key not in rows})
