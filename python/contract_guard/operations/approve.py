"""The owner's side: what awaits a signature, and signing it."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from contract_guard.checks.invocation import Invocation
from contract_guard.core.decisions import Decision, Finding, Mode, Outcome, Risk, violations
from contract_guard.core.errors import error, suggest
from contract_guard.core.text import quoted, spell
from contract_guard.ledger import history
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import TRACES
from contract_guard.manifest.code import Settings
from contract_guard.manifest.project import Project
from contract_guard.pipeline import declarations
from contract_guard.pipeline.attempt import new_decision
from contract_guard.pipeline.review import broken_names
from contract_guard.pipeline.runner import Run
from contract_guard.policy import signatures
from contract_guard.policy.approvals import (
    Part,
    Signed,
    Statement,
    Verdict,
    breach_digest,
    shortfall,
)
from contract_guard.policy.files import load_policy
from contract_guard.policy.reasons import ADD_AN_APPROVER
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


def ledger_run(warehouse: Warehouse, ledger: Ledger, project_dir: Path) -> Run:
    """A run that builds nothing, and knows only what is in force."""
    ledger.check_exists(warehouse.read)
    invocation = Invocation(
        id=str(uuid.uuid4()),
        project_dir=project_dir,
        target_name="",
        selected=frozenset(),
        settings=Settings(),
    )
    run = Run(invocation, Project("", {}, warehouse.dialect), ledger)
    run.open_ledger(warehouse, may_repair=False)
    return run


@dataclass
class ApprovalService:
    run: Run
    warehouse: Warehouse

    def pending(self) -> list[Pending]:
        run, found = self.run, []
        for trace_id, asset_id, start in history.escalations(run.ledger, self.warehouse.read):
            if start != run.baseline.starts_from(asset_id):
                continue
            decision = run.ledger.decision(self.warehouse.read, trace_id)
            statement = self.statement(decision, Verdict.APPROVE, "")
            is_open = self._is_current(decision) and not run.grants.book.rejection(
                statement.parts[0]
            )
            if is_open and not self._has_landed(decision) and (needs := self._needs(statement)):
                found.append(Pending(decision, needs))
        return found

    def _has_landed(self, decision: Decision) -> bool:
        """Of a write, which leaves the state as it was."""
        book, own = self.run.grants.book, decision.changes[0]
        return any(
            part.is_write
            and part.proposed == own.proposed
            and signed.text in book.used
            and signed.statement.signed_at > decision.decided_at
            for signed, part in book.about(Verdict.APPROVE, own.asset_id)
        )

    def _is_current(self, decision: Decision) -> bool:
        """The changes connected to it may have landed since."""
        baseline, (own, *others) = self.run.baseline, decision.changes
        return own.starts_from == baseline.starts_from(own.asset_id) and all(
            c.starts_from == baseline.starts_from(c.asset_id)
            or c.proposed == baseline.deployed_digest(c.asset_id)
            for c in others
        )

    def _needs(self, statement: Statement) -> str | None:
        """Signatures on other traces count, where they cover the same parts."""
        book, baseline = self.run.grants.book, self.run.baseline
        changed = [
            p
            for p in statement.parts
            if p.needs_signature and p.proposed != baseline.deployed_digest(p.asset_id)
        ]
        # An unchanged model can be held up by others alone.
        is_held_up = (
            len(statement.parts) > 1
            and not statement.broken
            and any(p.needs_signature for p in statement.parts[1:])
        )
        parts = changed if changed or is_held_up else statement.parts[:1]
        signers = {*book.policy.approvers}
        for own in parts:
            signers &= {
                book.signer(signed)
                for signed, part in book.about(statement.verdict, own.asset_id)
                if (part.starts_from, part.proposed, part.rests_on)
                == (own.starts_from, own.proposed, own.rests_on)
                and {*statement.broken} <= {*signed.statement.broken}
                and {*statement.waived} <= {*signed.statement.waived}
                and not book.flaw(signed)
            }
        return shortfall(signers, book.stakes(statement), book.policy) if parts else None

    def request(self, trace_id: str, verdict: Verdict) -> Decision:
        """The refusal, if this verdict can be given on it."""
        decision = self.run.ledger.decision(self.warehouse.read, trace_id)
        wanted = Outcome.BLOCKED if verdict is Verdict.WAIVE else Outcome.ESCALATED
        name = f"Trace {decision.trace_id[:8]}"
        takes_back_a_waiver = verdict is Verdict.REJECT and decision.outcome is Outcome.BLOCKED
        if not (decision.outcome is wanted or takes_back_a_waiver) or not decision.changes:
            hint = {
                Outcome.BLOCKED: "Mend the breach, or in an emergency use `contract-guard waive`.",
                Outcome.ESCALATED: "Use `contract-guard approve`.",
            }.get(
                decision.outcome if decision.changes else Outcome.ERROR,
                "Take an id from `contract-guard pending`.",
            )
            raise error(
                f"{name} ({decision.action}, {decision.outcome}) has nothing to {verdict}.",
                hint,
            )
        if decision.lands:
            raise error(
                f"{name} was let through in {decision.mode} mode.", "It needs no signature."
            )
        if verdict is Verdict.APPROVE and not self._is_current(decision):
            raise error(
                f"{name} is out of date: its change has landed, or another one has.",
                "Build or check again, and use the new trace.",
            )
        return decision

    def ask(self, trace_id: str, note: str) -> Decision:
        """Puts the writer's own case before the owners. It grants nothing."""
        request = self.request(trace_id, Verdict.APPROVE)
        proposal = f"Ask for approval of trace {request.trace_id}: {request.proposed_change}"
        reason = f"The writer says: {quoted(checked_reason(note))}."
        decision = replace(
            new_decision(self.run, request.asset, proposal, Outcome.ESCALATED, reason),
            action="request",
            asset_id=request.asset_id,
            owner=request.owner,
            impacts=request.impacts,
            mode=Mode.ENFORCE,
            request_digest=request.trace_id,
            next_step=f"An owner runs `contract-guard approve {request.trace_id[:8]} --key FILE "
            "--reason "
            "TEXT`.",
        )
        self.run.record(self.warehouse, decision)
        return decision

    def notes(self, request: Decision) -> list[str]:
        """What its writer has said for it."""
        asked = self.run.ledger.rows(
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
        longest, now = timedelta(days=self.run.policy.approvals.valid_days), datetime.now(UTC)
        if valid_for and valid_for > longest:
            raise error(
                f"The policy lets a signature last {spell(longest)} at most.", "Shorten --expires."
            )
        is_waiver = verdict is Verdict.WAIVE
        usual = min(longest, timedelta(days=1)) if is_waiver else longest
        breaches = _breaches(decision, rules) if is_waiver else []
        return Statement(
            verdict=verdict,
            ledger_id=self.run.identity["ledger_id"],
            trace_id=decision.trace_id,
            writer=decision.actor,
            reason=reason,
            signed_at=now,
            expires_at=now + (valid_for or usual),
            parts=tuple(Part.model_validate(vars(change)) for change in decision.changes),
            broken=tuple(broken_names(decision.findings, decision.impacts)),
            owners=self.run.grants.book.owners(decision.impacts),
            promised_to=self.run.grants.book.owners(decision.impacts, promised=True),
            breaches=tuple(dict.fromkeys((f.asset, f.rule, f.column) for f in breaches)),
            waived=tuple(map(breach_digest, breaches)),
        )

    def trust_first_approvers(self, *, may_write: bool) -> list[str]:
        run, notices = self.run, []
        if may_write and not run.policy.approvers:
            run.baseline.policy = load_policy(run.invocation.project_dir)
            notices = declarations.trust_first_approvers(run, self.warehouse)
        if not run.policy.approvers:
            cause, hint = ADD_AN_APPROVER.split(". ", 1)
            raise error(f"{cause}.", hint)
        return notices

    def file(self, request: Decision, signed: Signed, *, to_file: bool) -> Receipt:
        """Raises unless the signature carries authority. In the ledger, that too is traced."""
        run, book, statement = self.run, self.run.grants.book, signed.statement
        verdict, signer = statement.verdict, book.signer(signed)
        flaw = book.flaw(signed) if signer else "is not that of an approver in the policy in force"
        outcome = (
            Outcome.ERROR
            if flaw
            else Outcome.BLOCKED
            if verdict is Verdict.REJECT
            else Outcome.ALLOWED
        )
        until = f" It holds until {statement.expires_at:%Y-%m-%d %H:%M} UTC." * (
            verdict is not Verdict.REJECT
        )
        reason = f"{_DONE[verdict]} by {signer and signer.name}: {quoted(statement.reason)}.{until}"
        proposal = f"{verdict.capitalize()} trace {request.trace_id}: {request.proposed_change}"
        decision = replace(
            new_decision(
                run, request.asset, proposal, outcome, f"The signature {flaw}." if flaw else reason
            ),
            **{
                key: getattr(request, key)
                for key in ("asset_id", "contract_id", "contract_version", "owner")
            },
            action=str(verdict),
            risk=Risk.HIGH,
            mode=Mode.ENFORCE,
            approved_by=signer.name if signer and outcome.passed else None,
        )
        if not to_file:
            run.record(self.warehouse, decision, signed=() if flaw else [signed])
        if flaw:
            raise error(
                decision.reason, "Have an approver who owns it, other than its writer, sign it."
            )
        book.entries.append(signed)
        needs = None if verdict is Verdict.REJECT else self._needs(statement)
        return Receipt(
            decision, statement, needs, self._write(decision, signed) if to_file else None
        )

    def _write(self, decision: Decision, signed: Signed) -> Path:
        name = f"{decision.action}-{signed.statement.trace_id[:8]}-{decision.trace_id[:8]}.json"
        path = self.run.invocation.project_dir / APPROVALS / name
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
