"""Learns the columns that the proposed model will have, by way of `draft`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from contract_guard.checks.context import Context
from contract_guard.core.errors import WarehouseError, error
from contract_guard.core.types import Shape
from contract_guard.manifest import config_uses, hooks
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.columns import outline
from contract_guard.operations.draft.document import document
from contract_guard.operations.draft.privacy import Privacy
from contract_guard.operations.draft.selection import Selection
from contract_guard.operations.draft.shapes import Known, Shapes
from contract_guard.operations.migrate.edits import UNCHANGED
from contract_guard.operations.migrate.entries import Entry
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Proposal:
    shape: Shape
    properties: list[Entry]
    """In ODCS, one for each column, with types and no rules."""


class _ProposedShapes(Shapes):
    """Describes the queries of edited models, whose live tables have the old columns."""

    def __init__(self, context: Context, warehouse: Warehouse, edited: Collection[str]) -> None:
        super().__init__(context.proposed.project, warehouse, context.compiler)
        self._edited = edited

    def table(self, asset: Asset) -> Rows | None:
        return None if asset.id in self._edited else super().table(asset)


def proposal_of(
    context: Context, warehouse: Warehouse, selection: Selection, asset: Asset
) -> Proposal | None:
    """None if only a build can show its columns."""
    project = context.proposed.project
    edited: set[str] = set()
    for each in project.upstream_first([asset.id], lambda _: True):
        if not each.is_python and (context.diff.has_new_code(each) or edited & {*each.parents}):
            edited.add(each.id)
    if config_uses.alters_its_table(asset):
        return None
    known = Known()
    # A template that reads its parents' rows compiles only against the live ones.
    for hidden in ({*edited, asset.id}, {asset.id}):
        shapes = _ProposedShapes(context, warehouse, hidden)
        try:
            known = shapes.of(asset)
            if rows := (_python_rows(context, warehouse, asset) or known.query):
                return _drafted(selection, shapes, asset, rows)
        finally:
            shapes.close()
    if asset.is_python or hooks.needs_its_build(asset):
        return None
    raise error(f"{asset.name} does not run as proposed: {known.gap}.", f"Fix it. {UNCHANGED}")


def _python_rows(context: Context, warehouse: Warehouse, asset: Asset) -> Rows | None:
    if not asset.is_python:
        return None
    live, compiler = context.stand_ins(), context.compiler
    try:
        with compiler.python_rows(compiler.compile(asset.id, live), live) as frame:
            return warehouse.rows(frame)
    except WarehouseError:
        return None  # The user is told that the contract was not fitted.


def _drafted(selection: Selection, shapes: Shapes, asset: Asset, rows: Rows) -> Proposal:
    # The types in its YAML may be the old ones.
    bare = replace(asset, node={**asset.node, "columns": {}})
    sketch = outline(bare, asset.name, Known(query=rows), selection.project.dialect)
    sketch.asset = asset
    Privacy(selection, shapes).classify(sketch)
    return Proposal(rows.shape, document(sketch)["schema"][0].get("properties", []))
