"""The signed statements on record, in the ledger or in `contracts/approvals/`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from contract_guard.contracts.files import FOLDER
from contract_guard.core import yaml_tree
from contract_guard.core.decisions import Decision, Impact
from contract_guard.core.errors import GuardError
from contract_guard.core.text import quoted
from contract_guard.ledger.state import POLICY, DeployedAsset
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import SIGNATURES, Record
from contract_guard.policy import signatures
from contract_guard.policy.approvals import Part, Signed, Stake, Statement, Verdict, has_a_say
from contract_guard.policy.model import Approver, Policy
from contract_guard.warehouse.engine import Reader

APPROVALS = f"{FOLDER}/approvals"


def as_file(signed: Signed) -> str:
    return json.dumps({"statement": signed.text, "signature": signed.signature}, indent=1) + "\n"


def as_row(decision: Decision, signed: Signed) -> Record:
    return {
        "trace_id": decision.trace_id,
        "request_id": signed.statement.trace_id,
        "statement": signed.text,
        "signature": signed.signature,
        "is_use": decision.action != signed.statement.verdict,
    }


@dataclass
class SignatureStore:
    policy: Policy
    ledger_id: str
    accepted: Mapping[str, DeployedAsset]
    entries: list[Signed] = field(default_factory=list)
    """Not yet checked in any way."""
    used: set[str] = field(default_factory=set)
    """The statements under which something has landed."""
    unreadable: list[str] = field(default_factory=list)
    _signers: dict[Signed, Approver | None] = field(default_factory=dict)

    def load(self, ledger: Ledger, read: Reader | None, project_dir: Path) -> SignatureStore:
        for row in ledger.rows(read, SIGNATURES) if read else ():
            self._add(f"of trace {row['trace_id']}", row)
            self.used |= {row["statement"]} if row["is_use"] else set()
        for path in sorted((project_dir / APPROVALS).glob("*.json")):
            name = f"{APPROVALS}/{path.name}"
            try:
                self._add(name, json.loads(yaml_tree.read_text(path, name)))
            except (GuardError, ValueError, RecursionError):
                self.unreadable.append(f"The approval {name} cannot be read.")
        self.entries = sorted(set(self.entries), key=lambda s: (s.statement.signed_at, s.signature))
        return self

    def _add(self, name: str, record: Record) -> None:
        try:
            signed = Signed(str(record["statement"]), str(record["signature"]))
            if signed.statement.parts:
                self.entries.append(signed)
        except (KeyError, TypeError, ValueError):
            self.unreadable.append(f"The approval {name} cannot be read.")

    def signer(self, signed: Signed) -> Approver | None:
        if signed not in self._signers:
            self._signers[signed] = signatures.signer(
                signed.text, signed.signature, self.policy.approvers
            )
        return self._signers[signed]

    def about(self, verdict: Verdict, asset_id: str) -> Iterator[tuple[Signed, Part]]:
        for signed in self.entries:
            if signed.statement.verdict is verdict and (part := signed.statement.part(asset_id)):
                yield signed, part

    def flaw(self, signed: Signed) -> str | None:
        """Why it carries no authority, whatever is being built."""
        statement = signed.statement
        if (signer := self.signer(signed)) is None:
            return "was altered, or is not signed by an approver of the policy in force"
        if statement.ledger_id != self.ledger_id:
            return "is for another warehouse"
        if statement.verdict is not Verdict.REJECT and is_the_writer(signer, statement):
            return "is signed by the writer of the change"
        if not has_a_say(signer, self.stakes(statement), self.policy):
            return f"is signed by {signer.name}, whose teams own none of it"
        if statement.verdict is Verdict.REJECT:
            return None
        # A write moves no state, so its approval is spent by its use.
        if statement.parts[0].is_write and signed.text in self.used:
            return "is spent"
        rejections = filter(None, map(self.rejection, statement.parts))
        if any(each.statement.signed_at >= statement.signed_at for each in rejections):
            return "was followed by a rejection"
        return statement.lapse(self.policy, datetime.now(UTC))

    def rejection(self, part: Part) -> Signed | None:
        found = [
            signed
            for signed, own in self.about(Verdict.REJECT, part.asset_id)
            if (own.starts_from, own.proposed) == (part.starts_from, part.proposed)
            and not self.flaw(signed)
        ]
        return found[-1] if found else None

    def spoken(self, rejection: Signed) -> str:
        signer = self.signer(rejection)
        return f"{signer and signer.name} rejected it: {quoted(rejection.statement.reason)}."

    def owners(self, impacts: Sequence[Impact], *, promised: bool = False) -> tuple[str, ...]:
        """Those in force: neither the writer nor a signer can name them."""
        states = (self.accepted.get(impact.unique_id) for impact in impacts)
        found = (s.definition.owner for s in states if s and (_is_a_promise(s) or not promised))
        return tuple(sorted({owner for owner in found if owner}))

    def stakes(
        self, statement: Statement, also: str = "", impacts: Sequence[Impact] = ()
    ) -> list[Stake]:
        reached = [*statement.owners, *self.owners(impacts)]
        promised_to = self.owners(impacts, promised=True) or statement.promised_to
        stakes = []
        for part in statement.parts:
            if part.needs_signature or part.asset_id in (also, statement.parts[0].asset_id):
                state = self.accepted.get(part.asset_id)
                name, owner = (
                    (state.definition.name, state.definition.owner)
                    if state
                    else (part.asset_id, None)
                )
                instead = () if state and owner and _is_a_promise(state) else promised_to
                stakes.append(Stake(name, owner, reached, instead, part.asset_id == POLICY))
        return stakes


def _is_a_promise(state: DeployedAsset) -> bool:
    return bool(state.definition.contract) or state.asset_id.startswith("exposure.")


def is_the_writer(signer: Approver, statement: Statement) -> bool:
    return signer.name.strip().lower() == statement.writer.strip().lower()
