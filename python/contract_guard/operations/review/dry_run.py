"""Builds a change set in scratch tables, to learn every member's decision before any is published.

A refusal here stops the real build. So a model is run only as far as the result is sure to be the
build's own, and the rest is left to that build.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from contract_guard.checks.candidate import Candidate
from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.row_estimate import beyond_limit
from contract_guard.checks.live_views import LiveViews
from contract_guard.checks.preview import Preview
from contract_guard.checks.profiles.memory import DriftMemory
from contract_guard.core.decisions import Outcome
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.manifest import config_uses, hooks
from contract_guard.manifest.project import BUILT_KINDS, Asset
from contract_guard.operations.review import stages
from contract_guard.operations.review.dry_build import Depth, DryBuild, NeedsBuildError, request_for
from contract_guard.operations.review.stages import Stage, Stages
from contract_guard.operations.source_audit import SourceAudit, audit_source
from contract_guard.pipeline.attempt import Attempt
from contract_guard.pipeline.change_review import ChangeReview
from contract_guard.pipeline.change_sets import ChangeSet, is_built, is_declaration
from contract_guard.pipeline.declarations import Declaration
from contract_guard.pipeline.entry import Entry
from contract_guard.pipeline.operation import Operation
from contract_guard.pipeline.runner import Runner
from contract_guard.rules.keys import ForeignKey
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Tried:
    asset: Asset
    entry: Entry
    attempt: Attempt
    review: ChangeReview


class DryRun:
    """Use it on one connection, outside any transaction."""

    def __init__(
        self,
        runner: Runner,
        warehouse: Warehouse,
        change_set: ChangeSet,
        kept: Stages,
        limit: Depth = Depth.ROWS,
    ) -> None:
        """`limit` is how far any result can be trusted in this run."""
        self.tried: list[Tried] = []
        self.stages: dict[str, Stage] = {}
        self._real = runner
        self._warehouse = warehouse
        self._set = change_set
        self._kept = kept
        self._limit = min(limit, Depth.COLUMNS) if runner.context.invocation.partial else limit
        self._runner = Runner(_as_if_approved(runner.context, change_set))
        self._runner.learn(runner.progress.values)
        self._runner.progress.held = runner.progress.held
        self._preview = Preview(self._runner.context, warehouse, "reviewed")
        self._preview.show(runner.context.previews)
        self._exact: dict[str, Depth] = {}
        """How much of each model's preview is what its build would give."""
        self._computed_from: dict[str, set[str]] = {}

    def run(self, with_rows: Collection[str]) -> None:
        """Computes those models. Of the contracted ones below them it checks only the columns."""
        context = self._runner.context
        graph, pending = context.guarded.history, context.pending
        contracted = [
            name for name in self._set.reach & pending if name in context.guarded.contracts
        ]
        order = graph.upstream_first([*self._set.ids, *with_rows, *contracted], lambda _: True)
        computed = graph.upstream(with_rows)
        if beyond_limit(
            context, self._warehouse, with_rows, [a for a in order if a.id in computed]
        ):
            computed = set()
        self._audit_sources(order)
        views = LiveViews(self._warehouse, context.diff)
        for asset in order:
            is_due = is_built(asset) and asset.id in pending
            if is_due and (asset.id in computed or asset.id in self._set.ids):
                self._build(asset, views, Depth.ROWS if asset.id in computed else Depth.COLUMNS)
            elif is_due and self._has_other_columns(asset):
                self._build(asset, views, Depth.COLUMNS)
            elif is_built(asset) and asset.materialized == "view":
                self._pass_live_view(asset)
            elif is_due:
                self._exact[asset.id] = min(Depth.COLUMNS, self._exactness(asset))
            elif asset.id in self._set.ids and is_declaration(context, asset):
                declaration = Declaration(self._runner, self._warehouse, asset)
                self._try(declaration, declaration.change_review)
            for source in context.guarded.project.sources_on.get(asset.id, ()) if is_due else ():
                self._audit_built_source(source, asset)

    def clear(self) -> None:
        """A `check` goes on to use the rows, which end with its connection."""
        if not (self.stages and self._real.context.invocation.is_check):
            self._preview.clear()

    def _audit_sources(self, order: list[Asset]) -> None:
        """Once for the run, unless this run is going to build the table anew."""
        context = self._real.context
        project = context.guarded.project
        pending = self._runner.context.pending
        read = (p for a in order if a.id in pending for p in project.parents_of(a))
        sources = (a for a in (*self._set.members, *read) if a.kind == "source")
        for source in (source for source in sources if context.proposed.is_present(source.id)):
            is_guarded = source.id in context.guarded.contracts or source.id in self._set.ids
            if is_guarded and project.writer_of(source).id not in pending:
                self._runner.note_source(audit_source(self._real, self._warehouse, source))

    def _audit_built_source(self, source: Asset, writer: Asset) -> None:
        """On the rows that its table is going to have, if those are known."""
        is_known = self._exact.get(writer.id) is Depth.ROWS
        if source.id in self._runner.context.guarded.contracts or source.id in self._set.ids:
            audit = (SourceAudit if is_known else _UnreadSource)(
                self._runner, self._warehouse, source
            )
            entry = self._try(audit, audit.change_review)
            self._runner.note_source(entry.decision)

    def _build(self, asset: Asset, views: LiveViews, wanted: Depth) -> None:
        runner, warehouse = self._runner, self._warehouse
        request = request_for(runner.context, warehouse, asset, views)
        exactness = self._exactness(asset)
        build = _ReviewedBuild(runner, warehouse, asset, request, self._preview)
        build.depth, build.is_sure_of_errors = min(wanted, exactness), exactness is Depth.ROWS
        context = self._real.context
        if not context.invocation.is_check and stages.can_be_published(context, asset, request):
            build.kept = self._kept
        assert build.change_review is not None
        entry = self._try(build, build.change_review)
        try:
            build.hand_down(with_rows=wanted is Depth.ROWS)
            self._exact[asset.id] = min(build.depth, _exactness_of_output(build))
        except WarehouseError:  # Its columns are known only once it is built.
            self._exact[asset.id] = Depth.NOTHING
        runner.skip([asset.id])
        runner.progress.approved_breaks |= entry.may_break
        self._note_stage(build, entry)

    def _try(self, operation: Operation, review: ChangeReview) -> Entry:
        attempt = self._runner.begin(self._warehouse, operation)
        try:
            entry = operation.decide(attempt)
        except Exception as cause:  # noqa: BLE001 - it becomes the decision
            entry = attempt.failure(cause)
        self._runner.note_drift(entry)
        self.tried.append(Tried(operation.asset, entry, attempt, review))
        return entry

    def _note_stage(self, build: _ReviewedBuild, entry: Entry) -> None:
        asset, context = build.asset, self._real.context
        inputs = {n for p in self._inputs(asset) for n in self._computed_from.get(p, ())}
        if asset.materialized == "view" and self._exact[asset.id] is Depth.ROWS:
            self._computed_from[asset.id] = inputs
            return
        self._computed_from[asset.id] = {asset.id}
        is_whole = build.is_computed and entry.decision.outcome is not Outcome.MODIFIED
        if is_whole and build.query and build.rows and (build.kept or context.invocation.is_check):
            name = stages.name_for(context, asset) if build.kept else None
            self.stages[asset.id] = Stage(build.query, build.rows, inputs, name)

    def _pass_live_view(self, view: Asset) -> None:
        """It shows the live rows of its parents, and not their previews."""
        is_behind = any(name in self._exact for name in self._inputs(view))
        if is_behind:
            is_reshaped = self._has_other_columns(view)
            own = Depth.NOTHING if is_reshaped else Depth.COLUMNS
            self._exact[view.id] = min(own, self._exactness(view))

    def _has_other_columns(self, asset: Asset) -> bool:
        context = self._runner.context
        previews = ((name, context.previews.get(name)) for name in self._inputs(asset))
        assets = context.guarded.project.assets
        return any(
            rows and rows.shape != context.deployed.shape(assets[name]) for name, rows in previews
        )

    def _inputs(self, asset: Asset) -> Iterator[str]:
        project = self._runner.context.guarded.project
        return (project.writer_of(parent).id for parent in project.inputs(asset))

    def _exactness(self, asset: Asset) -> Depth:
        """How much of its own query's result a dry run can know."""
        context = self._runner.context
        functions = (context.proposed.setup.get(name) for name in asset.parents)
        if any(each and context.diff.has_new_code(each) for each in functions):
            return Depth.NOTHING
        contract = context.proposed.contracts.get(asset.id)
        targets = (
            [r.target_id for r in contract.rules if isinstance(r, ForeignKey)] if contract else []
        )
        header = [{"sql": text} for text in [asset.config.get("sql_header")] if text]
        prepares = any(map(hooks.may_alter_results, [*asset.config.get("pre-hook", ()), *header]))
        is_unsure = (
            prepares
            or asset.config.get("batch_size")
            or any(self._exact.get(name or "", Depth.ROWS) < Depth.ROWS for name in targets)
        )
        own = min(self._limit, Depth.COLUMNS if is_unsure else Depth.ROWS)
        return min([own, *(self._exact.get(name, Depth.ROWS) for name in self._inputs(asset))])


