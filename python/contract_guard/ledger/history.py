"""Questions about earlier decisions."""

from __future__ import annotations

from datetime import UTC, datetime

from contract_guard.engines.warehouse import Reader
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import CHANGES, TRACES
from contract_guard.sql import render, string

_RECENT = 7
_LANDED = "action = 'build' and (passed or not enforced) and build_seconds is not null"


def build_seconds(ledger: Ledger, read: Reader) -> dict[str, float]:
    """The median of each asset's recent builds, the batches of one run taken together."""
    rows = read(
        "select asset_id, median(seconds) from ("
        f"select asset_id, sum(build_seconds) as seconds from {ledger.relation(TRACES)} "
        f"where {_LANDED} group by asset_id, invocation_id qualify row_number() over "
        f"(partition by asset_id order by max(decided_at) desc) <= {_RECENT}"
        ") as recent group by asset_id"
    )
    return {asset_id: float(seconds) for asset_id, seconds in rows}


def run_starts(ledger: Ledger, read: Reader, asset_id: str) -> list[datetime]:
    """Of the recent runs that built the asset."""
    rows = read(
        f"select min(epoch(decided_at) - build_seconds) as began from {ledger.relation(TRACES)} "
        f"where {_LANDED} group by invocation_id "
        f"having bool_or(asset_id = {render(string(asset_id))}) order by began desc limit {_RECENT}"
    )
    return [datetime.fromtimestamp(began, UTC) for (began,) in rows]


def escalations(ledger: Ledger, read: Reader) -> list[tuple[str, str, str]]:
    """The newest trace, the asset and the starting state of each proposal that was held back.

    A build's proposal is given up once its writer has built the asset otherwise. A check's may
    come from another branch, and stands.
    """
    traces = ledger.relation(TRACES)
    return read(
        f"select t.trace_id, c.asset_id, c.starts_from from {traces} as t "
        f"join {ledger.relation(CHANGES)} as c on c.trace_id = t.trace_id and c.position = 0 "
        "where t.outcome = 'escalated' and t.mode = 'enforce' and (t.action = 'check' or "
        f"not exists (select 1 from {traces} as later where later.asset_id = t.asset_id "
        "and later.action = 'build' and later.actor = t.actor and later.outcome <> 'error' "
        "and later.decided_at > t.decided_at)) "
        "qualify row_number() over "
        "(partition by c.asset_id, c.proposed order by t.decided_at desc) = 1 "
        "order by t.decided_at"
    )
