"""Decides on the working tree as a build would, in scratch tables, publishing nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from contract_guard.checks.candidate import Candidate, Result
from contract_guard.checks.live_views import LiveViews
from contract_guard.checks.preview import Preview
from contract_guard.core.decisions import Decision, Finding, Outcome, Status, outcome_of
from contract_guard.core.errors import Problem, error
from contract_guard.manifest import hooks
from contract_guard.operations import lifecycle
from contract_guard.operations.review.dry_build import Depth, DryBuild, NeedsBuildError, request_for
from contract_guard.operations.review.stages import Stage
from contract_guard.operations.source_audit import audit_unread_sources
from contract_guard.pipeline.attempt import Attempt
from contract_guard.pipeline.change_sets import changed_among, is_built
from contract_guard.pipeline.entry import Entry
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse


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
    links: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """By trace id, the review page of each refusal that the ledger has."""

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
        reviews = lifecycle.start(runner, warehouse, problems)
    context = runner.context
    tree, contracts = context.guarded.project, context.guarded.contracts
    own = filter(None, map(tree.assets.get, context.invocation.selected))
    selected = {asset.id for asset in own if is_built(asset)}
    changed = changed_among(context, selected)
    reached = tree.downstream(changed)
    read = [*contracts, *changed, *filter(tree.assets.__contains__, context.guarded.referrers)]
    needed = tree.upstream(read)
    preview, views = Preview(context, warehouse), LiveViews(warehouse, context.diff)
    runner.skip(selected - reached if changed_only else ())
    for asset in context.guarded.graph.upstream_first(selected, lambda _: True):
        if asset.id in selected and asset.id in runner.context.pending:
            reviews.before(warehouse, asset)
        if asset.id in selected and asset.id in runner.context.pending:
            request = request_for(runner.context, warehouse, asset, views)
            build = _CheckedBuild(runner, warehouse, asset, request, preview)
            build.needs_rows = asset.id in needed
            build.is_reported = asset.id in changed or (
                asset.id in reached and asset.id in contracts
            )
            build.reviewed = reviews.stages.take(asset)
            runner.run(warehouse, build)
    reviews.finish(warehouse)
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
        links={
            d.trace_id: link
            for d in progress.decisions
            if not (d.is_publishable or context.invocation.is_read_only)
            and (link := context.policy.link_to(d.trace_id))
        },
        files={a.id: a.location.file for a in tree.assets.values() if a.package == tree.name},
    )


class _CheckedBuild(DryBuild):
    needs_rows = False
    """Whether a contract or a change lies at or below it."""
    is_reported = False
    reviewed: Stage | None = None
    """The rows that the review of its change set has computed."""

    def stage(self, attempt: Attempt) -> Candidate | None:
        try:
            return self.run_to(attempt, Depth.ROWS)
        except NeedsBuildError as cause:
            self._skip_rows(attempt, str(cause))
            return None

    def computed(self, rows: Rows) -> Rows:
        if self.reviewed and self.reviewed.query == self.query:
            return self.reviewed.rows
        return super().computed(rows) if self.needs_rows else rows

    def postpone(self, attempt: Attempt) -> None:
        self.looks_past_escalations = False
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
        self.hand_down(with_rows=self.needs_rows)
        return False

    def is_worth_recording(self, entry: Entry) -> bool:
        decision = entry.decision
        own = [finding for finding in decision.findings if not finding.escalates]
        is_remarkable = outcome_of(own) is not Outcome.ALLOWED
        return self.is_reported or is_remarkable or not decision.is_publishable

    def _skip_rows(self, attempt: Attempt, why: str) -> None:
        """Unchanged, it counts with its live rows. Changed, it is unknown, which is not safe."""
        asset, context = self.asset, attempt.context
        self.looks_past_escalations = False
        attempt.stop_if_refused()
        is_at_stake = asset.id in context.proposed.contracts or context.guarded.has_consumers(asset)
        if is_at_stake and context.diff.has_new_code(asset):
            raise error(f"{asset.name} cannot be checked: {why}.", "Build it in a fresh schema.")
        self.runner.say(f"{asset.name} is not evaluated: {why}.")
