"""What an owner signs, and when signatures are enough."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from contract_guard.core.decisions import Finding
from contract_guard.core.digests import digest
from contract_guard.core.text import counted, listed
from contract_guard.policy.drift import Departure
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


class FurtherSet(_Signable):
    """Another change set of the same proposal. Its fields are those of `Statement`."""

    trace_id: str = Field(alias="trace_id")
    parts: tuple[Part, ...] = Field(alias="parts", min_length=1)
    broken: tuple[str, ...] = Field(default=(), alias="broken")
    owners: tuple[str, ...] = Field(default=(), alias="owners")
    promised_to: tuple[str, ...] = Field(default=(), alias="promised_to")
    drift: tuple[Departure, ...] = Field(default=(), alias="drift")


class Statement(_Signable):
    """A verdict on one change set."""

    verdict: Verdict = Field(alias="verdict")
    ledger_id: str = Field(alias="ledger_id")
    trace_id: str = Field(alias="trace_id")
    """Of the refusal whose evidence the signer saw: the set's lead trace."""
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
    drift: tuple[Departure, ...] = Field(default=(), alias="drift")
    """The drifted figures that the signer saw."""
    is_new_normal: bool = Field(default=False, alias="is_new_normal")
    """Whether later builds are expected to be like this one."""

    def part(self, asset_id: str) -> Part | None:
        return self._by_asset.get(asset_id)

    def unseen(self, broken: Iterable[str]) -> list[str]:
        """Those of these consumers that it does not say may break."""
        return sorted({*broken} - self._broken)

    @cached_property
    def _by_asset(self) -> dict[str, Part]:
        return {part.asset_id: part for part in reversed(self.parts)}

    @cached_property
    def _broken(self) -> frozenset[str]:
        return frozenset(self.broken)

    def lapse(self, policy: Policy, now: datetime) -> str | None:
        end = min(self.expires_at, self.signed_at + timedelta(days=policy.approvals.valid_days))
        if self.signed_at > now + _CLOCK_SKEW:
            return "is dated in the future"
        return f"expired at {end:%Y-%m-%d %H:%M} UTC" if now >= end else None


class _JointStatement(Statement):
    """The same verdict on several sets. A release that knows only `Statement` reads the first."""

    further_sets: tuple[FurtherSet, ...] = Field(default=(), alias="further_sets")


def text_of(statements: Sequence[Statement]) -> str:
    """What is signed for these statements, which differ only in their set."""
    first, *others = statements
    further = tuple(FurtherSet.model_validate(dict(each)) for each in others)
    whole = _JointStatement(**dict(first), further_sets=further) if further else first
    # Without drift, the text is that of the first release.
    has_drift = any(each.drift for each in statements)
    unused: Any = {"drift": True, "is_new_normal": True, "further_sets": {"__all__": {"drift"}}}
    return whole.model_dump_json(by_alias=True, exclude=None if has_drift else unused)


def _statements_in(text: str) -> list[Statement]:
    whole = _JointStatement.model_validate_json(text)
    first = {name: getattr(whole, name) for name in Statement.model_fields}
    return [Statement(**first | own) for own in [{}, *map(dict, whole.further_sets)]]


def breach_digest(breach: Finding) -> str:
    return digest([breach.asset, breach.rule, breach.column, breach.rule_name, breach.expected])


@dataclass(frozen=True)
class Signed:
    """A signature, for one of the sets that its text names. Each stands or falls by itself."""

    text: str
    """Exactly as it was signed."""
    signature: str
    position: int = 0
    _parsed: list[Statement] = field(default_factory=list, compare=False, repr=False)

    @property
    def statement(self) -> Statement:
        return self._statements()[self.position]

    @property
    def is_joint(self) -> bool:
        """Whether its text names several assets."""
        return len(self._statements()) > 1 or len(self.statement.parts) > 1

    def for_each_set(self) -> list[Signed]:
        parsed = self._statements()
        return [Signed(self.text, self.signature, n, parsed) for n in range(len(parsed))]

    def _statements(self) -> list[Statement]:
        if not self._parsed:
            self._parsed[:] = _statements_in(self.text)
        return self._parsed


