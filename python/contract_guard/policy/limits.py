"""How risky a change is, and which of the policy's limits it exceeds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from contract_guard.contracts import changes
from contract_guard.core.decisions import (
    Decision,
    Difference,
    Direction,
    Finding,
    ImpactStatus,
    Risk,
    Status,
    criticality_rank,
)
from contract_guard.core.errors import Location
from contract_guard.core.text import counted, listed
from contract_guard.manifest import data_tests
from contract_guard.policy.facts import CONSUMER, Facts
from contract_guard.policy.files import FILE
from contract_guard.policy.model import Limits, Policy

RETIRED = "asset.retired"
_RISKS = {
    Direction.TIGHTENED: Risk.LOW,
    Direction.ADDITIVE: Risk.MEDIUM,
    Direction.WIDENED: Risk.MEDIUM,
}
# Readers that filter on a value lose as much from its removal as others do from a new one.
_RISKS_BY_RULE = {
    changes.VALUES_REMOVED: Risk.HIGH,
    data_tests.VALUES_REMOVED: Risk.HIGH,
    RETIRED: Risk.LOW,
}


def assess(
    draft: Decision, facts: Facts, reviewed: Sequence[Finding], policy: Policy
) -> tuple[Risk, list[Finding]]:
    """The change's risk, and the review's findings with those of the policy's own limits."""
    limits = policy.limits_for(draft.actor)
    findings = [finding_for(draft.asset, difference) for difference in facts.differences]
    findings += _tolerating(reviewed, facts, min(limit.broken_consumers for limit in limits))
    promised = Risk.worst(map(risk_of, facts.differences))
    risk = Risk.worst([promised, Risk.MEDIUM if facts.reaches_a_promise else Risk.LOW])
    # Columns that merely arrive through a `select *` were judged where the change was made.
    if facts.is_edited or promised is not Risk.LOW:
        exceeded = {rule: rest for own in limits for rule, *rest in _exceeded(own, facts, risk)}
        freeze = next((each for each in policy.freezes if each.holds(draft.decided_at)), None)
        if freeze and risk is not Risk.LOW:
            observed = f"the freeze '{freeze.name}' holds today in {freeze.time_zone}"
            exceeded["policy.freeze"] = ["no such change in a freeze", observed]
        findings += [
            Finding(
                asset=draft.asset,
                rule=rule,
                status=Status.FAIL,
                escalates=True,
                expected=expected,
                observed=observed,
                location=Location(FILE, 1),
            )
            for rule, (expected, observed) in exceeded.items()
        ]
    return risk, findings


def risk_of(difference: Difference) -> Risk:
    return _RISKS_BY_RULE.get(difference.rule) or _RISKS.get(difference.direction, Risk.HIGH)


def needs_signature(differences: Sequence[Difference]) -> bool:
    return Risk.HIGH in map(risk_of, differences)


def finding_for(asset: str, difference: Difference) -> Finding:
    return Finding(
        asset=asset,
        rule=difference.rule,
        column=difference.column,
        status=Status.FAIL if risk_of(difference) is Risk.HIGH else Status.PASS,
        escalates=True,
        direction=difference.direction,
        expected=difference.before,
        observed=f"{difference.after} ({difference.direction})",
        before=difference.before,
        after=difference.after,
        location=difference.location,
    )


def _tolerating(findings: Sequence[Finding], facts: Facts, most: int) -> Sequence[Finding]:
    broken = [impact for impact in facts.impacts if impact.status is ImpactStatus.BROKEN]
    is_promised = any(i.kind == "exposure" or i.unique_id in facts.contracted for i in broken)
    if is_promised or not 0 < len(broken) <= most:
        return findings
    return [replace(f, blocking=False) if f.rule == CONSUMER else f for f in findings]


def _exceeded(limits: Limits, facts: Facts, risk: Risk) -> Iterator[tuple[str, str, str]]:
    """The rule id of each limit, what it expects, and what was observed."""
    reached = [i for i in facts.impacts if i.is_model or i.kind == "exposure"]
    if limits.risk == "low" and risk is Risk.MEDIUM:
        yield "policy.risk", "a change of low risk", "its risk is medium"
    for rule, most, noun, found in (
        ("affectedConsumers", limits.affected_consumers, "", reached),
        (
            "consumersWithSla",
            limits.consumers_with_sla,
            " with an SLA",
            [i for i in reached if i.sla],
        ),
    ):
        if most is not None and len(found) > most:
            expected = f"at most {counted(most, 'consumer')}{noun} reached"
            observed = f"it reaches {len(found):,}: {listed((i.name for i in found), 5)}"
            yield f"policy.{rule}", expected, observed
    level = criticality_rank(limits.criticality)
    critical = [i.name for i in reached if criticality_rank(i.criticality) >= level >= 0]
    if critical:
        expected = f"no consumer of criticality {limits.criticality} or above reached"
        yield "policy.criticality", expected, f"it reaches {listed(critical, 5)}"
