"""Audits one asset's staged rows against its own contract."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from contract_guard.checks import storage
from contract_guard.checks.audit import Audit, Audited, all_rules, skipped
from contract_guard.checks.merge import Merge
from contract_guard.checks.row_resolver import RowResolver
from contract_guard.core.decisions import Finding, Status
from contract_guard.core.types import Shape
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.remedies import Remedy
from contract_guard.pipeline.runner import Run
from contract_guard.rules.check import Subject
from contract_guard.rules.compile import is_about_table
from contract_guard.rules.model import Contract, Distinct, FieldPath, ForeignKey, Rule
from contract_guard.rules.shape import check_shape
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Staged:
    batch: Rows
    table: Rows
    """What the asset will hold."""
    stored: Rows | None = None
    """The rows that the batch joins."""
    is_exact: bool = True
    """False if `table` is an estimate, and only the merge itself can tell."""

    @classmethod
    def merged(cls, merge: Merge, stage: Rows, live: Rows) -> Staged:
        batch = merge.written(stage)
        is_exact = merge.is_predictable(live.shape, batch.shape)
        return cls(batch, merge.after(live, batch), live, is_exact)


@dataclass
class Inspection:
    run: Run
    warehouse: Warehouse
    asset: Asset
    contract: Contract
    pending: Collection[str]
    live: str | None
    deferred: list[Rule] = field(default_factory=list)
    """The rules that have to wait for the merge."""

    def shape(self, shape: Shape) -> list[Finding]:
        """Of the asset's query, which lacks the columns that dbt adds to a snapshot."""
        findings = check_shape(self._without_added_columns(), shape)
        if self.run.invocation.partial == "dbt clone":
            # A pull request clones production first, and then builds its change on top.
            return [
                replace(f, blocking=False) for f in findings if not Merge(self.asset).adds(f.column)
            ]
        return findings

    def staged(self, staged: Staged, *, is_partial: bool) -> Audited:
        contract, shape = self.contract, staged.batch.shape
        findings = self.shape(shape)
        rules = all_rules(contract, shape)
        if staged.stored:
            if not any(finding.status is Status.FAIL for finding in findings):
                findings += storage.stored_shape_violations(
                    self._without_added_columns(), staged.table.shape
                )
            rules += storage.cast_rules(contract, shape, staged.table.shape)
        if is_partial:
            is_history = (
                self.asset.kind == "snapshot" and self.run.invocation.partial == "dbt clone"
            )
            unknown = [
                r for r in rules if needs_all_rows(r) or (is_history and isinstance(r, Distinct))
            ]
            why = f"{self.run.invocation.partial} builds only some of the rows"
            findings += skipped(contract, unknown, why)
            rules = [rule for rule in rules if rule not in unknown]
        if not staged.is_exact:
            self.deferred = [rule for rule in rules if self._waits_for_merge(rule)]
            # Repeats inside the batch can be told now, with every other violation.
            later = [
                r for r in self.deferred if self._reads_added(r) or not isinstance(r, Distinct)
            ]
            findings += skipped(contract, later, "only the merge itself can show it")
            rules = [rule for rule in rules if rule not in later]
        table = staged.table if staged.is_exact else staged.batch
        resolver = RowResolver(self.run, self.warehouse, self.asset, staged.table, self.pending)
        audit = Audit(contract, resolver.subject(staged.batch, table), self.warehouse, self.live)
        audited = audit.run(rules, findings)
        self.run.rely_on(self.asset, resolver.awaited)
        unseen = [
            self.run.project.assets[a].name for a, seen in resolver.awaited.items() if not seen
        ]
        findings += [_with_build_order(found, unseen) for found in audited.findings]
        return Audited([*findings, *self._conversions(staged)], audited.rows)

    def subject(self, staged: Staged) -> Subject:
        resolver = RowResolver(self.run, self.warehouse, self.asset, staged.table, self.pending)
        return resolver.subject(staged.batch, staged.table if staged.is_exact else staged.batch)

    def remedied(
        self, staged: Staged, remedy: Remedy | None, *, is_partial: bool = False
    ) -> Audited:
        audit = partial(self.staged, staged, is_partial=is_partial)
        return remedy.audit(partial(self.subject, staged), audit) if remedy else audit()

    def merged(self, batch: Rows, published: Rows) -> list[Finding]:
        """The deferred rules, on the table as the merge left it."""
        own = tuple(field for field in self.contract.fields if self._is_added(field.path))
        shape = check_shape(replace(self.contract, fields=own), published.shape)
        findings = [finding for finding in shape if finding.rule != "extraColumn"]
        if self.deferred:
            audit = self._audit(published if self.asset.kind == "snapshot" else batch, published)
            findings += audit.run(self.deferred, findings).findings
        return findings

    def whole(self, rows: Rows) -> list[Finding]:
        return self._audit(rows, rows).everything().findings

    def read_back(self, rows: Rows) -> list[Finding]:
        """The row rules alone, as a file format need not keep the types."""
        return self._audit(rows, rows).run(self.contract.rules).findings

    def row_by_row(self, rows: Rows) -> list[Finding]:
        rules = [rule for rule in all_rules(self.contract, rows.shape) if not is_about_table(rule)]
        return self._audit(rows, rows).run(rules).findings

    def _audit(self, batch: Rows, table: Rows) -> Audit:
        resolver = RowResolver(self.run, self.warehouse, self.asset, table, self.pending)
        return Audit(self.contract, resolver.subject(batch, table), self.warehouse, self.live)

    def _conversions(self, staged: Staged) -> Sequence[Finding]:
        """Casts of rows outside the batch: a seed's file, or stored rows under a new type."""
        is_seed = self.asset.kind == "seed"
        rows = storage.seed_numbers(self.asset, staged.batch.shape) if is_seed else staged.stored
        rules = (
            list(storage.cast_rules(self.contract, rows.shape, staged.table.shape)) if rows else []
        )
        return self._audit(rows, rows).run(rules).findings if rows and rules else ()

    def _without_added_columns(self) -> Contract:
        fields = (field for field in self.contract.fields if not self._is_added(field.path))
        return replace(self.contract, fields=tuple(fields))

    def _reads_added(self, rule: Rule) -> bool:
        return any(map(self._is_added, rule.paths))

    def _is_added(self, path: FieldPath) -> bool:
        return Merge(self.asset).adds(str(path[0]))

    def _waits_for_merge(self, rule: Rule) -> bool:
        if self._reads_added(rule):
            return True
        if self.asset.kind == "snapshot" and isinstance(rule, Distinct):
            return False  # History repeats a key by design: it is unique among current rows.
        refers_to_itself = isinstance(rule, ForeignKey) and rule.target_id == self.asset.id
        return is_about_table(rule) or refers_to_itself


def _with_build_order(finding: Finding, unseen: Sequence[str]) -> Finding:
    if finding.rule != "relationship" or finding.status is not Status.FAIL or not unseen:
        return finding
    order = f"-- depends_on: {{{{ ref('{unseen[0]}') }}}}"
    return replace(finding, fix=f"{finding.fix} To build {unseen[0]} first, add `{order}`.")


def needs_all_rows(rule: Rule) -> bool:
    return isinstance(rule, ForeignKey) or (is_about_table(rule) and not isinstance(rule, Distinct))