class _UnreadSource(SourceAudit):
    def stage(self, attempt: Attempt) -> None:
        return None


class _ReviewedBuild(DryBuild):
    depth = Depth.ROWS
    """How far it is to be run, and afterwards how far it was."""
    is_sure_of_errors = True
    is_computed = False
    kept: Stages | None = None

    def stage(self, attempt: Attempt) -> Candidate | None:
        if self.asset.is_python and self.depth is not Depth.ROWS:
            self.depth = Depth.NOTHING
        try:
            candidate = self.run_to(attempt, self.depth)
        except NeedsBuildError:
            candidate, self.rows = None, None
        except WarehouseError:
            self.rows, project = None, attempt.context.guarded.project
            # A seed is read here by other means, and a template here may not do all it asks.
            is_asking = not self.query and config_uses.asks_the_warehouse(project, self.asset)
            is_imitated = self.asset.kind == "seed" or self.calls.writes or is_asking
            if self.is_sure_of_errors and not is_imitated:
                raise
            candidate = None
        finally:
            self.depth = self.depth if self.rows else Depth.NOTHING
        return candidate

    def check_query(self, attempt: Attempt, query: str, shape: Shape | None = None) -> None:
        if self.calls.writes:
            raise NeedsBuildError("its template writes as it is compiled")
        super().check_query(attempt, query, shape)

    def computed(self, rows: Rows) -> Rows:
        if self.kept:
            rows = self.kept.create(self.runner.context, self.warehouse, self.asset, rows)
        else:
            rows = super().computed(rows)
        self.is_computed = True
        return rows


