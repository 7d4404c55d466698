"""Learns the columns that each asset will have once the working tree is built.

Every query is described on its parents' proposed columns, so nothing has to be rebuilt first.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from contract_guard.checks.merge import Merge, added_by_dbt, first_rows
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.manifest.compiler import Compiler
from contract_guard.manifest.config_uses import alters_its_table, reads_rows_to_compile
from contract_guard.manifest.project import Asset, Project
from contract_guard.operations.draft.storing import Storing, as_declared
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName, UnreadableSqlError, tables_read
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Unreadable, Warehouse
from contract_guard.warehouse.scratch import Scratch
from contract_guard.warehouse.stand_ins import StandIns, full_name

_COLUMNS_FROM_ROWS = re.compile(r"\bpivot(_wider)?\b", re.IGNORECASE)


@dataclass(frozen=True)
class Known:
    table: Rows | None = None
    """The live one."""
    query: Shape | None = None
    batch: Shape | None = None
    """The columns of an incremental model's later builds."""
    stored: Shape | None = None
    """The columns that its readers will see."""
    sql: str | None = None
    """Its query, with real names."""
    reads: tuple[Asset, ...] = ()
    is_changed: bool = False
    """Whether it is not built, or it or something upstream is edited."""
    keeps_rows: bool = False
    """Whether its next build adds to the live table."""
    gap: str | None = None
    """Why the query's columns are unknown."""
    failure: str | None = None
    """A note for the draft, if describing a query failed and the draft goes on without it."""

    def shapes(self, asset: Asset, *, with_table: bool) -> list[Shape]:
        """Every set of columns that a contract must allow, without those dbt adds to a snapshot."""
        table = self.table.shape if self.table and (with_table or not self.query) else None
        return [
            tuple(part for part in shape if not added_by_dbt(asset, part[0]))
            for shape in (table, self.query, self.batch)
            if shape
        ]

    @property
    def audited(self) -> Shape | None:
        """The columns that its next build holds to its contract."""
        return self.batch if self.keeps_rows and self.batch else self.query


