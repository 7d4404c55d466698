"""What the policy made of a proposal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from contract_guard.core.decisions import Finding, Impact, ProposedChange, Risk
from contract_guard.ledger.state import Owed
from contract_guard.manifest.project import Asset
from contract_guard.policy.approval_matcher import Approval


@dataclass(frozen=True, kw_only=True)
class Assessment:
    findings: Sequence[Finding] = ()
    risk: Risk = Risk.LOW
    impacts: tuple[Impact, ...] | None = None
    """None where no change was followed by column."""
    is_reshaped: bool = False
    changes: tuple[ProposedChange, ...] = ()
    undo: str | None = None
    grant: Approval = field(default_factory=Approval)
    counts_on: Mapping[str, Owed] = field(default_factory=dict)
    may_break: Mapping[str, str] = field(default_factory=dict)
    kept: Sequence[Asset] = ()
    """What a rollback would restore."""
