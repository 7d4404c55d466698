"""Runs changed models and their descendants until a contracted or exposed column is reached.

Both the deployed and the proposed code run, for one branch of `is_incremental()`. A model whose
rows come out the same on both sides stops the change there.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from contract_guard.checks.audit import Audit
from contract_guard.checks.context import Context
from contract_guard.checks.data_diff import opacity
from contract_guard.checks.data_diff.comparison import Comparison
from contract_guard.checks.data_diff.pair import Pair
from contract_guard.checks.data_diff.scope import Scope
from contract_guard.checks.data_diff.side import Branch, Computed, Side, Step, has_branches
from contract_guard.checks.data_diff.watches import Watch, is_watched, key_of, watch_on
from contract_guard.checks.merge import added_by_dbt
from contract_guard.checks.regressions import worsened
from contract_guard.checks.row_resolver import RowResolver
from contract_guard.core.decisions import Finding, Mode
from contract_guard.core.errors import WarehouseError
from contract_guard.manifest.project import Asset
from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.policy.schedule import Timing
from contract_guard.rules.freshness import Latency
from contract_guard.rules.keys import ForeignKey
from contract_guard.rules.queries import DbtTest, Query
from contract_guard.rules.shape import check_shape
from contract_guard.sql.nodes import as_rows
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch


class UnknownError(Exception):
    """Nothing can tell whether the values are the same."""


@dataclass(frozen=True)
class Result:
    """For a promise whose values change, or of which that is unknown."""

    watch: Watch
    origins: frozenset[str]
    """The changes that reach it."""
    found: Comparison | str
    branch: Branch
    breaches: Sequence[Finding] = ()
    """Of its own contract, which its build would then find."""


@dataclass
class BranchDiff:
    context: Context
    warehouse: Warehouse
    scratch: Scratch
    changes: Collection[str]
    scope: Scope
    branch: Branch
    whole: BranchDiff | None = None
    """The diff of the full branch."""
    moment: datetime = field(init=False)
    results: list[Result] = field(default_factory=list)
    pairs: dict[str, Pair] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)
    incrementals: list[Asset] = field(default_factory=list)
    _origins: dict[str, frozenset[str]] = field(default_factory=dict)
    _unknown: dict[str, str] = field(default_factory=dict)

    def run(self) -> BranchDiff:
        moment = self.moment = self.whole.moment if self.whole else datetime.now(UTC)
        self._old, self._new = (
            Side(self.context, self.warehouse, self.scratch, moment, is_proposed)
            for is_proposed in (False, True)
        )
        for asset in self.scope.order:
            is_changed = asset.id in self.changes
            inputs = self.context.diff.inputs(asset, with_proposed=is_changed)
            origins = frozenset([asset.id] * is_changed).union(
                *(self._origins.get(name, ()) for name in inputs)
            )
            self._origins |= {asset.id: origins} if origins else {}
            try:
                if why := next(filter(None, map(self._unknown.get, inputs)), None):
                    raise UnknownError(why)
                if origins:
                    self._visit(asset, inputs, is_changed)
                else:
                    self._refresh(asset)
            except UnknownError as cause:
                self._unknown[asset.id] = str(cause)
                if origins and is_watched(self.context, asset):
                    watch = watch_on(self.context, asset)
                    self.results.append(Result(watch, origins, str(cause), self.branch))
        return self

    def _refresh(self, asset: Asset) -> None:
        """Where it cannot be computed, both sides read its live rows."""
        is_gained, hook = asset.id in self.scope.gained, opacity.of_differing_rows(asset)
        if is_gained and hook and asset.id in self.context.previews:
            raise UnknownError(f"only a build runs the post-hook of {asset.name}")
        if (
            hook
            or asset.kind != "model"
            or asset.is_python
            or not (is_gained or asset.id in self.scope.refreshed)
        ):
            return
        branch = Branch.FULL if self.branch is Branch.REBUILT else Branch.STORED
        try:
            snapshot = self._snapshot(asset, is_changed=False)
            step = self._old.prepare(snapshot, branch)
        except (UnknownError, WarehouseError) as cause:
            if is_gained:
                why = (
                    f"{asset.name} is a new input and does not compile, so what it reads is unknown"
                )
                raise UnknownError(why) from cause
            return
        if is_gained:
            _refuse_hidden(asset, opacity.read_without_ref(self.context, snapshot, step.query))
        if asset.id in self.scope.refreshed:
            with suppress(WarehouseError):
                self._keep(self._old, asset, self._old.compute(step))
                self._new.rows[asset.id] = self._old.rows[asset.id]

    def _snapshot(self, asset: Asset, *, is_changed: bool) -> SourceSnapshot:
        if is_changed:
            return self.context.proposed.snapshot(asset)
        try:
            return self.context.diff.deployed_snapshot(asset)
        except LookupError as cause:
            raise UnknownError(f"for {asset.name}, {cause}") from cause

    def _visit(self, asset: Asset, inputs: set[str], is_changed: bool) -> None:
        new = self._snapshot(asset, is_changed=is_changed)
        is_new = is_changed and asset.id not in self.context.deployed.assets
        old = new if is_new else self._snapshot(asset, is_changed=False)
        parts = self.context.diff.change(asset).code if is_changed else ()
        differing = [
            self.context.guarded.history.assets[name].name for name in inputs & self._origins.keys()
        ]
        if why := opacity.of_change(
            old.asset, new.asset, parts, self.warehouse.engine
        ) or opacity.of_differing_inputs(asset, differing):
            raise UnknownError(why)
        if is_new:
            step = self._prepare(self._new, new)
            _refuse_hidden(asset, opacity.read_without_ref(self.context, new, step.query))
            self._keep(self._new, asset, self._compute(self._new, step))
            return
        self.incrementals += [asset] * (has_branches(old.asset) or has_branches(new.asset))
        pair = self.pairs[asset.id] = self._pair(asset, old, new)
        try:
            self._compare(asset, pair, is_changed)
        except WarehouseError as cause:
            raise self._failure(f"the rows of {asset.name} cannot be compared", cause) from cause

    def _pair(self, asset: Asset, old: SourceSnapshot, new: SourceSnapshot) -> Pair:
        steps = self._prepare(self._old, old), self._prepare(self._new, new)
        if asset.id in self.changes:
            self._check_shape(asset, steps[1])
            was, now = (
                opacity.read_without_ref(self.context, r, s.query)
                for r, s in zip((old, new), steps, strict=True)
            )
            _refuse_hidden(asset, now - was)
        with self.warehouse.transaction(is_steady=True):  # The same rows, and the same clock.
            before, after = self._compute(self._old, steps[0]), self._compute(self._new, steps[1])
        timing = Timing(before.seconds, after.seconds)
        if timing.is_slower(self.context.policy.validation.noise_seconds):
            # Another thread may have had the processor: believe only the quicker of two runs.
            again = self._compute(self._new, steps[1]), self._compute(self._old, steps[0])
            timing = Timing(
                min(timing.before, again[1].seconds), min(timing.after, again[0].seconds)
            )
        if asset.kind != "seed":
            self.timings[asset.id] = timing
        if self.branch is Branch.EARLY and steps[0].branch is not steps[1].branch:
            before, after = self._within_whole(asset, before, after, steps[0].branch)
        return Pair(
            self.scratch,
            before,
            after,
            self._old.queries | self._new.queries,
            lambda: self._compute(self._old, steps[0]).rows,
            key_of(self.context, asset),
            self.context.policy.validation.float_tolerance,
        )

    def _check_shape(self, asset: Asset, step: Step) -> None:
        """A wrong shape is refused before any row is computed, here as in the build."""
        contract = self.context.proposed.contracts.get(asset.id)
        if contract is None or self.context.diff.mode(asset.id) is Mode.OBSERVE:
            return
        try:
            shape = self.scratch.warehouse.shape_of(as_rows(step.query))
        except WarehouseError as cause:
            raise self._failure(self._code_of(self._new, asset, "run"), cause) from cause
        findings = [
            f
            for f in check_shape(contract, shape, self.warehouse.dialect)
            if not added_by_dbt(asset, f.column)
        ]
        if self.context.approvals.unwaived(asset.id, findings):
            raise UnknownError(f"the columns of {asset.name} break its contract")

    def _within_whole(
        self, asset: Asset, old: Computed, new: Computed, old_branch: Branch
    ) -> tuple[Computed, Computed]:
        """Between a table and an incremental, a batch need only add no row that the table lacks."""
        assert self.whole is not None
        whole, is_old = self.whole.pairs[asset.id], old_branch is Branch.EARLY
        batch, rows = (old, whole.old.rows.sql) if is_old else (new, whole.new.rows.sql)
        extra = f"select * from {batch.rows.sql} except all select * from {rows}"
        try:
            table = self.scratch.view(as_rows(f"select * from {rows} union all ({extra})"))
        except WarehouseError as cause:
            raise self._failure(f"a batch of {asset.name} has other columns", cause) from cause
        return (replace(old, rows=table), new) if is_old else (old, replace(new, rows=table))

    def _prepare(self, side: Side, snapshot: SourceSnapshot) -> Step:
        asset, is_old = snapshot.asset, side is self._old
        if asset.kind == "seed" and is_old:
            return Step(
                asset, f"select * from {self.context.guarded.history.assets[asset.id].relation}"
            )
        pair = self.whole.pairs.get(asset.id) if self.whole else None
        try:
            return side.prepare(
                snapshot, self.branch, (pair.old if is_old else pair.new).rows if pair else None
            )
        except WarehouseError as cause:
            raise self._failure(self._code_of(side, asset, "compile"), cause) from cause

    def _compute(self, side: Side, step: Step) -> Computed:
        try:
            return side.compute(step)
        except WarehouseError as cause:
            raise self._failure(self._code_of(side, step.asset, "run"), cause) from cause

    def _code_of(self, side: Side, asset: Asset, verb: str) -> str:
        when = "as it is deployed" if side is self._old else "after the change"
        return f"{asset.name} does not {verb} {when}"

    def _failure(self, what: str, cause: WarehouseError) -> UnknownError:
        message = gist(
            str(cause).split("Candidate bindings")[0],
            masked=bool(self.context.guarded.classified_columns),
        )
        return UnknownError(f"{what}: {message.rstrip('.')}")

    def _compare(self, asset: Asset, pair: Pair, is_changed: bool) -> None:
        is_empty = not (pair.old.count or pair.new.count)
        if is_changed and is_empty and self.branch is Branch.FULL and not pair.is_defined_alike():
            raise UnknownError(f"{asset.name} has no rows on which its change could show")
        everything = pair.compare(pair.names)
        if everything.is_equal and pair.old.rows.shape == pair.new.rows.shape:
            self._old.rows[asset.id] = self._new.rows[asset.id] = pair.old.rows
            del self._origins[asset.id]
            return
        self._keep(self._old, asset, pair.old)
        self._keep(self._new, asset, pair.new)
        if is_watched(self.context, asset) and (
            lost := watch_on(self.context, asset).lost(pair.old.rows.shape, pair.new.rows.shape)
        ):
            raise UnknownError(f"{asset.name} would lose the field {lost}")
        if everything.is_equal:
            return
        if is_watched(self.context, asset):
            watch = watch_on(self.context, asset)
            names = watch.among(pair.names)
            found = everything if names == pair.names else pair.compare(names)
            if not found.is_equal:
                self.results.append(
                    Result(
                        watch,
                        self._origins[asset.id],
                        found,
                        self.branch,
                        self._breaches(asset, pair),
                    )
                )
                return
        if why := opacity.of_differing_rows(asset):
            raise UnknownError(why)

    def _breaches(self, asset: Asset, pair: Pair) -> list[Finding]:
        if (contract := self.context.proposed.contracts.get(asset.id)) is None:
            return []
        rules = [
            r for r in contract.rules if not isinstance(r, ForeignKey | Query | Latency | DbtTest)
        ]
        before, after = (
            Audit(
                contract,
                RowResolver(self.context, self.warehouse, asset, rows, ()).subject(rows, rows),
                self.warehouse,
            )
            .run(rules)
            .findings
            for rows in (pair.old.rows, pair.new.rows)
        )
        return worsened(after, before)

    def _keep(self, side: Side, asset: Asset, computed: Computed) -> None:
        side.rows[asset.id] = computed.rows
        side.queries[computed.rows.sql] = computed.query


def _refuse_hidden(asset: Asset, hidden: Collection[str]) -> None:
    if hidden:
        raise UnknownError(
            f"{asset.name} would read {min(hidden)} other than by ref() or its source(), "
            "so later changes to it would go unseen"
        )
