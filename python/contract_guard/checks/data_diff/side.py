"""One side of a data diff, the deployed or the proposed one, computed into scratch tables."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum
from typing import Any

from sqlglot import exp

from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.clock import stopped_at
from contract_guard.checks.merge import Merge, first_rows
from contract_guard.checks.relations import live_rows
from contract_guard.checks.revision import as_built, has_branches
from contract_guard.core.types import NUMERIC, ColumnType, Family
from contract_guard.manifest import hooks
from contract_guard.manifest.compiler import Calls
from contract_guard.manifest.project import Asset
from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import Expression, aliased, as_rows, column, select
from contract_guard.sql.parsing import TableName
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch
from contract_guard.warehouse.stand_ins import StandIns

_CREATES = re.compile(r"\bcreate\s+temp(?!.{0,30}if\s+not\s+exists)", re.IGNORECASE)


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
    """As a build would compile it, with real names."""
    sql: str
    """The same on this side's rows."""
    stand_ins: StandIns
    branch: Branch = Branch.FULL
    stored: Rows | None = None
    """The rows that its batch joins."""
    setup: Sequence[str] = ()


@dataclass(frozen=True)
class Computed:
    rows: Rows
    seconds: float
    count: int
    """Of the query's own rows, before any merge."""


@dataclass
class Side:
    context: Context
    warehouse: Warehouse
    scratch: Scratch
    moment: datetime
    """What the clock says in every query that is compared."""
    answers: dict[str, Any]
    """To templates' queries. Both sides share them."""
    is_proposed: bool
    rows: dict[TableName, Rows] = field(default_factory=dict)
    """What stands for each table that is not read live."""

    def prepare(
        self,
        snapshot: SourceSnapshot,
        branch: Branch,
        whole: Rows | None = None,
        known: str | None = None,
    ) -> Step:
        """`whole` is what it gave on the full branch, and `known` its query on the live tables."""
        context, asset, dialect = self.context, snapshot.asset, self.warehouse.dialect
        now, stored = context.guarded.history.assets[asset.id], None
        if has_branches(asset) and branch is Branch.STORED:
            stored = self._live(asset) or whole
        elif has_branches(asset) and branch is Branch.EARLY and whole:
            stored = self.scratch.table(_one_early_row(whole, dialect))
        rows = {name: own for name, own in self.rows.items() if name != now.table_name}
        rows |= {now.table_name: stored} if stored else {}
        stand_ins = replace(context.stand_ins(rows), answers=self.answers)
        if asset.kind == "seed":
            live = f"select * from {now.relation}"
            query = context.compiler.compile(asset.id) if self.is_proposed else live
            return Step(asset, query, query, stand_ins)
        setup = [
            # Each side runs it, on one connection.
            _CREATES.sub("create or replace temp", stand_ins.redirected(statement))
            for text in hooks.session_setup(now)
            for statement in context.compiler.statements(
                snapshot, text, stand_ins, is_incremental=bool(stored)
            )
        ]
        step = Step(asset, "", "", stand_ins, branch if stored else Branch.FULL, stored, setup)
        self.set_up(step)
        query = known if known and not (rows or setup) else self._render(snapshot, step)
        if asset.is_python:
            return replace(step, query=query)
        sql = stopped_at(self.moment, stand_ins.redirected(query), dialect)
        return replace(step, query=query, sql=sql)

    def set_up(self, step: Step) -> None:
        for statement in step.setup:
            self.warehouse.execute(statement)

    def compute(self, step: Step) -> Computed:
        """Call it after `set_up`."""
        began = time.perf_counter()
        if step.asset.is_python:
            with self.context.compiler.python_rows(step.query, step.stand_ins) as frame:
                rows = self.scratch.table(frame)
        else:
            rows = self.scratch.table(as_rows(step.sql))
        seconds, count = time.perf_counter() - began, self.scratch.count(rows)
        merge = Merge(step.asset, self.warehouse.engine)
        if step.branch is Branch.STORED and step.stored:
            rows = self.scratch.view(merge.after(step.stored, rows).sql)
        elif step.asset.kind == "snapshot":
            rows = self.scratch.view(first_rows(step.asset, rows, self.warehouse.dialect).sql)
        return Computed(rows, seconds, count)

    def _live(self, asset: Asset) -> Rows | None:
        """None where a build would start the table anew."""
        context, now = self.context, self.context.guarded.history.assets[asset.id]
        is_rebuilt = context.invocation.rebuilds(now) and asset.id in context.invocation.selected
        if is_rebuilt or (self.is_proposed and context.diff.has_moved(now)):
            return None
        stored = context.deployed.as_asset(asset.id) if context.diff.last(asset.id) else now
        return self.scratch.view(stored.relation) if live_rows(self.warehouse, stored) else None

    def _render(self, snapshot: SourceSnapshot, step: Step) -> str:
        calls, built, is_incremental = Calls(), self.context.compiled, bool(step.stored)
        query = self.context.compiler.render(
            snapshot, step.stand_ins, calls, is_incremental=is_incremental
        )
        is_built = built and (built.asset_id, built.is_incremental) == (
            step.asset.id,
            is_incremental,
        )
        if built and is_built and self.is_proposed and not calls.has_seen_a_stand_in:
            return as_built(query, built.query, self.warehouse.dialect)
        return query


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
