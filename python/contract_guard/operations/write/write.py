"""One direct write, from its rows to its trace, in one transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from contract_guard.checks.audit import Audit
from contract_guard.checks.regressions import worsened
from contract_guard.checks.row_resolver import RowResolver
from contract_guard.checks.rows import Inspection, Staged
from contract_guard.checks.views import ViewCheck
from contract_guard.checks.write_limits import Limits
from contract_guard.core.decisions import (
    Decision,
    Finding,
    Mode,
    Outcome,
    ProposedChange,
    Risk,
)
from contract_guard.core.errors import WarehouseError, error
from contract_guard.core.text import counted, quoted
from contract_guard.ledger import history
from contract_guard.lineage.radius import all_downstream
from contract_guard.operations.write.clauses import Clause, Target
from contract_guard.operations.write.stage import IS_WRITTEN, STAGE, Stage
from contract_guard.pipeline.assessment import Assessment
from contract_guard.pipeline.attempt import decide, decide_error
from contract_guard.pipeline.remedies import Remedy, as_json, has_remedies
from contract_guard.pipeline.runner import Run
from contract_guard.policy.approvals import WRITE, Part
from contract_guard.policy.decide import outcome_of
from contract_guard.policy.reasons import ADD_AN_APPROVER, let_through
from contract_guard.rules.model import ForeignKey
from contract_guard.sql.dml import Dml
from contract_guard.sql.parsing import UnreadableSqlError
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse

_NO_UNDO = "It cannot be rolled back: no copy is kept of the rows that a write replaces."


@dataclass(frozen=True, kw_only=True)
class WriteResult:
    decision: Decision
    is_written: bool
    """False for a refusal and for a dry run."""
    is_replay: bool = False
    """True if its idempotency key had already landed. The decision is then that earlier one."""

    @property
    def outcome(self) -> Outcome:
        return self.decision.outcome

    @property
    def passed(self) -> bool:
        """Whether it landed, or in a dry run would."""
        return self.decision.lands


@dataclass(frozen=True, kw_only=True)
class Request:
    clauses: Callable[[Target], Sequence[Clause]]
    digest: str
    action: str = "write"
    is_dry_run: bool = False
    idempotency_key: str | None = None
    statement: str | None = None
    also: Callable[[Decision], Sequence[str]] = lambda _: ()
    """Further statements for the transaction that lands it."""


class Write:
    def __init__(self, run: Run, warehouse: Warehouse, target: Target, request: Request) -> None:
        self.run = run
        self.warehouse = warehouse
        self.target = target
        self.asset = target.asset
        self.request = request
        self.contract = run.contracts[self.asset.id]
        self.stage = Stage(warehouse.read, target, self.contract)
        self._remedy: Remedy | None = None
        self._assessment = Assessment()
        self._change: ProposedChange | None = None
        self._rows_audited: int | None = None

    def perform(self) -> WriteResult:
        """Call it holding the warehouse's write lock. Whatever happens leaves a trace."""
        read, request = self.warehouse.read, self.request
        try:
            if earlier := self._earlier():
                return WriteResult(decision=earlier, is_written=False, is_replay=True)
            read("begin")
            if self.target.table.locking:
                read(self.target.table.locking)
            decision = self._decide()
            if decision.lands and not request.is_dry_run:
                self._land(decision)
                return WriteResult(decision=decision, is_written=True)
            if decision.lands:
                # The table's own constraints are part of the answer.
                for statement in self.stage.statements():
                    read(statement)
        except Exception as cause:  # noqa: BLE001 - whatever it is, it is traced and nothing lands
            decision = decide_error(self.run, self.asset, "Write", cause)
            decision = replace(
                self._labelled(decision), next_step="Mend the cause, then write again."
            )
        except BaseException:
            self._roll_back()
            raise
        self._roll_back()
        self.run.grants.waivers_used.clear()
        self.warehouse.commit_aside(self.run.entry(decision))
        return WriteResult(decision=decision, is_written=False)

    def _roll_back(self) -> None:
        with suppress(WarehouseError):  # A failed commit has ended the transaction itself.
            self.warehouse.read("rollback")

    def _earlier(self) -> Decision | None:
        ledger, read, key = self.run.ledger, self.warehouse.read, self.request.idempotency_key
        if (
            key is None
            or (trace_id := history.earlier_write(ledger, read, self.asset.id, key)) is None
        ):
            return None
        if (earlier := ledger.decision(read, trace_id)).request_digest != self.request.digest:
            cause = (
                f"The idempotency key {quoted(key)} was used for another write, "
                f"in trace {trace_id}."
            )
            raise error(cause, "Give each write a key of its own.")
        return earlier

    def _decide(self) -> Decision:
        run, asset = self.run, self.asset
        unstorable = self.stage.fill(self.request.clauses(self.target))
        findings = unstorable or self._audit()
        own = [finding for finding in findings if not finding.escalates]
        self._assessment = self._weigh(own, [finding for finding in findings if finding.escalates])
        decision = self._labelled(decide(run, asset, "Write", own, self._assessment))
        if unstorable:
            # No mode can store what the table has no room for.
            reason = decision.reason.removesuffix(f" {let_through(decision.mode)}")
            decision = replace(decision, mode=Mode.ENFORCE, enforced=True, reason=reason)
        if decision.lands:
            return decision
        return replace(decision, next_step=self._next_step(decision), rows_held=None)

    def _audit(self) -> list[Finding]:
        run, stage, asset = self.run, self.stage, self.asset
        # Before any remedy, so that these are about the rows as they were written.
        grounds = list(Limits(run, stage).grounds())
        if has_remedies(self.contract):
            self._remedy = self._new_remedy()
        if grounds or (self._remedy and run.policy.remedies.criticality):
            self._change = self._proposed()
        inspection = Inspection(run, self.warehouse, asset, self.contract, (), asset.relation)
        audited = inspection.remedied(Staged(stage.batch, stage.table), self._remedy)
        self._rows_audited = audited.rows
        if self._remedy and (self._remedy.held or self._remedy.fixed):
            if Dml.UPDATE in stage.given:
                stage.given[Dml.UPDATE] |= {name.lower() for name in self._remedy.fixed}
            stage.count()
        findings = [*audited.findings, *self._orphans(), *self._views()]
        return [*run.grants.waived(asset.id, findings), *grounds]

    def _new_remedy(self) -> Remedy:
        old = as_json(self.target.shape, self.target.old)
        obstacle = None
        if self.request.action == "release":
            obstacle = "they are in quarantine already, and stay there"
        elif not self._shares_database:
            obstacle = (
                "the table is in another database than the ledger, so no transaction covers both"
            )
        rows, stored = (
            Rows(STAGE, self.target.shape),
            f"case when guard_row is not null then {old} end",
        )
        return Remedy(
            self.run,
            self.warehouse,
            self.asset,
            self.contract,
            rows,
            stored,
            IS_WRITTEN,
            lambda _: obstacle,
        )

    def _orphans(self) -> Iterator[Finding]:
        """Rows anywhere that refer to a key which this write takes away."""
        run, stage = self.run, self.stage
        updated = stage.given.get(Dml.UPDATE, set())
        if not (stage.counts[Dml.DELETE] or updated):
            return
        for asset_id, contract in run.contracts.items():
            rules = [
                rule
                for rule in contract.rules
                if isinstance(rule, ForeignKey)
                and rule.target_id == self.asset.id
                and (
                    stage.counts[Dml.DELETE]
                    or updated & {str(p[0]).lower() for p in rule.target_paths}
                )
            ]
            referrer = run.project.assets[asset_id]
            if not rules or (shape := run.live_shape(self.warehouse, referrer)) is None:
                continue
            sides = []
            for table in (stage.table, Rows(self.asset.relation, self.target.shape)):
                rows = table if referrer is self.asset else Rows(referrer.relation, shape)
                subject = RowResolver(run, self.warehouse, self.asset, table, ()).subject(
                    rows, rows
                )
                sides.append(Audit(contract, subject, self.warehouse).run(rules).findings)
            fix = f"Keep the keys that {referrer.name} refers to, or change it first."
            yield from (replace(finding, fix=fix) for finding in worsened(*sides))

    def _views(self) -> Iterator[Finding]:
        for view in self.run.views_showing(self.asset):
            try:
                yield from ViewCheck(self.run, self.warehouse, self.asset, view, ()).judge(
                    self.stage.table, is_published=False
                )
            except UnreadableSqlError as cause:
                hint = "Have the view read the table by its name."
                raise error(
                    f"The contracted view {view.name} cannot be checked: {cause}.", hint
                ) from cause

    def _proposed(self) -> ProposedChange:
        is_masked = self.contract.has_classified_fields
        statement = (
            [self.request.statement[:2000], ""] if self.request.statement and not is_masked else []
        )
        return ProposedChange(
            asset=self.asset.name,
            asset_id=self.asset.id,
            starts_from=self.run.baseline.starts_from(self.asset.id),
            proposed=WRITE + self.stage.digest(),
            rests_on=self.request.digest,
            needs_signature=True,
            summary=self._summary(),
            diff="\n".join([*statement, Limits(self.run, self.stage).diff()]),
        )

    def _weigh(self, own: Sequence[Finding], grounds: Sequence[Finding]) -> Assessment:
        run, asset = self.run, self.asset
        if not run.mode(asset.id).publishes(outcome_of(own)):
            part = run.grants.part(asset.id)  # Which a waiver would name.
            return Assessment(
                findings=grounds, changes=(ProposedChange(asset=asset.name, **part.model_dump()),)
            )
        if not grounds or self._change is None:
            return Assessment(findings=grounds)
        impacts = all_downstream(run.project, asset, run.promise)
        grant = run.grants.approval(asset.id, (), impacts, Part.model_validate(vars(self._change)))
        return Assessment(
            findings=[replace(ground, approved_by=grant.signers) for ground in grounds],
            risk=Risk.HIGH,
            impacts=impacts,
            changes=(self._change,),
            grant=grant,
            undo=_NO_UNDO,
        )

    def _summary(self) -> str:
        counts = self.stage.counts
        parts = [
            f"{operation} {counted(counts[operation], 'row')}"
            for operation in Dml
            if counts[operation]
        ]
        held = (
            [f"hold {counted(self._remedy.held, 'row')}"]
            if self._remedy and self._remedy.held
            else []
        )
        return ", ".join([*parts, *held]) or "no row changes"

    def _labelled(self, decision: Decision) -> Decision:
        request, counts = self.request, self.stage.counts
        verb = "Release to" if request.action == "release" else "Write to"
        summary = f": {self._summary()}" if counts else ""
        return replace(
            decision,
            action="check" if request.is_dry_run else request.action,
            proposed_change=f"{verb} "
            f"{self.asset.name}{', as a dry run' * request.is_dry_run}{summary}.",
            rows_audited=self._rows_audited,
            rows_inserted=counts.get(Dml.INSERT),
            rows_updated=counts.get(Dml.UPDATE),
            rows_deleted=counts.get(Dml.DELETE),
            rows_held=self._remedy.held if self._remedy else None,
            idempotency_key=request.idempotency_key,
            request_digest=request.digest,
        )

    def _next_step(self, decision: Decision) -> str:
        if decision.outcome is Outcome.BLOCKED:
            return (
                "Mend every violation, then write again. If the contract is what should change, "
                "ask its owner."
            )
        if not self.run.policy.approvers:
            return ADD_AN_APPROVER
        return (
            f"Have an owner run `contract-guard approve {decision.trace_id[:8]} --key FILE "
            "--reason TEXT`, "
            "then send the same write again. Smaller writes count together."
        )

    @property
    def _shares_database(self) -> bool:
        return self.run.ledger.shares_database(self.asset.table_name)

    def _land(self, decision: Decision) -> None:
        trace = [
            *self.run.entry(decision, signed=self._assessment.grant.signed),
            *self.request.also(decision),
        ]
        statements = [
            *self.stage.statements(),
            *(self._remedy.statements(decision) if self._remedy else ()),
        ]
        for statement in (
            *statements,
            *(trace if self._shares_database else ()),
            f"drop table {STAGE}",
        ):
            self.warehouse.read(statement)
        if not self._shares_database:
            # A DuckDB transaction writes to one database, so the trace goes just ahead.
            self.warehouse.commit_aside(trace)
        self.warehouse.read("commit")
