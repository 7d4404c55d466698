"""Checks a chain record by record, wherever they come from. It keeps only the last."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from contract_guard.ledger import seals
from contract_guard.ledger.tables import SIGNATURES, TRACES, Record
from contract_guard.policy import signatures
from contract_guard.policy.approvals import Signed
from contract_guard.policy.model import Approver


@dataclass(frozen=True)
class Checkpoint:
    ledger_id: str
    position: int
    hash: str


@dataclass
class FaultError(Exception):
    kind: str
    """`edited`, `removed`, `inserted`, `reordered`, `signature`, `truncated` or `rebuilt`."""
    detail: str
    position: int | None = None
    trace_id: str | None = None

    def __str__(self) -> str:
        names = [f"record {self.position}"] * bool(self.position) + [
            f"trace {self.trace_id}"
        ] * bool(self.trace_id)
        return f"{self.kind}: {', '.join(names)}{': ' * bool(names)}{self.detail}"


@dataclass
class Checker:
    identity: Record
    approvers: Sequence[Approver]
    """All who were ever in force."""
    earlier: Checkpoint | None = None
    position: int = 0
    hash: str = seals.NOTHING
    signatures: int = 0
    _last_signed: set[Signed] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.earlier and self.earlier.ledger_id != self.identity["ledger_id"]:
            detail = (
                f"this is the ledger {self.identity['ledger_id']}, not {self.earlier.ledger_id}"
            )
            raise FaultError("rebuilt", detail)

    def link(self, link: Record) -> None:
        due, found = self.position + 1, link.get("position", 0)
        trace_id = link.get("trace_id")
        if found > due:
            raise FaultError("removed", f"the next one is record {found}, trace {trace_id}", due)
        if found < due:
            raise FaultError("inserted", "two links have this position", found, trace_id)
        if link.get("hash") != seals.link_hash(self.identity, link):
            raise FaultError(
                "edited", "its link, or the ledger's identity, was altered", due, trace_id
            )
        if link.get("previous") != self.hash:
            raise FaultError("reordered", "it was linked after another record", due, trace_id)
        self.position, self.hash = due, link["hash"]
        if self.earlier and self.earlier.position == due and self.earlier.hash != self.hash:
            raise FaultError(
                "rebuilt", "the chain up to here is not the checkpoint's", due, trace_id
            )

    def contents(self, link: Record, rows: seals.Contents) -> None:
        where, traces = (link.get("position"), link.get("trace_id")), rows.get(TRACES, ())
        if len(traces) != 1:
            kind, detail = ("inserted", "more than one row") if traces else ("removed", "no row")
            raise FaultError(kind, f"{TRACES} has {detail} for it", *where)
        if not traces[0].get("seal") == link.get("seal") == seals.seal_of(rows):
            in_time = {**rows, TRACES: [traces[0] | {"decided_at": link.get("decided_at")}]}
            if seals.seal_of(in_time) == link.get("seal") == traces[0].get("seal"):
                raise FaultError(
                    "reordered", f"its time was edited, from {link['decided_at']}", *where
                )
            raise FaultError(
                "edited", "it, or a row that goes with it, is not as it was sealed", *where
            )
        for row in rows.get(SIGNATURES, ()):
            if not self._is_signed(Signed(row.get("statement", ""), row.get("signature", ""))):
                raise FaultError(
                    "signature", "no approver of this ledger signed its approval", *where
                )
            self.signatures += 1

    def _is_signed(self, signed: Signed) -> bool:
        # One approval is spent on many assets in a row.
        if signed not in self._last_signed:
            if not signatures.signer(signed.text, signed.signature, self.approvers):
                return False
            self._last_signed = {signed}
        return bool(signed.statement.ledger_id == self.identity["ledger_id"])

    def end(self) -> Checkpoint:
        if self.earlier and self.position < self.earlier.position:
            detail = f"the chain ends at {self.position}, and had {self.earlier.position} records"
            raise FaultError("truncated", detail, self.position + 1)
        return Checkpoint(self.identity["ledger_id"], self.position, self.hash)