class Shapes:
    def __init__(
        self,
        project: Project,
        warehouse: Warehouse | None,
        compiler: Compiler,
        is_edited: Callable[[Asset], bool],
        storing: Storing,
    ) -> None:
        sources = {s.id: [writer] for writer, own in project.sources_on.items() for s in own}
        self._project = project
        self._graph = project.with_parents(sources)
        self._warehouse = warehouse
        self._compiler = compiler
        self._is_edited = is_edited
        self._storing = storing
        self._scratch = Scratch(warehouse, "draft") if warehouse else None
        self._table_words = {name[-1] for name in project.by_table_name}
        self._known: dict[str, Known] = {}
        self._tables: dict[str, Rows | None] = {}
        self._empty: dict[Shape, Rows] = {}
        self._python_rows: dict[str, Rows] = {}
        self._rows: dict[str, Rows | None] = {}
        self.unreadable: dict[str, str] = {}
        """The warehouse's error for each table that may exist but cannot be read, by asset id."""

    def of(self, asset: Asset) -> Known:
        for each in self._graph.upstream_first([asset.id], lambda a: a.id not in self._known):
            if each.id not in self._known:
                # A model that is reached again through a cycle counts as it is now.
                live = self.table(each)
                self._known[each.id] = Known(live, stored=live.shape if live else None)
                if each.is_stored:
                    self._known[each.id] = self._learn(each)
        return self._known[asset.id]

    def table(self, asset: Asset) -> Rows | None:
        """None if it is missing or unreadable. `lack` says which."""
        if self._warehouse and asset.is_stored and asset.id not in self._tables:
            found = self._warehouse.describe(asset.relation, asset.table_name)
            self._tables[asset.id] = found if isinstance(found, Rows) else None
            if isinstance(found, Unreadable):
                self.unreadable[asset.id] = _brief(found.cause, masked=True)
        return self._tables.get(asset.id)

    def lack(self, asset: Asset) -> str:
        """Why its table is not available, worded to follow the asset's name."""
        cause = self.unreadable.get(asset.id)
        return f"cannot be read ({cause})" if cause else "is not built"

    def rows(self, asset: Asset) -> Rows | None:
        """The rows that its table will have. None if they cannot be computed."""
        self.of(asset)

        def is_needed(each: Asset) -> bool:
            return each.id not in self._rows and (self.of(each).is_changed or not each.is_stored)

        for each in self._graph.upstream_first([asset.id], is_needed):
            if each.id not in self._rows and each.is_stored:
                known = self._known[each.id]
                self._rows[each.id] = None if known.is_changed else known.table
                if known.is_changed:
                    with suppress(WarehouseError):
                        self._rows[each.id] = self._proposed_rows(each, known)
        return self._rows[asset.id]

    def audited_rows(self, asset: Asset) -> Rows | None:
        """As `rows`, but without a snapshot's history."""
        if asset.kind != "snapshot":
            return self.rows(asset)
        try:
            return self._computed(asset, self.of(asset).reads, is_incremental=False)
        except WarehouseError:
            return None

    def close(self) -> None:
        """On some engines a temporary view outlives its connection."""
        if self._scratch:
            self._scratch.clear()

    def _learn(self, asset: Asset) -> Known:
        if (writer := self._project.writer_of(asset)) is not asset:
            written = self.of(writer)
            return replace(written, query=written.stored, batch=None, sql=None, reads=(writer,))
        reads = tuple(p for p in self._project.inputs(asset) if p.is_stored and p.id in self._known)
        known = replace(self._known[asset.id], reads=reads)
        is_changed = (
            known.table is None
            or self._is_edited(asset)
            or any(self._known[parent.id].is_changed for parent in reads)
        )
        known = replace(known, is_changed=is_changed)
        if gap := self._gap(asset, known):
            return replace(known, gap=gap)
        if asset.kind == "source" or (asset.is_python and not is_changed):
            return replace(known, query=known.stored)
        try:
            known = self._with_query(asset, known)
        except WarehouseError as cause:
            gap = f"its query cannot be described ({_brief(cause, masked=True)})"
            failure = _not_described("query", cause) if known.table else None
            return replace(known, gap=gap, failure=failure)
        return self._with_table(asset, known)

    def _gap(self, asset: Asset, known: Known) -> str | None:
        if self._warehouse is None:
            return "the warehouse cannot be reached"
        if asset.kind == "source" and not known.table:
            is_unreadable = asset.id in self.unreadable
            return (
                "its table cannot be read" if is_unreadable else "the warehouse has no such table"
            )
        if known.table and alters_its_table(asset):
            return "a post-hook alters its columns"
        # A macro may hide a missing input behind a query with other columns.
        for parent in known.reads:
            if not self._known[parent.id].stored:
                return f"the columns of {parent.name}, which it reads, are unknown"
        return None

    def _with_query(self, asset: Asset, known: Known) -> Known:
        sql, shape = self._described(asset, known.reads, is_incremental=False)
        spelled_out = tuple(self._spelled_out(asset, known.reads, sql))
        if changed := tuple(each for each in spelled_out if self.of(each).is_changed):
            known = replace(known, reads=known.reads + changed, is_changed=True)
            sql, shape = self._described(asset, known.reads, is_incremental=False)
        return replace(known, sql=sql, query=shape)

    def _with_table(self, asset: Asset, known: Known) -> Known:
        """Adds what the next build will make of the live table."""
        assert self._warehouse is not None
        assert known.query is not None
        live, engine = known.table, self._warehouse.engine
        fresh = as_declared(asset, known.query, engine.dialect)
        stored = first_rows(asset, Rows("fresh", fresh), engine.dialect).shape
        if live and not self._storing.is_rebuilt(asset):
            with suppress(WarehouseError):  # It is tried on a new table below.
                batch = self._batch(asset, known, None) or known.query
                if merged := self._storing.merged(asset, live.shape, batch, engine):
                    known, stored = replace(known, batch=batch, keeps_rows=True), merged
        try:
            if not known.keeps_rows:
                known = replace(known, batch=self._batch(asset, known, stored))
        except WarehouseError as cause:
            known = replace(known, failure=_not_described("incremental query", cause))
        # What a file or a custom materialization makes of the query shows only in its table.
        if live and not known.is_changed and (asset.is_custom or asset.materialized == "external"):
            return known
        if live and stored != live.shape:
            with suppress(WarehouseError):  # The engine may spell a declared type otherwise.
                stored = self._stand_in(stored).shape
        is_changed = known.is_changed or live is None or stored != live.shape
        return replace(known, stored=stored, is_changed=is_changed)

    def _batch(self, asset: Asset, known: Known, own: Shape | None) -> Shape | None:
        """`own` takes the place of the model's live table."""
        if asset.materialized != "incremental" or asset.is_python:
            return None
        this = {asset.table_name: self._stand_in(own)} if own else {}
        return self._described(asset, known.reads, this, is_incremental=True)[1]

    def _spelled_out(self, asset: Asset, reads: tuple[Asset, ...], sql: str) -> Iterator[Asset]:
        """The project's tables that the query names without `ref` or `source`."""
        declared = {each.table_name for each in (asset, *reads)}
        words = {*re.findall(r"\w+", sql.lower())} - {name[-1] for name in declared}
        if asset.has_sql and words & self._table_words:
            with suppress(UnreadableSqlError):
                for name in sorted(tables_read(sql, self._project.dialect)):
                    table = self._project.by_table_name.get(full_name(name, _home(asset)))
                    if table and table.table_name not in declared:
                        yield table

    def _described(
        self,
        asset: Asset,
        reads: tuple[Asset, ...],
        this: Mapping[TableName, Rows] | None = None,
        *,
        is_incremental: bool,
    ) -> tuple[str, Shape]:
        """On empty stand-ins where that is enough, since a long chain of views is slow to bind."""
        assert self._warehouse is not None
        if asset.is_python:
            return "", self._computed(asset, reads, is_incremental=False).shape
        needs_rows = asset.has_sql and reads_rows_to_compile(self._project, asset)
        stand_ins = self._stand_ins(asset, reads, this, with_rows=needs_rows)
        sql = self._compiled(asset, stand_ins, is_incremental)
        if asset.has_sql and _COLUMNS_FROM_ROWS.search(sql):
            stand_ins = self._stand_ins(asset, reads, this, with_rows=True)
        return sql, self._warehouse.shape_of(as_rows(stand_ins.redirected(sql)))

    def _stand_ins(
        self,
        asset: Asset,
        reads: tuple[Asset, ...],
        this: Mapping[TableName, Rows] | None = None,
        *,
        with_rows: bool,
    ) -> StandIns:
        found = dict(this or {})
        for parent in reads:
            known = self._known[parent.id]
            if with_rows and known.is_changed:
                if (rows := self.rows(parent)) is None:
                    raise WarehouseError(f"the proposed rows of {parent.name} are unknown")
                if rows != known.table:
                    found[parent.table_name] = rows
            elif known.stored and not (known.table and known.table.shape == known.stored):
                found[parent.table_name] = self._stand_in(known.stored)
        return StandIns(self._project.dialect, _home(asset), found)

    def _stand_in(self, shape: Shape) -> Rows:
        """An empty view with these columns."""
        assert self._scratch is not None
        if shape not in self._empty:
            self._empty[shape] = self._scratch.view(self._scratch.warehouse.engine.stand_in(shape))
        return self._empty[shape]

    def _compiled(self, asset: Asset, stand_ins: StandIns, is_incremental: bool) -> str:
        # dbt's seed reader warns of each `column_types` entry that a file lacks.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return self._compiler.compile(asset.id, stand_ins, is_incremental=is_incremental)

    def _proposed_rows(self, asset: Asset, known: Known) -> Rows | None:
        if known.query is None:
            return known.table
        assert self._scratch is not None
        assert known.stored is not None
        if asset.kind == "source":
            return self.rows(known.reads[0]) if known.reads else known.table
        merge = Merge(asset, self._scratch.warehouse.engine)
        rows = self._computed(asset, known.reads, is_incremental=known.keeps_rows)
        if known.table and known.keeps_rows:
            return self._scratch.view(merge.after(known.table, rows).sql)
        first = first_rows(asset, rows, self._project.dialect)
        return rows if first is rows else self._scratch.view(first.sql)

    def _computed(self, asset: Asset, reads: tuple[Asset, ...], *, is_incremental: bool) -> Rows:
        """Its query on its parents' proposed rows. A view, unless it has to be run."""
        if self._scratch is None:
            raise WarehouseError("the warehouse cannot be reached")
        if asset.is_python and asset.id in self._python_rows:
            return self._python_rows[asset.id]
        stand_ins = self._stand_ins(asset, reads, with_rows=True)
        sql = self._compiled(asset, stand_ins, is_incremental)
        if asset.is_python:
            with self._compiler.python_rows(sql, stand_ins) as frame:
                return self._python_rows.setdefault(asset.id, self._scratch.table(frame))
        is_pivoted = asset.has_sql and _COLUMNS_FROM_ROWS.search(sql)
        create = self._scratch.table if is_pivoted else self._scratch.view
        return create(as_rows(stand_ins.redirected(sql)))


def _home(asset: Asset) -> tuple[str, str]:
    return asset.table_name[0], asset.table_name[1]


def _brief(cause: WarehouseError, *, masked: bool = False) -> str:
    return gist(cause, masked=masked)[:200].rstrip(".")


def _not_described(query: str, cause: WarehouseError) -> str:
    why = _brief(cause, masked=True)
    return f"A build may give other columns, as its {query} cannot be described ({why})."
