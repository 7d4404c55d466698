"""Finds the approval or waiver that covers what a run proposes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from contract_guard.core.decisions import Finding, Impact, violations
from contract_guard.core.digests import digest
from contract_guard.core.text import listed
from contract_guard.ledger.state_diff import Baseline
from contract_guard.manifest.project import BUILT_KINDS
from contract_guard.policy.approvals import (
    Part,
    Signed,
    Statement,
    Verdict,
    breach_digest,
    shortfall,
)
from contract_guard.policy.signature_store import SignatureStore


@dataclass(frozen=True)
class Approval:
    signed: Sequence[Signed] = ()
    """Empty if there is none."""
    signers: str | None = None
    notes: Sequence[str] = ()
    """Why the signatures on record are not enough."""

    def __bool__(self) -> bool:
        return bool(self.signed)


@dataclass
class ApprovalMatcher:
    baseline: Baseline
    selected: Collection[str]
    load: Callable[[], SignatureStore]
    waivers_used: dict[str, list[Signed]] = field(default_factory=dict)
    """By the id of the asset that was being built."""

    @cached_property
    def book(self) -> SignatureStore:
        return self.load()

    def part(self, asset_id: str, *, needs_signature: bool = False) -> Part:
        return Part(
            asset_id=asset_id,
            starts_from=self.baseline.starts_from(asset_id),
            proposed=self.baseline.proposed_digest(asset_id),
            rests_on=self._rests_on(asset_id),
            needs_signature=needs_signature,
        )

    def _rests_on(self, asset_id: str) -> str:
        baseline = self.baseline
        asset = baseline.project.assets.get(asset_id)
        if asset is None or not baseline.has_new_code(asset):
            return ""
        upstream = {}
        for each in baseline.project.upstream_first([asset_id], lambda _: True):
            state = None if each.id in self.selected else baseline.accepted.get(each.id)
            if each.kind in BUILT_KINDS and each.is_stored and each.id != asset_id:
                upstream[each.id] = baseline.code_digest(
                    state.definition.code if state else baseline.code(each)
                )
        return digest(upstream)

    def approval(
        self,
        asset_id: str,
        broken: Collection[str] = (),
        impacts: Sequence[Impact] = (),
        write: Part | None = None,
    ) -> Approval:
        """`broken` names the consumers that the change would break now."""
        book, now = self.book, write or self.part(asset_id)
        valid, notes = [], []
        for signed, part in book.about(Verdict.APPROVE, asset_id):
            is_spent = part.starts_from != now.starts_from
            is_another_write = (part.is_write or now.is_write) and part.rests_on != now.rests_on
            if is_another_write or (is_spent and part.proposed != now.proposed):
                continue
            flaw = book.flaw(signed) or self._mismatch(signed.statement, part, now, broken)
            if flaw:
                notes.append(f"The approval of trace {signed.statement.trace_id[:8]} {flaw}.")
            else:
                valid.append(signed)
        grant = self._enough(valid, asset_id, impacts)
        if not valid and (rejection := book.rejection(now)):
            notes.append(book.spoken(rejection))
        return grant or Approval(notes=[*grant.notes, *notes[-3:], *book.unreadable[:3]])

    def _mismatch(
        self, statement: Statement, part: Part, now: Part, broken: Collection[str]
    ) -> str | None:
        if part.starts_from != now.starts_from:
            return "is spent, or starts from a state that has moved on"
        if part.proposed != now.proposed:
            return "is for other rows than these" if now.is_write else "is for a different change"
        if part.rests_on != now.rests_on:
            return "was given before the code upstream changed"
        baseline = self.baseline
        for other in (other for other in statement.parts if other is not part):
            own = baseline.starts_from(other.asset_id), baseline.proposed_digest(other.asset_id)
            has_landed = baseline.deployed_digest(other.asset_id) == other.proposed
            if own != (other.starts_from, other.proposed) and not has_landed:
                return f"also covers a change to {other.asset_id}, which is no longer the same"
        if unseen := sorted({*broken} - {*statement.broken}):
            return f"was given without knowing that it breaks {listed(unseen, 5)}"
        return None

    def _enough(
        self, valid: Sequence[Signed], asset_id: str, impacts: Sequence[Impact]
    ) -> Approval:
        if not valid:
            return Approval()
        book = self.book
        signers = {signer for signed in valid if (signer := book.signer(signed))}
        stakes = book.stakes(valid[-1].statement, asset_id, impacts)
        if missing := shortfall(signers, stakes, book.policy):
            return Approval(notes=[f"It still needs {missing}."])
        return Approval(valid, ", ".join(sorted(signer.name for signer in signers)))

    def waived(self, asset_id: str, findings: Sequence[Finding]) -> list[Finding]:
        """A waiver holds until it expires, for the code and contract that were refused."""
        found = list(findings)
        for breach in (finding for finding in violations(findings) if not finding.escalates):
            valid = [each for each in self.book.entries if self._waives(each, asset_id, breach)]
            if grant := self._enough(valid, "", ()):
                found[found.index(breach)] = replace(breach, approved_by=grant.signers)
                self.waivers_used.setdefault(asset_id, []).extend(grant.signed)
        return found

    def _waives(self, signed: Signed, asset_id: str, breach: Finding) -> bool:
        statement = signed.statement
        # A finding has only the plain name, which a model's versions and its source can share.
        both = map(self.baseline.definition, {asset_id, statement.parts[0].asset_id})
        is_a_namesake = [each and each.name for each in both] == [breach.asset] * 2
        return (
            statement.verdict is Verdict.WAIVE
            and breach_digest(breach) in statement.waived
            and not is_a_namesake
            and all(
                p.proposed == self.baseline.proposed_digest(p.asset_id) for p in statement.parts
            )
            and not self.book.flaw(signed)
        )
