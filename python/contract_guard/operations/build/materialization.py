"""One model under `dbt build`. The macros stage and publish it, and call these steps in order."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from contract_guard.checks.candidate import Phase, Result
from contract_guard.checks.partial_builds import incomplete_input
from contract_guard.core.decisions import Decision, violations
from contract_guard.manifest import config_uses, hooks
from contract_guard.manifest.project import Asset
from contract_guard.operations.build import build_remedy
from contract_guard.operations.build.build import Build
from contract_guard.operations.build.constraints import Constraints
from contract_guard.operations.build.publication import Publication, can_clear_ahead, clear_ahead
from contract_guard.operations.build.rollback_scope import RollbackScope
from contract_guard.pipeline import backups, locks
from contract_guard.pipeline.deployment import Built
from contract_guard.pipeline.entry import Entry
from contract_guard.pipeline.plan import Publishing, Request
from contract_guard.pipeline.review import Review
from contract_guard.pipeline.runner import Runner
from contract_guard.policy import reasons
from contract_guard.warehouse.engine import DependentViews
from contract_guard.warehouse.protocol import Warehouse


class Materialization(Build):
    def __init__(
        self, runner: Runner, warehouse: Warehouse, asset: Asset, request: Request
    ) -> None:
        super().__init__(runner, warehouse, asset, request)
        self.attempt = runner.begin(warehouse, self)
        self.entry: Entry | None = None
        """The decision to publish, from when its trace is written."""
        self.dependent_views: DependentViews | None = None
        self.constraints = Constraints(runner.context, warehouse, asset)
        self._scope = RollbackScope(warehouse, asset, covers_publishing=request.can_roll_back)
        self._publication: Publication | None = None
        self._locks = ExitStack()
        self._began = time.perf_counter()

    def open(self, reviewed_stage: str | None = None) -> None:
        """`reviewed_stage` names the table with the rows that its review has computed."""
        attempt, request, warehouse = self.attempt, self.request, self.warehouse
        if reviewed_stage:
            self.reviewed_stage = reviewed_stage
            self._plan(request)
        self.check_sources(attempt)
        self._lock_in_this_run()
        if self.plan.has_concurrent_sessions:
            self._lock_among_processes()
        if request.is_wrapped and self.request.live_type:
            self.dependent_views = warehouse.engine.dependent_views(
                warehouse.execute, self.asset.relation
            )
        self.plan = replace(self.plan, has_dependent_views=self.dependent_views is not None)
        attempt.begin_transaction()
        self._began = time.perf_counter()
        self.check_start(attempt)
        if self.change_review and self.change_review.side_effects.findings:
            attempt.stop_if_refused()  # No rollback is sure to undo a pre-hook.
        if request.adds_rows and hooks.commits_a_change(self.plan.pre_hooks):
            self._scope.covers_pre_hooks = False
        if not request.is_wrapped:
            # There is no stage, so every check has to wait until the rows are in place.
            attempt.audit(self._candidate(is_exact=False))
        if self.plan.has_concurrent_sessions and hooks.may_change_rows(self.plan.pre_hooks):
            attempt.back_up_early()

    def _lock_in_this_run(self) -> None:
        """Parallel batches, parents of one view, and a review must each see the other's rows."""
        is_staged = self.plan.publishing is not Publishing.DIRECT
        if is_staged or (self.request.is_wrapped and not self.request.window):
            for asset_id in sorted({self.asset.id, *(view.id for view in self._unstaged.views)}):
                self._locks.enter_context(self.runner.lock(asset_id))

    def _lock_among_processes(self) -> None:
        runner, warehouse, asset, request = self.runner, self.warehouse, self.asset, self.request
        self._locks.enter_context(locks.for_build(runner.context, warehouse, asset))
        if locks.catch_up(runner, warehouse, asset):
            self._start_review()
        if not request.live_type and warehouse.has_table(asset.table_name):
            # Another run has created it since dbt listed the schema, so this one replaces it.
            live_type = "view" if request.materialization == "view" else "table"
            self._plan(replace(request, live_type=live_type, full_refresh=True))
            self.plan = replace(self.plan, is_overtaken=request.window is None)

    def audit(self, stage: str, *, renames: bool) -> None:
        attempt = self.attempt
        candidate = self.staged(attempt, stage)
        attempt.audit(candidate)
        has_follow_up = attempt.waits_for(Phase.PUBLISHED)
        may_show_a_breach = has_follow_up or hooks.may_change_rows(self.plan.post_hooks)
        attempt.stop_if_refused(may_wait=may_show_a_breach and self._is_sure_to_roll_back)
        target = self._stage if renames else candidate.stored
        self.constraints.prepare(
            self.request, self.plan.stage_name, target, candidate.table.shape, attempt.findings
        )
        if self.plan.post_hooks or has_follow_up:
            self._scope.note_transaction()

    @property
    def _is_sure_to_roll_back(self) -> bool:
        request = self.request
        return (
            self.plan.carries_its_trace
            and all(map(hooks.is_plain_sql, self.plan.post_hooks))
            and not (request.adds_rows and self.merge.has_own_strategy)
        )

    def begin_publishing(self, *, renames: bool) -> bool:
        """True if the live table is now out of the way."""
        context, warehouse = self.runner.context, self.warehouse
        self._publication = Publication.begin(
            context, warehouse, self.asset, self.request, self.plan
        )
        if self._publication:
            return self._publication.is_renamed
        promised = {**self.runner.progress.promised_backups, **self.attempt.backups.promised}
        backup = promised.get(self.asset.id)
        if renames and can_clear_ahead(context, warehouse, self.request):
            clear_ahead(warehouse, self.asset, backup)
            return True
        if backup:
            backups.make_copy(context.ledger, warehouse, self.asset.relation, backup)
        return False

    @property
    def is_staged(self) -> bool:
        return self.plan.publishing is Publishing.REPLACE

    def refill_seed(self, stage: str) -> bool:
        """In place, as dbt would, where replacing the table would drop views. False otherwise."""
        warehouse, live = self.warehouse, self.asset.relation
        if not self.dependent_views or warehouse.shape_of(stage) != warehouse.shape_of(live):
            return False
        self.constraints.lift()
        warehouse.execute(
            f"truncate {live}; insert into {live} select * from {stage}; drop table {stage}"
        )
        return True

    def restore_views(self) -> None:
        lost = self.dependent_views.restore() if self.dependent_views else []
        context = self.attempt.context
        # dbt is about to build the selected ones again anyway.
        rebuilt = {
            a.table_name[1:]
            for a in map(context.guarded.project.assets.get, context.pending if lost else ())
            if a
        }
        findings = [
            view.finding(self.asset.name, self.asset.location)
            for view in lost
            if (view.schema.lower(), view.name.lower()) not in rebuilt
        ]
        self.attempt.add(Result(findings))

    def audit_published(self) -> None:
        """What only the merge itself can show. Runs before the commit."""
        self._scope.is_published = True
        if self.attempt.waits_for(Phase.PUBLISHED):
            if not self.request.is_wrapped:
                self._scope.note_transaction()  # The profile may have turned them off.
            self.attempt.follow_up(Phase.PUBLISHED, self.live())

    def before_hooks(self, *, late: bool, is_table: bool) -> None:
        if hooks.may_change_rows(self.plan.late_hooks if late else self.plan.post_hooks):
            live = self.live()
            self.attempt.audit(self._candidate(batch=live, table=live), Phase.BEFORE_HOOKS)
            if late and is_table:
                self._scope.copy_rows()

    def after_hooks(self) -> None:
        if self.attempt.waits_for(Phase.AFTER_HOOKS):
            self.attempt.follow_up(Phase.AFTER_HOOKS, self.live())

    def before_commit(self) -> None:
        """Each time that dbt's materialization commits, and once more when it has ended."""
        if self._scope.is_published and self.attempt.waits_for(Phase.COMMIT):
            self.attempt.follow_up(Phase.COMMIT, self.live())

    def accept(self) -> list[str]:
        """The statements that write the trace, for the transaction that publishes the rows.

        If that transaction cannot carry the trace, it is written here, ahead of the commit.
        """
        attempt, request, context = self.attempt, self.request, self.runner.context
        if config_uses.alters_its_table(self.asset) and request.is_wrapped and request.live_type:
            self._scope.is_published = True
            if self.plan.publishing is Publishing.DIRECT and not request.is_transactional:
                self._scope.covers_publishing = False
            self._review_columns(attempt, self.live().shape)
        attempt.add(Result(self.constraints.complete(attempt.findings)))
        if request.is_wrapped and (self._shape is None or self.asset.kind == "snapshot"):
            self._shape = self.live().shape
        entry = self.entry = attempt.accept()
        self.review = Review()  # Whatever fails from here on is no longer about the change.
        statements, holding = entry.statements(context), []
        if context.ledger.shares_database(self.asset.table_name):
            holding = build_remedy.statements(
                context, entry.decision, self.asset, self._remedy, request
            )
            if self.plan.carries_its_trace:
                return statements + holding
        if not self.warehouse.engine.has_transactions:
            statements, holding = statements + holding, []
        self.warehouse.commit_aside(statements)
        return holding

    def close(self) -> None:
        with self._locks:
            if self.entry:
                self.runner.note(self.entry)
            if self.entry and self._publication:
                self._publication.finish(self.warehouse)

    def fail(self, cause: object, published: Sequence[str] = ()) -> Decision:
        """Records why it stopped, after the rollback. `published` are members of its set."""
        ledger, warehouse, attempt = self.runner.context.ledger, self.warehouse, self.attempt
        try:
            if self.entry and not ledger.holds(warehouse.read_aside, self.entry.decision.trace_id):
                self.entry = None
            if self.entry is None:
                if self._publication and self._publication.undo(warehouse):
                    self._scope.covers_publishing = True
                attempt.discard_backups()
            is_restored = self._scope.restore_rows()
            breach = self.constraints.breach_in(cause)
            refusal = attempt.failure(attempt.refusal_of([breach]) if breach else cause)
        finally:
            self.close()
        decision = refusal.decision
        if is_restored:
            decision = reasons.with_aftermath(decision, reasons.RESTORED)
        elif self.entry or self._scope.has_escaped:
            decision = reasons.escaped(decision)
        if published and not decision.is_publishable:
            decision = reasons.half_published(decision, published)
        self.runner.record(warehouse, replace(refusal, decision=decision))
        return decision

    def verb(self) -> str:
        return "Finish building" if self.entry else super().verb()

    def built(self) -> Built:
        is_clone = self.runner.context.invocation.is_clone
        return Built(
            shape=self._shape,
            query=None if is_clone else self._query,
            branch=self.branch,
            is_partial=self._partial is not None,
            is_view=self.request.materialization == "view",
            is_clone=is_clone,
            incomplete=self._incomplete(),
            has_constraints=self.constraints.are_present,
        )

    def _incomplete(self) -> str | None:
        context = self.attempt.context
        if self.request.adds_rows:
            state = context.deployed.assets.get(self.asset.id)
            return state.incomplete if state else None
        is_view = self.request.materialization == "view"
        inherited = None if is_view else incomplete_input(context, self.asset)
        return str(self._partial) if self._partial else inherited[1] if inherited else None

    def annotate(self, decision: Decision) -> Decision:
        if self.entry:  # The first trace has all that passed.
            return replace(
                decision, findings=tuple(violations(decision.findings)), rows_audited=None
            )
        if not decision.is_publishable:
            return decision
        seconds = round(time.perf_counter() - self._began, 3)
        return replace(
            decision, build_seconds=seconds, rows_held=self._remedy.held if self._remedy else None
        )

    def on_refusal(self) -> None:
        self._scope.check_transaction()
