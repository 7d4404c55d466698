"""Checks a parent's new rows against the contracted views that would show them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from contract_guard.checks.audit import Audit
from contract_guard.checks.dbt_tests import superseded_test
from contract_guard.checks.regressions import worsened
from contract_guard.checks.row_resolver import RowResolver
from contract_guard.core.decisions import Finding, Mode, Status, violations
from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.runner import Run
from contract_guard.rules.model import Contract
from contract_guard.sql.parsing import UnreadableSqlError
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class ViewCheck:
    run: Run
    warehouse: Warehouse
    parent: Asset
    view: Asset
    pending: Collection[str]
    proposed: Contract | None = None
    """To be tried in place of the contract in force."""

    @property
    def _contract(self) -> Contract:
        """The view's contract, with the columns that the parent classifies masked as well."""
        contract, parent = (
            self.proposed or self.run.contracts[self.view.id],
            self.run.contracts.get(self.parent.id),
        )
        if parent is None:
            return contract
        fields = (
            replace(f, classified=f.classified or parent.is_classified(f.path))
            for f in contract.fields
        )
        return replace(contract, fields=tuple(fields))

    def judge(self, rows: Rows, *, is_published: bool) -> list[Finding]:
        """Raises `UnreadableSqlError` if the view can only be checked once they are published."""
        run, view_id = self.run, self.view.id
        findings = self._judge(rows, is_published)
        if violations(findings) and run.mode(view_id) is Mode.OBSERVE is not run.mode(
            self.parent.id
        ):
            return [replace(finding, blocking=False) for finding in findings]
        is_enforced = run.mode(view_id) is Mode.ENFORCE and not violations(findings)
        if is_enforced and (test := superseded_test(run, self.view)):
            observed = f"that is unknown until the change to its dbt test {test} has landed"
            fix = f"Restore the test, or select {self.view.name} in the same run."
            return [replace(self._verdict(Status.FAIL, observed), escalates=True, fix=fix)]
        proposed = run.baseline.contracts.get(view_id)
        awaits_signature = view_id in self.pending and proposed is not run.contracts[view_id]
        if not (awaits_signature and violations(findings)):
            return findings
        if proposed and violations(
            findings := replace(self, proposed=proposed)._judge(rows, is_published)
        ):
            return findings
        observed = "it does only under its proposed contract, which needs a signature"
        return [replace(self._verdict(Status.FAIL, observed), escalates=True)]

    def _judge(self, rows: Rows, is_published: bool) -> list[Finding]:
        shown = self.audit(rows, is_published=is_published)
        if not violations(shown):
            return self._without_breach(shown, "")
        unknown = [finding for finding in shown if finding.status is Status.NOT_EVALUATED]
        caused = worsened(shown, self._before(is_published))
        if not caused:
            already = self._verdict(Status.FAIL, "it breaks its contract already, and no further")
            return [replace(already, blocking=False), *unknown]
        ahead = RowResolver(self.run, self.warehouse, self.parent, rows, self.pending)
        try:
            later = self._audit(ahead, ahead)
        except UnreadableSqlError:
            return [*caused, *unknown]
        if violations(later) or not any(ahead.awaited.values()):
            return [*caused, *unknown]
        self.run.rely_on(self.view, ahead.awaited, is_view=True)
        awaited = ", ".join(self.run.project.assets[other].name for other in ahead.awaited)
        return self._without_breach(later, f" once this run has built {awaited}")

    def _without_breach(self, findings: Sequence[Finding], when: str) -> list[Finding]:
        """The view passes only if each of its rules did."""
        rest = [finding for finding in findings if finding.status is not Status.PASS]
        return rest or [self._verdict(Status.PASS, f"it does{when}")]

    def audit(self, rows: Rows, *, is_published: bool) -> list[Finding]:
        """The view as it is defined now, over these rows of the parent."""
        now = RowResolver(self.run, self.warehouse, self.parent, rows, ())
        ahead = RowResolver(self.run, self.warehouse, self.parent, rows, self.pending)
        try:
            return self._audit(now, ahead)
        except UnreadableSqlError:
            if not is_published:
                raise
        *place, name = self.view.table_name
        if engine().has_concurrent_sessions and name not in engine().tables_in(
            self.warehouse.read, *place
        ):
            return []  # It went with a table that this run has replaced, and shows nothing.
        live = self._live()
        return (
            Audit(self._contract, ahead.subject(live, live), self.warehouse).everything().findings
        )

    def _audit(self, of_view: RowResolver, of_others: RowResolver) -> list[Finding]:
        try:
            rows = of_view.rows_of(self.view)
        except WarehouseError as cause:
            return [self._unbound(cause)]
        subject = of_others.subject(rows, rows)
        return (
            Audit(self._contract, subject, self.warehouse, self.view.relation).everything().findings
        )

    def _before(self, is_published: bool) -> list[Finding]:
        """Nothing where this build's own lock keeps another session from the earlier rows."""
        if is_published and engine().has_concurrent_sessions:
            return []
        try:
            return self.warehouse.aside(self._as_committed)
        except (GuardError, WarehouseError):
            return []

    def _as_committed(self) -> list[Finding]:
        try:
            live = self._live()
        except WarehouseError as cause:
            return [self._unbound(cause)]
        subject = RowResolver(self.run, self.warehouse, self.view, live, ()).subject(live, live)
        return Audit(self._contract, subject, self.warehouse).everything().findings

    def _live(self) -> Rows:
        return Rows(self.view.relation, engine().describe(self.warehouse.read, self.view.relation))

    def _unbound(self, cause: WarehouseError) -> Finding:
        return replace(
            self._verdict(Status.FAIL, f"the view cannot be read: {gist(cause)}"),
            blocking=self._contract.blocking,
            fix=f"Keep what {self.view.name} reads, or mend it and select it in the same run.",
        )

    def _verdict(self, status: Status, observed: str) -> Finding:
        return view_finding(self._contract, status, observed)


def view_finding(contract: Contract, status: Status, observed: str) -> Finding:
    return Finding(
        asset=contract.asset,
        rule="view",
        status=status,
        expected=f"the view {contract.asset} keeps its contract over the new rows",
        observed=observed,
        location=contract.location,
    )
