"""The approval service: lists what awaits a signature, and records an owner's signature."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, Finding, Mode, Outcome, Risk, violations
from contract_guard.core.errors import GuardError, error, suggest
from contract_guard.core.text import quoted, spell
from contract_guard.ledger import history
from contract_guard.ledger.tables import TRACES
from contract_guard.pipeline import declarations
from contract_guard.pipeline.entry import Entry, new_trace
from contract_guard.pipeline.runner import Runner
from contract_guard.policy import signatures
from contract_guard.policy.approval_matcher import ApprovalMatcher
from contract_guard.policy.approvals import (
    Part,
    Signed,
    Statement,
    Verdict,
    breach_digest,
    is_pinned_by,
    shortfall,
)
from contract_guard.policy.facts import broken_names
from contract_guard.policy.files import load_policy
from contract_guard.policy.reasons import NO_APPROVER
from contract_guard.policy.signature_store import APPROVALS, as_file
from contract_guard.warehouse.protocol import Warehouse

_LONGEST_REASON = 2000
_DONE = {Verdict.APPROVE: "Approved", Verdict.REJECT: "Rejected", Verdict.WAIVE: "Waived"}


@dataclass(frozen=True)
class Pending:
    decision: Decision
    needs: str


@dataclass(frozen=True)
class Receipt:
    decision: Decision
    """Of the signing itself."""
    statement: Statement
    needs: str | None = None
    file: Path | None = None


@dataclass
class ApprovalService:
    runner: Runner
    warehouse: Warehouse

    @property
    def context(self) -> Context:
        return self.runner.context

    def pending(self) -> list[Pending]:
        context, found = self.context, []
        for trace_id, asset_id, start in history.escalations(context.ledger, self.warehouse.read):
            if start != context.deployed.starts_from(asset_id):
                continue
            decision = context.ledger.decision(self.warehouse.read, trace_id)
            statement = self.statement(decision, Verdict.APPROVE, "")
            is_open = self._is_current(decision) and not context.approvals.rejection(
                statement.parts[0]
            )
            if (
                is_open
                and not self._is_written(decision)
                and (needs := self._needs(statement, context.approvals))
            ):
                found.append(Pending(decision, needs))
        return found

    def _is_written(self, decision: Decision) -> bool:
        """Of a write, which leaves the state as it was."""
        store, own = self.context.signatures(), decision.changes[0]
        return any(
            part.is_write
            and part.proposed == own.proposed
            and signed.text in store.used
            and signed.statement.signed_at > decision.decided_at
            for signed, part in store.about(Verdict.APPROVE, own.asset_id)
        )

    def _is_current(self, decision: Decision) -> bool:
        """The changes connected to it may have been published since."""
        context, (own, *others) = self.context, decision.changes
        return own.starts_from == context.deployed.starts_from(own.asset_id) and all(
            c.starts_from == context.deployed.starts_from(c.asset_id)
            or c.proposed == context.deployed.digest(c.asset_id)
            for c in others
        )

    def _needs(self, statement: Statement, approvals: ApprovalMatcher) -> str | None:
        """Signatures on other traces count, where they cover the same parts."""
        context = self.context
        changed = [
            p
            for p in statement.parts
            if p.needs_signature and p.proposed != context.deployed.digest(p.asset_id)
        ]
        # An unchanged model can be held up by others alone.
        is_held_up = (
            len(statement.parts) > 1
            and not statement.broken
            and any(p.needs_signature for p in statement.parts[1:])
        )
        parts = changed if changed or is_held_up else statement.parts[:1]
        signers = {*approvals.policy.approvers}
        for own in parts:
            signers &= {
                approvals.signer(signed)
                for signed, part in approvals.store().about(statement.verdict, own.asset_id)
                if (part.starts_from, part.proposed) == (own.starts_from, own.proposed)
                and is_pinned_by(part.rests_on, own.rests_on)
                and {*statement.broken} <= {*signed.statement.broken}
                and {*statement.waived} <= {*signed.statement.waived}
                and not approvals.flaw(signed)
            }
        return shortfall(signers, approvals.stakes(statement), approvals.policy) if parts else None

    def request(self, trace_id: str, verdict: Verdict) -> Decision:
        """The refusal, if this verdict can be given on it."""
        decision = self.context.ledger.decision(self.warehouse.read, trace_id)
        wanted = Outcome.BLOCKED if verdict is Verdict.WAIVE else Outcome.ESCALATED
        name = f"Trace {decision.trace_id[:8]}"
        takes_back_a_waiver = verdict is Verdict.REJECT and decision.outcome is Outcome.BLOCKED
        if not (decision.outcome is wanted or takes_back_a_waiver) or not decision.changes:
            hint = {
                Outcome.BLOCKED: "Fix the breach, or in an emergency use `contract-guard waive`.",
                Outcome.ESCALATED: "Use `contract-guard approve`.",
            }.get(
                decision.outcome if decision.changes else Outcome.ERROR,
                "Take an id from `contract-guard pending`.",
            )
            raise error(
                f"{name} ({decision.action}, {decision.outcome}) has nothing to {verdict}.",
                hint,
            )
        if decision.is_publishable:
            raise error(
                f"{name} was let through in {decision.mode} mode.", "It needs no signature."
            )
        if verdict is Verdict.APPROVE and not self._is_current(decision):
            raise error(
                f"{name} is out of date: its change has been published, or another one has.",
                "Build or check again, and use the new trace.",
            )
        return decision

    def ask(self, trace_id: str, note: str) -> Decision:
        """Puts the writer's own case before the owners. It grants nothing."""
        request = self.request(trace_id, Verdict.APPROVE)
        proposal = f"Ask for approval of trace {request.trace_id}: {request.proposed_change}"
        reason = f"The writer says: {quoted(checked_reason(note))}."
        approve = f"contract-guard approve {request.trace_id[:8]} --key FILE --reason TEXT"
        decision = new_trace(
            self.context,
            Outcome.ESCALATED,
            action="request",
            asset=request.asset,
            asset_id=request.asset_id,
            owner=request.owner,
            proposed_change=proposal,
            reason=reason,
            impacts=request.impacts,
            mode=Mode.ENFORCE,
            request_digest=request.trace_id,
            next_step=f"An owner runs `{approve}`.",
        )
        self.runner.record(self.warehouse, Entry(decision))
        return decision

    def notes(self, request: Decision) -> list[str]:
        """What its writer has said for it."""
        asked = self.context.ledger.rows(
            self.warehouse.read, TRACES, action="request", request_digest=request.trace_id
        )
        return [row["reason"] for row in sorted(asked, key=lambda row: row["decided_at"])[-3:]]

    def statement(
        self,
        decision: Decision,
        verdict: Verdict,
        reason: str,
        valid_for: timedelta | None = None,
        rules: Sequence[str] = (),
    ) -> Statement:
        longest, now = timedelta(days=self.context.policy.approvals.valid_days), datetime.now(UTC)
        if valid_for and valid_for > longest:
            raise error(
                f"The policy lets a signature last {spell(longest)} at most.", "Shorten --expires."
            )
        is_waiver = verdict is Verdict.WAIVE
        usual = min(longest, timedelta(days=1)) if is_waiver else longest
        breaches = _breaches(decision, rules) if is_waiver else []
        return Statement(
            verdict=verdict,
            ledger_id=self.context.deployed.ledger_id,
            trace_id=decision.trace_id,
            writer=decision.actor,
            reason=reason,
            signed_at=now,
            expires_at=now + (valid_for or usual),
            parts=tuple(Part.model_validate(vars(change)) for change in decision.changes),
            broken=tuple(broken_names(decision.findings, decision.impacts)),
            owners=self.context.approvals.owners(decision.impacts),
            promised_to=self.context.approvals.owners(decision.impacts, promised=True),
            breaches=tuple(dict.fromkeys((f.asset, f.rule, f.column) for f in breaches)),
            waived=tuple(map(breach_digest, breaches)),
        )

    def trust_first_approvers(self, *, may_write: bool) -> list[str]:
        """Returns what the user is to be told."""
        if may_write and not self.context.policy.approvers:
            proposed = load_policy(self.context.invocation.project_dir)
            declarations.trust_first_approvers(self.runner, self.warehouse, proposed)
        if not self.context.policy.approvers:
            raise GuardError(NO_APPROVER)
        return self.runner.progress.notices

    def file(self, request: Decision, signed: Signed, *, to_file: bool) -> Receipt:
        """Raises unless the signature carries authority. In the ledger, that too is traced."""
        approvals, statement = self.context.approvals, signed.statement
        signer, is_rejection = approvals.signer(signed), statement.verdict is Verdict.REJECT
        flaw = (
            approvals.flaw(signed)
            if signer
            else "is not that of an approver in the deployed policy"
        )
        outcome = Outcome.BLOCKED if is_rejection else Outcome.ALLOWED
        reason = (
            f"{_DONE[statement.verdict]} by {signer and signer.name}: {quoted(statement.reason)}."
        )
        if flaw:
            outcome, reason = Outcome.ERROR, f"The signature {flaw}."
        elif not is_rejection:
            reason += f" It holds until {statement.expires_at:%Y-%m-%d %H:%M} UTC."
        verb = statement.verdict.capitalize()
        decision = new_trace(
            self.context,
            outcome,
            action=str(statement.verdict),
            asset=request.asset,
            asset_id=request.asset_id,
            contract_id=request.contract_id,
            contract_version=request.contract_version,
            owner=request.owner,
            proposed_change=f"{verb} trace {request.trace_id}: {request.proposed_change}",
            reason=reason,
            risk=Risk.HIGH,
            mode=Mode.ENFORCE,
            approved_by=signer.name if signer and outcome.passed else None,
        )
        store = approvals.store()
        if not to_file:
            self.runner.record(self.warehouse, Entry(decision, signatures=() if flaw else [signed]))
        if flaw:
            raise error(reason, "Have an approver who owns it, other than its writer, sign it.")
        with_it = replace(store, entries=(*store.entries, signed))
        needs = (
            None
            if is_rejection
            else self._needs(statement, replace(approvals, store=lambda: with_it))
        )
        return Receipt(
            decision, statement, needs, self._write(decision, signed) if to_file else None
        )

    def _write(self, decision: Decision, signed: Signed) -> Path:
        name = f"{decision.action}-{signed.statement.trace_id[:8]}-{decision.trace_id[:8]}.json"
        path = self.context.invocation.project_dir / APPROVALS / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(as_file(signed), encoding="utf-8")
        return path


def sign(statement: Statement, key: Path) -> Signed:
    text = statement.model_dump_json(by_alias=True)
    return Signed(text, signatures.sign(text, key))


def checked_reason(reason: str) -> str:
    if not 0 < len(reason.strip()) <= _LONGEST_REASON:
        raise error(
            f"The reason must have 1 to {_LONGEST_REASON:,} characters.", "Say why, briefly."
        )
    return reason.strip().encode(errors="replace").decode()


def _breaches(decision: Decision, rules: Sequence[str]) -> list[Finding]:
    """Each is named as `RULE`, or as `RULE:COLUMN`."""
    known = [finding for finding in violations(decision.findings) if not finding.escalates]

    def is_called(breach: Finding, rule: str) -> bool:
        return rule.lower() in (breach.rule.lower(), f"{breach.rule}:{breach.column}".lower())

    for rule in rules:
        if not any(is_called(breach, rule) for breach in known):
            choices = dict.fromkeys(f"{f.rule}:{f.column}" if f.column else f.rule for f in known)
            raise error(f"The trace shows no breach of {quoted(rule)}.", suggest(rule, choices))
    return [breach for breach in known if any(is_called(breach, rule) for rule in rules)]
