"""The review stage: what is known of a proposal besides its rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Finding, Impact, ProposedChange
from contract_guard.core.profiles import Resets
from contract_guard.ledger.state import Owed
from contract_guard.manifest.project import Asset
from contract_guard.policy.decide import Ruling
from contract_guard.policy.facts import Facts


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a decision's trace shows to whoever signs it, and what publishing it commits to."""

    changes: tuple[ProposedChange, ...] = ()
    undo: str | None = None
    findings: Sequence[Finding] = ()
    """Of the other changes that an approval would cover."""
    counts_on: Mapping[str, Owed] = field(default_factory=dict)
    may_break: Mapping[str, str] = field(default_factory=dict)


class Values(Protocol):
    """A data diff of one change, or what an earlier review recorded of it."""

    @property
    def changes(self) -> Collection[str]:
        """Those that were compared together."""

    def findings(self, context: Context, impacts: Sequence[Impact]) -> list[Finding]: ...


@dataclass(frozen=True, kw_only=True)
class Hold:
    """What a refused change set adds to the trace of one member."""

    findings: Sequence[Finding] = ()
    others: Sequence[ProposedChange] = ()
    """The other members, on the one trace that lists them all."""
    replaced: Sequence[Asset] = ()
    """What else a rollback would have to restore."""


class Review:
    """Of an operation that proposes no change, such as an audit or a clone."""

    @property
    def impacts(self) -> tuple[Impact, ...] | None:
        """None where no change was followed downstream."""
        return None

    @property
    def is_reshaped(self) -> bool:
        return False

    def complete(self, facts: Facts) -> Facts:
        """Adds the review's own facts. Where nothing is proposed, there is nothing to sign."""
        return replace(facts, findings=[f for f in facts.findings if not f.escalates])

    def evidence(self, ruling: Ruling) -> Evidence:
        return Evidence()

    def resets(self) -> Resets:
        """The history that its edit makes worthless."""
        return {}

    def replaced_assets(self) -> Sequence[Asset]:
        """What a rollback would restore."""
        return ()
