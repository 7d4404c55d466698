"""Reviews one asset's change of code, contract or declarations against what is deployed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from contract_guard.checks.context import Compiled, Context
from contract_guard.checks.data_diff.diff import DataDiff, run_data_diff, same_values
from contract_guard.checks.data_diff.scope import scope_of
from contract_guard.checks.downstream.review import Downstream, review_downstream
from contract_guard.checks.side_effects import SideEffects, side_effects
from contract_guard.core.decisions import Finding, Impact, Mode, ProposedChange, Status, violations
from contract_guard.core.text import listed
from contract_guard.core.types import Shape
from contract_guard.ledger.differences import differences_of
from contract_guard.ledger.state import Owed
from contract_guard.lineage.radius import all_downstream
from contract_guard.manifest import source_snapshot
from contract_guard.manifest.project import Asset
from contract_guard.manifest.setup import is_setup
from contract_guard.pipeline import backups
from contract_guard.pipeline.change_sets import ChangeSet, change_set_of
from contract_guard.pipeline.progress import Progress
from contract_guard.pipeline.review import Evidence, Review
from contract_guard.policy.approvals import is_pinned_by
from contract_guard.policy.decide import Ruling
from contract_guard.policy.facts import OBSERVED, SAME_STATEMENTS, Facts
from contract_guard.policy.limits import finding_for, needs_signature
from contract_guard.warehouse.protocol import Warehouse


class ChangeReview(Review):
    def __init__(self, progress: Progress, warehouse: Warehouse, asset: Asset) -> None:
        self.data_diff: DataDiff | None = None
        self.downstream: Downstream | None = None
        self._progress = progress
        self._warehouse = warehouse
        self._asset = asset
        diff = progress.context.diff
        self.change = diff.change(asset)
        self._differences = differences_of(diff, asset.id)
        self._is_cleared = diff.is_cleared(asset)
        self._change_set: ChangeSet | None = None
        self._joint_diff: DataDiff | None = None
        self._compiled: Compiled | None = None
        self._side_effects: SideEffects | None = None

    @property
    def _context(self) -> Context:
        return self._progress.context

    @property
    def change_set(self) -> ChangeSet:
        if self._change_set is None:
            self._change_set = change_set_of(self._context, self._asset, self._progress.held)
        return self._change_set

    @property
    def side_effects(self) -> SideEffects:
        if self._side_effects is None:
            self._side_effects = side_effects(self._context, self._warehouse, self._asset)
        return self._side_effects

    @property
    def needs_data_diff(self) -> bool:
        is_edited = self.change.code and not (self._is_cleared or self.data_diff)
        return bool(is_edited and scope_of(self._context, [self._asset.id], ()).order)

    def data_diff_inputs(self) -> set[str]:
        """The models that this run must not publish while the data diff reads them."""
        order = scope_of(self._context, self._edited(), ()).order
        return {asset.id for asset in order} & self._context.invocation.selected

    def run_data_diff(self, compiled: Compiled | None = None) -> None:
        """By itself if that shows no difference, else together with its change set."""
        self._compiled = compiled
        # A change that was published while this one waited may have brought it along.
        self._change_set = None
        self._is_cleared = self._context.diff.is_cleared(self._asset)
        if self._is_cleared:
            return
        self.data_diff = self._diff_of({self._asset.id})
        if not self.data_diff.is_clean and len(self._edited()) > 1:
            self.data_diff = self._diff_of(self._edited())

    def follow_downstream(
        self, context: Context, shape: Shape, query: str | None, branch: str
    ) -> None:
        self.downstream = review_downstream(
            context, self._warehouse, self._asset, shape, query, branch
        )

    @property
    def is_reshaped(self) -> bool:
        return bool(self.downstream and self.downstream.columns.columns)

    @property
    def impacts(self) -> tuple[Impact, ...] | None:
        by_column = self.downstream.impacts if self.downstream else None
        own = self._all_downstream if by_column is None and self._differences else by_column
        listed_ids = {impact.unique_id for impact in own or ()}
        further = [each for each in self.side_effects.impacts if each.unique_id not in listed_ids]
        return (*(own or ()), *further) if further else own

    @cached_property
    def _all_downstream(self) -> tuple[Impact, ...] | None:
        guarded = self._context.guarded
        if self._asset.id not in guarded.history.assets:
            return None
        graph = guarded.project if guarded.proposed.is_present(self._asset.id) else guarded.history
        return all_downstream(graph, self._asset, guarded.promise)

    def complete(self, facts: Facts) -> Facts:
        context, asset, impacts = self._context, self._asset, self.impacts or ()
        contracts = context.guarded.contracts
        review = [*self._downstream_findings(), *self._withdrawn(), *self.side_effects.findings]
        if self._is_cleared:
            owed = context.deployed.owed(asset)
            how = next(filter(None, (each.step for each in owed.values())), OBSERVED)
            review.append(same_values(asset, f"{how}, together with {listed(owed)}"))
        values = self.data_diff.findings(context, impacts) if self.data_diff else []
        is_promised = context.deployed.has_contract(asset.id) or any(
            impact.kind == "exposure" or impact.unique_id in contracts for impact in impacts
        )
        is_edited = bool(self.change.code) and not (
            self.data_diff and self.data_diff.step == SAME_STATEMENTS
        )
        return replace(
            facts,
            differences=self._differences,
            review=review,
            data_diff=[*values, *self._waits_for_others()],
            impacts=impacts,
            contracted=contracts,
            is_change=not (self.change.is_data_only or self.change.is_new),
            is_edited=is_edited,
            reaches_a_promise=is_promised and (is_edited or self.is_reshaped),
        )

    def evidence(self, ruling: Ruling) -> Evidence:
        asset, diff = self._asset, self.data_diff
        if ruling.is_blocked:
            return Evidence(changes=(self._outline(asset, False),))
        counts_on = self._owed(diff.changes, diff.how if diff.is_clean else None) if diff else {}
        if not ruling.needs_signature and (self.change.is_data_only or self.change.is_new):
            return Evidence(counts_on=counts_on)
        if ruling.needs_signature and not ruling.approval and ruling.decision.mode is Mode.ENFORCE:
            return self._for_signers(ruling.decision.findings)
        changes = (self._proposed(asset, ruling.needs_signature),)
        if not ruling.approval:
            return Evidence(changes=changes, counts_on=counts_on)
        below = self._context.guarded.history.descendants(asset.id) if self.change.code else ()
        parts = ruling.approval.signed[-1].statement.parts
        return Evidence(
            changes=changes,
            undo=backups.undo_note(self._context, [asset]),
            counts_on=self._owed([p.asset_id for p in parts if p.asset_id in below], None)
            | counts_on,
            may_break=dict.fromkeys(ruling.broken, ruling.approval.signers or ""),
        )

    def replaced_assets(self) -> Sequence[Asset]:
        """The asset, and the tables through which its changed values will reach a promise."""
        guarded, results = self._context.guarded, self.data_diff.results if self.data_diff else ()
        below = guarded.history.descendants(self._asset.id)
        reached = [result.watch.asset.id for result in results if result.watch.asset.id in below]
        on_the_way = guarded.history.upstream_first(reached, lambda asset: asset.id in below)
        return [self._asset, *(a for a in on_the_way if guarded.proposed.is_present(a.id))]

    def _for_signers(self, shown: Sequence[Finding]) -> Evidence:
        """An approval covers the whole change set, so the evidence has to show all of it."""
        context, diff, findings = self._context, self.data_diff, list[Finding]()
        if (edited := self._edited()) - (diff.changes if diff else {self._asset.id}):
            diff = self._joint_diff = self._joint_diff or self._diff_of(edited)
            keys = {finding.key for finding in shown}
            found = violations(diff.findings(context, self.impacts or ()))
            findings += [finding for finding in found if finding.key not in keys]
        origins = {name for result in (diff.results if diff else ()) for name in result.origins}
        changes = [self._proposed(self._asset, True)]
        for other in self.change_set.others:
            differences = differences_of(context.diff, other.id)
            found = [finding_for(other.name, difference) for difference in differences]
            findings += [f for f in dict.fromkeys(found) if f not in shown and f not in findings]
            changes.append(
                self._proposed(other, other.id in origins or needs_signature(differences))
            )
        undo = backups.undo_note(context, [self._asset, *self.change_set.others])
        return Evidence(changes=tuple(changes), undo=undo, findings=findings)

    def _edited(self) -> set[str]:
        """The members of its change set whose code no data diff has cleared yet."""
        diff = self._context.diff
        others = (
            a for a in self.change_set.others if diff.has_new_code(a) and not diff.is_cleared(a)
        )
        own = {self._asset.id} if self.change.code and not self._is_cleared else set()
        return own | {asset.id for asset in others}

    def _diff_of(self, changes: Collection[str]) -> DataDiff:
        context = replace(self._context, compiled=self._compiled)
        return run_data_diff(context, self._warehouse, self._asset, changes)

    def _downstream_findings(self) -> Sequence[Finding]:
        """A column whose removal was approved upstream also goes from a `select *` below it."""
        findings = self.downstream.findings if self.downstream else ()
        if self.change.code or not violations(findings):
            return findings
        context = self._context
        upstream = context.guarded.graph.upstream_first([self._asset.id], lambda _: True)
        states = (context.deployed.assets.get(a.id) for a in upstream if a.id != self._asset.id)
        signers = {name: by for state in states if state for name, by in state.may_break.items()}
        signers |= self._progress.approved_breaks
        return [replace(f, approved_by=signers.get(f.asset)) if f.refuses else f for f in findings]

    def _withdrawn(self) -> Iterator[Finding]:
        """Another model was published counting on a change to this one, which is not this one."""
        context = self._context
        owed = context.deployed.owed(self._asset)
        now = context.diff.code_digest(self._asset) if owed else ""
        if names := [name for name in owed if not is_pinned_by(owed[name].proposed, now)]:
            expected = f"the change that {listed(names)} counted on when it was published"
            yield self._escalation("changeWithdrawn", expected, "other code")

    def _waits_for_others(self) -> Iterator[Finding]:
        diff = self.data_diff
        if diff is None or not diff.is_clean or len(diff.changes) == 1:
            return
        together = (asset for asset in self.change_set.others if asset.id in diff.changes)
        if names := [asset.name for asset in together if not self._context.is_authorised(asset.id)]:
            observed = f"it does so only with {listed(names, 5)}, which needs a signature"
            yield self._escalation("changeConnected", "it keeps every promised value", observed)

    def _escalation(self, rule: str, expected: str, observed: str) -> Finding:
        return Finding(
            asset=self._asset.name,
            rule=rule,
            status=Status.FAIL,
            escalates=True,
            expected=expected,
            observed=observed,
            location=self._asset.location,
        )

    def _owed(self, asset_ids: Collection[str], step: str | None) -> dict[str, Owed]:
        """`step` is how they were shown to keep the values, if they were."""
        context = self._context
        assets = filter(None, map(context.guarded.project.assets.get, asset_ids))
        return {
            asset.id: Owed(
                context.deployed.starts_from(asset.id),
                context.diff.code_digest(asset),
                bool(step),
                step,
            )
            for asset in assets
            if asset.id != self._asset.id
            and asset.id in context.deployed.assets
            and context.diff.has_new_code(asset)
        }

    def _proposed(self, asset: Asset, needs_signature: bool) -> ProposedChange:
        context, text = self._context, ""
        change = context.diff.change(asset)
        if change.code or (change.is_new and (asset.has_sql or is_setup(asset.id))):
            now = context.proposed.snapshot(asset)
            nothing = replace(now, nodes={}, macros={}, values={})
            was = nothing if change.is_new else context.deployed.snapshot(asset.id)
            text = source_snapshot.diff(was, now)
        return replace(self._outline(asset, needs_signature), diff=text)

    def _outline(self, asset: Asset, needs_signature: bool) -> ProposedChange:
        diff = self._context.diff
        part = diff.part(asset.id).model_dump() | {"needs_signature": needs_signature}
        return ProposedChange(asset=asset.name, summary=str(diff.change(asset)), **part)
