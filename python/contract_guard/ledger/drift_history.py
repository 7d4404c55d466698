"""What `status` and the report ask of the stored profiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

from contract_guard.core.decisions import DRIFT
from contract_guard.ledger.metrics import FIGURE_COLUMNS
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import FINDINGS, METRICS, RESETS, Record
from contract_guard.warehouse.engine import Reader

_PUBLISHED = "m.column_name is null and m.is_published"
_WARNED = "m.acceptance = 'warned' and m.follows is null"
_CHARTED = (
    *("trace_id", "asset", "asset_id", "measured_at", "is_published", "is_batch", "column_name"),
    *("row_count", "value_mix", "expected", "drifted", *FIGURE_COLUMNS.values()),
)


class Tally(NamedTuple):
    """Counts of one asset's published builds."""

    judged: int
    warned: int
    """Those that drifted with only a warning, and not because a table upstream did."""
    learned: int
    """Those with rows since its history last started anew. Its batches, if it has any."""


class Warned(NamedTuple):
    asset: str
    trace_id: str
    at: datetime
    figures: list[str]


def tallies(ledger: Ledger, read: Reader) -> dict[str, Tally]:
    """By asset id."""
    if METRICS in ledger.missing:
        return {}
    conditions = (
        "m.expected is not null or m.acceptance is not null",
        _WARNED,
        "m.row_count > 0 and (r.reset_at is null or m.measured_at >= r.reset_at)",
    )
    counts = ", ".join(f"count(case when {each} then 1 end)" for each in conditions)
    found: dict[str, Tally] = {}
    for asset_id, judged, warned, learned in read(
        f"select m.asset_id, {counts} from {ledger.relation(METRICS)} as m left join "
        f"(select asset_id, max(reset_at) as reset_at from {ledger.relation(RESETS)} "
        "where column_name is null group by asset_id) as r on r.asset_id = m.asset_id "
        f"where {_PUBLISHED} group by m.asset_id, m.is_batch order by m.is_batch"
    ):
        whole = found.get(asset_id, Tally(0, 0, 0))
        found[asset_id] = Tally(whole.judged + judged, whole.warned + warned, learned)
    return found


def latest_warned(ledger: Ledger, read: Reader) -> dict[str, Warned]:
    """By asset id, the latest build that `Tally.warned` counts."""
    if METRICS in ledger.missing:
        return {}
    rows = read(
        f"select asset_id, asset, trace_id, {ledger.time('measured_at')} "
        "from (select m.asset_id, m.asset, "
        "m.trace_id, m.measured_at, row_number() over (partition by m.asset_id order by "
        f"m.measured_at desc) as place from {ledger.relation(METRICS)} as m "
        f"where {_PUBLISHED} and {_WARNED}) as warned where place = 1"
    )
    figures = _departures(ledger, read, {trace_id for _, _, trace_id, _ in rows})
    return {
        asset_id: Warned(asset, trace_id, at.replace(tzinfo=UTC), figures[trace_id, asset])
        for asset_id, asset, trace_id, at in rows
    }


def _departures(
    ledger: Ledger, read: Reader, trace_ids: Collection[str]
) -> dict[tuple[str, str], list[str]]:
    """By trace and asset, since a model's trace also has the findings of its views."""
    found = defaultdict(list)
    if listed := ", ".join(map(ledger.dialect.literal, sorted(trace_ids))):
        for trace_id, asset, observed in read(
            f"select trace_id, asset, observed from {ledger.relation(FINDINGS)} "
            f"where trace_id in ({listed}) and status = 'fail' and rule like '{DRIFT}%' "
            "order by finding_number"
        ):
            found[trace_id, asset].append(observed)
    return found


def newest_figures(
    ledger: Ledger, read: Reader, since: datetime, most: int, asset_ids: Collection[str] = ()
) -> list[Record]:
    """The newest rows of the tables, and of the columns that have drifted since then."""
    if METRICS in ledger.missing:
        return []
    metrics, named = ledger.relation(METRICS), ", ".join(map(ledger.dialect.literal, asset_ids))
    own = f"m.asset_id in ({named})" if named else "true"
    names = (ledger.time(f"m.{n}") if n == "measured_at" else f"m.{n}" for n in _CHARTED)
    rows = read(
        f"select {', '.join(names)} from {metrics} as m left join "
        f"(select distinct asset_id, column_name from {metrics} where drifted is not null "
        f"and measured_at >= {ledger.engine.moment(since)}) as d "
        "on d.asset_id = m.asset_id and d.column_name = m.column_name "
        f"where {own} and (m.column_name is null or d.column_name is not null) "
        f"order by m.measured_at desc, m.trace_id limit {most:d}"
    )
    return [dict(zip(_CHARTED, row, strict=True)) for row in rows]
