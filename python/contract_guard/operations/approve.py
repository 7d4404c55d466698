"""The approval service: finds what a signature is to cover, and records an owner's signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, Finding, Mode, Outcome, Risk, violations
from contract_guard.core.errors import GuardError, error, suggest
from contract_guard.core.text import counted, listed, quoted, spell
from contract_guard.ledger import history, proposals
from contract_guard.ledger.proposals import RefusedSet
from contract_guard.ledger.tables import TRACES
from contract_guard.operations import signers
from contract_guard.operations.pending import Pending, pending, standing
from contract_guard.operations.signers import Needs
from contract_guard.pipeline import declarations, notices
from contract_guard.pipeline.entry import Entry, new_trace
from contract_guard.pipeline.runner import Runner
from contract_guard.policy import drift, signatures
from contract_guard.policy.approvals import Signed, Statement, Verdict, breach_digest, text_of
from contract_guard.policy.files import load_policy
from contract_guard.policy.model import Approver
from contract_guard.policy.reasons import NO_APPROVER
from contract_guard.policy.signature_store import APPROVALS, as_file
from contract_guard.warehouse.protocol import Warehouse

_LONGEST_REASON = 2000
_DONE = {Verdict.APPROVE: "Approved", Verdict.REJECT: "Rejected", Verdict.WAIVE: "Waived"}


@dataclass(frozen=True)
class Request:
    """A refusal, and what a verdict on it covers."""

    trace: Decision
    sets: Sequence[RefusedSet]
    left: Mapping[RefusedSet, str] = field(default_factory=dict)
    """The proposal's other sets that await a signature, each with why it is not covered."""
    blocked_by: Sequence[str] = ()
    """The assets that block other changes of the proposal."""


@dataclass(frozen=True)
class Receipt:
    decision: Decision
    """Of the signing itself."""
    needs: Needs
    """What the signed sets still lack."""
    file: Path | None = None


