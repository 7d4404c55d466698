"""One asset's way through the gate. The macros call these steps in order."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from contract_guard.checks.audit import skipped
from contract_guard.checks.downstream.review import Review, hides_its_shape, review
from contract_guard.checks.merge import Merge
from contract_guard.checks.partial_builds import partial_run_violations
from contract_guard.checks.post_publish import Aftermath
from contract_guard.checks.rows import Inspection, Staged
from contract_guard.core.decisions import (
    Decision,
    Finding,
    ImpactStatus,
    Outcome,
    Status,
    violations,
)
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.ledger.state import DeployedAsset
from contract_guard.manifest import config_uses, hooks
from contract_guard.manifest.project import GUARDED_MATERIALIZATIONS, Asset
from contract_guard.operations.build import build_remedy
from contract_guard.operations.build.constraints import Constraints
from contract_guard.operations.build.publication import Publication, drop_ahead
from contract_guard.operations.build.rollback_scope import Reach
from contract_guard.operations.source_audit import source_violations
from contract_guard.pipeline import locks
from contract_guard.pipeline.attempt import decide, decide_error, escaped, states_after
from contract_guard.pipeline.deployment import FULL, INCREMENTAL, Landing
from contract_guard.pipeline.hearing import Hearing
from contract_guard.pipeline.plan import Mode, Request, carries_its_trace, plan_for, proposal_of
from contract_guard.pipeline.remedies import Remedy
from contract_guard.pipeline.runner import Run
from contract_guard.policy.decide import outcome_of
from contract_guard.policy.reasons import RESTORED
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.engine import DependentViews
from contract_guard.warehouse.protocol import Warehouse


class RefusedError(Exception):
    """The build's findings hold a violation."""


