"""One side of a data diff, the deployed or the proposed one, computed into scratch tables."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum
from graphlib import TopologicalSorter

from sqlglot import exp

from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.clock import stopped_at
from contract_guard.checks.merge import Merge, first_rows
from contract_guard.checks.relations import live_rows
from contract_guard.core.types import NUMERIC, ColumnType, Family
from contract_guard.manifest import hooks
from contract_guard.manifest.project import Asset
from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import Expression, aliased, as_rows, column, select
from contract_guard.sql.parsing import TableName, UnreadableSqlError, redirect
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch


class Branch(Enum):
    """How incremental models are run."""

    FULL = ""
    STORED = "once the next batch is merged"
    REBUILT = "once the models above it are rebuilt"
    EARLY = "in a batch that takes every row as new"


@dataclass(frozen=True)
class Step:
    """A model, compiled and ready to compute."""

    asset: Asset
    query: str
    branch: Branch = Branch.FULL
    stored: Rows | None = None
    """The rows that its batch joins."""
    setup: Sequence[str] = ()


@dataclass(frozen=True)
class Computed:
    rows: Rows
    query: str
    seconds: float
    count: int
    """Of the query's own rows, before any merge."""


def has_branches(asset: Asset) -> bool:
    """Compiled without a batch, a microbatch model gives all of its rows."""
    is_microbatch = asset.config.get("incremental_strategy") == "microbatch"
    return asset.materialized == "incremental" and not is_microbatch


@dataclass
class Side:
    context: Context
    warehouse: Warehouse
    scratch: Scratch
    moment: datetime
    """What the clock says in every query that is compared."""
    is_proposed: bool
    rows: dict[str, Rows] = field(default_factory=dict)
    """What stands for each asset that is not read live."""
    queries: dict[str, str] = field(default_factory=dict)
    """Behind each relation that the other version does not share, parents first."""

    def prepare(self, snapshot: SourceSnapshot, branch: Branch, whole: Rows | None = None) -> Step:
        """`whole` is what the model gave on the full branch."""
        asset = snapshot.asset
        if asset.kind == "seed":
            return Step(asset, self.context.compiler.compile(asset.id))
        stand_ins = {t.id: rows for t in snapshot.tables if (rows := self._stand_in(t, asset))}
        for inlined in _ephemerals(snapshot):
            query = self._render(snapshot, inlined, stand_ins)
            stand_ins[inlined] = self.scratch.view(as_rows(query))
            self.queries[stand_ins[inlined].sql] = query
        stored = None
        if has_branches(asset) and branch is Branch.STORED:
            stored = self._live(asset) or whole
        elif has_branches(asset) and branch is Branch.EARLY and whole:
            stored = self.scratch.table(_one_early_row(whole, self.warehouse.dialect))
        stand_ins |= {asset.id: stored} if stored else {}
        setup = [
            # Each side runs it, on one connection.
            re.sub(
                r"(?i)\bcreate\s+temp(?!.{0,30}if\s+not\s+exists)",
                "create or replace temp",
                self._render(snapshot.with_text(text), asset.id, stand_ins),
            )
            for text in hooks.session_setup(self.context.guarded.history.assets[asset.id])
        ]
        step = Step(asset, "", branch if stored else Branch.FULL, stored, setup)
        self._set_up(step)
        return replace(step, query=self._render(snapshot, asset.id, stand_ins))

    def _set_up(self, step: Step) -> None:
        for statement in step.setup:
            self.warehouse.execute(statement)

    def compute(self, step: Step) -> Computed:
        self._set_up(step)
        began = time.perf_counter()
        rows = self.scratch.table(as_rows(step.query))
        seconds, count = time.perf_counter() - began, self.scratch.count(rows)
        merge = Merge(step.asset, self.warehouse.engine)
        if step.branch is Branch.STORED and step.stored:
            rows = self.scratch.view(merge.after(step.stored, rows).sql)
        elif step.asset.kind == "snapshot":
            rows = self.scratch.view(first_rows(step.asset, rows, self.warehouse.dialect).sql)
        return Computed(rows, step.query, seconds, count)

    def _live(self, asset: Asset) -> Rows | None:
        """None where a build would start the table anew."""
        context, now = self.context, self.context.guarded.history.assets[asset.id]
        is_rebuilt = context.invocation.rebuilds(now) and asset.id in context.invocation.selected
        if is_rebuilt or (self.is_proposed and context.diff.has_moved(now)):
            return None
        stored = context.deployed.as_asset(asset.id) if context.diff.last(asset.id) else now
        return self.scratch.view(stored.relation) if live_rows(self.warehouse, stored) else None

    def _stand_in(self, table: Asset, reader: Asset) -> Rows | None:
        """None where the project's own relation is the one to read."""
        if table.id in self.rows:
            return self.rows[table.id]
        if preview := self.context.previews.get(table.id):
            return self._view_of(preview.sql)
        now = self.context.guarded.project.assets.get(table.id)
        if now is None or not now.is_stored:
            return self._view_of(table.relation)
        if now.kind == "source":
            # The warehouse's own name is left out, so that a copy of it is the same.
            was = table.relation.replace(f'"{reader.node.get("database")}".', "")
            is_same = was == now.relation.replace(f'"{self.context.ledger.database}".', "")
            return (
                None if is_same or table.relation == now.relation else self._view_of(table.relation)
            )
        deferred = self.context.invocation.deferred.get(now.id)
        if deferred and live_rows(self.warehouse, now) is None:
            return self._view_of(deferred)
        return None

    def _view_of(self, relation: str) -> Rows:
        rows = self.scratch.view(relation)
        self.queries[rows.sql] = f"select * from {relation}"
        return rows

    def _render(
        self, snapshot: SourceSnapshot, asset_id: str, stand_ins: Mapping[str, Rows]
    ) -> str:
        names = {other: self.scratch.names[rows.sql] for other, rows in stand_ins.items()}
        query = self.context.compiler.render(
            snapshot, asset_id, names, is_incremental=asset_id in names
        )
        for other, name in names.items():
            # Columns may be qualified by the name of the table that has been stood in for.
            table = snapshot.part(other).table_name[-1]
            if re.search(rf'\b{re.escape(table)}"?\s*\.', query, re.IGNORECASE):
                with suppress(UnreadableSqlError):
                    own = tuple(
                        p.lower() for p in (*self.warehouse.engine.temporary_schema, name) if p
                    )
                    swap: dict[TableName, str] = {own: stand_ins[other].sql}
                    query = redirect(query, swap.get, self.warehouse.dialect, known_as=table)
        return stopped_at(self.moment, query, self.warehouse.dialect)


