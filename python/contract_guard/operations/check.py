"""Decides on the working tree as a build would, in scratch tables, publishing nothing."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from contract_guard.checks import relations
from contract_guard.checks.candidate import Candidate, Result
from contract_guard.checks.context import Context
from contract_guard.checks.live_views import LiveViews
from contract_guard.checks.merge import first_rows
from contract_guard.checks.preview import Preview
from contract_guard.core.decisions import Decision, Finding, Outcome, Status, outcome_of
from contract_guard.core.errors import Problem, WarehouseError, error
from contract_guard.core.types import Shape
from contract_guard.manifest import config_uses, hooks
from contract_guard.manifest.project import BUILT_KINDS, Asset
from contract_guard.operations import lifecycle
from contract_guard.operations.build.build import Build
from contract_guard.operations.source_audit import audit_unread_sources
from contract_guard.pipeline.attempt import Attempt
from contract_guard.pipeline.entry import Entry
from contract_guard.pipeline.operation import Operation
from contract_guard.pipeline.plan import Request
from contract_guard.pipeline.runner import Runner
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Missing, Warehouse


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    decisions: tuple[Decision, ...]
    """For each asset that changed, is refused, or has a contract downstream of a change."""
    notices: tuple[str, ...] = ()
    is_first_run: bool = False
    """True if nothing is deployed on this target, so that there was nothing to compare with."""
    files: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The file of each of the project's own assets, by id."""
    reads: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False, repr=False)
    """The ids of the tables that each exposure reads."""

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst(decision.outcome for decision in self.decisions)

    @property
    def passed(self) -> bool:
        """Whether all of it would be published, which a mode other than `enforce` can allow."""
        return all(decision.is_publishable for decision in self.decisions)


def check(
    project: lifecycle.ParsedProject,
    warehouse: Warehouse,
    problems: Sequence[Problem],
    *,
    changed_only: bool,
) -> CheckReport:
    with lifecycle.opening(project, warehouse) as (runner, _):
        is_first_run = not runner.context.deployed.states
        lifecycle.start(runner, warehouse, problems)
    context = runner.context
    tree, contracts = context.guarded.project, context.guarded.contracts
    selected = {
        asset.id
        for asset in map(tree.assets.get, context.invocation.selected)
        if asset and asset.kind in BUILT_KINDS and asset.is_stored and not asset.is_ledger
    }
    changed = {name for name in selected if not context.diff.change(tree.assets[name]).is_data_only}
    reached = changed.union(*map(tree.descendants, changed))
    read = [*contracts, *changed, *filter(tree.assets.__contains__, context.guarded.referrers)]
    needed = {asset.id for asset in tree.upstream_first(read, lambda _: True)}
    preview, views = Preview(context, warehouse), LiveViews(warehouse, context.diff)
    for asset in tree.upstream_first(selected, lambda _: True):
        if asset.id not in selected or (changed_only and asset.id not in reached):
            runner.skip(asset.id)
        elif asset.id in runner.context.pending:
            build = _CheckedBuild(
                runner,
                warehouse,
                asset,
                _request(context, warehouse, asset, views),
                preview,
                needs_rows=asset.id in needed,
                is_reported=asset.id in changed or (asset.id in reached and asset.id in contracts),
            )
            runner.run(warehouse, build)
    audit_unread_sources(runner, warehouse, only_changed=changed_only)
    lifecycle.finish(runner.context, warehouse)
    progress = runner.progress
    return CheckReport(
        decisions=tuple(
            d
            for d in progress.decisions
            if not d.outcome.passed or d.changes or d.asset_id not in progress.source_decisions
        ),
        notices=tuple(progress.notices),
        is_first_run=is_first_run,
        reads=context.deployed.exposure_inputs,
        files={a.id: a.location.file for a in tree.assets.values() if a.package == tree.name},
    )


def _request(context: Context, warehouse: Warehouse, asset: Asset, views: LiveViews) -> Request:
    is_in_place = context.deployed.shape(asset) and not context.diff.has_moved(asset)
    is_built = is_in_place or not isinstance(relations.describe(warehouse, asset), Missing)
    # Compiled without a batch, a microbatch model gives all of its rows.
    is_microbatch = asset.config.get("incremental_strategy") == "microbatch"
    return Request(
        materialization=asset.materialized or "",
        live_type="view" if asset.table_name in views else "table" if is_built else None,
        full_refresh=context.invocation.rebuilds(asset) or is_microbatch,
    )


class _NeedsBuildError(Exception):
    """Says why the model cannot be run outside a build."""


