"""Drafts a dbt relationship or foreign key: in ODCS, or as SQL if ODCS cannot name its target."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from contract_guard.checks.merge import added_by_dbt
from contract_guard.contracts.references import find_field
from contract_guard.core.types import row_type, spelling_in
from contract_guard.manifest.documentation import documented, unquoted
from contract_guard.manifest.hooks import needs_its_build
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.selection import Selection
from contract_guard.operations.draft.shapes import Shapes
from contract_guard.operations.draft.sketch import Promise, Sketch, Target, UntranslatableError
from contract_guard.rules.model import Contract

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
"""All that ODCS 3.1 allows in `table.column`."""


class Links:
    def __init__(
        self, selection: Selection, shapes: Shapes, contracts: Mapping[str, Contract]
    ) -> None:
        """`contracts` are those that stay, or are about to be written, by asset id."""
        self._contracts = contracts
        self._selection = selection
        self._shapes = shapes

    def linked(
        self, sketch: Sketch, promise: Promise, asset: Asset, fields: Sequence[str]
    ) -> Promise:
        if len(fields) != len(promise.paths) or any(len(path) > 1 for path in promise.paths):
            raise UntranslatableError("it does not pair columns with columns")
        columns = tuple(self._column(asset, unquoted(field)) for field in fields)
        name = self._selection.name_of(asset)
        if asset.kind == "source" and self._selection.binds(asset.name, asset):
            name = asset.name
        if not self._selection.binds(name, asset):
            raise UntranslatableError("its target's name also stands for another table")
        promise = replace(promise, target=Target(asset, name, columns))
        if promise.is_blocking and (late := self._built_too_late(sketch.asset, asset)):
            remark = f"Only warns, as {late.name} may be built later, so its new rows are unknown."
            promise = replace(promise, is_blocking=False, remark=remark)
        own = [sketch.name, *(path[0] for path in promise.paths)] if len(columns) > 1 else []
        is_plain = all(map(_PLAIN.fullmatch, (name, *columns, *own)))
        if is_plain and all(self._may_refer_to(asset, column) for column in columns):
            return promise
        target = Target(asset, self._selection.name_of(asset), columns)
        return replace(promise, kind="sql", target=target, query=self._orphans(promise, target))

    def _column(self, asset: Asset, name: str) -> str:
        if shape := self._shapes.of(asset).stored:
            if row_type(shape).member(name):
                return spelling_in(shape, name)
        elif _PLAIN.fullmatch(name) or name.lower() in documented(asset):
            return name
        raise UntranslatableError(f"{asset.name} has no column {name}")

    def _may_refer_to(self, asset: Asset, column: str) -> bool:
        """A relationship cannot refer to a column that the target's contract lacks."""
        contract = self._contracts.get(asset.id)
        if contract and contract.fields and not contract.allows_extra_columns:
            return find_field(contract.fields, [column]) is not None
        return not added_by_dbt(asset, column)

    def _built_too_late(self, own: Asset, target: Asset) -> Asset | None:
        """The target, or an ancestor of it, whose new rows may be unknown when `own` is audited."""
        project = self._selection.project
        earlier = {asset.id for asset in project.upstream_first([own.id], lambda _: True)}
        for asset in project.upstream_first([target.id], lambda a: a.id not in earlier):
            is_opaque = asset.kind == "snapshot" or asset.is_python or needs_its_build(asset)
            if is_opaque and asset.id not in earlier:
                return asset
        return None

    def _orphans(self, promise: Promise, target: Target) -> str:
        name, columns = target.name, target.columns
        # A rule's query finds tables by their stored names first.
        if self._selection.names.best(name, physical=True) != [target.asset]:
            raise UntranslatableError("its target's name also stands for another table")
        name_of = self._selection.project.dialect.name_of
        own = [f"child.{name_of(path[0])}" for path in promise.paths]
        same = (f"parent.{name_of(c)} = {mine}" for c, mine in zip(columns, own, strict=True))
        return (
            "select count(*) from {object} as child\n"
            f"where {' and '.join(f'{mine} is not null' for mine in own)} and not exists (\n"
            f"  select 1 from {name_of(*name.split('.', 1))} as parent where {' and '.join(same)})"
        )
