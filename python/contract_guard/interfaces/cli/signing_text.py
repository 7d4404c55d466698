"""What an owner reads before and after signing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from contract_guard.core.text import counted, listed, printable
from contract_guard.interfaces import wording
from contract_guard.interfaces.summary.proposal import Summary
from contract_guard.interfaces.summary.screen import HEIGHT, wrapped
from contract_guard.ledger.proposals import RefusedSet, is_proposed
from contract_guard.operations.approve import Receipt, Request
from contract_guard.operations.pending import Pending
from contract_guard.operations.signers import Needs
from contract_guard.policy.approvals import Verdict

_FEW = 5
_RECEIPT_LINES = 4
_LEAST_HEIGHT = 22


def pending_lines(waiting: Sequence[Pending]) -> Iterator[str]:
    for entry in waiting:
        decision, names = entry.decision, [name for each in entry.sets for name in each.names]
        yield printable(
            f"{decision.trace_id}  {listed(names, 3)}, by {decision.actor} "
            f"at {decision.decided_at:%Y-%m-%d %H:%M} UTC"
        )
        if names[1:]:
            edits = [f"{change.asset}: {change.summary}" for change in decision.changes]
            yield from wrapped(
                f"{counted(len(names), 'asset')}. {listed(edits, 3, '; ')}.", 2, "  "
            )
        else:
            yield from wrapped(decision.proposed_change, 2, "  ")
            yield from wrapped(decision.reason, 3, "  ")
        if entry.blocked_by:
            fix = f"It waits for a fix to {listed(entry.blocked_by, _FEW)}."
            yield from wrapped(f"{fix} Nobody needs to sign until then.", 2, "  ")
        yield from _needs("It needs", entry.signers, "  ")
        yield ""
    if waiting:
        yield "Read one with `contract-guard explain TRACE_ID`."
    else:
        yield "Nothing awaits a signature."


def _needs(start: str, needs: Needs, indent: str = "") -> Iterator[str]:
    for need, names in needs.items():
        yield from wrapped(f"{start} {need}, for {listed(names, _FEW)}.", None, indent)


def evidence(
    request: Request,
    verdict: Verdict,
    notes: Sequence[str],
    reads: Mapping[str, Collection[str]],
    *,
    in_full: bool,
) -> list[str]:
    """`notes` are the writer's, and `reads` has the tables that each exposure reads."""
    lines = [line for note in notes for line in wrapped(note, None if in_full else 2)]
    if request.blocked_by and verdict is Verdict.APPROVE:
        fix = f"Warning: the proposal also waits for a fix to {listed(request.blocked_by, _FEW)}."
        lines += wrapped(f"{fix} That may need a signature of its own.", 2)
    lines += _left(request.left, verdict)
    trace = request.trace
    if request.sets[0].is_blocked or not is_proposed(trace):
        details = wording.explanation(trace) if in_full else wording.waiver_evidence(trace)
        return [details, *lines]
    height = max(HEIGHT - _RECEIPT_LINES - len(lines), _LEAST_HEIGHT)
    summary = Summary(request.sets, reads).on_one_screen(height, has_next_step=False)
    details = "".join(f"\n{wording.explanation(s.whole)}\n" for s in request.sets if in_full)
    return [*summary, *filter(None, [details]), *lines]


def _left(left: Mapping[RefusedSet, str], verdict: Verdict) -> Iterator[str]:
    alike = defaultdict(list)
    for refused, why in left.items():
        alike[why].append(refused)
    start = "Left for another approval" if verdict is Verdict.APPROVE else "Not rejected"
    for why, sets in alike.items():
        names = listed([name for each in sets for name in each.names], _FEW)
        yield from wrapped(f"{start}: {names} (trace {sets[0].lead.trace_id[:8]}): {why}.", 2)


def receipt_lines(request: Request, verdict: Verdict, receipt: Receipt) -> Iterator[str]:
    decision = receipt.decision
    yield from wrapped(decision.reason, 2)
    if receipt.file:
        yield printable(f"Wrote {receipt.file}. Commit it with the change.")
    elif verdict is Verdict.APPROVE and request.sets[1:]:
        yield f"Once published, `contract-guard rollback {decision.trace_id[:8]}` undoes all of it."
    if verdict is Verdict.REJECT:
        return
    yield from _needs("It still needs", receipt.needs)
    if not receipt.needs:
        yield f"Build or write again to publish {'what you signed' if request.left else 'it'}."
    if verdict is Verdict.WAIVE:
        yield "If the code was edited too, that build may still need an approval."
