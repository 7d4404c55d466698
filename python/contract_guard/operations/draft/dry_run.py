"""Audits a table against its draft, and makes each rule that the rows break only warn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from contract_guard.checks import storage
from contract_guard.checks.audit import Audit
from contract_guard.core.decisions import Finding, Status
from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.columns import physical_type
from contract_guard.operations.draft.document import as_contract
from contract_guard.operations.draft.shapes import Known, Shapes
from contract_guard.operations.draft.sketch import Promise, Sketch
from contract_guard.rules.keys import ForeignKey
from contract_guard.rules.model import Contract, Rule
from contract_guard.rules.subject import Subject
from contract_guard.rules.types import rules_from_types
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse

_BROKEN = "Only warns, as the rows broke it when this was drafted."


def soften(sketch: Sketch, promise: Promise, remark: str) -> Promise:
    sketch.notes.append(f"{promise.origin[:1].upper()}{promise.origin[1:]}: {remark}")
    return replace(promise, is_blocking=False, remark=remark)


@dataclass
class DryRun:
    sketch: Sketch
    shapes: Shapes
    warehouse: Warehouse
    rows: Rows | None
    """The asset's. Without them, it only learns whether each rule can run."""
    rows_of_target: Callable[[Asset], Rows | None]
    earlier: Contract | None = None
    """The contract that the draft replaces. What it blocks stays blocked."""

    def run(self) -> None:
        sketch = self.sketch
        rows = self.rows or _no_rows(self.shapes.of(sketch.asset), self.warehouse)
        if rows is None:
            return
        self._try_types(rows)
        # One scan is enough if every rule passes.
        if self._holds(sketch.promises, rows):
            return
        kept = []
        for promise in sketch.promises:
            holds = self._holds([promise], rows)
            if holds is None:
                sketch.notes.append(f"Left to dbt: {promise.origin}, as its rule cannot run.")
            else:
                stays = holds or not promise.is_blocking or self._blocked_before(promise)
                kept.append(promise if stays else soften(sketch, promise, _BROKEN))
        sketch.promises = kept

    def _blocked_before(self, promise: Promise) -> bool:
        earlier = [rule for rule in self.earlier.rules if rule.blocking] if self.earlier else []
        return all(
            any(_linked(old).implies(_linked(new), self.sketch.dialect) for old in earlier)
            for new in as_contract(replace(self.sketch, promises=[promise])).rules
        )

    def _try_types(self, rows: Rows) -> None:
        sketch = self.sketch
        contract = as_contract(replace(sketch, promises=[]))
        tried = list(rules_from_types(contract, rows.shape, sketch.dialect))
        failed = self._failed(contract, tried, rows)
        is_seed = sketch.asset.kind == "seed"
        if is_seed and (
            digits := storage.seed_numbers(sketch.asset, rows.shape, self.warehouse.engine)
        ):
            casts = list(storage.cast_rules(contract, digits.shape, rows.shape))
            failed += self._failed(contract, casts, digits)
            tried += casts
        for column in sketch.columns:
            name = column.path[0]
            own = {rule.column for rule in tried if rule.paths[0][0] == name}
            rules = {finding.rule for finding in failed if finding.column in own}
            if "storedType" in rules:
                column.only_warns = True
                sketch.notes.append(f"The type of {name} only warns, as it rounds the seed.")
            elif rules:
                column.physical_type = (
                    physical_type(column.kind, sketch.dialect) if column.kind else None
                )
                sketch.notes.append(f"{name} holds longer text than its data_type allows.")

    def _holds(self, promises: Sequence[Promise], rows: Rows) -> bool | None:
        """None if the warehouse cannot tell."""
        targets = {p.target.name.lower(): p.target.asset for p in promises if p.target}
        found = {name: self.rows_of_target(asset) for name, asset in targets.items()}
        # A target that is not built has no rows yet for a key to be missing from.
        ready = [p for p in promises if not p.target or found[p.target.name.lower()]]
        try:
            contract = as_contract(replace(self.sketch, promises=ready))
            tables = {name: each for name, each in found.items() if each}
            return not self._failed(contract, list(map(_linked, contract.rules)), rows, tables)
        except (GuardError, WarehouseError):
            return None

    def _failed(
        self,
        contract: Contract,
        rules: Sequence[Rule],
        rows: Rows,
        targets: dict[str, Rows] | None = None,
    ) -> list[Finding]:
        tables = targets or {}
        names = {tuple(name.split(".", 1)): each.sql for name, each in tables.items()}
        subject = Subject(rows, rows, tables.__getitem__, names.get, dialect=self.warehouse.dialect)
        findings = Audit(contract, subject, self.warehouse).run(rules).findings if rules else []
        return [finding for finding in findings if finding.status is Status.FAIL]


def _no_rows(known: Known, warehouse: Warehouse) -> Rows | None:
    """An empty table with the right columns, to learn whether each rule can run."""
    return Rows(warehouse.engine.stand_in(known.stored), known.stored) if known.stored else None


def _linked(rule: Rule) -> Rule:
    """A drafted reference is always `table.column`."""
    if not isinstance(rule, ForeignKey):
        return rule
    ends = [reference.split(".") for reference in rule.references]
    return replace(rule, target_id=ends[0][0].lower(), target_paths=tuple((e[-1],) for e in ends))
