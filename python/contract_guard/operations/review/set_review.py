"""The review of one change set: its values, a dry run, and the traces of a refusal."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

from contract_guard.checks.context import Compiled, Context
from contract_guard.checks.data_diff.comparison import Comparison
from contract_guard.checks.data_diff.diff import run_data_diffs
from contract_guard.checks.data_diff.findings import DataDiff
from contract_guard.checks.data_diff.results import FailedError
from contract_guard.checks.data_diff.scope import meeting
from contract_guard.checks.data_diff.watches import is_watched
from contract_guard.core.decisions import Decision, Mode, Outcome
from contract_guard.ledger.state import DeployedAsset
from contract_guard.manifest.project import Asset
from contract_guard.operations.review import stages, verdict
from contract_guard.operations.review.dry_build import Depth
from contract_guard.operations.review.dry_run import DryRun
from contract_guard.pipeline import earlier_reviews
from contract_guard.pipeline.change_sets import ChangeSet, is_built, is_declaration
from contract_guard.pipeline.declarations import Declaration
from contract_guard.pipeline.entry import Entry
from contract_guard.pipeline.runner import Runner
from contract_guard.rules.keys import ForeignKey
from contract_guard.rules.queries import DbtTest, Query
from contract_guard.warehouse.protocol import Warehouse

_T = TypeVar("_T")


class SetReview:
    def __init__(
        self,
        runner: Runner,
        warehouse: Warehouse,
        change_set: ChangeSet,
        kept: stages.Stages,
        limit: Depth = Depth.ROWS,
    ) -> None:
        self._runner = runner
        self._warehouse = warehouse
        self._set = change_set
        self._kept = kept
        self._limit = limit
        self._passed: Entry | None = None

    @property
    def _context(self) -> Context:
        return self._runner.context

    @contextmanager
    def locked(self) -> Iterator[None]:
        """This run publishes nothing that the review reads, and no other run starts a review."""
        context, change_set = self._context, self._set
        graph = context.guarded.history
        promised = (name for name in change_set.reach if is_watched(context, graph.assets[name]))
        read = graph.upstream([*change_set.ids, *promised]) & context.invocation.selected
        with ExitStack() as held:
            if len(change_set.members) > 1 or context.orchestrated:
                held.enter_context(self._warehouse.locked([f"{context.ledger.place} review"]))
            for name in sorted(read & context.pending - change_set.ids):
                held.enter_context(self._runner.lock(name))
            yield

    def refusals(self, compiled: Compiled | None, *, is_awaited: bool) -> list[Decision]:
        """Recorded already. With `is_awaited`, even a lone change cannot be left to its build."""
        if self._continue_open_review():
            return []
        try:
            entries = self._apart(lambda: self._review(compiled, is_awaited))
        finally:
            self._kept.drop(self._warehouse)
        self._runner.record(self._warehouse, *entries)
        decisions = [entry.decision for entry in entries]
        for decision in (d for d in decisions if (d.asset_id or "").startswith("source.")):
            self._runner.note_source(decision)
        if Outcome.worst(decision.outcome for decision in decisions) is Outcome.ESCALATED:
            self._runner.await_signature(self._set.ids)
        return decisions

    def go_ahead(self) -> None:
        """Deploys the members that no build will. The rest follow as dbt comes to them."""
        runner, warehouse = self._runner, self._warehouse
        for asset in self._set.members:
            if is_declaration(self._context, asset) and not self._is_deployed_meanwhile(asset):
                runner.run(warehouse, Declaration(runner, warehouse, asset))
        if self._context.orchestrated:
            runner.expect(asset.id for asset in self._set.built)
        if self._passed:
            runner.record(warehouse, self._passed)

    def compare(self, changes: Collection[str], compiled: Compiled | None) -> None:
        context, warehouse = replace(self._context, compiled=compiled), self._warehouse
        self._runner.learn(self._apart(lambda: run_data_diffs(context, warehouse, changes)))

    def _continue_open_review(self) -> bool:
        context, change_set = self._context, self._set
        if not (context.orchestrated and change_set.built) or context.invocation.is_check:
            return False
        if review := earlier_reviews.open_review(context, self._warehouse, change_set):
            self._runner.learn(review.values(context, change_set))
        return bool(review)

    def _review(self, compiled: Compiled | None, is_awaited: bool) -> list[Entry]:
        context, change_set = self._context, self._set
        suspects = self._learn_values(compiled)
        if not self._is_published_whole():
            return []
        members = {asset.id for asset in change_set.built}
        if len(change_set.members) == 1 and not suspects:
            # Its own build decides. Only what lies below it has to be known beforehand.
            below = (change_set.reach - members) & context.scope
            if not (members and (is_awaited or any(n in context.guarded.contracts for n in below))):
                return []
            with self._dry_run(()) as dry_run:
                refused = verdict.obstacles(context, change_set, dry_run.tried)
            if not any(is_awaited or each.asset_id not in members for each in refused):
                return []
        with self._dry_run(members | suspects) as dry_run:
            refused = self._refused_above() + verdict.obstacles(context, change_set, dry_run.tried)
            is_own = len(change_set.members) == 1 and {d.asset_id for d in refused} == members
            if is_own and not is_awaited and verdict.may_hide_a_breach(refused[0]):
                return []
            if refused:
                return verdict.refusals(context, change_set, dry_run.tried, refused)
            self._kept.keep(dry_run.stages)
            if context.orchestrated and members and not context.invocation.is_check:
                own = [each for each in dry_run.tried if each.asset.id in change_set.ids]
                self._passed = verdict.kept_review(context, own) if own[1:] else None
        return []

    def _learn_values(self, compiled: Compiled | None) -> set[str]:
        """Returns the models of which the data diff suspects that their build would fail."""
        context, warehouse = replace(self._context, compiled=compiled), self._warehouse
        diff = context.diff
        edited = {a.id for a in self._set.built if diff.has_new_code(a) and not diff.is_cleared(a)}
        compared = {name for group in meeting(context, edited) for name in group}
        if not compared:
            return set()
        signed = earlier_reviews.signed_review(context, warehouse, self._set)
        recorded = signed.values(context, self._set) if signed else {}
        if signed and compared & context.deployed.assets.keys() <= recorded.keys():
            self._runner.learn(recorded)
            return set()
        diffs = run_data_diffs(context, warehouse, compared)
        self._runner.learn(diffs)
        return {name for each in diffs.values() for name in _suspects(context, each)}

    def _is_published_whole(self) -> bool:
        """A sandbox publishes what it can, and so does the run that adopts a project."""
        context, members = self._context, self._set.members
        is_adopted = not any(member.id in context.deployed.assets for member in members)
        if is_adopted and not context.guarded.has_promises:
            return False
        return any(context.diff.mode(member.id) is Mode.ENFORCE for member in members)

    def _refused_above(self) -> list[Decision]:
        """What this run has refused already, so that dbt is going to skip a member."""
        context, change_set = self._context, self._set
        needed = context.guarded.history.upstream(asset.id for asset in change_set.built)
        refused = (d for d in self._runner.progress.decisions if not d.is_publishable)
        return [
            d
            for d in refused
            if d.asset_id in change_set.ids
            or (d.asset_id in needed and is_built(context.guarded.history.assets[d.asset_id]))
        ]

    @contextmanager
    def _dry_run(self, with_rows: Collection[str]) -> Iterator[DryRun]:
        dry_run = DryRun(self._runner, self._warehouse, self._set, self._kept, self._limit)
        try:
            dry_run.run(with_rows)
            yield dry_run
        finally:
            dry_run.clear()

    def _is_deployed_meanwhile(self, asset: Asset) -> bool:
        """By another run."""
        context, warehouse = self._context, self._warehouse
        if not warehouse.engine.has_concurrent_sessions:
            return False
        for row in context.ledger.latest_states(warehouse.read, asset.id):
            self._runner.catch_up(DeployedAsset.from_row(row))
        return self._context.deployed.digest(asset.id) == context.proposed.digest(asset.id)

    def _apart(self, work: Callable[[], _T]) -> _T:
        """From the model's own transaction. A check's previews are on its one connection."""
        return work() if self._context.invocation.is_check else self._warehouse.aside(work)


def _suspects(context: Context, diff: DataDiff) -> Iterator[str]:
    for result in diff.results:
        name = result.watch.asset.id
        contract = context.proposed.contracts.get(name)
        if isinstance(result.found, FailedError):
            yield diff.subject.id
        elif contract and name in context.scope and isinstance(result.found, Comparison):
            # The data diff has tried the rules that need no other table.
            is_untried = any(isinstance(r, ForeignKey | Query | DbtTest) for r in contract.rules)
            if result.breaches or (is_untried and name != diff.subject.id):
                yield name
