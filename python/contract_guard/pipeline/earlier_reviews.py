"""Reviews that the ledger has kept: one that an owner signed, or one that other runs continue."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, Finding, Impact, ProposedChange, Status
from contract_guard.core.errors import GuardError
from contract_guard.ledger import unfinished
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.change_sets import ChangeSet, changed_among
from contract_guard.policy.approvals import is_pinned_by
from contract_guard.policy.facts import VALUES, VALUES_UNKNOWN
from contract_guard.warehouse.protocol import Warehouse

_OF_THE_DATA_DIFF = (VALUES, VALUES_UNKNOWN, "deadline")


@dataclass(frozen=True)
class RecordedValues:
    """Stands for the data diff of one change."""

    changes: Collection[str]
    recorded: Sequence[Finding]

    def findings(self, context: Context, impacts: Sequence[Impact]) -> list[Finding]:
        return [*self.recorded]


@dataclass(frozen=True)
class EarlierReview:
    decision: Decision
    """It lists every member of the set, and has all their findings."""

    @cached_property
    def parts(self) -> dict[str, ProposedChange]:
        return {change.asset_id: change for change in self.decision.changes}

    def holds_for(self, context: Context, change_set: ChangeSet) -> bool:
        """Whether it is of these very changes, and they have every signature that they need."""
        if not change_set.ids <= self.parts.keys():
            return False
        for name, part in self.parts.items():
            starts_from, deployed, proposed = context.diff.digests(name)
            asset = None if name in context.scope else context.guarded.project.assets.get(name)
            if asset and context.diff.has_new_code(asset):
                return False  # This run would publish the rest without it.
            if name not in change_set.ids and part.proposed == deployed == proposed:
                continue
            if (part.starts_from, part.proposed) != (starts_from, proposed):
                return False
            if not is_pinned_by(part.rests_on, context.diff.part(name).rests_on):
                return False
            if part.needs_signature and not context.approvals.approval(name):
                return False
        return True

    def values(self, context: Context, change_set: ChangeSet) -> dict[str, RecordedValues]:
        """For the members whose values it shows to change, or to stay."""
        by_asset: dict[str, list[Finding]] = {}
        for finding in (f for f in self.decision.findings if f.rule in _OF_THE_DATA_DIFF):
            by_asset.setdefault(finding.asset, []).append(replace(finding, approved_by=None))
        found = {}
        for member in change_set.built:
            passed = (f for f in by_asset.get(member.name, ()) if f.status is Status.PASS)
            own = [f for f in passed if f.rule == VALUES and f.location == member.location]
            if not own and self.parts[member.id].needs_signature:
                # A semantic model often has its model's name, and so the same findings.
                own = list(dict.fromkeys(self._failures(context, member, by_asset)))
            if own:
                found[member.id] = RecordedValues(self.parts.keys(), own)
        return found

    def _failures(
        self, context: Context, member: Asset, by_asset: dict[str, list[Finding]]
    ) -> Iterator[Finding]:
        """Those at and below it, as far as the next member that has one."""
        graph, waiting, seen = context.guarded.history, [member.id], {member.id}
        while waiting:
            asset = graph.assets[waiting.pop(0)]
            own = [f for f in by_asset.get(asset.name, ()) if f.status is Status.FAIL]
            yield from own if asset.kind != "test" else ()
            if asset.id == member.id or not (own and asset.id in self.parts):
                waiting += (below := sorted({*graph.children.get(asset.id, ())} - seen))
                seen.update(below)


def signed_review(
    context: Context, warehouse: Warehouse, change_set: ChangeSet
) -> EarlierReview | None:
    """The refusal whose evidence was signed, so that its values need no second comparison."""
    approvals = (context.approvals.approval(member.id) for member in change_set.built)
    if (approval := next(filter(None, approvals), None)) is None:
        return None
    try:
        decision = context.ledger.decision(warehouse.read, approval.signed[-1].statement.trace_id)
    except GuardError:  # The ledger lacks it, so the change is reviewed anew.
        return None
    review = EarlierReview(decision)
    return review if review.holds_for(context, change_set) else None


def open_review(
    context: Context, warehouse: Warehouse, change_set: ChangeSet
) -> EarlierReview | None:
    """The review that these changes passed in another run."""
    ledger, member = context.ledger, change_set.built[0].id
    part = context.diff.part(member)
    since = datetime.now(UTC) - timedelta(days=context.policy.approvals.valid_days)
    for trace_id in unfinished.reviews_of(ledger, warehouse.read, part, since):
        review = EarlierReview(ledger.decision(warehouse.read, trace_id))
        if review.holds_for(context, change_set):
            return review
    return None


def is_under_way(context: Context, warehouse: Warehouse) -> bool:
    """Whether this run is one of several that publish a change."""
    invocation, deployed = context.invocation, context.deployed
    if not context.policy.orchestrated or invocation.is_clone or invocation.partial:
        return False
    own = filter(None, map(context.proposed.project.assets.get, invocation.selected))
    coded = (a for a in own if a.id in deployed.assets and context.proposed.has_code(a))
    return bool(
        changed_among(context, invocation.selected)
        or not all(map(context.diff.has_same_inputs, coded))
        or unfinished.outstanding(context.ledger, warehouse.read, deployed)
    )
