"""Reviews one asset's change of code, contract or declarations against what is deployed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.findings import TOGETHER, same_values
from contract_guard.checks.data_diff.scope import meeting
from contract_guard.checks.downstream.review import Downstream, review_downstream
from contract_guard.checks.drift_resets import resets_of
from contract_guard.checks.side_effects import SideEffects, side_effects
from contract_guard.core.decisions import (
    Finding,
    Impact,
    Mode,
    Outcome,
    ProposedChange,
    Status,
    outcome_of,
    violations,
)
from contract_guard.core.profiles import Resets
from contract_guard.core.text import listed
from contract_guard.core.types import Shape
from contract_guard.ledger.differences import differences_of
from contract_guard.ledger.state import Owed
from contract_guard.lineage.radius import all_downstream
from contract_guard.manifest import source_snapshot
from contract_guard.manifest.project import Asset
from contract_guard.manifest.setup import is_setup
from contract_guard.pipeline import backups
from contract_guard.pipeline.change_sets import is_built
from contract_guard.pipeline.progress import Progress
from contract_guard.pipeline.review import Evidence, Hold, Review
from contract_guard.policy.approvals import is_pinned_by
from contract_guard.policy.decide import Ruling
from contract_guard.policy.drift import is_held_for_drift
from contract_guard.policy.facts import OBSERVED, SAME_STATEMENTS, VALUES, VALUES_UNKNOWN, Facts
from contract_guard.warehouse.protocol import Warehouse


class ChangeReview(Review):
    def __init__(self, progress: Progress, warehouse: Warehouse, asset: Asset) -> None:
        self.downstream: Downstream | None = None
        self.hold: Hold | None = None
        self._progress = progress
        self._warehouse = warehouse
        self._asset = asset
        diff = progress.context.diff
        self.change = diff.change(asset)
        self._differences = differences_of(diff, asset.id)
        self._values = progress.values.get(asset.id) if diff.has_new_code(asset) else None
        self._is_cleared = diff.is_cleared(asset)
        self._side_effects: SideEffects | None = None
        self._code_diff: str | None = None

    @property
    def _context(self) -> Context:
        return self._progress.context

    @property
    def side_effects(self) -> SideEffects:
        if self._side_effects is None:
            self._side_effects = side_effects(self._context, self._warehouse, self._asset)
        return self._side_effects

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
        values = self.value_findings()
        is_promised = context.deployed.has_contract(asset.id) or any(
            impact.kind == "exposure" or impact.unique_id in contracts for impact in impacts
        )
        is_edited = bool(self.change.code) and not _step(values).startswith(SAME_STATEMENTS)
        return replace(
            facts,
            differences=self._differences,
            review=review,
            data_diff=values,
            impacts=impacts,
            contracted=contracts,
            is_change=not (self.change.is_data_only or self.change.is_new),
            is_edited=is_edited,
            reaches_a_promise=is_promised and (is_edited or self.is_reshaped),
        )

    def value_findings(self) -> list[Finding]:
        context, asset = self._context, self._asset
        if self._values:
            found = self._values.findings(context, self.impacts or ())
            return violations(found) if self.change.is_new else found
        if self._is_cleared:
            owed = context.deployed.owed(asset.id)
            how = next(filter(None, (each.step for each in owed.values())), OBSERVED)
            return [same_values(asset, f"{how}, together with {listed(owed)}")]
        if self.change.code and meeting(
            context, {asset.id} & context.guarded.history.assets.keys()
        ):
            expected = "the values that it reaches are compared"
            return [self._escalation(VALUES_UNKNOWN, expected, "no review has come to it")]
        return []

    def evidence(self, ruling: Ruling) -> Evidence:
        asset, hold = self._asset, self.hold or Hold()
        if ruling.is_blocked or outcome_of(hold.findings) is Outcome.BLOCKED:
            others = [change for change in hold.others if change.asset_id != asset.id]
            # The others are outlines: each has its diff on its own trace.
            return Evidence(changes=(self._blocked_change(), *others), findings=hold.findings)
        is_unsigned = ruling.needs_signature and not ruling.approval
        if self.hold or (is_unsigned and ruling.decision.mode is Mode.ENFORCE):
            own = {*ruling.decision.findings}
            others = [*(hold.others or self._waited_for(ruling.decision.findings))]
            named = {change.asset_id for change in others}
            others += [each for each in self._drifted_sources() if each.asset_id not in named]
            return Evidence(
                changes=(self.proposed(ruling.needs_signature), *others),
                undo=backups.undo_note(self._context, [asset, *hold.replaced]),
                findings=[f for f in hold.findings if f not in own],
            )
        if not ruling.decision.is_publishable and (sources := self._drifted_sources()):
            return Evidence(changes=tuple(sources))  # There is nothing of its own to sign.
        counts_on = self._compensating()
        if not ruling.needs_signature and (self.change.is_data_only or self.change.is_new):
            return Evidence(counts_on=counts_on)
        changes = (self.proposed(ruling.needs_signature),)
        if not ruling.approval:
            return Evidence(changes=changes, counts_on=counts_on)
        below = self._context.guarded.history.descendants(asset.id) if self.change.code else {}
        statement = ruling.approval.signed[-1].statement
        return Evidence(
            changes=changes,
            undo=backups.undo_note(self._context, [asset]),
            counts_on=self._owed(filter(statement.part, below), None) | counts_on,
            may_break=dict.fromkeys(ruling.broken, ruling.approval.signers or ""),
        )

    def resets(self) -> Resets:
        values = self.value_findings() if self.change.code else []
        if not self.change.code or _step(values).startswith(SAME_STATEMENTS):
            return {}
        touched = self.downstream.touched if self.downstream else {}
        return resets_of(self._context, self._asset, values, touched)

    def replaced_assets(self) -> Sequence[Asset]:
        """The asset, and the tables through which its changed values will reach a promise."""
        guarded, names = self._context.guarded, {f.asset for f in violations(self.value_findings())}
        below = guarded.history.descendants(self._asset.id)
        reached = (name for name in below if guarded.history.assets[name].name in names)
        on_the_way = guarded.history.upstream_first(reached, lambda asset: asset.id in below)
        return [self._asset, *filter(is_built, on_the_way)]

    def proposed(self, needs_signature: bool) -> ProposedChange:
        """With the diff of its code."""
        context, asset, change = self._context, self._asset, self.change
        has_diff = change.code or (change.is_new and (asset.has_sql or is_setup(asset.id)))
        if self._code_diff is None and has_diff:
            now = context.proposed.snapshot(asset)
            nothing = replace(now, nodes={}, macros={}, values={})
            was = nothing if change.is_new else context.deployed.snapshot(asset.id)
            self._code_diff = source_snapshot.diff(was, now)
        return replace(outline(self._context, asset, needs_signature), diff=self._code_diff or "")

    def _blocked_change(self) -> ProposedChange:
        """A model without inputs spells its rows in its SQL, and those may be classified."""
        change, guarded = self.proposed(False), self._context.guarded
        if self._asset.parents or not change.diff:
            return change
        contract, text = guarded.contracts.get(self._asset.id), change.diff.lower()
        is_classified = (contract and contract.has_classified_fields) or any(
            name in text for name in guarded.classified_columns
        )
        return replace(change, diff="") if is_classified else change

    def _waited_for(self, findings: Sequence[Finding]) -> list[ProposedChange]:
        """The unsigned changes that hold this asset up, such as that of a source which it reads."""
        context = self._context
        names = {finding.asset for finding in violations(findings) if finding.escalates}
        waiting = (context.awaiting | self._progress.held) - {self._asset.id}
        assets = filter(None, map(context.guarded.history.assets.get, sorted(waiting)))
        return [outline(self._context, asset, True) for asset in assets if asset.name in names]

    def _drifted_sources(self) -> list[ProposedChange]:
        inputs = self._context.guarded.project.inputs(self._asset, through=("ephemeral", "view"))
        decisions = filter(None, (self._progress.source_decisions.get(each.id) for each in inputs))
        return [each.changes[0] for each in decisions if is_held_for_drift(each)]

    def _compensating(self) -> dict[str, Owed]:
        """The changes without which this one would alter a promised value."""
        how, is_together, _ = _step(self.value_findings()).partition(TOGETHER)
        return self._owed(self._values.changes, how) if self._values and is_together else {}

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
        owed = context.deployed.owed(self._asset.id)
        now = context.diff.code_digest(self._asset) if owed else ""
        if names := [name for name in owed if not is_pinned_by(owed[name].proposed, now)]:
            expected = f"the change that {listed(names)} counted on when it was published"
            yield self._escalation("changeWithdrawn", expected, "other code")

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

    def _owed(self, asset_ids: Iterable[str], step: str | None) -> dict[str, Owed]:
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
            and not context.diff.is_cleared(asset)
        }


def outline(context: Context, asset: Asset, needs_signature: bool) -> ProposedChange:
    """What a signature has to name."""
    part = context.diff.part(asset.id).model_dump() | {"needs_signature": needs_signature}
    return ProposedChange(asset=asset.name, summary=str(context.diff.change(asset)), **part)


def _step(values: Sequence[Finding]) -> str:
    """How the values were shown to stay, if they were."""
    return next((f.observed for f in values if f.rule == VALUES and f.status is Status.PASS), "")
