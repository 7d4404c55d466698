"""Brings one ODCS object up to its asset's proposed columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from contract_guard.contracts.dbt.reader import claims_of
from contract_guard.core.text import counted
from contract_guard.core.types import Shape
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.bounds import from_history
from contract_guard.operations.draft.columns import outline
from contract_guard.operations.draft.document import rule_keys
from contract_guard.operations.draft.drafts import soften_for_hooks
from contract_guard.operations.draft.dry_run import DryRun
from contract_guard.operations.draft.links import Links
from contract_guard.operations.draft.privacy import Privacy
from contract_guard.operations.draft.promises import add_promises
from contract_guard.operations.draft.sketch import Promise, Sketch
from contract_guard.operations.draft.source_keys import key_claims
from contract_guard.operations.draft.storing import as_declared
from contract_guard.operations.draft.update.change import Change
from contract_guard.operations.draft.update.contract_file import Table
from contract_guard.operations.draft.update.dbt_tests import DraftedRules
from contract_guard.operations.draft.update.properties import Reshaping
from contract_guard.operations.draft.update.trial import Trial
from contract_guard.warehouse.protocol import Warehouse


@dataclass
class OdcsUpdate:
    change: Change
    warehouse: Warehouse
    links: Links
    privacy: Privacy
    suggests_bounds: bool

    def update(self, targets: Sequence[tuple[Table, Asset, Shape]]) -> None:
        # A file with several objects loads again only once they all have their new columns.
        for each in [self._reshaped(*target) for target in targets]:
            table, sketch = each.table, each.sketch
            if sketch.promises:
                table.add_rules(rule_keys(sketch))
            trial = Trial(self.change, self.warehouse, table, sketch.asset)
            DraftedRules(self.change, table, sketch, self.links, trial).follow_tests()
            if table.log.edits:
                trial.settle(each.retyped)
            if self.suggests_bounds:
                self._suggest_bounds(table, sketch)

    def _suggest_bounds(self, table: Table, sketch: Sketch) -> None:
        self.privacy.classify(sketch)
        may_show = partial(self.privacy.may_show, sketch.asset)
        found = from_history(
            self.change.history, self.warehouse.read, sketch, table.now(), may_show
        )
        if found.why_none:
            table.log.left.append(found.why_none)
        elif found.rules:
            table.add_rules({path: {"quality": rules} for path, rules in found.rules.items()})
            rules, builds = counted(found.count, "warning"), counted(found.builds, "build")
            table.log.edits.append(f"Added {rules}, with bounds suggested from {builds}.")

    def _reshaped(self, table: Table, asset: Asset, shape: Shape) -> Reshaping:
        change, dialect = self.change, self.change.project.dialect
        # Of two names that differ only in case, a contract can declare one.
        first = {name.lower(): name for name, _ in reversed(shape)}
        if twins := [name for name, _ in shape if name != first[name.lower()]]:
            table.log.obstacles.append(
                f"Rename {twins[0]}, which differs from another only in case."
            )
        shape = as_declared(asset, tuple(part for part in shape if part[0] not in twins), dialect)
        name, known = change.selection.name_of(asset), change.shapes.of(asset)
        sketch = outline(asset, name, [shape], known, dialect)
        declared = {str(field.path[0]).lower() for field in table.before.fields}
        renamed = change.renames.of(asset) if declared - first.keys() else {}
        added = first.keys() - declared - {renamed[n].lower() for n in declared if n in renamed}
        if added and declared and not table.before.allows_extra_columns:
            self.privacy.classify(sketch)
            self._draft_rules(table, sketch, added)
        reshaping = Reshaping(table, sketch, renamed, change.renames.earlier(asset))
        reshaping.apply()
        return reshaping

    def _draft_rules(self, table: Table, sketch: Sketch, added: set[str]) -> None:
        """New columns get the rules that a first draft would give them."""
        asset, project, shapes = sketch.asset, self.change.project, self.change.shapes
        claims = [*claims_of(project, asset), *key_claims(project, asset, self.warehouse)]
        sketch.notes.clear()
        own = (claim for claim in claims if any(path[0].lower() in added for path in claim.paths))
        add_promises(sketch, own, self.links)
        if any(rule.id == "primaryKey" for rule in table.before.rules):
            sketch.promises = [part for each in sketch.promises for part in _beside_a_key(each)]
        soften_for_hooks(sketch, project)
        if sketch.promises or asset.kind == "seed" or _has_lengths(sketch, added):
            DryRun(sketch, shapes, self.warehouse, shapes.audited_rows(asset), shapes.rows).run()
        table.log.left += dict.fromkeys(sketch.notes)


def _beside_a_key(promise: Promise) -> Iterator[Promise]:
    """A second primary key would join the first, and so weaken it."""
    if promise.kind == "primaryKey":
        yield from (replace(promise, kind="required", paths=(path,)) for path in promise.paths)
    yield replace(promise, kind="unique") if promise.kind == "primaryKey" else promise


def _has_lengths(sketch: Sketch, names: set[str]) -> bool:
    """Whether a length may come from a `data_type`, which the rows need not keep to."""
    own = (column for column in sketch.columns if column.path[0].lower() in names)
    return any("(" in (column.declared.get("data_type") or "") for column in own)