def _ephemerals(snapshot: SourceSnapshot) -> list[str]:
    """Parents first."""
    inlined = {n for n, node in snapshot.nodes.items() if "raw_code" in node} - {snapshot.asset_id}
    parents = {name: inlined & {*snapshot.part(name).parents} for name in sorted(inlined)}
    return list(TopologicalSorter(parents).static_order())


def _one_early_row(whole: Rows, dialect: Dialect) -> str:
    """A table that is behind in every column, so that a filter for new rows lets them all by."""

    def earliest(name: str, kind: ColumnType) -> Expression:
        least = dialect.sql("min(:v)", v=column(name))
        if kind.family in NUMERIC:
            least = dialect.sql(
                "case when :least > 0 then 0 else cast(:least as double) - 1 end", least=least
            )
        elif kind.family in (Family.DATE, Family.TIMESTAMP):
            least = dialect.sql(":least - interval 1 day", least=least)
        elif kind.name == "TEXT":
            least = exp.Literal.string("")
        elif not dialect.orders_every_type and kind.name not in ("ENUM", "INTERVAL"):
            # It has no min() of a boolean, a uuid or a document.
            least = dialect.sql(
                "min(:v)",
                v=dialect.call("exact", dialect.cast(column(name), "VARCHAR")),
            )
        return aliased(dialect.cast(least, kind.text, lenient=True), name)

    columns = [earliest(name, kind) for name, kind in whole.shape]
    return dialect.subquery(select(columns, whole.sql).having("count(*) >= 0"))
