"""Learns the columns that an asset has, and those that its next builds will have."""

from __future__ import annotations

import uuid
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

from contract_guard.checks.merge import Merge
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.manifest.config_uses import reads_rows_to_compile
from contract_guard.manifest.project import Asset, Project
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Known:
    table: Rows | None = None
    query: Rows | None = None
    batch: Shape | None = None
    """Of an incremental model's later builds."""
    has_inputs: bool = False
    """Whether the query reads real tables, and no empty stand-in."""
    gap: str | None = None
    """Why the query's columns are unknown."""

    def shapes(self, asset: Asset) -> list[Shape]:
        """Each that a contract has to admit. A snapshot's own columns need no declaring."""
        found = (self.table and self.table.shape, self.query and self.query.shape, self.batch)
        adds = Merge(asset).adds
        return [tuple(part for part in shape if not adds(part[0])) for shape in found if shape]

    def rows(self, asset: Asset) -> Rows | None:
        """Those that a build would audit, where they can be had without computing a model."""
        query = self.query if self.has_inputs else None
        if asset.kind == "snapshot":
            return query  # Its table also holds history.
        return self.table or (query if asset.kind == "seed" else None)


class Shapes:
    def __init__(self, project: Project, warehouse: Warehouse | None) -> None:
        self._project = project
        self._warehouse = warehouse
        self._known: dict[str, Known] = {}
        self._tables: dict[str, Rows | None] = {}
        self._stand_ins: dict[str, str] = {}

    def of(self, asset: Asset) -> Known:
        def is_needed(parent: Asset) -> bool:
            return parent.id not in self._known and self.table(parent) is None

        for each in self._project.upstream_first([asset.id], is_needed):
            if each.id not in self._known and each.is_stored:
                self._known[each.id] = self._learn(each)
        return self._known[asset.id]

    def table(self, asset: Asset) -> Rows | None:
        if asset.id not in self._tables:
            self._tables[asset.id] = None
            if self._warehouse and asset.is_stored:
                with suppress(WarehouseError):  # It is not built yet.
                    shape = engine().describe(self._warehouse.read, asset.relation)
                    self._tables[asset.id] = Rows(asset.relation, shape)
        return self._tables[asset.id]

    def close(self) -> None:
        """On some engines a temporary view outlives its session."""
        for name in self._stand_ins.values() if self._warehouse else ():
            with suppress(WarehouseError):
                self._connected.read(engine().dropping("view", engine().temporary(name)))

    @property
    def _connected(self) -> Warehouse:
        assert self._warehouse is not None
        return self._warehouse

    def _learn(self, asset: Asset) -> Known:
        known = Known(self.table(asset))
        unbuilt = [p for p in self._project.inputs(asset) if p.is_stored and not self.table(p)]
        if gap := self._gap(asset, unbuilt):
            return replace(known, gap=gap)
        try:
            stand_ins = {p.id: self._stand_in(p, self._first_shape(p)) for p in unbuilt}
            query = self._query(asset, stand_ins, is_incremental=False)
        except WarehouseError as cause:
            why = gist(cause)[:200].rstrip(".")
            return replace(known, gap=f"its query cannot be described ({why})")
        known = replace(known, query=query, has_inputs=not unbuilt)
        if asset.materialized == "incremental":
            with suppress(WarehouseError):
                if not known.table:
                    stand_ins[asset.id] = self._stand_in(asset, query.shape)
                batch = self._query(asset, stand_ins, is_incremental=True)
                known = replace(known, batch=batch.shape)
        return known

    def _gap(self, asset: Asset, unbuilt: list[Asset]) -> str | None:
        if self._warehouse is None:
            return "the warehouse cannot be reached"
        if asset.kind == "source":
            return "the warehouse has no such table"
        if asset.is_python:
            return "a Python model has no query to describe"
        # A macro may hide a missing input behind a query with other columns.
        for parent in unbuilt:
            if not self._known[parent.id].query:
                return f"the columns of {parent.name}, which it reads, are unknown"
        if unbuilt and reads_rows_to_compile(self._project, asset):
            return f"its SQL may depend on the rows of {unbuilt[0].name}, which is not built"
        return None

    def _first_shape(self, asset: Asset) -> Shape:
        query = self._known[asset.id].query
        assert query is not None
        return Merge(asset).first(query).shape

    def _stand_in(self, asset: Asset, shape: Shape) -> str:
        if asset.id not in self._stand_ins:
            name = f"contract_guard_draft_{uuid.uuid4().hex[:12]}"
            engine().create_temporary(self._connected.read, "view", name, engine().stand_in(shape))
            self._stand_ins[asset.id] = name
        return self._stand_ins[asset.id]

    def _query(self, asset: Asset, stand_ins: dict[str, str], *, is_incremental: bool) -> Rows:
        # dbt's seed reader warns of each `column_types` entry that a file lacks.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            query = self._connected.compile(asset.id, stand_ins, is_incremental=is_incremental)
        return Rows(as_rows(query), engine().describe(self._connected.read, as_rows(query)))
