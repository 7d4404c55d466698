"""A decision and its evidence."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from contract_guard.errors import Location


class Outcome(StrEnum):
    ALLOWED = "allowed"
    MODIFIED = "modified"
    BLOCKED = "blocked"
    ERROR = "error"
    ESCALATED = "escalated"

    @property
    def passed(self) -> bool:
        return self in (Outcome.ALLOWED, Outcome.MODIFIED)

    @classmethod
    def worst(cls, outcomes: Iterable[Outcome]) -> Outcome:
        order = (cls.ALLOWED, cls.MODIFIED, cls.ESCALATED, cls.BLOCKED, cls.ERROR)
        return max(outcomes, key=order.index, default=cls.ALLOWED)


class Risk(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NOT_EVALUATED = "not_evaluated"


class ImpactStatus(StrEnum):
    BROKEN = "broken"
    AFFECTED = "affected"
    POSSIBLY_AFFECTED = "possibly_affected"

    @property
    def spoken(self) -> str:
        return self.replace("_", " ")


@dataclass(frozen=True)
class Sample:
    value: str | None
    rows: int


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What one rule showed."""

    asset: str
    rule: str
    status: Status
    expected: str
    observed: str
    column: str | None = None
    rule_name: str | None = None
    blocking: bool = True
    failing_rows: int | None = None
    samples: tuple[Sample, ...] = ()
    fix: str | None = None
    location: Location | None = None

    @property
    def refuses(self) -> bool:
        return self.blocking and self.status is Status.FAIL

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for two findings of the same rule, whatever they observed."""
        return (self.asset, self.rule, self.column, self.location, self.expected)


def violations(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.refuses]


@dataclass(frozen=True, kw_only=True)
class Impact:
    """A consumer downstream of the asset."""

    name: str
    unique_id: str
    kind: str
    """`model`, `snapshot`, `exposure`, `test`, `semantic_model` or `metric`."""
    status: ImpactStatus
    reason: str
    path: tuple[str, ...]
    """The steps by which the change reaches it."""
    via: str
    """The unique id of the parent on that path."""
    distance: int
    owner: str | None = None
    sla: str | None = None
    criticality: str | None = None

    @property
    def is_model(self) -> bool:
        return self.kind in ("model", "snapshot")


@dataclass(frozen=True, kw_only=True)
class Decision:
    trace_id: str
    decided_at: datetime
    invocation_id: str
    actor: str
    action: str
    asset: str
    asset_id: str | None = None
    contract_id: str | None = None
    contract_version: str | None = None
    owner: str | None = None
    proposed_change: str
    reason: str
    next_step: str | None = None
    outcome: Outcome
    enforced: bool = True
    risk: Risk
    rows_audited: int | None = None
    approved_by: str | None = None
    findings: tuple[Finding, ...] = ()
    impacts: tuple[Impact, ...] = ()

    @property
    def exposures(self) -> list[Impact]:
        return [impact for impact in self.impacts if impact.kind == "exposure"]

    @property
    def models(self) -> list[Impact]:
        return [impact for impact in self.impacts if impact.is_model]
