"""Finds the new columns of incremental models that a changed model reads, and old rows lack."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from contract_guard.checks import relations, storage
from contract_guard.checks.candidate import Candidate, Result
from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, Finding, Status, violations
from contract_guard.core.errors import WarehouseError
from contract_guard.core.text import listed
from contract_guard.core.types import Shape, row_type
from contract_guard.ledger.state import DeployedAsset
from contract_guard.ledger.tables import STATE
from contract_guard.manifest.config_uses import words
from contract_guard.manifest.project import Asset
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Backfill:
    model: Asset
    columns: Sequence[str]

    @property
    def cause(self) -> str:
        return f"{self.model.name} has stored rows from before it gained {listed(self.columns, 5)}"

    def __str__(self) -> str:
        return f"{self.cause}. To backfill them, run {storage.full_refresh_of(self.model)}."


def incremental_inputs(context: Context, asset: Asset) -> list[Asset]:
    inputs = context.guarded.project.inputs(asset, through=("ephemeral", "view"))
    return [parent for parent in inputs if _keeps_its_rows(context, parent)]


def check(context: Context, warehouse: Warehouse, candidate: Candidate) -> Result:
    """It only warns: a column may be meant to start today."""
    asset, findings = candidate.asset, []
    wanted = _newly_read(context, [asset])
    for model in incremental_inputs(context, asset):
        preview = context.previews.get(model.id)
        if found := _backfill(context, warehouse, model, preview.shape if preview else (), wanted):
            findings.append(
                Finding(
                    asset=asset.name,
                    rule="backfill",
                    rule_name=model.name,
                    status=Status.FAIL,
                    blocking=False,
                    expected=f"values in the columns that it reads of {model.name}",
                    observed=str(found),
                    location=asset.location,
                )
            )
    return Result(findings)


def with_backfills(context: Context, warehouse: Warehouse, refusal: Decision) -> Decision:
    """Starts its next step with them. Call it outside a transaction."""
    project = context.guarded.project
    if refusal.is_publishable or refusal.asset_id not in project.assets:
        return refusal
    failed = {word for finding in violations(refusal.findings) for word in words(finding.column)}
    found = backfills(context, warehouse, project.assets[refusal.asset_id], failed)
    steps = [*map(str, found), *filter(None, [refusal.next_step])]
    return replace(refusal, next_step=" ".join(steps) or None)


def backfills(
    context: Context, warehouse: Warehouse, asset: Asset, failed: Collection[str] = ()
) -> Iterator[Backfill]:
    """Of the incrementals at or above the asset. `failed` are columns to look for in any case."""
    project = context.guarded.project
    above = project.upstream_first([asset.id], lambda _: True)
    concerned = {*(each.id for each in above), *project.descendants(asset.id)}
    for model in (each for each in above if _keeps_its_rows(context, each)):
        readers = map(project.assets.__getitem__, concerned & {*project.descendants(model.id)})
        wanted = {*_newly_read(context, readers), *(failed if model.id != asset.id else ())}
        # This only adds advice to a refusal, which stands without it.
        with suppress(WarehouseError):
            shape = _query_shape(context, warehouse, model) if wanted else ()
            if found := _backfill(context, warehouse, model, shape, wanted):
                yield found


def _keeps_its_rows(context: Context, asset: Asset) -> bool:
    if asset.materialized != "incremental" or asset.id in context.proposed.deferred:
        return False
    is_rebuilt = asset.id in context.invocation.selected and context.invocation.rebuilds(asset)
    return asset.id in context.deployed.assets and not is_rebuilt


def _newly_read(context: Context, readers: Iterable[Asset]) -> set[str]:
    """The words that the readers' edits bring in."""
    found: set[str] = set()
    for reader in filter(context.diff.has_new_code, readers):
        source, state = context.proposed.snapshot(reader), context.deployed.assets.get(reader.id)
        texts = [*(n.get("raw_code", "") for n in source.nodes.values()), *source.macros.values()]
        found |= words(" ".join(texts)) - words(" ".join(state.queries.values()) if state else "")
    return found


def _query_shape(context: Context, warehouse: Warehouse, model: Asset) -> Shape:
    """Its table may lack some of these columns, for good under `on_schema_change: ignore`."""
    if not model.has_sql:
        return ()
    assets = context.guarded.project.assets
    stand_ins = context.stand_ins({assets[n].table_name: r for n, r in context.previews.items()})
    query = context.compiler.compile(model.id, stand_ins, is_incremental=False)
    return warehouse.shape_of(as_rows(stand_ins.redirected(query)))


def _backfill(
    context: Context, warehouse: Warehouse, model: Asset, shape: Shape, wanted: Collection[str]
) -> Backfill | None:
    """`shape` has the columns that the model proposes."""

    def is_wanted(name: str) -> bool:
        return words(name) <= {*wanted}

    proposed = [name for name, _ in shape if is_wanted(name)]
    gained = list(filter(is_wanted, _gained_since_rebuilt(context, warehouse, model)))
    live = relations.describe(warehouse, model) if proposed or gained else None
    if not isinstance(live, Rows):
        return None

    def is_lacking(name: str) -> bool:
        is_stored = row_type(live.shape).member(name)
        if is_stored and name not in gained:
            return False
        where = f"where {warehouse.dialect.name_of(name)} is null" if is_stored else ""
        return bool(warehouse.read_aside(f"select 1 from {live.sql} as stored {where} limit 1"))

    columns = list(filter(is_lacking, dict.fromkeys([*gained, *proposed])))
    return Backfill(model, columns) if columns else None


def _gained_since_rebuilt(context: Context, warehouse: Warehouse, model: Asset) -> list[str]:
    """A state has the query of a full build only if there was one with its columns."""
    latest = context.deployed.assets[model.id]
    if "full" in latest.queries or not latest.shape:
        return []
    rows = context.ledger.rows(warehouse.read_aside, STATE, asset_id=model.id)
    shapes = []
    for state in sorted(map(DeployedAsset.from_row, rows), key=lambda each: -each.revision):
        shapes += [row_type(state.shape)] if state.shape else []
        if "full" in state.queries:
            break
    return [name for name, _ in latest.shape if not all(each.member(name) for each in shapes)]
