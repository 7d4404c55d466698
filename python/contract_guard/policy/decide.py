"""From the facts of a build to its outcome, risk and reason."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from contract_guard.decisions import Finding, Outcome, Risk, Status, violations
from contract_guard.text import counted, listed


@dataclass(frozen=True, kw_only=True)
class Change:
    """How a proposal differs from what last landed."""

    is_new: bool = False
    code_changed: bool = False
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
            "code changed": self.code_changed,
            "first contract": self.contract_added,
            "contract changed": self.contract_changed,
            "contract removed": self.contract_removed,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds) or "new data only"


def outcome_of(findings: Sequence[Finding]) -> Outcome:
    return Outcome.BLOCKED if violations(findings) else Outcome.ALLOWED


def risk_of(change: Change, outcome: Outcome, *, reaches_a_promise: bool) -> Risk:
    if not outcome.passed or change.contract_removed:
        return Risk.HIGH
    if change.contract_changed or (change.code_changed and reaches_a_promise):
        return Risk.MEDIUM
    return Risk.LOW


def reason_for(findings: Sequence[Finding]) -> str:
    if broken := violations(findings):
        return f"{counted(len(broken), 'violation')}. {listed(map(_summary, broken), 3, '; ')}."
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
    subject = f"{finding.asset}.{finding.column}" if finding.column else finding.asset
    return f"{subject} ({finding.rule}): expected {finding.expected}, observed {finding.observed}"


def next_step_for(asset: str, selector: str, broken: Sequence[Finding]) -> str:
    others = sorted({finding.asset for finding in broken} - {asset})
    whose = f" The rules of {listed(others)} are among them." if others else ""
    return (
        f"Mend every violation, then run `dbt build --select {selector}`.{whose} "
        "If the contract is what should change, ask its owner: do not loosen it to pass."
    )
