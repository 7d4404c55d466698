"""What an owner signs, and when signatures are enough."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from contract_guard.core.decisions import Finding
from contract_guard.core.digests import digest
from contract_guard.core.text import counted, listed
from contract_guard.policy.model import Approver, Policy

WRITE = "write:"
_CLOCK_SKEW = timedelta(minutes=10)


class Verdict(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    WAIVE = "waive"


class _Signable(BaseModel):
    """Each alias is the name in the signed text, which can never change."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)


class Part(_Signable):
    """One asset's part in the change: see `ProposedChange`."""

    asset_id: str = Field(alias="asset_id")
    starts_from: str = Field(alias="starts_from")
    proposed: str = Field(alias="proposed")
    rests_on: str = Field(alias="rests_on")
    needs_signature: bool = Field(alias="needs_signature")

    @property
    def is_write(self) -> bool:
        """It then names the rows of a direct write, and rests on that write's statement."""
        return self.proposed.startswith(WRITE)


def is_pinned_by(stored: str, now: str) -> bool:
    """A digest of code has two halves. What version 0.1 signed or stored has only the first."""
    return stored in (now, now.partition(":")[0])


class Statement(_Signable):
    verdict: Verdict = Field(alias="verdict")
    ledger_id: str = Field(alias="ledger_id")
    trace_id: str = Field(alias="trace_id")
    """Of the refusal whose evidence the signer saw."""
    writer: str = Field(alias="writer")
    reason: str = Field(alias="reason")
    signed_at: AwareDatetime = Field(alias="signed_at")
    expires_at: AwareDatetime = Field(alias="expires_at")
    parts: tuple[Part, ...] = Field(alias="parts")
    broken: tuple[str, ...] = Field(default=(), alias="broken")
    """The names of the consumers that the change may break."""
    owners: tuple[str, ...] = Field(default=(), alias="owners")
    """Of the consumers that it reaches."""
    promised_to: tuple[str, ...] = Field(default=(), alias="promised_to")
    """Those of them that own a contract or an exposure."""
    breaches: tuple[tuple[str, str, str | None], ...] = Field(default=(), alias="breaches")
    """The asset, rule and column of each that is waived."""
    waived: tuple[str, ...] = Field(default=(), alias="waived")
    """The same by `breach_digest`, since several `sql` rules or dbt tests can share those three."""

    def part(self, asset_id: str) -> Part | None:
        return next((part for part in self.parts if part.asset_id == asset_id), None)

    def lapse(self, policy: Policy, now: datetime) -> str | None:
        end = min(self.expires_at, self.signed_at + timedelta(days=policy.approvals.valid_days))
        if self.signed_at > now + _CLOCK_SKEW:
            return "is dated in the future"
        return f"expired at {end:%Y-%m-%d %H:%M} UTC" if now >= end else None


def breach_digest(breach: Finding) -> str:
    return digest([breach.asset, breach.rule, breach.column, breach.rule_name, breach.expected])


@dataclass(frozen=True)
class Signed:
    text: str
    """The statement, exactly as it was signed."""
    signature: str

    @cached_property
    def statement(self) -> Statement:
        return Statement.model_validate_json(self.text)


def is_owned_by(owner: str | None, teams: Iterable[str]) -> bool:
    """An owner is written as `Team`, or as `Team (person, address)`."""
    whole = (owner or "").lower()
    team, people = (
        match.groups() if (match := re.fullmatch(r"(.*) \((.*)\)", whole)) else ("", whole)
    )
    return any(name.lower() in (whole, team, *people.split(", ")) for name in teams)


@dataclass(frozen=True)
class Ownership:
    name: str
    owner: str | None
    is_promised: bool
    """Whether the asset has a contract, or is an exposure."""


@dataclass(frozen=True)
class Stake:
    """Who has a say over one asset's change."""

    name: str
    owner: str | None
    reached: Collection[str]
    """The owners of the consumers that the change reaches."""
    promised_to: Collection[str]
    """Those with the say in its owner's place. Without a contract, a writer can name that one."""
    is_policy: bool = False

    def may_sign(self, approver: Approver, policy: Policy) -> bool:
        if self.is_policy:
            # Were there nobody to sign for it, the policy could never change again.
            return not approver.teams or all(other.teams for other in policy.approvers)
        owners = self.promised_to or ([self.owner] if self.owner else self.reached)
        return not approver.teams or any(is_owned_by(owner, approver.teams) for owner in owners)

    def required_teams(self, policy: Policy) -> Iterator[tuple[str, int]]:
        for rule in policy.approvals.required:
            if any(is_owned_by(owner, [rule.team]) for owner in (self.owner, *self.reached)):
                yield rule.team, rule.count


def has_a_say(approver: Approver, stakes: Collection[Stake], policy: Policy) -> bool:
    teams = (team for stake in stakes for team, _ in stake.required_teams(policy))
    return any(_is_in(approver, team) for team in teams) or any(
        stake.may_sign(approver, policy) for stake in stakes
    )


def _is_in(approver: Approver, team: str) -> bool:
    return team.lower() in map(str.lower, approver.teams)


def shortfall(signers: Collection[Approver], stakes: Iterable[Stake], policy: Policy) -> str | None:
    """The signatures that are still needed."""
    needs = []
    for stake in stakes:
        eligible = [approver for approver in policy.approvers if stake.may_sign(approver, policy)]
        groups = [
            (
                eligible,
                policy.approvals.count,
                listed(stake.promised_to) or stake.owner or stake.name,
            )
        ]
        groups += [
            ([approver for approver in policy.approvers if _is_in(approver, team)], count, team)
            for team, count in stake.required_teams(policy)
        ]
        for group, count, whose in groups:
            if (missing := count - len({*group} & {*signers})) > 0:
                names = listed((a.name for a in group if a not in signers), 10)
                who = f"from {names}" if names else f"for {whose}, for which no approver may sign"
                needs.append(f"{counted(missing, 'signature')} {who}")
    return listed(dict.fromkeys(needs), 5, ", and ") or None
