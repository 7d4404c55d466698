"""Questions about earlier decisions."""

from __future__ import annotations

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import median

from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import CHANGES, TRACES
from contract_guard.warehouse.engine import Reader

_RECENT = 7
_WRITTEN = "action in ('write', 'release') and (passed or not enforced)"
_PUBLISHED = "action = 'build' and (passed or not enforced) and build_seconds is not null"


def build_seconds(ledger: Ledger, read: Reader) -> dict[str, float]:
    """The median of each asset's recent builds, the batches of one run taken together."""
    runs = (
        "select asset_id, sum(build_seconds) as seconds, row_number() over "
        "(partition by asset_id order by max(decided_at) desc) as place "
        f"from {ledger.relation(TRACES)} where {_PUBLISHED} group by asset_id, invocation_id"
    )
    recent = defaultdict(list)
    for asset_id, seconds in read(
        f"select asset_id, seconds from ({runs}) as runs where place <= {_RECENT}"
    ):
        recent[asset_id].append(float(seconds))
    return {asset_id: median(times) for asset_id, times in recent.items()}


def last_built(ledger: Ledger, read: Reader) -> dict[str, datetime]:
    rows = read(
        f"select asset_id, max(decided_at) from {ledger.relation(TRACES)} where {_PUBLISHED} "
        "group by 1"
    )
    return {asset_id: moment.replace(tzinfo=UTC) for asset_id, moment in rows}


def run_starts(ledger: Ledger, read: Reader, asset_id: str) -> list[datetime]:
    """Of the recent runs that built the asset."""
    own = (
        f"select invocation_id from {ledger.relation(TRACES)} where {_PUBLISHED} "
        f"and asset_id = {ledger.dialect.literal(asset_id)}"
    )
    starts: dict[str, datetime] = {}
    for run, moment, seconds in read(
        f"select invocation_id, decided_at, build_seconds from {ledger.relation(TRACES)} "
        f"where {_PUBLISHED} and invocation_id in (select invocation_id from "
        f"({own} group by 1 order by max(decided_at) desc limit {_RECENT}) as recent)"
    ):
        began = moment.replace(tzinfo=UTC) - timedelta(seconds=seconds)
        starts[run] = min(began, starts.get(run, began))
    return sorted(starts.values(), reverse=True)


def rows_rewritten(
    ledger: Ledger, read: Reader, asset_id: str, actor: str, since: datetime
) -> tuple[int, int]:
    """The rows that a writer has updated and deleted on its own authority."""
    asset, writer, start = (
        ledger.dialect.literal(text) for text in (asset_id, actor, since.isoformat())
    )
    ((updated, deleted),) = read(
        f"select sum(rows_updated), sum(rows_deleted) from {ledger.relation(TRACES)} "
        f"where decided_at > cast({start} as timestamp) and asset_id = {asset} "
        f"and actor = {writer} "
        f"and {_WRITTEN} and approved_by is null"
    )
    return int(updated or 0), int(deleted or 0)


def earlier_write(ledger: Ledger, read: Reader, asset_id: str, key: str) -> str | None:
    """The trace of the write that was published under this idempotency key."""
    asset, given = (ledger.dialect.literal(text) for text in (asset_id, key))
    rows = read(
        f"select trace_id from {ledger.relation(TRACES)} "
        f"where idempotency_key = {given} and asset_id = {asset} and {_WRITTEN} limit 1"
    )
    return rows[0][0] if rows else None


def escalations(ledger: Ledger, read: Reader) -> list[tuple[str, str, str]]:
    """The newest trace, the asset and the starting state of each proposal that was held back.

    A build's proposal is given up once its writer has built the asset otherwise. A check's may
    come from another branch, and stands, as a write's does.
    """
    traces = ledger.relation(TRACES)
    return read(
        "select trace_id, asset_id, starts_from from (select t.trace_id, t.decided_at, c.asset_id, "
        "c.starts_from, row_number() over "
        "(partition by c.asset_id, c.proposed order by t.decided_at desc) as place "
        f"from {traces} as t "
        f"join {ledger.relation(CHANGES)} as c on c.trace_id = t.trace_id and c.position = 0 "
        "where t.outcome = 'escalated' and t.mode = 'enforce' and (t.action <> 'build' or "
        f"not exists (select 1 from {traces} as later where later.asset_id = t.asset_id "
        "and later.action = 'build' and later.actor = t.actor and later.outcome <> 'error' "
        "and later.decided_at > t.decided_at))) as held where place = 1 order by decided_at"
    )