@dataclass
class ApprovalService:
    runner: Runner
    warehouse: Warehouse

    @property
    def context(self) -> Context:
        return self.runner.context

    def pending(self) -> list[Pending]:
        return pending(self.context, self.warehouse.read)

    def request(self, trace_id: str, verdict: Verdict) -> Request:
        """All that could be signed with this refusal. Raises unless the verdict can be given."""
        context, read = self.context, self.warehouse.read
        trace = context.ledger.decision(read, trace_id)
        name = f"Trace {trace.trace_id[:8]}"
        if verdict is Verdict.WAIVE or (verdict, trace.outcome) == (
            Verdict.REJECT,
            Outcome.BLOCKED,
        ):
            sets = [RefusedSet([trace])]
        else:
            sets = history.proposal_of(context.ledger, read, trace)
        own, *others = sets
        _check_verdict(trace, own, verdict)
        if verdict is Verdict.APPROVE and not signers.is_current(context, own):
            raise error(
                f"{name} is out of date: its change has been published, or another one has.",
                "Build or check again, and use the new trace.",
            )
        escalated = [
            each
            for each in others
            if not each.is_blocked and each.whole.changes and signers.is_current(context, each)
        ]
        (unfixed,) = standing(context, read, [sets if proposals.to_fix(sets) else []])
        return Request(trace, [own, *escalated], blocked_by=proposals.to_fix(unfixed))

    def narrowed(
        self, request: Request, verdict: Verdict, signer: Approver | None, *, only: bool
    ) -> Request:
        """To the sets that this approver signs for. `only` keeps to the trace's own."""
        context, own = self.context, request.sets[0]

        def obstacle(each: RefusedSet) -> str | None:
            if each is not own and signers.is_rejected(context, each):
                return "it was rejected"
            if each is not own and (own.is_policy or each.is_policy):
                return "a policy edit is signed by itself"
            if each is not own and only:
                return "it is a separate change"
            if signer and not signers.may_sign(context, each, signer):
                return f"{signer.name}'s teams own none of it"
            return None

        left = {each: why for each in request.sets if (why := obstacle(each))}
        # With nothing to sign for, the attempt on the trace's own set is refused and traced.
        sets = [each for each in request.sets if each not in left] or [own]
        waiting = {
            each: why
            for each, why in left.items()
            if each not in sets and (verdict is Verdict.REJECT or signers.needs_of(context, each))
        }
        return replace(request, sets=sets, left=waiting)

    def ask(self, trace_id: str, note: str) -> Decision:
        """Puts the writer's own case before the owners. It grants nothing."""
        request = self.request(trace_id, Verdict.APPROVE)
        if request.blocked_by:
            raise error(
                "Nobody is asked to sign while another change of the proposal is blocked.",
                f"Fix {listed(request.blocked_by, 10)}, then build or check again.",
            )
        trace = request.trace
        sets = [each for each in request.sets if each.is_policy == request.sets[0].is_policy]
        approve = f"contract-guard approve {trace.trace_id[:8]} --key FILE --reason TEXT"
        decision = new_trace(
            self.context,
            Outcome.ESCALATED,
            action="request",
            asset=trace.asset,
            asset_id=trace.asset_id,
            owner=trace.owner,
            proposed_change=f"Ask for approval of {_described(trace, sets)}",
            reason=f"The writer says: {quoted(checked_reason(note))}.",
            impacts=proposals.together(sets).impacts,
            mode=Mode.ENFORCE,
            request_digest=trace.trace_id,
            next_step=f"An owner runs `{approve}`.",
        )
        self.runner.record(self.warehouse, Entry(decision))
        return decision

    def notes(self, request: Request) -> list[str]:
        """What its writer has said for it, on any of its traces."""
        traces = {t.trace_id for each in (*request.sets, *request.left) for t in each.traces}
        rows = self.context.ledger.rows(self.warehouse.read, TRACES, action="request")
        asked = (row for row in rows if row["request_digest"] in traces)
        return [row["reason"] for row in sorted(asked, key=lambda row: row["decided_at"])[-3:]]

    def statements(
        self,
        request: Request,
        verdict: Verdict,
        reason: str,
        valid_for: timedelta | None = None,
        rules: Sequence[str] = (),
        *,
        is_new_normal: bool = False,
    ) -> list[Statement]:
        """One for each set."""
        if is_new_normal and not drift.held(proposals.together(request.sets).findings):
            raise error("Nothing here is held for drift.", "Leave out --new-normal.")
        longest, now = timedelta(days=self.context.policy.approvals.valid_days), datetime.now(UTC)
        if valid_for and valid_for > longest:
            raise error(
                f"The policy lets a signature last {spell(longest)} at most.", "Shorten --expires."
            )
        is_waiver = verdict is Verdict.WAIVE
        usual = min(longest, timedelta(days=1)) if is_waiver else longest
        breaches = _breaches(request.trace, rules) if is_waiver else []
        terms = {
            "verdict": verdict,
            "reason": reason,
            "signed_at": now,
            "expires_at": now + (valid_for or usual),
            "breaches": tuple(dict.fromkeys((f.asset, f.rule, f.column) for f in breaches)),
            "waived": tuple(map(breach_digest, breaches)),
            "is_new_normal": is_new_normal,
        }
        return [signers.outline(self.context, s).model_copy(update=terms) for s in request.sets]

    def trust_first_approvers(self, *, may_write: bool) -> list[str]:
        """Returns what the user is to be told."""
        if may_write and not self.context.policy.approvers:
            proposed = load_policy(self.context.invocation.project_dir)
            declarations.trust_first_approvers(self.runner, self.warehouse, proposed)
        if not self.context.policy.approvers:
            raise GuardError(NO_APPROVER)
        return self.runner.progress.notices

    def file(self, request: Request, signed: Signed, *, to_file: bool) -> Receipt:
        """Raises unless the signature carries authority. In the ledger, that too is traced."""
        context, by_set = self.context, signed.for_each_set()
        approvals, statement = context.approvals, signed.statement
        signer, is_rejection = approvals.signer(signed), statement.verdict is Verdict.REJECT
        flaw = (
            next(filter(None, map(approvals.flaw, by_set)), None)
            if signer
            else "is not that of an approver in the deployed policy"
        )
        first = request.sets[0]
        trace = request.trace if request.trace in first.traces else first.lead
        outcome = Outcome.BLOCKED if is_rejection else Outcome.ALLOWED
        reason = (
            f"{_DONE[statement.verdict]} by {signer and signer.name}: {quoted(statement.reason)}."
        )
        if flaw:
            outcome, reason = Outcome.ERROR, f"The signature {flaw}."
        elif not is_rejection:
            if statement.verdict is Verdict.APPROVE and any(s.statement.drift for s in by_set):
                nature = "the new normal" if statement.is_new_normal else "a one-off"
                reason += f" The drift is {nature}."
            alone = approvals.on_call_until(signed)
            reason += f" It holds until {statement.expires_at:%Y-%m-%d %H:%M} UTC"
            is_cut = alone and alone < statement.expires_at
            reason += (
                f", and without the usual signatures until {alone:%Y-%m-%d %H:%M} UTC."
                if is_cut
                else "."
            )
        verb = statement.verdict.capitalize()
        is_on_call = not flaw and approvals.on_call_until(signed) is not None
        decision = new_trace(
            self.context,
            outcome,
            action=str(statement.verdict),
            asset=trace.asset,
            asset_id=trace.asset_id,
            contract_id=trace.contract_id,
            contract_version=trace.contract_version,
            owner=trace.owner,
            proposed_change=f"{verb} {_described(trace, request.sets)}",
            reason=reason,
            risk=Risk.HIGH,
            mode=Mode.ENFORCE,
            approved_by=signer.name if signer and outcome.passed else None,
            impacts=trace.impacts if is_on_call else (),
        )
        store = approvals.store()
        if not to_file:
            entry = Entry(decision, signatures=() if flaw else by_set, is_news=is_on_call)
            self.runner.record(self.warehouse, entry)
            if is_on_call:
                notices.deliver_any(context, self.warehouse)
        if flaw:
            raise error(reason, "Have an approver who owns it, other than its writer, sign it.")
        with_it = replace(store, entries=(*store.entries, *by_set))
        after = replace(context, signatures=lambda: with_it)
        needs = signers.united(
            signers.needs_of(after, refused, each.statement)
            for refused, each in zip(request.sets, by_set, strict=True)
            if not (is_rejection or is_on_call)
        )
        return Receipt(decision, needs, self._write(decision, signed) if to_file else None)

    def _write(self, decision: Decision, signed: Signed) -> Path:
        name = f"{decision.action}-{signed.statement.trace_id[:8]}-{decision.trace_id[:8]}.json"
        path = self.context.invocation.project_dir / APPROVALS / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(as_file(signed), encoding="utf-8")
        return path


