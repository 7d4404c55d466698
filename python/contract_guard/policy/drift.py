"""How strictly an asset is watched for drift, and what an approval of drift admits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from contract_guard.core.decisions import (
    Decision,
    Difference,
    Direction,
    Finding,
    Outcome,
    departures,
    violations,
)
from contract_guard.core.errors import Location
from contract_guard.core.profiles import Acceptance, DriftAction, Observation, Sensitivity
from contract_guard.policy.model import Policy
from contract_guard.rules.model import Contract

_LEEWAY = 0.25
"""More rows arrive between a hold and the build after its approval."""


class Settings(NamedTuple):
    action: DriftAction
    sensitivity: Sensitivity

    @classmethod
    def of(cls, policy: Policy, folder: str | None, contract: Contract) -> Settings:
        action, sensitivity = policy.drift.in_folder(folder)
        return cls(
            DriftAction(contract.drift_action or action),
            Sensitivity(contract.drift_sensitivity or sensitivity),
        )


def compare(was: Settings, now: Settings, where: Location) -> Iterator[Difference]:
    for name, before, after in zip(Settings._fields, was, now, strict=True):
        order = list(DriftAction if name == "action" else Sensitivity)
        if before != after and (name == "action" or was.action is not DriftAction.OFF):
            is_laxer = order.index(after) > order.index(before)
            way = Direction.LOOSENED if is_laxer else Direction.TIGHTENED
            yield Difference(
                "contract.drift", way, f"{name} {before}", f"{name} {after}", None, where
            )


class Departure(NamedTuple):
    """A drifted figure, as it is signed."""

    asset: str
    rule: str
    column: str | None
    value: str | None
    bound: float
    """The end of the expected range that it passed."""
    observed: float

    def admits(self, other: Departure) -> bool:
        """The same figure, the same way, and not much further."""
        excess = self.observed - self.bound
        leeway = _LEEWAY * min(abs(excess), abs(self.observed))
        further = (other.observed - self.observed) * (1 if excess > 0 else -1)
        is_same_way = (other.observed > other.bound) == (excess > 0)
        return self[:4] == other[:4] and is_same_way and further <= leeway


def held(findings: Iterable[Finding]) -> tuple[Departure, ...]:
    """The departures among these findings that need a signature."""
    return tuple(
        Departure(f.asset, f.rule, f.column, f.rule_name, float(f.before), float(f.after))
        for f in departures(findings)
        if f.blocking and f.before and f.after
    )


def is_held_for_drift(decision: Decision) -> bool:
    is_waiting = decision.outcome is Outcome.ESCALATED and not decision.is_publishable
    return is_waiting and bool(departures(violations(decision.findings)))


def beyond(signed: Sequence[Departure], now: Iterable[Departure]) -> list[Departure]:
    return [each for each in now if not any(own.admits(each) for own in signed)]


def as_decided(seen: Observation, decision: Decision, is_new_normal: bool) -> Observation:
    """With how a drift that was to be held came to be published, if it did."""
    if seen.profile.acceptance or not seen.profile.drifted:
        return seen
    if any(finding.approved_by for finding in departures(decision.findings)):
        acceptance = Acceptance.NEW_NORMAL if is_new_normal else Acceptance.ONE_OFF
    elif decision.is_publishable:
        acceptance = Acceptance.WARNED
    else:
        return seen
    return replace(seen, profile=replace(seen.profile, acceptance=acceptance))
