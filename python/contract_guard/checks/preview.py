"""Proposed models as views in the scratch schema, so that their readers can be compiled on them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress

from contract_guard.checks.context import Context
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.manifest.compiler import Calls
from contract_guard.manifest.project import Asset
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch
from contract_guard.warehouse.stand_ins import StandIns


class Preview:
    """Use it on one connection, outside any transaction."""

    def __init__(self, context: Context, warehouse: Warehouse, purpose: str = "proposed") -> None:
        self._context = context
        self._warehouse = warehouse
        self._scratch = Scratch(warehouse, purpose)
        self._rows: dict[TableName, Rows] = {}

    def show(self, previews: Mapping[str, Rows]) -> None:
        """Adds those of another preview on the same connection."""
        assets = self._context.guarded.project.assets
        self._rows |= {assets[name].table_name: rows for name, rows in previews.items()}

    def clear(self) -> None:
        self._scratch.clear()

    def put(self, asset: Asset, shape: Shape, query: str | None = None) -> Rows:
        """With the query behind it where possible, since some macros look at their input's rows."""
        rows = None
        with suppress(WarehouseError):  # Its columns alone are enough to compile its readers.
            rows = self._scratch.view(as_rows(query), _key(asset)) if query else None
        if rows is None or rows.shape != shape:
            rows = self._scratch.view(self._warehouse.engine.stand_in(shape), _key(asset))
        self._rows[asset.table_name] = Rows(rows.sql, shape)
        return self._rows[asset.table_name]

    def stage(self, asset: Asset, rows: Rows) -> Rows:
        """Computes the rows, once."""
        return self._scratch.table(rows.sql, f"rows_{_key(asset)}")

    def stage_python(self, asset: Asset) -> Rows:
        with self._context.compiler.python_rows(self.compile(asset), self._stand_ins) as frame:
            return self._scratch.table(frame, f"rows_{_key(asset)}")

    def shape_of(self, query: str) -> Shape:
        return self._warehouse.shape_of(as_rows(query))

    def compile(
        self, asset: Asset, *, is_incremental: bool | None = None, calls: Calls | None = None
    ) -> str:
        """The working tree's SQL, with real names. Its introspection sees the proposed parents."""
        return self._context.compiler.compile(
            asset.id, self._stand_ins, is_incremental=is_incremental, calls=calls
        )

    def redirected(self, query: str) -> str:
        """Compiled SQL, reading the proposed parents in place of the live ones."""
        return self._stand_ins.redirected(query)

    @property
    def _stand_ins(self) -> StandIns:
        return self._context.stand_ins(self._rows)


def _key(asset: Asset) -> str:
    # Under the model's own name, it would hide that table from the live views.
    return hashlib.sha256(asset.id.encode()).hexdigest()[:12]