class Build:
    def __init__(self, run: Run, warehouse: Warehouse, asset: Asset, request: Request) -> None:
        self.run = run
        self.warehouse = warehouse
        self.asset = asset
        self.request = request
        self.contract = run.baseline.contracts.get(asset.id)
        self.views = run.views_showing(asset)
        self.is_wrapped = request.materialization in GUARDED_MATERIALIZATIONS
        is_guarded = self.is_wrapped and bool(
            self.contract
            or self.views
            or hides_its_shape(run, asset)
            or run.baseline.has_deployed_contract(asset.id)
            or not engine().has_transactions
        )
        self.plan = plan_for(asset, request, is_guarded=is_guarded)
        self.findings: list[Finding] = []
        self.decision: Decision | None = None
        """The passing decision, from when its trace is written."""
        self._states: list[DeployedAsset] = []
        self._hearing = Hearing(run, warehouse, asset, spans_batches=self.plan.accumulates)
        self._mode = run.mode(asset.id)
        self._began = time.perf_counter()
        self._is_partial = run.invocation.partial is not None
        self._locks = ExitStack()
        self._pending: frozenset[str] = frozenset()
        self._query: str | None = None
        self._shape: Shape | None = None
        self._review: Review | None = None
        self._staged: Staged | None = None
        self._rows_audited: int | None = None
        self._remedy: Remedy | None = None
        self.constraints = Constraints(run, warehouse, asset)
        self._reach = Reach(warehouse.read, covers_publishing=request.can_roll_back)
        self._publication: Publication | None = None
        self.dependents: DependentViews | None = None

    @cached_property
    def _inspection(self) -> Inspection | None:
        if self.contract is None:
            return None
        live = self.asset.relation if self.request.live_type else None
        return Inspection(self.run, self.warehouse, self.asset, self.contract, self._pending, live)

    @cached_property
    def _merge(self) -> Merge:
        window = None if engine().microbatch_strategy else self.request.window
        return Merge(self.asset, window, self.run.project.has_own_strategy_macros)

    @cached_property
    def aftermath(self) -> Aftermath:
        return Aftermath(
            self.run,
            self.warehouse,
            self._merge,
            self.request,
            self.plan,
            self._inspection,
            self.views,
            self._pending,
        )

    @property
    def _landing(self) -> Landing:
        is_batch = self.request.adds_rows and self.asset.kind != "snapshot"
        return Landing(
            shape=self._shape,
            query=None if self.run.invocation.partial == "dbt clone" else self._query,
            branch=INCREMENTAL if is_batch else FULL,
            is_partial=self._is_partial,
            is_view=self.request.materialization == "view",
            has_constraints=self.constraints.are_present,
        )

    def open(self) -> None:
        """Everything that can be refused before a hook runs."""
        self._refuse_early(
            self._without_holds(source_violations(self.run, self.warehouse, self.asset))
        )
        if self.asset.kind != "seed" or self.run.invocation.partial == "dbt clone":
            self._protect_filled_tables()
        # Parallel batches, and parents of one view, must each see the other's rows.
        is_locked = self.plan.mode is not Mode.DIRECT or (
            self.is_wrapped and not self.request.window
        )
        locked = {self.asset.id, *(view.id for view in self.views)} if is_locked else ()
        with self._hearing.validated():
            for asset_id in sorted(locked):
                self._locks.enter_context(self.run.lock(asset_id))
        if engine().has_concurrent_sessions and not self.run.invocation.is_check:
            self._take_turn()
        if self.is_wrapped and self.request.live_type and not self.run.invocation.is_check:
            self.dependents = engine().dependent_views(self.warehouse.read, self.asset.relation)
        self._pending, self._began = self.run.pending(), time.perf_counter()
        if self.plan.mode is Mode.DIRECT and not self.asset.has_sql:
            self._answer_to_policy()
        if engine().has_concurrent_sessions and hooks.may_change_rows(self.plan.pre_hooks):
            self._hearing.keep_ahead()
        if self.request.adds_rows and hooks.commits_a_change(self.plan.pre_hooks):
            self._reach.covers_pre_hooks = False
        self.aftermath.note_stored_rows()

    def _take_turn(self) -> None:
        run, warehouse, asset = self.run, self.warehouse, self.asset
        self._locks.enter_context(locks.to_build(run, warehouse, asset))
        if locks.catch_up(run, warehouse, asset):
            self._hearing = Hearing(run, warehouse, asset, spans_batches=self.plan.accumulates)
        self.request = locks.as_it_stands(warehouse, asset, self.request)

    def _protect_filled_tables(self) -> None:
        if self._is_partial:
            is_contracted = self.contract or self.run.baseline.has_deployed_contract(self.asset.id)
            own = [self.asset] if is_contracted and self.request.live_type else []
            self._refuse_early(partial_run_violations(self.run, self.warehouse, own + self.views))

    def review(self, query: str, shape: Shape | None = None) -> None:
        """Judges the query's columns, before any row is computed."""
        self._query = query
        if self._inspection or self.run.has_consumers(self.asset):
            try:
                read = self.warehouse.read if self.is_wrapped else self.warehouse.read_aside
                shape = shape or engine().describe(read, as_rows(query))
            except WarehouseError:
                if self.is_wrapped:
                    raise
                shape = None  # A custom materialization may give its SQL a meaning of its own.
            if shape:
                self._review_consumers(shape)
                self._refuse_early(self._inspection.shape(shape) if self._inspection else [])
        # Blocked outranks escalated, so a contract's rows are still audited.
        if self.plan.mode is Mode.DIRECT or not (self._inspection or self.views):
            self._answer_to_policy()

    def _answer_to_policy(self, *, may_wait: bool = False) -> None:
        if self._stops(self._hearing.weigh(self._review, is_blocked=False)) and not may_wait:
            self._refuse()
        self._hearing.keep_previous()

    def _without_holds(self, findings: Iterable[Finding]) -> list[Finding]:
        found = list(findings)
        self._hearing.holds += [finding for finding in found if finding.escalates]
        return [finding for finding in found if not finding.escalates]

    def _stops(self, findings: Sequence[Finding]) -> bool:
        return not self._mode.publishes(outcome_of(findings))

    def _review_consumers(self, shape: Shape) -> None:
        if config_uses.alters_its_table(self.asset) and not self._reach.is_published:
            return
        if self._review is None:
            if self.request.adds_rows and not self._reach.is_published:
                shape = self._merge.shape_after(self._live().shape, shape)
            self._shape = shape
            is_clone = self.run.invocation.partial == "dbt clone"
            self._review = (
                Review()
                if is_clone
                else review(self.run, self.warehouse, self.asset, self._landing, self._pending)
            )

    def _refuse_early(self, findings: Sequence[Finding]) -> None:
        findings = self.run.grants.waived(self.asset.id, findings)
        if self._stops(findings):
            why = "the build was refused before any row was computed"
            unread = skipped(self.contract, self.contract.rules, why) if self.contract else []
            self._add([*findings, *unread])
        self._add(
            [finding for finding in findings if finding.status is Status.FAIL and finding.blocking]
        )

    def audit(self, stage: str, *, renames: bool = False) -> Rows:
        """`stage` is a relation, or a query in parentheses. Returns what the asset will hold."""
        rows = Rows(stage, engine().describe(self.warehouse.read, stage))
        if self.asset.kind == "seed" and self._is_partial and self.plan.mode is Mode.REPLACE:
            # dbt loads a seed whole under these flags, except --empty in some versions.
            self._is_partial = self.run.is_empty and not engine().has_rows(
                self.warehouse.read, stage
            )
            self._protect_filled_tables()
        staged = self._staged = (
            Staged.merged(self._merge, rows, self._live())
            if self.request.adds_rows
            else Staged(rows, rows, is_exact=self.plan.mode is not Mode.MERGE)
        )
        findings: list[Finding] = []
        if self._inspection:
            contract = self._inspection.contract
            self._remedy = build_remedy.remedy_for(
                self.run, self.warehouse, contract, self._merge, rows, staged.stored
            )
            audited = self._inspection.remedied(staged, self._remedy, is_partial=self._is_partial)
            findings, self._rows_audited = audited.findings, audited.rows
        self._review_consumers(rows.shape)
        # A view that the review found broken has nothing to audit.
        impacts = self._review.impacts if self._review else None
        broken = {i.unique_id for i in impacts or () if i.status is ImpactStatus.BROKEN}
        later = self.aftermath
        later.unchecked_views = [view for view in later.unchecked_views if view.id not in broken]
        if staged.is_exact:
            findings += later.check_views(
                staged.table, is_partial=self._is_partial, is_published=False
            )
        self._add(self._without_holds(findings))
        # Publishing may yet show a breach, which would outrank an escalation.
        self._answer_to_policy(
            may_wait=later.may_show_a_breach(staged) and later.is_sure_to_roll_back
        )
        target = rows if renames else staged.stored
        self.constraints.prepare(self.request, target, staged.table.shape, self.findings)
        if self.plan.post_hooks or later.unchecked_views or not staged.is_exact:
            self._reach.note_transaction()
        return staged.table if self.request.adds_rows else self._merge.first(staged.table)

    def begin_publishing(self, *, renames: bool) -> bool:
        """True if the live table is now out of the way."""
        self._publication = Publication.begin(
            self.run, self.warehouse, self.asset, self.request, self.plan
        )
        if self._publication:
            return self._publication.is_renamed
        return renames and drop_ahead(self.run, self.warehouse, self.asset, self.request)

    def audit_published(self) -> None:
        """What only the merge itself can show. Runs before the commit."""
        self._reach.is_published = True
        if self.views and not self.is_wrapped:
            self._reach.note_transaction()  # The profile may have turned them off.
        found = self.aftermath.published(self._staged, self.findings, is_partial=self._is_partial)
        self._add(self._without_holds(found))

    def after_hooks(self) -> None:
        self._add(self.aftermath.after_hooks())

    def _live(self) -> Rows:
        return self.aftermath.live()

    def _add(self, findings: Sequence[Finding]) -> None:
        """Later findings supersede earlier ones of the same rule. Raises on a violation."""
        findings = self.run.grants.waived(self.asset.id, findings)
        # That the rows which were left pass a rule does not undo the holding of the others.
        remedied = {finding.key for finding in self.findings if finding.remedy}
        findings = [f for f in findings if f.refuses or f.key not in remedied]
        superseded = {finding.key for finding in findings}
        self.findings = [*(f for f in self.findings if f.key not in superseded), *findings]
        if self._stops(findings):
            self._hearing.weigh(self._review, is_blocked=True)
            self._refuse()

    def _refuse(self) -> None:
        self._reach.check_transaction()
        raise RefusedError

    def decide(self, further: Sequence[Finding] = ()) -> Decision:
        assessment, findings = self._hearing.assessment, [*self.findings, *further]
        # Refused rows hold up everything downstream, whichever columns it reads.
        if outcome_of(findings) is Outcome.BLOCKED and not assessment.is_reshaped:
            assessment = replace(assessment, impacts=None)
        decision = decide(self.run, self.asset, self._proposal, findings, assessment)
        return replace(decision, rows_audited=self._rows_audited)

    def accept(self) -> list[str]:
        """The statements that write the trace, for the transaction that publishes the rows.

        Empty if that transaction cannot carry them: then the trace is written here, ahead of it.
        """
        if config_uses.alters_its_table(self.asset) and self.is_wrapped and self.request.live_type:
            self._reach.is_published = True
            self._reach.covers_publishing &= (
                self.plan.mode is not Mode.DIRECT or self.request.is_transactional
            )
            self._review_consumers(self._live().shape)
        self._answer_to_policy()
        self.findings += [*self.constraints.complete(self._live, self.findings)]
        if self.is_wrapped and (self._shape is None or self.asset.kind == "snapshot"):
            self._shape = self._live().shape
        hearing, seconds = self._hearing, time.perf_counter() - self._began
        held = self._remedy.held if self._remedy else None
        self.decision = replace(self.decide(), build_seconds=round(seconds, 3), rows_held=held)
        self._states = states_after(
            self.run, self.asset, self.decision, hearing.completed(self._landing)
        )
        signed = hearing.assessment.grant.signed
        statements = self.run.entry(self.decision, self._states, signed, hearing.kept)
        holding = []
        if self.run.ledger.shares_database(self.asset.table_name):
            holding = build_remedy.statements(
                self.run, self.decision, self.asset, self._remedy, self.request
            )
            if carries_its_trace(self.request, self.plan):
                return statements + holding
        if not engine().has_transactions:
            statements, holding = statements + holding, []
        self.warehouse.commit_aside(statements)
        return holding

    def close(self) -> None:
        if self.decision:
            self.run.note(self.decision, self._states)
        if self.decision and self._publication:
            self._publication.finish(self.warehouse)
        self._locks.close()

    def rehearsed(self) -> None:
        """Ends a check's build that passed. What it counts on holds for the rest of the check."""
        self._answer_to_policy()
        self.run.baseline.count_on(self.asset.name, self._hearing.assessment.counts_on)
        self.close()

    def fail(self, cause: object) -> Decision:
        """Records why the build stopped. The caller has rolled back."""
        if self.decision and not self.run.ledger.holds(
            self.warehouse.read_aside, self.decision.trace_id
        ):
            self.decision = None
        try:
            if self.decision is None:
                if self._publication and self._publication.undo(self.warehouse):
                    self._reach.covers_publishing = True
                self._hearing.discard_copies()
            refusal = self._refusal(cause, self.aftermath.restore())
        finally:
            self.close()
        self.run.record(self.warehouse, refusal)
        return refusal

    def _refusal(self, cause: object, is_restored: bool) -> Decision:
        is_after_trace = self.decision is not None
        proposal = "Finish building" if is_after_trace else self._proposal
        if breach := self.constraints.breach_in(cause):
            self.findings.append(breach)
        if not (breach or isinstance(cause, RefusedError)):
            refusal = decide_error(self.run, self.asset, proposal, cause)
        elif is_after_trace:
            refusal = decide(self.run, self.asset, proposal, violations(self.findings))
        else:
            refusal = self.decide()
        if is_restored:
            return replace(refusal, reason=f"{refusal.reason} {RESTORED}")
        return escaped(refusal) if is_after_trace or self._reach.has_escaped else refusal

    @property
    def _proposal(self) -> str:
        partial = self.run.invocation.partial if self._is_partial else None
        return proposal_of(self.request, self.plan, partial)
