"""Proposed models as temporary views, which only one connection sees and nothing computes."""

from __future__ import annotations

import hashlib
import re
import uuid
from contextlib import suppress

from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.dialects import ambient_dialect
from contract_guard.manifest.project import Asset, Project
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import UnreadableSqlError, redirect
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.protocol import Warehouse


class Preview:
    """Use it on one connection, outside any transaction."""

    def __init__(self, project: Project, warehouse: Warehouse, role: str = "proposed") -> None:
        self._project = project
        self._warehouse = warehouse
        # Where they are not temporary, other threads see them.
        self._role = role + uuid.uuid4().hex[:8] * (not engine().has_temporary_tables)
        self._relations: dict[str, str] = {}

    def __contains__(self, asset: Asset) -> bool:
        return asset.id in self._relations

    def put(self, asset: Asset, shape: Shape, query: str | None = None) -> Rows:
        """With the query behind it where possible, since some macros look at their input's rows."""
        # Under the model's own name it would shadow that table inside the live views.
        name, read = _name(self._role, asset), self._warehouse.read
        rows = Rows(engine().temporary(name), shape)
        self._relations[asset.id] = rows.sql
        with suppress(WarehouseError):
            if query and engine().temporary_view(read, name, as_rows(query)) == shape:
                return rows
        engine().temporary_view(read, name, engine().stand_in(shape))
        return rows

    def stage(self, asset: Asset, query: str) -> Rows:
        """Computes the rows, once."""
        name = _name(f"{self._role}_rows", asset)
        return Rows(
            engine().temporary(name),
            engine().temporary_table(self._warehouse.read, name, as_rows(query)),
        )

    def as_written(self, query: str) -> str:
        """The query as a build would compile it."""
        for asset_id, proposed in self._relations.items():
            query = query.replace(proposed, self._project.assets[asset_id].relation)
        return query

    def shape_of(self, query: str) -> Shape:
        return engine().describe(self._warehouse.read, as_rows(query))

    def compile(self, asset: Asset, *, is_incremental: bool | None = None) -> str:
        """The working tree's SQL, whose refs and introspection see the proposed parents."""
        inputs = {p.id: _name(self._role, p) for p in self._project.inputs(asset) if p in self}
        query = self._warehouse.compile(asset.id, inputs, is_incremental=is_incremental)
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
                    query = redirect(query, {asset.table_name: proposed}.get, ambient_dialect())
            query = query.replace(asset.relation, proposed)
        return query


def _name(role: str, asset: Asset) -> str:
    return f"contract_guard_scratch_{role}_{hashlib.sha256(asset.id.encode()).hexdigest()[:12]}"
