"""From the facts of a build to its outcome, risk and reason."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from contract_guard.decisions import Finding, Outcome, Risk, Status, violations
from contract_guard.text import counted, listed

CONSUMER, CONSUMER_COLUMN, CONSUMER_UNKNOWN = "consumer", "consumerColumn", "consumerUnknown"
_ESCALATING = (CONSUMER, CONSUMER_COLUMN, CONSUMER_UNKNOWN)
RESTORED = "The build had landed, and its audited rows were put back."
ESCAPED = "This came after a commit, so the live relation may show it."


@dataclass(frozen=True, kw_only=True)
class Change:
    """How a proposal differs from what last landed."""

    is_new: bool = False
    code: tuple[str, ...] = ()
    """The parts of its code that differ."""
    columns_changed: bool = False
    contract_added: bool = False
    contract_changed: bool = False
    contract_removed: bool = False

    @property
    def is_data_only(self) -> bool:
        return self == Change()

    def __str__(self) -> str:
        if self.is_new:
            return "first build under the guard, adopted as found"
        facts = {
            f"code changed ({listed(self.code, 5)})": bool(self.code),
            "columns changed": self.columns_changed,
            "first contract": self.contract_added,
            "contract changed": self.contract_changed,
            "contract removed": self.contract_removed,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds) or "new data only"


def outcome_of(findings: Sequence[Finding]) -> Outcome:
    return Outcome.worst(
        Outcome.ESCALATED if finding.rule in _ESCALATING else Outcome.BLOCKED
        for finding in violations(findings)
    )


def risk_of(change: Change, outcome: Outcome, *, reaches_a_promise: bool) -> Risk:
    if not outcome.passed or change.contract_removed:
        return Risk.HIGH
    if change.contract_changed or ((change.code or change.columns_changed) and reaches_a_promise):
        return Risk.MEDIUM
    return Risk.LOW


def tally(broken: Sequence[Finding]) -> str:
    consumers = len({finding.asset for finding in broken if finding.rule in _ESCALATING})
    own = sum(finding.rule not in _ESCALATING for finding in broken)
    parts = [counted(own, "violation")] * (own > 0)
    verb = "may" if any(finding.rule == CONSUMER_UNKNOWN for finding in broken) else "would"
    parts += [f"{counted(consumers, 'consumer')} {verb} break directly"] * (consumers > 0)
    return f"{', and '.join(parts)}."


def reason_for(findings: Sequence[Finding]) -> str:
    if broken := violations(findings):
        return f"{tally(broken)} {listed(map(_summary, broken), 3, '; ')}."
    if not findings:
        return "No contract applies."
    passed, failed, skipped = (
        [finding for finding in findings if finding.status is status] for status in Status
    )
    sentences = [f"{counted(len(passed), 'rule')} passed."]
    if failed:
        sentences.append(f"Failed without blocking: {listed(map(_summary, failed), 3, '; ')}.")
    if skipped:
        sentences.append(f"{counted(len(skipped), 'rule')} not evaluated.")
    return " ".join(sentences)


def _summary(finding: Finding) -> str:
    if finding.rule in (CONSUMER, CONSUMER_UNKNOWN):
        return f"{finding.asset}: {finding.observed}"
    subject = f"{finding.asset}.{finding.column}" if finding.column else finding.asset
    return f"{subject} ({finding.rule}): expected {finding.expected}, observed {finding.observed}"


def next_step_for(asset: str, selector: str, broken: Sequence[Finding]) -> str:
    if outcome_of(broken) is Outcome.ESCALATED:
        return (
            "Keep the columns that its consumers read. Or agree the change with their owners, "
            f"change them too, and build all together: `dbt build --select {selector}`."
        )
    others = sorted({f.asset for f in broken if f.rule not in _ESCALATING} - {asset})
    whose = f" The rules of {listed(others)} are among them." if others else ""
    return (
        f"Mend every violation, then run `dbt build --select {selector}`.{whose} "
        "If the contract is what should change, ask its owner: do not loosen it to pass."
    )
