"""Words a decision for the agent or person who has to act on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from contract_guard.core.decisions import (
    Decision,
    Finding,
    ImpactStatus,
    Outcome,
    Status,
    violations,
)
from contract_guard.core.text import counted, listed, printable
from contract_guard.policy.facts import CONSUMER, CONSUMER_UNKNOWN
from contract_guard.policy.reasons import signature_notes, state_after, tally

_MOST_CONSUMERS = 5


def refusal(decision: Decision) -> str:
    broken = violations(decision.findings)
    verb = "stopped" if decision.outcome is Outcome.ERROR else decision.outcome
    cause = tally(broken) if broken else decision.reason
    state = f" {state_after(decision)}" if broken else ""
    if decision.action == "audit":
        verb, state = "found a breach in" if broken else "could not audit", ""
    lines = [f"contract_guard {verb} {decision.asset}: {cause}{state}", *_violations(decision), ""]
    lines += filter(None, [signature_notes(decision)])
    return _joined([*lines, *remarks(decision), *_context(decision)])


def explanation(decision: Decision) -> str:
    lines = [
        f"{decision.asset}: {decision.outcome} (risk {decision.risk})",
        f"Decided: {decision.decided_at:%Y-%m-%d %H:%M:%S} UTC, "
        f"on a {decision.action} for {decision.actor}",
        f"Proposed: {decision.proposed_change}",
        f"Reason: {decision.reason}",
    ]
    lines += [f"Signed by: {decision.approved_by}"] * bool(decision.approved_by)
    lines += _violations(decision)
    passed = [f for f in decision.findings if f.status is Status.PASS]
    lines += ["", *remarks(decision)]
    lines += [f"Noted: {_title(f, decision.asset)}: {_fact(f)}" for f in passed if f.escalates]
    titles = [_title(finding, decision.asset) for finding in passed if not finding.escalates]
    lines += [f"Passed: {listed(titles, 200, '; ')}"] if titles else []
    for change in (change for change in decision.changes if change.diff):
        lines += ["", *change.diff.expandtabs().splitlines(), ""]
    return _joined([*lines, *_context(decision)])


def _fact(finding: Finding) -> str:
    if finding.direction:
        return f"{finding.direction}, from {finding.before} to {finding.after}"
    return f"expected {finding.expected}, observed {finding.observed}"


def remarks(decision: Decision) -> Iterator[str]:
    """What failed without blocking, and what was not evaluated, grouped by the reason."""
    unevaluated: dict[str, list[str]] = {}
    for finding in decision.findings:
        title = _title(finding, decision.asset)
        if finding.status is Status.NOT_EVALUATED:
            unevaluated.setdefault(finding.observed, []).append(title)
        elif finding.remedy:
            yield printable(f"{finding.remedy.capitalize()}: {title}: {_fact(finding)}")
        elif finding.approved_by:
            verb = "Approved" if finding.escalates else "Waived"
            yield printable(f"{verb} by {finding.approved_by}: {title}: {_fact(finding)}")
        elif finding.status is Status.FAIL and not finding.blocking:
            yield printable(
                f"Warning: {title} at {finding.location}: "
                f"expected {finding.expected}, observed {finding.observed}"
            )
    for why, titles in unevaluated.items():
        yield printable(f"Not evaluated: {listed(titles, 5, '; ')}. Reason: {why.rstrip('.')}.")


def summary(decisions: Sequence[Decision]) -> str:
    totals = Counter(decision.outcome for decision in decisions)
    counts = ", ".join(f"{totals[outcome]} {outcome}" for outcome in Outcome if totals[outcome])
    refused = [
        f"  {decision.outcome}: {decision.asset}. {decision.reason}"
        for decision in decisions
        if not decision.outcome.passed
    ]
    return _joined([f"contract_guard: {counts or 'nothing to decide'}.", *refused])


def _title(finding: Finding, asset: str) -> str:
    where = [finding.asset] if finding.asset != asset else []
    subject = ".".join([*where, *filter(None, [finding.column])])
    name = f" '{finding.rule_name}'" if finding.rule_name else ""
    return f"{subject} ({finding.rule}{name})" if subject else f"{finding.rule}{name}"


def _violations(decision: Decision) -> Iterator[str]:
    """Consumers get a line each: there can be hundreds, with one fix."""
    broken = violations(decision.findings)
    consumers = [finding for finding in broken if finding.rule in (CONSUMER, CONSUMER_UNKNOWN)]
    for number, finding in enumerate((f for f in broken if f not in consumers), start=1):
        yield from _violation(number, finding, decision.asset)
    yield from [""] if consumers else ()
    for finding in consumers[:_MOST_CONSUMERS]:
        yield f"- {finding.asset}: {finding.observed}"
        yield from [f"  {finding.fix}"] if finding.rule == CONSUMER_UNKNOWN else ()
    if rest := consumers[_MOST_CONSUMERS:]:
        yield f"- and {len(rest):,} more, each with its cause in the trace"


def _violation(number: int, finding: Finding, asset: str) -> Iterator[str]:
    yield ""
    yield f"{number}. {_title(finding, asset)}" + f" at {finding.location}" * bool(finding.location)
    labels = ("deployed", "proposed") if finding.direction else ("expected", "observed")
    yield f"   {labels[0]}: {finding.expected}"
    yield f"   {labels[1]}: {finding.observed}"
    if finding.fix:
        yield f"   fix:      {finding.fix}"


def _context(decision: Decision) -> Iterator[str]:
    if decision.contract_id:
        yield f"Contract: {decision.contract_id} {decision.contract_version}"
    if decision.owner:
        yield f"Owner: {decision.owner}"
    for status in ImpactStatus:
        # Each broken model has to be fixed, so each is named.
        most = 500 if status is ImpactStatus.BROKEN else 5
        if names := [model.name for model in decision.models if model.status is status]:
            amount = counted(len(names), "model")
            yield f"{status.spoken.capitalize()}: {amount}: {listed(names, most)}"
    for exposure in decision.exposures:
        sla = f", SLA {exposure.sla}" if exposure.sla else ""
        owner = exposure.owner or "nobody"
        yield f"Exposure: {exposure.name}, owned by {owner}: {exposure.status.spoken}{sla}"
    if others := [f"{change.asset} ({change.summary})" for change in decision.changes[1:]]:
        yield f"An approval also covers: {listed(others, 500, '; ')}"
    if decision.undo:
        yield f"Undo: {decision.undo}"
    if decision.next_step:
        yield f"Next step: {decision.next_step}"
    yield f"Trace: {decision.trace_id}"


def _joined(lines: Sequence[str]) -> str:
    return "\n".join(map(printable, lines))
