"""Shows from the SQL alone that changes keep every promised value, whatever the rows are."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from contract_guard.checks.context import Context
from contract_guard.checks.data_diff import opacity
from contract_guard.checks.data_diff.meanings import Meanings, names_in
from contract_guard.checks.data_diff.scope import Scope, inputs_of
from contract_guard.checks.data_diff.watches import is_watched, watch_on
from contract_guard.checks.revision import Revision
from contract_guard.core.errors import WarehouseError
from contract_guard.manifest import hooks
from contract_guard.manifest.code import PLACE
from contract_guard.manifest.project import Asset
from contract_guard.policy.facts import PROVEN, SAME_STATEMENTS
from contract_guard.sql.proof import Meaning
from contract_guard.warehouse.protocol import Warehouse

_RECOMPUTED = ("table", "view")


@dataclass
class Proof:
    context: Context
    warehouse: Warehouse
    changes: Collection[str]
    scope: Scope
    steps: dict[str, str] = field(default_factory=dict)
    """For each change that holds as far as its own model, the step that shows it."""
    altered: set[str] = field(default_factory=set)
    """The models in which a column is lost, or may get other values."""
    adds_work: bool = False
    """Whether a query computes something that it did not before, and so may be slower."""
    _differing: set[str] = field(default_factory=set)
    _on_other_inputs: set[str] = field(default_factory=set)
    _unproven: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._meanings = Meanings(self.context, self.warehouse)
        self._has_cleared = any(map(self.context.diff.is_cleared, self.scope.order))

    def holds(self) -> bool:
        """False shows nothing: the rows then have to tell."""
        for asset in self.scope.order:
            inputs = inputs_of(self.context, asset, with_proposed=asset.id in self.changes)
            try:
                is_proven = not inputs & self._unproven and self._keeps_promises(asset, inputs)
            except WarehouseError:
                is_proven = False
            if not is_proven:
                self._unproven.add(asset.id)
        return not self._unproven

    @property
    def idle(self) -> set[str]:
        """The changes after which their model gives just what it gave, whatever the rest do."""
        return self.steps.keys() - self._differing - self._unproven - self._on_other_inputs

    def _keeps_promises(self, asset: Asset, inputs: set[str]) -> bool:
        context, is_changed = self.context, asset.id in self.changes
        has_other_inputs = bool(inputs & self._differing)
        if not (is_changed or has_other_inputs):
            return True
        revision = self.scope.revision(context, self.warehouse, asset, is_changed)
        if revision.is_new or opacity.of_change(revision) or not self._is_stored_alike(revision):
            return False
        if is_changed and opacity.newly_hidden(
            revision, *(r.query for r in revision.rendered(False))
        ):
            return False
        is_same = not has_other_inputs and revision.has_same_queries()
        if is_changed:
            self.steps[asset.id] = SAME_STATEMENTS if is_same else PROVEN
        if has_other_inputs:
            self._on_other_inputs.add(asset.id)
        if is_same:
            return True
        if not self._can_be_read(revision, has_other_inputs):
            return False
        rendered = map(revision.rendered, revision.branches)
        branches = [self._meanings.of(old.query, new.query) for old, new in rendered]
        known = [pair for pair in branches if pair]
        return len(known) == len(branches) and self._follow(revision, known)

    def _is_stored_alike(self, revision: Revision) -> bool:
        old, new, parts = revision.old, revision.new, revision.parts
        if new.asset.kind == "seed":
            return not {"content", "config"} & {*parts}
        kinds = {old.asset.materialized, new.asset.materialized}
        return (len(kinds) == 1 or kinds <= {*_RECOMPUTED}) and PLACE not in parts

    def _can_be_read(self, revision: Revision, has_other_inputs: bool) -> bool:
        """Templates and hooks that look at a table would see the live one, not the proposed."""
        if revision.old.asset.is_python or revision.new.asset.is_python:
            return False
        # The live columns of a model whose cleared change is still to be built are out of date.
        if self._has_cleared:
            return False
        calls = (r.calls for each in revision.branches for r in revision.rendered(each))
        looks = hooks.altering(revision.asset) or any(c.has_asked or c.writes for c in calls)
        return not (has_other_inputs and looks)

    def _follow(self, revision: Revision, branches: Sequence[tuple[Meaning, Meaning]]) -> bool:
        asset, (old, new) = revision.asset, branches[0]
        self.adds_work |= revision.is_changed and any(
            {value for _, value in now.columns} - {value for _, value in was.columns}
            for was, now in branches
        )
        is_kept = all(now.keeps(was) for was, now in branches)
        if is_kept and all(was == now for was, now in branches):
            return True
        self._differing.add(asset.id)
        if not is_kept:
            self.altered.add(asset.id)
        if not self._holds_its_query(revision):
            # What it stores is more than its query, so readers may rely on its columns alone.
            was, now = names_in(old), names_in(new)
            self._meanings.stored(asset.table_name, was, now)
            is_longer = asset.kind != "snapshot" and "*" not in now and now[: len(was)] == was
            return is_kept and is_longer and not opacity.of_differing_rows(asset)
        self._meanings.tables[asset.table_name] = old, new
        if is_kept or not is_watched(self.context, asset):
            return True
        watch, (was, now) = watch_on(self.context, asset), map(names_in, (old, new))
        is_open = "*" in was or "*" in now
        names = watch.columns and watch.columns - {""} if is_open else watch.among({*was} & {*now})
        return new.keeps(old, names)

    def _holds_its_query(self, revision: Revision) -> bool:
        asset, project = revision.asset, self.context.guarded.project
        return (
            revision.new.asset.materialized in _RECOMPUTED
            and not (hooks.altering(asset) or asset.has_enforced_contract)
            and not project.publishing_macros(asset)
        )
