"""A build's dealings with the policy, from its first step to its trace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from contract_guard.checks.downstream.review import Review
from contract_guard.core.decisions import Finding
from contract_guard.ledger.tables import Record
from contract_guard.manifest.project import Asset
from contract_guard.pipeline import backups
from contract_guard.pipeline.assessment import Assessment
from contract_guard.pipeline.deployment import Landing
from contract_guard.pipeline.review import Case
from contract_guard.pipeline.runner import Run
from contract_guard.warehouse.protocol import Warehouse


class Hearing:
    def __init__(
        self, run: Run, warehouse: Warehouse, asset: Asset, *, spans_batches: bool
    ) -> None:
        self._run = run
        self._warehouse = warehouse
        self._is_clone = run.invocation.partial == "dbt clone"
        case = Case(run, warehouse, asset)
        self._case: Case = run.cases.setdefault(asset.id, case) if spans_batches else case
        self._weighed: object = None
        self.holds: list[Finding] = []
        """Grounds that lie with a source that it reads, or a view that shows it."""
        self.assessment = Assessment()
        self.kept: list[Record] = []

    @contextmanager
    def validated(self) -> Iterator[None]:
        """Lock the asset inside this, so that the next validation waits for it to land."""
        if self._is_clone or not self._case.needs_validation:
            yield
            return
        with self._run.validating:
            self._case.validate()
            yield

    def weigh(self, review: Review | None, *, is_blocked: bool) -> Sequence[Finding]:
        """Weighs it again only if there is more to go on."""
        known = (review is None, len(self.holds), is_blocked)
        if known != self._weighed and not self._is_clone:
            self._weighed = known
            self.assessment = self._case.weigh(review, self.holds, is_blocked=is_blocked)
        return self.assessment.findings

    def keep_previous(self) -> None:
        self.kept = self.kept or backups.keep(self._run, self._warehouse, self.assessment)

    def keep_ahead(self) -> None:
        """Before a pre-hook, such as a truncate, can lock the table against being copied."""
        if not self._case.change.is_data_only and self._run.grants.approval(self._case.asset.id):
            self.weigh(None, is_blocked=False)
            self.keep_previous()

    def discard_copies(self) -> None:
        backups.discard(self._run.ledger, self._warehouse, (r.get("copy") for r in self.kept))

    def completed(self, landing: Landing) -> Landing:
        return replace(
            landing,
            is_clone=self._is_clone,
            spends_approval=bool(self.assessment.grant),
            counts_on=self.assessment.counts_on,
            may_break=self.assessment.may_break,
        )
