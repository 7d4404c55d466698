"""Profiles as rows of `decision_metrics`: one for the table, and one for each of its columns."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from contract_guard.core.decisions import Decision
from contract_guard.core.profiles import (
    Acceptance,
    ColumnProfile,
    Family,
    Metric,
    Observation,
    Profile,
    Resets,
)
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import METRICS, RESETS, Record
from contract_guard.warehouse.engine import Reader

FIGURE_COLUMNS = {
    **{name: f"{name}_value" for name in ("sum", "mean", "stddev", "min", "max")},
    **{name: name for name in ("null_share", "distinct_count", "mean_length", "blank_share")},
    **{name: name for name in ("upper_share", "lower_share")},
}
"""By the name of a column's metric, where it is stored."""
_CHARTED = ("row_count", "sum", "mean", "null_share")
_MOST_LISTED = 1600
"""Nine weeks of hourly builds."""
_OF_A_PROFILE = (
    "trace_id",
    "measured_at",
    "is_batch",
    "batch_start",
    "batch_seconds",
    "column_name",
    "column_family",
    "row_count",
    "value_mix",
    "drifted",
    "acceptance",
    *FIGURE_COLUMNS.values(),
)


class Listed(NamedTuple):
    """A published profile, without its figures."""

    at: datetime
    measured_at: datetime
    trace_id: str


def to_rows(decision: Decision, seen: Observation, *, is_published: bool) -> Iterator[Record]:
    profile = seen.profile
    bands: dict[str | None, dict[str, list[float]]] = defaultdict(dict)
    for each in seen.expectations:
        if each.metric.name in _CHARTED or not each.is_met:
            bands[each.metric.column][each.metric.name] = [each.low, each.high]
    shared: Record = {
        "trace_id": decision.trace_id,
        "asset": seen.asset,
        "asset_id": seen.asset_id,
        "measured_at": decision.decided_at,
        "is_published": is_published,
        "is_batch": profile.is_batch,
        "row_count": profile.row_count,
    }
    of_table: Record = {
        "batch_start": profile.at if profile.is_period else None,
        "batch_seconds": profile.covers_seconds,
        "acceptance": profile.acceptance if is_published else None,
        "follows": seen.follows,
    }
    for own in (of_table, *(_column_row(*each) for each in profile.columns.items())):
        name = own.get("column_name")
        drifted = sorted(metric.name for metric in profile.drifted if metric.column == name)
        expected = json.dumps(bands[name]) if name in bands else None
        yield shared | own | {"expected": expected, "drifted": ",".join(drifted) or None}


def _column_row(name: str, column: ColumnProfile) -> Record:
    # Not every engine keeps the sign of a zero, which would break the seal.
    figures = ((stored, getattr(column, metric)) for metric, stored in FIGURE_COLUMNS.items())
    return {
        "column_name": name,
        "column_family": column.family,
        "value_mix": None if column.mix is None else json.dumps(column.mix, ensure_ascii=False),
        **{stored: figure + 0 for stored, figure in figures if figure is not None},
    }


def reset_rows(decision: Decision, resets: Resets) -> list[Record]:
    shared = {"trace_id": decision.trace_id, "reset_at": decision.decided_at}
    return [
        shared | {"asset_id": asset_id, "column_name": name}
        for asset_id, names in resets.items()
        for name in names
    ]


def listed(ledger: Ledger, read: Reader, asset_id: str, *, is_batch: bool) -> list[Listed]:
    """The oldest first. A microbatch that was built again counts once, as it is now."""
    where = (
        f"asset_id = {ledger.dialect.literal(asset_id)} and column_name is null and is_published "
        f"and measured_at = {ledger.time('measured_at')} "
        f"and {'' if is_batch else 'not '}is_batch order by measured_at desc limit {_MOST_LISTED}"
    )
    names = ", ".join(ledger.selecting(METRICS, ("trace_id", "measured_at", "batch_start")))
    query = f"select {names} from {ledger.relation(METRICS)} where "
    latest: dict[datetime, Listed] = {}
    for trace_id, measured_at, start in () if METRICS in ledger.missing else read(query + where):
        at = (start or measured_at).replace(tzinfo=UTC)
        latest.setdefault(at, Listed(at, measured_at.replace(tzinfo=UTC), trace_id))
    return sorted(latest.values())


def profiles(ledger: Ledger, read: Reader, asset_id: str, which: Sequence[Listed]) -> list[Profile]:
    """In the same order."""
    if not which:
        return []
    literal, earliest = ledger.dialect.literal, min(each.measured_at for each in which)
    where = (
        f"asset_id = {literal(asset_id)} and measured_at >= {ledger.engine.moment(earliest)} "
        f"and trace_id in ({', '.join(literal(each.trace_id) for each in which)})"
    )
    by_trace = _grouped(_rows(ledger, read, where, _OF_A_PROFILE), "trace_id")
    return [_profile(by_trace[each.trace_id,]) for each in which]


def drifts(
    ledger: Ledger, read: Reader, asset_ids: Collection[str], since: datetime
) -> Iterator[tuple[str, Profile]]:
    """The builds of these assets that drifted and were published, each with only what drifted."""
    if not asset_ids:
        return
    where = (
        f"measured_at > {ledger.engine.moment(since)} and is_published "
        f"and asset_id in ({', '.join(map(ledger.dialect.literal, sorted(asset_ids)))}) "
        "and (drifted is not null or acceptance is not null) order by measured_at"
    )
    rows = _rows(ledger, read, where, (*_OF_A_PROFILE, "asset_id"))
    for (asset_id, _), own in _grouped(rows, "asset_id", "trace_id").items():
        yield asset_id, _profile(own)


def resets(ledger: Ledger, read: Reader) -> dict[str, dict[str | None, datetime]]:
    """By asset id and column, when its history last started anew."""
    found: dict[str, dict[str | None, datetime]] = defaultdict(dict)
    last = ledger.time("max(reset_at)")
    query = f"select asset_id, column_name, {last} from {ledger.relation(RESETS)}"
    for asset_id, name, at in () if RESETS in ledger.missing else read(f"{query} group by 1, 2"):
        found[asset_id][name] = at.replace(tzinfo=UTC)
    return found


def _rows(ledger: Ledger, read: Reader, where: str, names: Sequence[str]) -> list[Record]:
    columns = ", ".join(ledger.selecting(METRICS, names))
    query = f"select {columns} from {ledger.relation(METRICS)} where {where}"
    rows = () if METRICS in ledger.missing else read(query)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _grouped(rows: Iterable[Record], *keys: str) -> dict[tuple[str, ...], list[Record]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def _profile(rows: Sequence[Record]) -> Profile:
    table = next(row for row in rows if row["column_name"] is None)
    return Profile(
        at=(table["batch_start"] or table["measured_at"]).replace(tzinfo=UTC),
        row_count=table["row_count"],
        columns={row["column_name"]: _column(row) for row in rows if row is not table},
        is_batch=table["is_batch"],
        is_period=table["batch_start"] is not None,
        covers_seconds=table["batch_seconds"],
        drifted=frozenset(
            Metric(row["column_name"], name)
            for row in rows
            if row["drifted"]
            for name in row["drifted"].split(",")
        ),
        acceptance=table["acceptance"] and Acceptance(table["acceptance"]),
    )


def _column(row: Record) -> ColumnProfile:
    return ColumnProfile(
        name=row["column_name"],
        family=Family(row["column_family"]),
        mix=row["value_mix"] and json.loads(row["value_mix"]),
        **{metric: row[stored] for metric, stored in FIGURE_COLUMNS.items()},
    )