def _exactness_of_output(build: DryBuild) -> Depth:
    """dbt may store other rows than those of the query."""
    asset, project = build.asset, build.runner.context.guarded.project
    is_merged_unforeseeably = (
        build.request.adds_rows
        and build.rows is not None
        and not build.merge.is_predictable(build.live().shape, build.rows.shape)
    )
    if asset.materialized == "external" or project.publishing_macros(asset):
        return Depth.NOTHING
    is_altered = hooks.may_change_rows(asset.config.get("post-hook") or ())
    is_unsure = is_altered or is_merged_unforeseeably or asset.kind == "snapshot"
    return Depth.COLUMNS if is_unsure else Depth.ROWS


def _as_if_approved(context: Context, change_set: ChangeSet) -> Context:
    """With its own contracts, so that this attempt finds what the one after the signature would."""
    guarded, ids = context.guarded, change_set.ids
    if ids & guarded.kept_contracts.keys():
        kept = {name: each for name, each in guarded.kept_contracts.items() if name not in ids}
        guarded = replace(guarded, kept_contracts=kept)
    invocation = replace(context.invocation, is_check=True, is_read_only=True)
    pending = context.pending | {
        n for n in change_set.reach & context.scope if n.startswith(BUILT_KINDS)
    }
    return replace(
        context,
        guarded=guarded,
        invocation=invocation,
        pending=pending,
        drift=DriftMemory(context.drift),
    )
