"""The owner's side: what awaits a signature, and signing it."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from contract_guard.decisions import Decision, Mode, Outcome, Risk, violations
from contract_guard.engines.warehouse import Warehouse
from contract_guard.errors import error, suggest
from contract_guard.graph.code import Settings
from contract_guard.graph.project import Project
from contract_guard.ledger import history
from contract_guard.ledger.store import Ledger
from contract_guard.policy import signatures
from contract_guard.policy.approvals import Part, Signed, Statement, Verdict, shortfall
from contract_guard.policy.files import load_policy
from contract_guard.policy.reasons import ADD_AN_APPROVER
from contract_guard.text import quoted, spell
from contract_guard.workflows.authority import in_force
from contract_guard.workflows.authority.book import APPROVALS, as_file
from contract_guard.workflows.authority.case import broken_names
from contract_guard.workflows.authority.grants import owners_reached
from contract_guard.workflows.deciding import new_decision
from contract_guard.workflows.invocation import Invocation
from contract_guard.workflows.run import Run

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
    run = Run(invocation, Project("", {}), ledger)
    run.open_ledger(warehouse)
    return run


@dataclass
class Desk:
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
            if is_open and (needs := self._needs(statement)):
                found.append(Pending(decision, needs))
        return found

    def _is_current(self, decision: Decision) -> bool:
        return all(
            c.starts_from == self.run.baseline.starts_from(c.asset_id) for c in decision.changes
        )

    def _needs(self, statement: Statement) -> str | None:
        book, own = self.run.grants.book, statement.parts[0]
        signers = {
            signer
            for signed, part in book.about(statement.verdict, own.asset_id)
            if (part.starts_from, part.proposed, part.rests_on)
            == (own.starts_from, own.proposed, own.rests_on)
            and {*statement.broken} <= {*signed.statement.broken}
            and {*statement.breaches} <= {*signed.statement.breaches}
            and {p.proposed for p in statement.parts}
            <= {p.proposed for p in signed.statement.parts}
            and not book.flaw(signed)
            and (signer := book.signer(signed))
        }
        return shortfall(signers, book.stakes(statement), book.policy)

    def request(self, trace_id: str, verdict: Verdict) -> Decision:
        """The refusal, if this verdict can be given on it."""
        decision = self.run.ledger.decision(self.warehouse.read, trace_id)
        wanted = Outcome.BLOCKED if verdict is Verdict.WAIVE else Outcome.ESCALATED
        name = f"Trace {decision.trace_id[:8]}"
        if decision.outcome is not wanted or not decision.changes:
            cure = {
                Outcome.BLOCKED: "Mend the breach, or in an emergency use `contract-guard waive`.",
                Outcome.ESCALATED: "Use `contract-guard approve`.",
            }.get(
                decision.outcome if decision.changes else Outcome.ERROR,
                "Take an id from `contract-guard pending`.",
            )
            raise error(
                f"{name} ({decision.action}, {decision.outcome}) has nothing to {verdict}.",
                cure,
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
            owners=tuple(owners_reached(self.run.grants.book, decision.impacts)),
            breaches=_breaches(decision, rules) if is_waiver else (),
        )

    def trust_first_approvers(self, *, may_write: bool) -> list[str]:
        run, notices = self.run, []
        if may_write and not run.policy.approvers:
            run.baseline.policy = load_policy(run.invocation.project_dir)
            notices = in_force.trust_first_approvers(run, self.warehouse)
        if not run.policy.approvers:
            cause, cure = ADD_AN_APPROVER.split(". ", 1)
            raise error(f"{cause}.", cure)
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
    text = statement.model_dump_json()
    return Signed(text, signatures.sign(text, key))


def checked_reason(reason: str) -> str:
    if not 0 < len(reason.strip()) <= _LONGEST_REASON:
        raise error(
            f"The reason must have 1 to {_LONGEST_REASON:,} characters.", "Say why in --reason."
        )
    return reason.strip().encode(errors="replace").decode()


def _breaches(decision: Decision, rules: Sequence[str]) -> tuple[tuple[str, str, str | None], ...]:
    """Each is named as `RULE`, or as `RULE:COLUMN`."""
    known = [(f.asset, f.rule, f.column) for f in violations(decision.findings) if not f.escalates]
    names = {breach: [breach[1].lower(), f"{breach[1]}:{breach[2]}".lower()] for breach in known}
    for rule in rules:
        if not any(rule.lower() in own for own in names.values()):
            choices = dict.fromkeys(
                f"{name}:{column}" if column else name for _, name, column in known
            )
            raise error(f"The trace shows no breach of {quoted(rule)}.", suggest(rule, choices))
    return tuple(breach for breach, own in names.items() if {*own} & {*map(str.lower, rules)})
