"""Learns the columns that the proposed model will have, by way of `draft`."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace

from contract_guard.checks.context import Context
from contract_guard.core.errors import error
from contract_guard.core.types import Shape
from contract_guard.manifest import config_uses, hooks
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.columns import outline
from contract_guard.operations.draft.document import document
from contract_guard.operations.draft.privacy import Privacy
from contract_guard.operations.draft.selection import Selection
from contract_guard.operations.draft.shapes import Known, Shapes
from contract_guard.operations.draft.storing import Storing
from contract_guard.operations.migrate.edits import UNCHANGED
from contract_guard.operations.migrate.entries import Entry
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Proposal:
    shape: Shape
    properties: list[Entry]
    """In ODCS, one for each column, with types and no rules."""


def proposal_of(
    context: Context, warehouse: Warehouse, selection: Selection, asset: Asset
) -> Proposal | None:
    """None if only a build can show its columns."""
    if config_uses.alters_its_table(asset):
        return None
    project, is_edited = context.proposed.project, context.diff.has_new_code
    shapes = Shapes(project, warehouse, context.compiler, is_edited, Storing())
    with closing(shapes):
        known = shapes.of(asset)
        if known.query:
            return _drafted(selection, shapes, asset, known.query)
    if asset.is_python or hooks.needs_its_build(asset):
        return None
    raise error(f"{asset.name} does not run as proposed: {known.gap}.", f"Fix it. {UNCHANGED}")


def _drafted(selection: Selection, shapes: Shapes, asset: Asset, shape: Shape) -> Proposal:
    # The types in its YAML may be the old ones.
    bare = replace(asset, node={**asset.node, "columns": {}})
    sketch = outline(bare, asset.name, [shape], Known(query=shape), selection.project.dialect)
    sketch.asset = asset
    Privacy(selection, shapes).classify(sketch)
    return Proposal(shape, document(sketch)["schema"][0].get("properties", []))
