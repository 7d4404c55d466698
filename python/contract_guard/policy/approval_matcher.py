"""Finds the approval or waiver that covers what is proposed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from contract_guard.core.decisions import Finding, Impact
from contract_guard.core.text import listed, quoted
from contract_guard.policy.approvals import (
    Part,
    Signed,
    Stake,
    Statement,
    Verdict,
    breach_digest,
    has_a_say,
    is_pinned_by,
    shortfall,
    spelled,
)
from contract_guard.policy.drift import Departure, beyond
from contract_guard.policy.model import Approver, Policy
from contract_guard.policy.set_match import Holder, Proposal
from contract_guard.policy.signature_store import SignatureStore


@dataclass(frozen=True)
class Approval:
    """The signatures that are enough for a change or a breach. False if there are none."""

    signed: Sequence[Signed] = ()
    signers: str | None = None
    notes: Sequence[str] = ()
    """Why the signatures on record are not enough."""

    @property
    def is_new_normal(self) -> bool:
        """Where signers differ on a drift, it is a one-off."""
        return all(signed.statement.is_new_normal for signed in self.signed)

    def __bool__(self) -> bool:
        return bool(self.signed)


@dataclass(frozen=True)
class ApprovalMatcher:
    policy: Policy
    ledger_id: str
    proposal: Proposal
    store: Callable[[], SignatureStore]
    """Called only where a signature could matter, which for most builds is never."""
    now: datetime

    def approval(
        self,
        asset_id: str,
        broken: Collection[str] = (),
        impacts: Sequence[Impact] = (),
        write: Part | None = None,
        drifted: Sequence[Departure] = (),
    ) -> Approval:
        """`broken` names the consumers that it would break now. `drifted` is what is held."""
        store = self.store()
        if not any(store.about(verdict, asset_id) for verdict in (Verdict.APPROVE, Verdict.REJECT)):
            return Approval(notes=list(store.unreadable[:3]))
        now, valid, notes = write or self.proposal.part(asset_id), [], []
        for signed, part in store.about(Verdict.APPROVE, asset_id):
            is_spent = part.starts_from != now.starts_from
            is_another_write = (part.is_write or now.is_write) and part.rests_on != now.rests_on
            if is_another_write or (is_spent and part.proposed != now.proposed):
                continue
            flaw = self.flaw(signed) or self._mismatch(signed, part, now, broken)
            if flaw := flaw or _unseen_drift(signed.statement, drifted):
                notes.append(f"The approval of trace {signed.statement.trace_id[:8]} {flaw}.")
            else:
                valid.append(signed)
        approval = self._enough(valid, asset_id, impacts)
        if not valid and (rejection := self.rejection(now, drifted)):
            signer = self.signer(rejection)
            reason = quoted(rejection.statement.reason)
            notes.append(f"{signer and signer.name} rejected it: {reason}.")
        return approval or Approval(notes=[*approval.notes, *notes[-3:], *store.unreadable[:3]])

    def waiver(self, asset_id: str, finding: Finding) -> Approval:
        """It holds until it expires, for the code and contract that were refused."""
        if not finding.refuses or finding.escalates:
            return Approval()
        valid = [each for each in self.store().waivers if self._waives(each, asset_id, finding)]
        for signed in valid:
            end, signer = self.on_call_until(signed), self.signer(signed)
            if signer and end and self.now < end:
                return Approval([signed], signer.name)
        return self._enough(valid, None, ())

    def on_call_until(self, signed: Signed) -> datetime | None:
        """Until when it is enough by itself, if it is a waiver by somebody on call."""
        statement, signer, rules = signed.statement, self.signer(signed), self.policy.approvals
        is_on_call = signer and signer.name.lower() in map(str.lower, rules.on_call)
        if not (is_on_call and statement.verdict is Verdict.WAIVE):
            return None
        return min(statement.expires_at, statement.signed_at + timedelta(hours=rules.on_call_hours))

    def unwaived(self, asset_id: str, findings: Sequence[Finding]) -> list[Finding]:
        """The violations that no waiver covers."""
        return [f for f in findings if f.refuses and not self.waiver(asset_id, f)]

    def signer(self, signed: Signed) -> Approver | None:
        return self.store().signer(signed, self.policy.approvers)

    def flaw(self, signed: Signed) -> str | None:
        """Why it carries no authority, whatever is being built."""
        statement = signed.statement
        if (signer := self.signer(signed)) is None:
            return "was altered, or is not signed by an approver of the deployed policy"
        if statement.ledger_id != self.ledger_id:
            return "is for another warehouse"
        is_the_writer = signer.name.strip().lower() == statement.writer.strip().lower()
        if statement.verdict is not Verdict.REJECT and is_the_writer:
            return "is signed by the writer of the change"
        holders = self.store().match(signed, self.proposal).holders
        stands_in = self.now < (self.on_call_until(signed) or self.now)
        if not (stands_in or has_a_say(signer, self.stakes(statement, holders), self.policy)):
            return f"is signed by {signer.name}, whose teams own none of it"
        if statement.verdict is Verdict.REJECT:
            return None
        # A write moves no deployed state, so its approval is spent by its use.
        if statement.parts[0].is_write and signed.text in self.store().used:
            return "is spent"
        if not all(map(self.flaw, self.store().rejections_after(signed))):
            return "was followed by a rejection"
        return statement.lapse(self.policy, self.now)

    def rejection(self, part: Part, drifted: Sequence[Departure] = ()) -> Signed | None:
        """That one day's rows were turned down says nothing of another drift."""
        own = self.store().rejections_of(part)
        found = [s for s in own if not (self.flaw(s) or beyond(s.statement.drift, drifted))]
        return found[-1] if found else None

    def owners(self, impacts: Sequence[Impact], *, promised: bool = False) -> tuple[str, ...]:
        """With `promised`, only those of a contract or an exposure."""
        known = filter(None, (self.proposal.ownership(impact.unique_id) for impact in impacts))
        return tuple(
            sorted({o.owner for o in known if o.owner and (o.is_promised or not promised)})
        )

    def stakes(
        self, statement: Statement, holders: Iterable[Holder], impacts: Sequence[Impact] = ()
    ) -> list[Stake]:
        """One for each holder."""
        reached = frozenset([*statement.owners, *self.owners(impacts)])
        promised_to = frozenset(self.owners(impacts, promised=True) or statement.promised_to)
        lead = statement.parts[0].asset_id
        name = own.name if (own := self.proposal.ownership(lead)) else lead
        return [
            Stake(
                name,
                owner,
                reached,
                frozenset(() if owner and is_promised else promised_to),
                is_policy,
            )
            for owner, is_promised, is_policy in holders
        ]

    def _mismatch(
        self, signed: Signed, part: Part, now: Part, broken: Collection[str]
    ) -> str | None:
        if part.starts_from != now.starts_from:
            return "is spent, or starts from a state that has moved on"
        if part.proposed != now.proposed:
            return "is for other rows than these" if now.is_write else "is for a different change"
        if not is_pinned_by(part.rests_on, now.rests_on):
            return "was given before its macros or the code upstream changed"
        differing = self.store().match(signed, self.proposal).differing
        if other := next((name for name in differing if name != part.asset_id), None):
            return f"also covers a change to {other}, which is no longer the same"
        if unseen := signed.statement.unseen(broken):
            return f"was given without knowing that it breaks {listed(unseen, 5)}"
        return None

    def _enough(
        self, valid: Sequence[Signed], asset_id: str | None, impacts: Sequence[Impact]
    ) -> Approval:
        """Without an asset, it is of a waiver, which publishing does not use up."""
        if not valid:
            return Approval()
        signers = {signer for signed in valid if (signer := self.signer(signed))}
        match = self.store().match(valid[-1], self.proposal)
        # A member that is published may have a new owner, who must not hold up the others.
        holders = (
            [*match.waiting, Holder.of(asset_id, self.proposal)] if asset_id else match.holders
        )
        stakes = self.stakes(valid[-1].statement, holders, impacts)
        if missing := spelled(n for each in stakes for n in shortfall(signers, each, self.policy)):
            return Approval(notes=[f"It still needs {missing}."])
        return Approval(valid, ", ".join(sorted(signer.name for signer in signers)))

    def _waives(self, signed: Signed, asset_id: str, breach: Finding) -> bool:
        statement = signed.statement
        # A finding has only the plain name, which a model's versions and its source can share.
        names = list(map(self.proposal.name_of, {asset_id, statement.parts[0].asset_id}))
        is_named = breach_digest(breach) in statement.waived and names != [breach.asset] * 2
        return (
            (is_named or self._follows(statement, breach))
            and all(p.proposed == self.proposal.digests(p.asset_id)[2] for p in statement.parts)
            and not self.flaw(signed)
        )

    def _follows(self, statement: Statement, breach: Finding) -> bool:
        """Whether it is a waived breach of the same rule, showing again further down."""
        return any(
            breach_digest(replace(breach, asset=asset, column=column)) in statement.waived
            and self.proposal.inherits(breach, asset, column)
            for asset, _, column in statement.breaches
        )


def _unseen_drift(statement: Statement, drifted: Sequence[Departure]) -> str | None:
    unseen = beyond(statement.drift, drifted)
    names = dict.fromkeys(".".join(filter(None, (each.asset, each.column))) for each in unseen)
    return f"was given without seeing this drift of {listed(names, 5)}" if unseen else None
