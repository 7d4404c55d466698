"""All that is known of one proposal when it is decided."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from contract_guard.core.decisions import Difference, Finding, Impact, ImpactStatus, violations
from contract_guard.policy.approvals import Part

CONSUMER, CONSUMER_COLUMN, CONSUMER_UNKNOWN = "consumer", "consumerColumn", "consumerUnknown"
OF_CONSUMERS = (CONSUMER, CONSUMER_COLUMN, CONSUMER_UNKNOWN)
VALUES, VALUES_UNKNOWN = "values", "valuesUnknown"
CONNECTED = "changeConnected"
"""Another member of its change set is refused."""
SAME_STATEMENTS, PROVEN, OBSERVED = "same statements", "proven", "observed"
"""How a change was shown to keep the values. Its finding's `observed` starts with one of them."""


class Kind(StrEnum):
    """The sort of operation. A `check` is of the kind that it foretells."""

    BUILD = "build"
    WRITE = "write"
    SOURCE_AUDIT = "source audit"
    LIVE_AUDIT = "live audit"
    DECLARATION = "declaration"
    """A change to the policy or an exposure, or the removal of an asset."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    kind: Kind = Kind.BUILD
    findings: Sequence[Finding] = ()
    """What the checks found in the candidate."""
    unstorable: Sequence[Finding] = ()
    """Breaches that the table itself cannot take, whatever a mode or a waiver allows."""
    dropped_keys: Sequence[Finding] = ()
    """Rows of other tables that would refer to a key which is gone."""
    differences: Sequence[Difference] = ()
    """In what the asset promises."""
    review: Sequence[Finding] = ()
    """What the review of its change found."""
    data_diff: Sequence[Finding] = ()
    """The same, on values."""
    related: Sequence[Finding] = ()
    """Of the rest of its change set. No signature on this asset's own change settles them."""
    impacts: Sequence[Impact] = ()
    contracted: Collection[str] = ()
    """The ids of the assets with a contract."""
    is_change: bool = False
    """Whether the asset is deployed, and the proposal differs from that in any way."""
    is_edited: bool = False
    """Whether its code has changed."""
    reaches_a_promise: bool = False
    """Whether its changed code or columns reach a contract or an exposure."""
    write: Part | None = None
    """What a signature has to name, if not the asset's change."""


def broken_names(findings: Sequence[Finding], impacts: Sequence[Impact]) -> list[str]:
    named = {finding.asset for finding in violations(findings) if finding.rule in OF_CONSUMERS}
    return sorted(named | {i.name for i in impacts if i.status is ImpactStatus.BROKEN})