def _check_verdict(trace: Decision, own: RefusedSet, verdict: Verdict) -> None:
    name = f"Trace {trace.trace_id[:8]}"
    if verdict is Verdict.APPROVE and own.is_blocked and (own.traces[1:] or own.names[1:]):
        raise error(
            f"{name} has nothing to approve while its change is blocked.",
            f"Fix {listed(own.to_fix, 10)}, then build or check again. "
            f"`contract-guard explain {trace.trace_id[:8]}` shows what is wrong.",
        )
    wanted = Outcome.BLOCKED if verdict is Verdict.WAIVE else Outcome.ESCALATED
    takes_back_a_waiver = verdict is Verdict.REJECT and trace.outcome is Outcome.BLOCKED
    if not (trace.outcome is wanted or takes_back_a_waiver) or not trace.changes:
        hint = {
            Outcome.BLOCKED: f"Fix {listed(own.to_fix, 10)}, or in an emergency use "
            "`contract-guard waive`.",
            Outcome.ESCALATED: "Use `contract-guard approve`.",
        }.get(
            trace.outcome if trace.changes else Outcome.ERROR,
            "Take an id from `contract-guard pending`.",
        )
        raise error(f"{name} ({trace.action}, {trace.outcome}) has nothing to {verdict}.", hint)
    if trace.is_publishable:
        raise error(f"{name} was let through in {trace.mode} mode.", "It needs no signature.")


def _described(trace: Decision, sets: Sequence[RefusedSet]) -> str:
    others = [name for each in sets for name in each.names if name != trace.asset]
    rest = f" With {counted(len(others), 'other change')}: {listed(others, 10)}." * bool(others)
    return f"trace {trace.trace_id}: {trace.proposed_change}{rest}"


def sign(statements: Sequence[Statement], key: Path) -> Signed:
    text = text_of(statements)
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