def is_owned_by(owner: str | None, teams: Iterable[str]) -> bool:
    return _has_any(frozenset([owner or ""]), teams)


def _has_any(owners: frozenset[str], teams: Iterable[str]) -> bool:
    return not _names_in(owners).isdisjoint(map(str.lower, teams))


@lru_cache(maxsize=4096)
def _names_in(owners: frozenset[str]) -> frozenset[str]:
    """An owner is written as `Team`, or as `Team (person, address)`."""
    names: set[str] = set()
    for whole in map(str.lower, owners):
        match = re.fullmatch(r"(.*) \((.*)\)", whole)
        team, people = match.groups() if match else ("", whole)
        names.update([whole, team, *people.split(", ")])
    return frozenset(names)


@dataclass(frozen=True)
class Ownership:
    name: str
    owner: str | None
    is_promised: bool
    """Whether the asset has a contract, or is an exposure."""


@dataclass(frozen=True)
class Stake:
    """Who has a say over the change of an asset, or of several with the same owner."""

    name: str
    owner: str | None
    reached: frozenset[str]
    """The owners of the consumers that the change reaches."""
    promised_to: frozenset[str]
    """Those with the say in its owner's place. Without a contract, a writer can name that one."""
    is_policy: bool = False

    def may_sign(self, approver: Approver, policy: Policy) -> bool:
        if self.is_policy:
            # Were there nobody to sign for it, the policy could never change again.
            return not approver.teams or all(other.teams for other in policy.approvers)
        owners = self.promised_to or (frozenset([self.owner]) if self.owner else self.reached)
        return not approver.teams or _has_any(owners, approver.teams)

    def required_teams(self, policy: Policy) -> Iterator[tuple[str, int]]:
        for rule in policy.approvals.required:
            if is_owned_by(self.owner, [rule.team]) or _has_any(self.reached, [rule.team]):
                yield rule.team, rule.count


def has_a_say(approver: Approver, stakes: Collection[Stake], policy: Policy) -> bool:
    teams = (team for stake in stakes for team, _ in stake.required_teams(policy))
    return any(_is_in(approver, team) for team in teams) or any(
        stake.may_sign(approver, policy) for stake in stakes
    )


def _is_in(approver: Approver, team: str) -> bool:
    return team.lower() in map(str.lower, approver.teams)


@dataclass(frozen=True)
class Need:
    """Signatures that are missing."""

    count: int
    approvers: tuple[str, ...]
    """The names of those who could still give them."""
    whose: str = ""
    """The team to name if there is no such approver."""

    def __str__(self) -> str:
        amount, names = counted(self.count, "signature"), self.approvers
        if not names:
            return f"{amount} for {self.whose}, for which no approver may sign"
        if not 1 < len(names) <= 10:
            return f"{amount} from {listed(names, 10)}"
        last = "or" if self.count < len(names) else "and"
        return f"{amount} from {', '.join(names[:-1])} {last} {names[-1]}"

    def meets(self, other: Need) -> bool:
        """Whether giving these signatures gives the other's too."""
        is_among = bool(self.approvers) and {*self.approvers} <= {*other.approvers}
        return is_among and self.count >= other.count


def shortfall(signers: Collection[Approver], stake: Stake, policy: Policy) -> Iterator[Need]:
    eligible = [approver for approver in policy.approvers if stake.may_sign(approver, policy)]
    whose = listed(sorted(stake.promised_to)) or stake.owner or stake.name
    groups = [(eligible, policy.approvals.count, whose)]
    groups += [
        ([approver for approver in policy.approvers if _is_in(approver, team)], count, team)
        for team, count in stake.required_teams(policy)
    ]
    for group, count, team in groups:
        if (missing := count - len({*group} & {*signers})) > 0:
            names = tuple(approver.name for approver in group if approver not in signers)
            yield Need(missing, names, "" if names else team)


def spelled(needs: Iterable[Need]) -> str | None:
    return listed(map(str, dict.fromkeys(needs)), 5, ", and ") or None
