"""The state to store when a proposal takes force."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from contract_guard.contracts import codec
from contract_guard.core.digests import canonical, digest
from contract_guard.core.types import Shape
from contract_guard.ledger.state import DeployedAsset, Owed
from contract_guard.ledger.state_diff import Baseline
from contract_guard.manifest import code
from contract_guard.manifest.project import BUILT_KINDS, Asset

FULL, INCREMENTAL = "full", "incremental"


@dataclass(frozen=True, kw_only=True)
class Landing:
    """What a build adds to the working tree's description of an asset."""

    shape: Shape | None = None
    query: str | None = None
    branch: str = FULL
    is_partial: bool = False
    has_constraints: bool = False
    is_view: bool = False
    is_clone: bool = False
    """A clone runs none of the working tree's code, so it cannot bring that into force."""
    spends_approval: bool = False
    counts_on: Mapping[str, Owed] = field(default_factory=dict)
    may_break: Mapping[str, str] = field(default_factory=dict)


def acceptance(
    baseline: Baseline, asset: Asset, trace_id: str, landing: Landing
) -> DeployedAsset | None:
    """None if it is stored already."""
    latest, previous = baseline.states.get(asset.id), baseline.accepted.get(asset.id)
    if (definition := baseline.definition(asset.id)) is None:
        return previous and previous.succeeded_by(replace(previous, is_retired=True), trace_id)
    is_same = baseline.deployed_digest(asset.id) == baseline.proposed_digest(asset.id)
    if previous and (is_same or landing.is_clone):
        state = replace(previous, texts={})
        if is_same and previous.origin != baseline.origins.get(asset.id):
            state = _described(baseline, asset, state)  # Its lines may have moved.
    else:
        state = _described(
            baseline,
            asset,
            DeployedAsset(
                asset_id=asset.id,
                revision=0,
                trace_id=trace_id,
                since=trace_id,
                definition=definition,
            ),
        )
        if previous and baseline.has_new_code(asset):
            state = replace(state, edited_at=datetime.now(UTC).isoformat())
        elif previous:
            state = replace(state, edited_at=previous.edited_at)
    queries = (
        {landing.branch: _with_placeholders(baseline, asset, landing.query)}
        if landing.query
        else {}
    )
    if previous and (previous.is_partial, previous.shape) == (landing.is_partial, landing.shape):
        # The same code compiles to new dates on every run.
        queries |= {} if baseline.has_new_code(asset) and not landing.is_clone else previous.queries
    still_owed = {
        name: owed
        for name, owed in (latest.counts_on.items() if latest else ())
        if owed.starts_from == baseline.starts_from(name)
    }
    state = replace(
        state,
        revision=latest.revision + 1 if latest else 1,
        trace_id=trace_id,
        since=trace_id if landing.spends_approval else state.since,
        is_partial=landing.is_partial,
        was_ever_whole=not landing.is_partial or bool(previous and previous.was_ever_whole),
        shape=landing.shape,
        has_constraints=landing.has_constraints,
        is_view=landing.is_view,
        queries=queries,
        counts_on={**still_owed, **landing.counts_on},
        may_break={**state.may_break, **landing.may_break},
    )
    return None if state == previous else state


def _described(baseline: Baseline, asset: Asset, state: DeployedAsset) -> DeployedAsset:
    texts: dict[str, str] = {}

    def stored(value: object) -> str:
        text = canonical(value)
        texts[key := digest(text)] = text
        return key

    contract, terms = baseline.contracts.get(asset.id), baseline.terms(asset.id)
    promises = {"contract": codec.encode(contract), "terms": terms}
    snapshot = None
    if asset.kind in BUILT_KINDS:
        own = baseline.snapshot(asset)
        macros = {name: stored(source) for name, source in own.macros.items()}
        snapshot = stored(
            {"asset_id": asset.id, "nodes": own.nodes, "macros": macros, "values": own.values}
        )
    return replace(
        state,
        known_as=contract.written_name if contract else asset.name,
        promises=stored(promises) if contract or terms else None,
        origin=baseline.origins.get(asset.id),
        snapshot=snapshot,
        relation=asset.relation if asset.kind == "source" and not _is_a_table(asset) else None,
        inputs=tuple(sorted(parent.id for parent in baseline.project.inputs(asset))),
        texts=texts,
    )


def _is_a_table(source: Asset) -> bool:
    return re.sub('["`]', "", source.relation.lower()) == ".".join(filter(None, source.table_name))


def _with_placeholders(baseline: Baseline, asset: Asset, query: str) -> str:
    """For relations, which can move, and for environment values, which can be secret."""
    tables = [table for table in (asset, *baseline.project.inputs(asset)) if table.is_stored]
    for table in sorted(tables, key=lambda table: -len(table.relation)):
        query = query.replace(table.relation, f"contract_guard_ref[{table.id}]")
    for name in code.environment_read(baseline.code(asset)):
        if code.is_secret(f"env {name}", value := baseline.settings.environment[name]):
            query = query.replace(value, f"contract_guard_env[{name}]")
    return query
