"""The first batch that dbt would merge into a microbatch model, which a `check` never runs."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from contract_guard.checks import relations
from contract_guard.checks.candidate import Candidate
from contract_guard.checks.context import Context
from contract_guard.checks.merge import Merge
from contract_guard.core.types import row_type
from contract_guard.manifest.project import Asset
from contract_guard.warehouse.protocol import Warehouse


def as_first_batch(context: Context, warehouse: Warehouse, candidate: Candidate) -> Candidate:
    """A `check` stages all of such a model's rows, as if for a rebuild. Others stay as they are."""
    asset, state = candidate.asset, context.deployed.assets.get(candidate.asset.id)
    is_microbatch = asset.config.get("incremental_strategy") == "microbatch"
    is_table = candidate.is_built and not (state and state.is_view)
    is_merged = asset.materialized == "incremental" and not context.invocation.rebuilds(asset)
    if candidate.stored or not (is_microbatch and is_table and is_merged):
        return candidate
    if (live := relations.live_rows(warehouse, asset)) is None:
        return candidate
    own_macros = context.guarded.project.has_own_strategy_macros
    merge = Merge(asset, warehouse.engine, None, own_macros)
    batch, time = candidate.batch, str(asset.config.get("event_time"))
    if all(row_type(rows.shape).member(time) for rows in (live, batch)):
        timed = replace(merge, window=first_window(asset, context.invocation.event_time_start))
        batch = timed.written(batch)
        merge = merge if warehouse.engine.microbatch_strategy else timed
    return replace(candidate, batch=batch, table=merge.after(live, batch), stored=live, merge=merge)


def first_window(asset: Asset, event_time_start: datetime | None) -> tuple[str, str]:
    size, lookback = str(asset.config["batch_size"]), asset.config.get("lookback")
    back = 0 if event_time_start else 1 if lookback is None else lookback
    moment = event_time_start or datetime.now(UTC)
    return str(_batch_start(moment, size, -back)), str(_batch_start(moment, size, 1 - back))


def _batch_start(moment: datetime, size: str, offset: int) -> datetime:
    day = datetime(moment.year, moment.month, moment.day, tzinfo=UTC)
    if size == "hour":
        return day + timedelta(hours=moment.hour + offset)
    if size == "day":
        return day + timedelta(days=offset)
    if size == "month":
        years, month = divmod(moment.month - 1 + offset, 12)
        return datetime(moment.year + years, month + 1, 1, tzinfo=UTC)
    return datetime(moment.year + offset, 1, 1, tzinfo=UTC)
