"""The sentences of a trace: why it went this way, and what to do next."""

from __future__ import annotations

from collections.abc import Sequence

from contract_guard.core.decisions import Finding, Mode, Outcome, Status, violations
from contract_guard.core.text import counted, listed
from contract_guard.policy.decide import CONSUMER, CONSUMER_UNKNOWN, OF_CONSUMERS, outcome_of

RESTORED = "The build had landed, and its audited rows were put back."
ESCAPED = "This came after a commit, so the live relation may show it."
ADD_AN_APPROVER = (
    "No approver is registered, so nothing escalated can be approved. Add the first with "
    "`contract-guard init --approver NAME=PUBLIC_KEY_FILE`."
)


def let_through(mode: Mode) -> str:
    return f"It was let through, in {mode} mode."


def tally(broken: Sequence[Finding]) -> str:
    consumers = len({finding.asset for finding in broken if finding.rule in OF_CONSUMERS})
    own = sum(not finding.escalates for finding in broken)
    grounds = sum(f.escalates and f.rule not in OF_CONSUMERS for f in broken)
    verb = "may" if any(finding.rule == CONSUMER_UNKNOWN for finding in broken) else "would"
    parts = [counted(own, "violation")] * (own > 0)
    parts += [f"{counted(consumers, 'consumer')} {verb} break directly"] * (consumers > 0)
    parts += [f"{counted(grounds, 'change')} that an owner must sign for"] * (grounds > 0)
    return f"{', and '.join(parts)}."


def reason_for(findings: Sequence[Finding]) -> str:
    if broken := violations(findings):
        return f"{tally(broken)} {_summaries(broken)}."
    signed = [finding for finding in findings if finding.approved_by]
    passed, failed, skipped = (
        [f for f in findings if f.status is status and not (f.approved_by or f.remedy)]
        for status in Status
    )
    sentences = []
    for verb, is_ground in (("Approved", True), ("Waived", False)):
        if some := [finding for finding in signed if finding.escalates == is_ground]:
            sentences.append(f"{verb} by {some[0].approved_by}: {_summaries(some)}.")
    for remedy in dict.fromkeys(filter(None, (finding.remedy for finding in findings))):
        some = [finding for finding in findings if finding.remedy == remedy]
        sentences.append(f"{remedy.capitalize()}: {_summaries(some)}.")
    if rules := sum(not finding.escalates for finding in passed):
        sentences.append(f"{counted(rules, 'rule')} passed.")
    if any(finding.rule == "values" for finding in passed):
        sentences.append("The change keeps every value that reaches a contract or an exposure.")
    if failed:
        sentences.append(f"Failed without blocking: {_summaries(failed)}.")
    if skipped:
        sentences.append(f"{counted(len(skipped), 'rule')} not evaluated.")
    return " ".join(sentences) or ("Nothing is weakened." if findings else "No contract applies.")


def _summaries(findings: Sequence[Finding]) -> str:
    return listed(map(_summary, findings), 3, "; ")


def _summary(finding: Finding) -> str:
    if finding.rule in (CONSUMER, CONSUMER_UNKNOWN):
        return f"{finding.asset}: {finding.observed}"
    subject = f"{finding.asset}.{finding.column}" if finding.column else finding.asset
    if finding.direction:
        return f"{subject} ({finding.rule}): from {finding.before} to {finding.after}"
    return f"{subject} ({finding.rule}): expected {finding.expected}, observed {finding.observed}"


def next_step_for(asset: str, selector: str | None, broken: Sequence[Finding], ask: str) -> str:
    """`ask` says how to get the change approved."""
    if outcome_of(broken) is Outcome.BLOCKED:
        others = sorted({finding.asset for finding in broken if not finding.escalates} - {asset})
        whose = f" The rules of {listed(others)} are among them." if others else ""
        return (
            f"Mend every violation, then run `dbt build --select {selector}`.{whose} "
            "If the contract is what should change, ask its owner: do not loosen it to pass."
        )
    if all(finding.rule in OF_CONSUMERS for finding in broken):
        return (
            "Keep the columns that its consumers read, or change them too and build all together: "
            f"`dbt build --select {selector}`. {ask}"
        )
    return f"Undo the change, unless it is meant. {ask}"
