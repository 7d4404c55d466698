"""What one decision adds to the ledger."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from contract_guard.checks.candidate import Assumption
from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, Outcome, Risk
from contract_guard.ledger.state import DeployedAsset, Owed
from contract_guard.ledger.tables import KEPT, OUTBOX, SIGNATURES, Record
from contract_guard.pipeline import notices
from contract_guard.policy.approvals import Signed


@dataclass(frozen=True)
class Entry:
    decision: Decision
    states: Sequence[DeployedAsset] = ()
    signatures: Sequence[Signed] = ()
    """Those that it gives, or uses."""
    backups: Sequence[Record] = ()
    assumptions: Sequence[Assumption] = ()
    counts_on: Mapping[str, Owed] = field(default_factory=dict)
    """The changes that have to follow this one."""
    may_break: Mapping[str, str] = field(default_factory=dict)
    """Who approved that it breaks each of these consumers."""

    def statements(self, context: Context) -> list[str]:
        """For one transaction. A `check` stores no state."""
        decision = self.decision
        further = {
            SIGNATURES: [self._signature_row(each) for each in dict.fromkeys(self.signatures)],
            KEPT: [record | {"trace_id": decision.trace_id} for record in self.backups],
            OUTBOX: list(notices.for_decision(decision, context.policy)),
        }
        states = () if context.invocation.is_check else self.states
        return context.ledger.append(decision, states, further)

    def _signature_row(self, signed: Signed) -> Record:
        return {
            "trace_id": self.decision.trace_id,
            "request_id": signed.statement.trace_id,
            "statement": signed.text,
            "signature": signed.signature,
            "is_use": self.decision.action != signed.statement.verdict,
        }


def new_trace(context: Context, outcome: Outcome, **fields: Any) -> Decision:
    """A trace with who and when filled in. `fields` are the rest of the `Decision`."""
    invocation = context.invocation
    usual: dict[str, Any] = {
        "trace_id": str(uuid.uuid4()),
        "decided_at": datetime.now(UTC),
        "invocation_id": invocation.id,
        "actor": invocation.actor,
        "action": "check" if invocation.is_check else "build",
        "risk": Risk.LOW if outcome.passed else Risk.HIGH,
        "mode": context.deployed.mode_in(None),
    }
    return Decision(outcome=outcome, **usual | fields)
