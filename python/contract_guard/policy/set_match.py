"""Compares all the parts of a signed change set with what is deployed and proposed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from contract_guard.core.decisions import Finding
from contract_guard.policy.approvals import Ownership, Part, Statement
from contract_guard.policy.model import POLICY


class Proposal(Protocol):
    """The proposed state beside the deployed one, as far as signatures refer to them."""

    def part(self, asset_id: str) -> Part: ...

    def digests(self, asset_id: str) -> tuple[str, str, str]:
        """What its change starts from, its deployed definition, and its proposed one."""

    def moved_since(self, earlier: object) -> Collection[str] | None:
        """The assets whose digests or owner can differ from the earlier one's. None for all."""

    def ownership(self, asset_id: str) -> Ownership | None:
        """As deployed, so that neither the writer nor a signer can name the owner."""

    def name_of(self, asset_id: str) -> str | None: ...

    def inherits(self, breach: Finding, asset: str, column: str | None) -> bool:
        """Whether the breach is in values that unedited code takes from this place upstream."""


class Holder(NamedTuple):
    """All that decides who may sign for an asset. A large set has few different ones."""

    owner: str | None
    is_promised: bool
    is_policy: bool

    @classmethod
    def of(cls, asset_id: str, proposal: Proposal) -> Holder:
        own = proposal.ownership(asset_id)
        return cls(own.owner if own else None, bool(own and own.is_promised), asset_id == POLICY)


@dataclass(frozen=True)
class SetMatch:
    statement: Statement
    proposal: Proposal | None = None
    differing: frozenset[str] = frozenset()
    """The assets whose change is neither proposed nor published as it was signed."""
    holders: Counter[Holder] = field(default_factory=Counter)
    """Of the parts that need a signature."""
    waiting: Counter[Holder] = field(default_factory=Counter)
    """Of those of them that have not been published since."""

    def against(self, proposal: Proposal) -> SetMatch:
        if proposal is self.proposal:
            return self
        statement, earlier = self.statement, self.proposal
        if earlier is None or (moved := proposal.moved_since(earlier)) is None:
            return _match(statement, statement.parts, proposal)
        if len(moved) > len(statement.parts):
            return _match(statement, statement.parts, proposal)
        parts = list(filter(None, map(statement.part, moved)))
        was, now = (_match(statement, parts, side) for side in (earlier, proposal))
        return SetMatch(
            statement,
            proposal,
            self.differing - was.differing | now.differing,
            self.holders - was.holders + now.holders,
            self.waiting - was.waiting + now.waiting,
        )


def _match(statement: Statement, parts: Collection[Part], proposal: Proposal) -> SetMatch:
    differing, holders, waiting = set[str](), Counter[Holder](), Counter[Holder]()
    for part in parts:
        starts_from, deployed, proposed = proposal.digests(part.asset_id)
        is_proposed = (starts_from, proposed) == (part.starts_from, part.proposed)
        if not is_proposed and deployed != part.proposed:
            differing.add(part.asset_id)
        if part.needs_signature or part is statement.parts[0]:
            holder = Holder.of(part.asset_id, proposal)
            holders[holder] += 1
            waiting[holder] += starts_from == part.starts_from
    return SetMatch(statement, proposal, frozenset(differing), holders, +waiting)
