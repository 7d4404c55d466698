"""Where a proposal stands, and what one approver can do about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, Outcome
from contract_guard.interfaces.web.site import Visit
from contract_guard.ledger import history, proposals
from contract_guard.ledger.proposals import RefusedSet
from contract_guard.operations import signers
from contract_guard.operations.approve import Request
from contract_guard.operations.pending import Pending, standing
from contract_guard.operations.signers import Needs
from contract_guard.policy.approvals import WRITE, Signed, Verdict
from contract_guard.policy.model import Approver


class State(StrEnum):
    WAITING = "waiting"
    APPROVED = "approved"
    REJECTED = "rejected"
    BLOCKED = "blocked"
    PUBLISHED = "published"
    OVERTAKEN = "overtaken"
    """Published, and then rolled back or changed again."""
    REPLACED = "replaced"
    RECORD = "record"
    """A decision that never waited for anybody."""


def waits_for(approver: Approver, entry: Pending) -> bool:
    is_named = any(approver.name in need.approvers for need in entry.signers)
    return is_named and not is_writer(approver, entry.decision)


def is_writer(approver: Approver, trace: Decision) -> bool:
    return approver.name.strip().lower() == trace.actor.strip().lower()


@dataclass(frozen=True)
class Standing:
    visit: Visit
    trace: Decision

    @classmethod
    def of(cls, visit: Visit, trace_id: str) -> Standing:
        """A writer's request for an approval leads to the proposal that it is about."""
        ledger, read = visit.service.context.ledger, visit.service.warehouse.read
        trace = ledger.decision(read, trace_id)
        if trace.action == "request" and trace.request_digest:
            trace = ledger.decision(read, trace.request_digest)
        return cls(visit, trace)

    @property
    def _context(self) -> Context:
        return self.visit.service.context

    @cached_property
    def _run(self) -> list[RefusedSet]:
        read = self.visit.service.warehouse.read
        return history.proposal_of(self._context.ledger, read, self.trace)

    @cached_property
    def sets(self) -> list[RefusedSet]:
        """What the page shows: all that one signature could cover, the trace's own set first."""
        own, *others = self._run
        if own.is_blocked:
            return [own]
        return [own, *(s for s in others if s.is_policy == own.is_policy and not s.is_blocked)]

    @cached_property
    def pending(self) -> list[Pending]:
        return self.visit.service.pending()

    @cached_property
    def entry(self) -> Pending | None:
        leads = {each.lead.trace_id for each in self.sets}
        return next(
            (e for e in self.pending if any(s.lead.trace_id in leads for s in e.sets)), None
        )

    @cached_property
    def state(self) -> State:
        context, own = self._context, self.sets[0]
        if self.trace.is_publishable or not own.whole.changes:
            return State.RECORD
        if self.entry and not own.is_blocked:
            return State.WAITING
        if not own.is_blocked and self._is_published(own):
            change = own.whole.changes[0]
            is_live = change.proposed == context.deployed.digest(change.asset_id)
            return (
                State.PUBLISHED if is_live or change.proposed.startswith(WRITE) else State.OVERTAKEN
            )
        read = self.visit.service.warehouse.read
        if own not in next(standing(context, read, [self._run])):
            return State.REPLACED
        if own.is_blocked:
            return State.BLOCKED
        if not signers.is_current(context, own):
            return State.REPLACED
        if signers.is_rejected(context, own):
            return State.REJECTED
        return State.REPLACED if signers.needs_of(context, own) else State.APPROVED

    def _is_published(self, own: RefusedSet) -> bool:
        """Under a signature that names this very change."""
        store, change = self._context.signatures(), own.whole.changes[0]
        return any(
            (part.starts_from, part.proposed) == (change.starts_from, change.proposed)
            and signed.text in store.used
            and signed.statement.signed_at > own.lead.decided_at
            for signed, part in store.about(Verdict.APPROVE, change.asset_id)
        )

    @property
    def needs(self) -> Needs:
        """The signatures that its approval, or its latest waiver, still lacks."""
        if not self.waivers:
            return self.entry.signers if self.entry else {}
        context, latest = self._context, self.waivers[-1]
        if context.approvals.now < (
            context.approvals.on_call_until(latest) or context.approvals.now
        ):
            return {}
        return signers.needs_of(context, RefusedSet([self.trace]), latest.statement)

    @cached_property
    def signatures(self) -> list[tuple[Approver, Signed]]:
        """Those of today's approvers on any of its traces, the oldest first."""
        traces = {trace.trace_id for each in self.sets for trace in each.traces}
        own = (s for s in self._context.signatures().entries if s.statement.trace_id in traces)
        once = {signed.text: signed for signed in own}.values()
        return [(who, s) for s in once if (who := self._context.approvals.signer(s))]

    def newer(self) -> str | None:
        """The trace that has taken its place."""
        names = {change.asset_id for each in self.sets for change in each.whole.changes}
        for entry in reversed(self.pending):
            if any(change.asset_id in names for change in entry.decision.changes):
                return entry.decision.trace_id
        read, trace = self.visit.service.warehouse.read, self.trace
        (latest,) = self._context.ledger.traces(read, 1, asset=trace.asset, action=trace.action)
        return None if latest["trace_id"] == trace.trace_id else str(latest["trace_id"])

    def offer(self, verdict: Verdict) -> Request | None:
        """What this approver's verdict would cover, unless it would be of no use."""
        if not self._is_of_use(verdict):
            return None
        service, me = self.visit.service, self.visit.approver
        whole = service.request(self._to_sign.trace_id, verdict)
        request = service.narrowed(whole, verdict, me, only=False)
        may_sign = all(signers.may_sign(self._context, each, me) for each in request.sets)
        return request if may_sign or (verdict is Verdict.WAIVE and self.is_on_call) else None

    @property
    def _to_sign(self) -> Decision:
        """Its own set may be settled while others of the proposal still wait."""
        own = self.sets[0]
        if own.is_blocked:
            return self.trace
        waiting = [each.lead for each in self.entry.sets] if self.entry else [own.lead]
        return own.lead if own.lead in waiting else waiting[0]

    @property
    def is_on_call(self) -> bool:
        on_call = self._context.policy.approvals.on_call
        return self.visit.approver.name.lower() in map(str.lower, on_call)

    def _is_of_use(self, verdict: Verdict) -> bool:
        me, trace = self.visit.approver, self.trace
        if verdict is Verdict.APPROVE:
            return self.state is State.WAITING and bool(self.entry and waits_for(me, self.entry))
        is_waivable = trace.outcome is Outcome.BLOCKED and bool(trace.changes)
        if verdict is Verdict.WAIVE:
            is_open = self.state is State.BLOCKED and bool(RefusedSet([trace]).breaches)
            return is_waivable and is_open and not is_writer(me, trace)
        if is_waivable:
            return bool(self.waivers)
        return self.state in (State.WAITING, State.APPROVED)

    @cached_property
    def waivers(self) -> list[Signed]:
        """Those that have not ended."""
        own = (s for _, s in self.signatures if s.statement.verdict is Verdict.WAIVE)
        return [signed for signed in own if not self._context.approvals.flaw(signed)]

    @property
    def to_fix(self) -> Sequence[str]:
        return self.entry.blocked_by if self.entry else proposals.to_fix(self.sets)
