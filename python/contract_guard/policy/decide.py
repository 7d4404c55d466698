"""From the facts of a change to what it needs: the policy as a pure function."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from contract_guard.contracts import changes
from contract_guard.core.decisions import (
    Difference,
    Direction,
    Finding,
    Impact,
    ImpactStatus,
    Outcome,
    Risk,
    Status,
    criticality_rank,
    violations,
)
from contract_guard.core.errors import Location
from contract_guard.core.text import counted, listed
from contract_guard.manifest import data_tests
from contract_guard.policy.files import FILE
from contract_guard.policy.model import Limits, Policy

CONSUMER, CONSUMER_COLUMN, CONSUMER_UNKNOWN = "consumer", "consumerColumn", "consumerUnknown"
OF_CONSUMERS = (CONSUMER, CONSUMER_COLUMN, CONSUMER_UNKNOWN)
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


@dataclass(frozen=True, kw_only=True)
class Facts:
    asset: str
    actor: str
    now: datetime
    differences: Sequence[Difference] = ()
    """In what it promises."""
    is_edited: bool = False
    """Whether its code has changed."""
    reaches_a_promise: bool = False
    """Whether its changed code or columns reach a contract or an exposure."""
    findings: Sequence[Finding] = ()
    """What the proof and the validation showed."""
    impacts: Sequence[Impact] = ()
    contracted: Collection[str] = ()
    """The ids of the assets with a contract."""


@dataclass(frozen=True)
class Ruling:
    risk: Risk
    findings: Sequence[Finding]
    """Those that fail are the grounds for escalating."""


def rule_on(facts: Facts, policy: Policy) -> Ruling:
    limits = policy.limits_for(facts.actor)
    findings = [finding_for(facts.asset, difference) for difference in facts.differences]
    findings += _tolerating(facts, min(limit.broken_consumers for limit in limits))
    risk = Risk.worst([Risk.MEDIUM] * facts.reaches_a_promise + [*map(risk_of, facts.differences)])
    # Columns that merely arrive through a star were judged where the change was made.
    if facts.is_edited or Risk.worst(map(risk_of, facts.differences)) is not Risk.LOW:
        findings += {f.rule: f for limit in limits for f in _beyond(limit, facts, risk)}.values()
        freeze = next((freeze for freeze in policy.freezes if freeze.holds(facts.now)), None)
        if freeze and risk is not Risk.LOW:
            observed = f"the freeze '{freeze.name}' holds today in {freeze.time_zone}"
            findings.append(_ground(facts, "policy.freeze", "no such change in a freeze", observed))
    return Ruling(Risk.HIGH if violations(findings) else risk, findings)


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


def _tolerating(facts: Facts, most: int) -> Sequence[Finding]:
    broken = [impact for impact in facts.impacts if impact.status is ImpactStatus.BROKEN]
    is_promised = any(i.kind == "exposure" or i.unique_id in facts.contracted for i in broken)
    if is_promised or not 0 < len(broken) <= most:
        return facts.findings
    return [replace(f, blocking=False) if f.rule == CONSUMER else f for f in facts.findings]


def _beyond(limits: Limits, facts: Facts, risk: Risk) -> Iterator[Finding]:
    reached = [i for i in facts.impacts if i.is_model or i.kind == "exposure"]
    if limits.risk == "low" and risk is Risk.MEDIUM:
        yield _ground(facts, "policy.risk", "a change of low risk", "its risk is medium")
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
            yield _ground(facts, f"policy.{rule}", expected, observed)
    level = criticality_rank(limits.criticality)
    critical = [i.name for i in reached if criticality_rank(i.criticality) >= level >= 0]
    if critical:
        expected = f"no consumer of criticality {limits.criticality} or above reached"
        yield _ground(facts, "policy.criticality", expected, f"it reaches {listed(critical, 5)}")


def _ground(facts: Facts, rule: str, expected: str, observed: str) -> Finding:
    return Finding(
        asset=facts.asset,
        rule=rule,
        status=Status.FAIL,
        escalates=True,
        expected=expected,
        observed=observed,
        location=Location(FILE, 1),
    )


def outcome_of(findings: Sequence[Finding]) -> Outcome:
    refusals = [Outcome.ESCALATED if f.escalates else Outcome.BLOCKED for f in violations(findings)]
    return Outcome.worst([*refusals, *(Outcome.MODIFIED for f in findings if f.remedy)])
