"""Learns the columns that an asset has, and those that its next builds will have."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

from contract_guard.checks.merge import added_by_dbt, first_rows
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.manifest.compiler import Compiler
from contract_guard.manifest.config_uses import reads_rows_to_compile
from contract_guard.manifest.project import Asset, Project
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Unreadable, Warehouse
from contract_guard.warehouse.scratch import Scratch
from contract_guard.warehouse.stand_ins import StandIns


@dataclass(frozen=True)
class Known:
    table: Rows | None = None
    query: Rows | None = None
    batch: Shape | None = None
    """The columns of an incremental model's later builds."""
    has_inputs: bool = False
    """Whether the query reads real tables, and no empty stand-in."""
    gap: str | None = None
    """Why the query's columns are unknown."""
    failure: str | None = None
    """A note for the draft, if describing a query failed and the draft goes on without it."""

    def shapes(self, asset: Asset) -> list[Shape]:
        """Every set of columns that a contract must allow, without those dbt adds to a snapshot."""
        found = (self.table and self.table.shape, self.query and self.query.shape, self.batch)
        return [
            tuple(part for part in shape if not added_by_dbt(asset, part[0]))
            for shape in found
            if shape
        ]

    def rows(self, asset: Asset) -> Rows | None:
        """The rows that a build would audit, if they can be read without computing a model."""
        query = self.query if self.has_inputs else None
        if asset.kind == "snapshot":
            return query  # Its table also holds history.
        return self.table or (query if asset.kind == "seed" else None)


class Shapes:
    def __init__(self, project: Project, warehouse: Warehouse | None, compiler: Compiler) -> None:
        self._project = project
        self._warehouse = warehouse
        self._compiler = compiler
        self._scratch = Scratch(warehouse, "draft") if warehouse else None
        self._known: dict[str, Known] = {}
        self._tables: dict[str, Rows | None] = {}
        self._stand_ins: dict[str, Rows] = {}
        self.unreadable: dict[str, str] = {}
        """The warehouse's error for each table that may exist but cannot be read, by asset id."""

    def of(self, asset: Asset) -> Known:
        def is_needed(parent: Asset) -> bool:
            return parent.id not in self._known and self.table(parent) is None

        for each in self._project.upstream_first([asset.id], is_needed):
            if each.id not in self._known and each.is_stored:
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

    def close(self) -> None:
        """On some engines a temporary view outlives its connection."""
        if self._scratch:
            self._scratch.clear()

    def _learn(self, asset: Asset) -> Known:
        known = Known(self.table(asset))
        unbuilt = [p for p in self._project.inputs(asset) if p.is_stored and not self.table(p)]
        if gap := self._gap(asset, unbuilt):
            return replace(known, gap=gap)
        try:
            stand_ins = {p.table_name: self._stand_in(p, self._first_shape(p)) for p in unbuilt}
            query = self._query(asset, stand_ins, is_incremental=False)
        except WarehouseError as cause:
            if known.table:
                return replace(known, failure=_not_described("query", cause))
            return replace(known, gap=f"its query cannot be described ({_brief(cause)})")
        known = replace(known, query=query, has_inputs=not unbuilt)
        if asset.materialized != "incremental":
            return known
        try:
            if not known.table:
                stand_ins[asset.table_name] = self._stand_in(asset, query.shape)
            return replace(known, batch=self._query(asset, stand_ins, is_incremental=True).shape)
        except WarehouseError as cause:
            return replace(known, failure=_not_described("incremental query", cause))

    def _gap(self, asset: Asset, unbuilt: list[Asset]) -> str | None:
        if self._warehouse is None:
            return "the warehouse cannot be reached"
        if asset.kind == "source":
            is_unreadable = asset.id in self.unreadable
            return (
                "its table cannot be read" if is_unreadable else "the warehouse has no such table"
            )
        if asset.is_python:
            return "a Python model has no query to describe"
        # A macro may hide a missing input behind a query with other columns.
        for parent in unbuilt:
            if not self._known[parent.id].query:
                return f"the columns of {parent.name}, which it reads, are unknown"
        if unbuilt and reads_rows_to_compile(self._project, asset):
            first = unbuilt[0]
            return f"its SQL may depend on the rows of {first.name}, which {self.lack(first)}"
        return None

    def _first_shape(self, asset: Asset) -> Shape:
        query = self._known[asset.id].query
        assert query is not None
        return first_rows(asset, query, self._project.dialect).shape

    def _stand_in(self, asset: Asset, shape: Shape) -> Rows:
        """An empty view with these columns, to be read in place of the asset."""
        assert self._scratch is not None
        if asset.id not in self._stand_ins:
            empty = self._scratch.warehouse.engine.stand_in(shape)
            self._stand_ins[asset.id] = self._scratch.view(empty)
        return self._stand_ins[asset.id]

    def _query(self, asset: Asset, rows: dict[TableName, Rows], *, is_incremental: bool) -> Rows:
        assert self._warehouse is not None
        stand_ins = StandIns(
            self._project.dialect, (asset.table_name[0], asset.table_name[1]), rows
        )
        # dbt's seed reader warns of each `column_types` entry that a file lacks.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            query = self._compiler.compile(asset.id, stand_ins, is_incremental=is_incremental)
        return self._warehouse.rows(as_rows(stand_ins.redirected(query)))


def _brief(cause: WarehouseError, *, masked: bool = False) -> str:
    return gist(cause, masked=masked)[:200].rstrip(".")


def _not_described(query: str, cause: WarehouseError) -> str:
    why = _brief(cause, masked=True)
    return f"A build may give other columns, as its {query} cannot be described ({why})."