class _CheckedBuild(Build, Operation):
    is_dry_run = True

    def __init__(
        self,
        runner: Runner,
        warehouse: Warehouse,
        asset: Asset,
        request: Request,
        preview: Preview,
        *,
        needs_rows: bool,
        is_reported: bool,
    ) -> None:
        """`needs_rows` if a contract or a change lies at or below it."""
        super().__init__(runner, warehouse, asset, request)
        self._preview = preview
        self._needs_rows = needs_rows
        self._is_reported = is_reported
        self._staged: Candidate | None = None
        self._seconds: float | None = None

    def stage(self, attempt: Attempt) -> Candidate | None:
        asset, preview, review = self.asset, self._preview, self.change_review
        self.check_sources(attempt)
        if review and review.needs_data_diff:
            review.run_data_diff()
        self.check_start(attempt)
        try:
            if asset.is_python:
                self._staged = self.staged(attempt, self._python_rows().sql)
                return self._staged
            written, query, shape = self._compiled()
        except _NeedsBuildError as cause:
            self._skip_rows(attempt, str(cause))
            return None
        self.check_query(attempt, written, shape)
        stage = as_rows(query)
        if self._needs_rows and asset.materialized != "view":
            began = time.perf_counter()
            stage = preview.stage(asset, query).sql
            self._seconds = time.perf_counter() - began
        self._staged = self.staged(attempt, stage)
        return self._staged

    def postpone(self, attempt: Attempt) -> None:
        attempt.stop_if_refused()
        config = self.asset.config
        all_hooks = (hook for key in ("pre-hook", "post-hook") for hook in config.get(key) or ())
        has_hooks = hooks.may_change_rows(
            [hook for hook in all_hooks if not hooks.is_enforce(hook)]
        )
        names = ["its hooks"] if has_hooks else []
        names += dict.fromkeys(each.about for each in attempt.follow_ups if each.about)
        unchecked = Finding(
            asset=self.asset.name,
            rule="check",
            status=Status.NOT_EVALUATED,
            expected="",
            observed="only a build can show it",
        )
        attempt.add(
            Result(
                [
                    replace(unchecked, rule_name=n, expected=f"no breach by way of {n}")
                    for n in names
                ]
            )
        )

    def publish(self, entry: Entry) -> bool:
        """To the models below it, which then compile and run on its preview."""
        if (staged := self._staged) is None:
            return False
        after = (
            staged.table
            if self.request.adds_rows
            else first_rows(self.asset, staged.table, self.warehouse.dialect)
        )
        is_alike = after.shape == self.runner.context.deployed.shape(self.asset)
        rows = None
        # A snapshot's new rows are only an estimate, so its live ones stand in where they can.
        if not is_alike or (self._needs_rows and self.asset.kind != "snapshot"):
            rows = self._preview.put(
                self.asset, after.shape, f"select * from {after.sql} as proposed"
            )
        self.runner.add_preview(self.asset.id, rows, self._seconds)
        return False

    def is_worth_recording(self, entry: Entry) -> bool:
        decision = entry.decision
        own = [finding for finding in decision.findings if not finding.escalates]
        is_remarkable = outcome_of(own) is not Outcome.ALLOWED
        return self._is_reported or is_remarkable or not decision.is_publishable

    def _python_rows(self) -> Rows:
        try:
            return self._preview.stage_python(self.asset)
        except WarehouseError as cause:
            raise _NeedsBuildError(f"it does not run outside a build ({gist(cause)})") from cause

    def _compiled(self) -> tuple[str, str, Shape]:
        """Its SQL as a build would compile it, the same on the previews, and its columns."""
        asset = self.asset
        if not self.request.is_wrapped:
            raise _NeedsBuildError("only a build runs a custom materialization")
        if config_uses.alters_its_table(asset):
            raise _NeedsBuildError("a post-hook alters its columns")
        try:
            query = self._preview.redirected(written := self._preview.compile(asset))
            return written, query, self._preview.shape_of(query)
        except WarehouseError as cause:
            if not hooks.needs_its_build(asset):
                raise
            raise _NeedsBuildError(
                f"it needs its hooks, header or batch ({gist(cause)})"
            ) from cause

    def _skip_rows(self, attempt: Attempt, why: str) -> None:
        """Unchanged, it counts with its live rows. Changed, it is unknown, which is not safe."""
        asset, context = self.asset, attempt.context
        attempt.stop_if_refused()
        is_at_stake = asset.id in context.proposed.contracts or context.guarded.has_consumers(asset)
        if is_at_stake and context.diff.has_new_code(asset):
            raise error(f"{asset.name} cannot be checked: {why}.", "Build it in a fresh schema.")
        self.runner.say(f"{asset.name} is not evaluated: {why}.")
