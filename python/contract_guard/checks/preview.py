"""Proposed models as views in the scratch schema, so that their readers can be compiled on them."""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress

from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.manifest.compiler import Compiler
from contract_guard.manifest.project import Asset, Project
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import UnreadableSqlError, redirect
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch


class Preview:
    """Use it on one connection, outside any transaction."""

    def __init__(
        self, project: Project, warehouse: Warehouse, compiler: Compiler, purpose: str = "proposed"
    ) -> None:
        self._project = project
        self._warehouse = warehouse
        self._compiler = compiler
        self._scratch = Scratch(warehouse, purpose)
        self._relations: dict[str, str] = {}

    def put(self, asset: Asset, shape: Shape, query: str | None = None) -> Rows:
        """With the query behind it where possible, since some macros look at their input's rows."""
        rows = None
        with suppress(WarehouseError):  # Its columns alone are enough to compile its readers.
            rows = self._scratch.view(as_rows(query), _key(asset)) if query else None
        if rows is None or rows.shape != shape:
            rows = self._scratch.view(self._warehouse.engine.stand_in(shape), _key(asset))
        self._relations[asset.id] = rows.sql
        return Rows(rows.sql, shape)

    def stage(self, asset: Asset, query: str) -> Rows:
        """Computes the rows, once."""
        return self._scratch.table(as_rows(query), f"rows_{_key(asset)}")

    def as_written(self, query: str) -> str:
        """The query as a build would compile it."""
        for asset_id, proposed in self._relations.items():
            query = query.replace(proposed, self._project.assets[asset_id].relation)
        return query

    def shape_of(self, query: str) -> Shape:
        return self._warehouse.shape_of(as_rows(query))

    def compile(self, asset: Asset, *, is_incremental: bool | None = None) -> str:
        """The working tree's SQL, whose refs and introspection see the proposed parents."""
        parents = (parent.id for parent in self._project.inputs(asset))
        names = {
            p: self._scratch.names[self._relations[p]] for p in parents if p in self._relations
        }
        query = self._compiler.compile(asset.id, names, is_incremental=is_incremental)
        return self.redirected(self.as_written(query))

    def redirected(self, query: str) -> str:
        """Compiled SQL, reading the proposed parents in place of the live ones."""
        for asset_id, proposed in self._relations.items():
            asset = self._project.assets[asset_id]
            if asset.relation not in query:
                continue
            # Columns may be qualified by the table's name, which only a parser can keep in scope.
            if re.search(rf'\b{re.escape(asset.table_name[-1])}"?\s*\.', query, re.IGNORECASE):
                with suppress(UnreadableSqlError):
                    swap = {asset.table_name: proposed}
                    query = redirect(query, swap.get, self._warehouse.dialect)
            query = query.replace(asset.relation, proposed)
        return query


def _key(asset: Asset) -> str:
    # Under the model's own name, it would hide that table from the live views.
    return hashlib.sha256(asset.id.encode()).hexdigest()[:12]
