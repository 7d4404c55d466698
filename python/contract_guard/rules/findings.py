"""Turns what a rule measured into a finding."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from contract_guard.core.decisions import Finding, Sample, Status
from contract_guard.core.text import MASK, counted, quoted
from contract_guard.rules.model import Contract, Rule
from contract_guard.rules.queries import Query
from contract_guard.rules.unenforced import Unenforced


def promise_of(rule: Rule) -> str:
    return rule.expected


def finding(contract: Contract, rule: Rule, status: Status, observed: str) -> Finding:
    return Finding(
        asset=contract.asset,
        rule=rule.id,
        rule_name=rule.name,
        column=rule.column,
        status=status,
        expected=rule.expected,
        observed=observed,
        blocking=rule.blocking,
        fix=rule.fix if status is Status.FAIL else None,
        location=rule.location,
    )


def not_evaluated(contract: Contract, rule: Rule, why: str) -> Finding:
    reason = rule.why if isinstance(rule, Unenforced) else why
    return finding(contract, rule, Status.NOT_EVALUATED, reason)


def _judged(contract: Contract, rule: Rule, value: Fraction | str, observed: str) -> Finding:
    status = Status.PASS if rule.limit.admits(value) else Status.FAIL
    return finding(contract, rule, status, observed)


def from_count(contract: Contract, rule: Rule, count: int, total: int) -> Finding:
    if rule.failure is None:
        return _judged(contract, rule, Fraction(count), counted(count, "row"))
    if rule.counts_values:
        return _judged(contract, rule, Fraction(count), f"{counted(count, 'value')} failing")
    share = Fraction(100 * count, total or 1)
    observed = f"{count:,} of {counted(total, 'row')} {rule.failure}"
    if rule.limit.percent:
        observed += f" ({float(share):.4g}%)"
    value = share if rule.limit.percent else Fraction(count)
    return replace(_judged(contract, rule, value, observed), failing_rows=count)


def from_test(
    contract: Contract, rule: Rule, failures: object, warns: bool, fails: bool
) -> Finding:
    blocks = bool(fails and rule.blocking)
    found = finding(
        contract, rule, Status.FAIL if warns or blocks else Status.PASS, f"{failures or 0} failing"
    )
    if found.status is Status.PASS:
        return found
    count = int(failures) if isinstance(failures, int | Decimal) else None
    return replace(found, blocking=blocks, failing_rows=count)


def from_query(contract: Contract, rule: Query, result: object) -> Finding:
    if isinstance(result, float | Decimal) and not Decimal(result).is_finite():
        result = None
    if result is None:
        return finding(contract, rule, Status.FAIL, "null or not a number; use coalesce() if fine")
    value: Fraction | str = str(result)
    if isinstance(result, int | float | Decimal):
        # By way of its shortest spelling, so that a double 0.1 equals the contract's 0.1.
        value = Fraction(result if isinstance(result, int) else str(result))
    shown = quoted(value[:120]) if isinstance(value, str) else str(result)
    return _judged(contract, rule, value, MASK if rule.may_reveal(contract, result) else shown)


def with_samples(failed: Finding, samples: list[Sample], *, masked: bool) -> Finding:
    if masked:
        samples = [Sample(None if s.value is None else MASK, s.rows) for s in samples]
    shown = ", ".join(f"{quoted(sample.value)} ({sample.rows:,})" for sample in samples)
    observed = f"{failed.observed}: {shown}" if samples else failed.observed
    return replace(failed, samples=tuple(samples), observed=observed)
