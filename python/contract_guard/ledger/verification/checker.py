"""Checks a chain record by record, wherever they come from. It keeps only the last."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from contract_guard.core.stored import Stored
from contract_guard.ledger import seals
from contract_guard.ledger.tables import SIGNATURES, TRACES, Record
from contract_guard.policy import signatures
from contract_guard.policy.approvals import Signed, Verdict
from contract_guard.policy.model import Approver

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)
"""What JSON raises that is not as the guard wrote it."""
_CHECKPOINT = Stored("ledger_id position hash")
_GRANTING = (Verdict.APPROVE, Verdict.WAIVE)


@dataclass(frozen=True)
class Checkpoint:
    ledger_id: str
    position: int
    hash: str

    def stored(self) -> Record:
        return _CHECKPOINT.write(self)

    @classmethod
    def from_stored(cls, stored: Record) -> Checkpoint:
        return cls(**_CHECKPOINT.read(stored))


@dataclass(frozen=True)
class Verified:
    checkpoint: Checkpoint
    signatures: int
    unlinked: int = 0
    """Sealed traces of a run that is going on, or was killed."""
    archived: int = 0
    """Decisions that were moved to an archive."""


@dataclass
class FaultError(Exception):
    kind: str
    """`edited`, `removed`, `inserted`, `reordered`, `signature`, `truncated` or `rebuilt`."""
    detail: str
    position: int | None = None
    trace_id: str | None = None

    def __str__(self) -> str:
        names = (("record", self.position), ("trace", self.trace_id))
        where = ", ".join(f"{noun} {name}" for noun, name in names if name)
        return ": ".join(filter(None, [self.kind, where, self.detail]))


@dataclass
class Checker:
    identity: Record
    approvers: Sequence[Approver]
    """All who were ever in a deployed policy, under each of their names."""
    position_of: Callable[[str], int | None]
    """Of the first link with this hash. It is asked only in order to name a fault."""
    statement_of: Callable[[str], str | None]
    """The text that goes with a signature, for a row that has only the signature."""
    earlier: Checkpoint | None = None
    position: int = 0
    hash: str = seals.NOTHING
    _signatures: set[str] = field(default_factory=set)
    _last_signers: dict[Signed, str | None] = field(default_factory=dict)
    _signers_by_signature: dict[str, str | None] = field(default_factory=dict)
    """Both hold the keys that signed."""

    def __post_init__(self) -> None:
        if self.earlier:
            self.is_ledger(self.earlier.ledger_id)
        self._holds_the_checkpoint(None)

    @property
    def signatures(self) -> int:
        """Each counts once, though it is stored again with every use."""
        return len(self._signatures)

    def is_ledger(self, ledger_id: str) -> None:
        if ledger_id != (own := self.identity["ledger_id"]):
            raise FaultError("rebuilt", f"this is the ledger {own}, not {ledger_id}")

    def link(self, link: Record) -> None:
        due, found = self.position + 1, link.get("position", 0)
        trace_id, follows = link.get("trace_id"), link.get("previous") == self.hash
        if link.get("hash") != seals.link_hash(self.identity, link):
            if found != due:
                raise FaultError("inserted", "its link is not of this chain", found, trace_id)
            detail = "its link, or the ledger's identity, was altered"
            raise FaultError("edited", detail, due, trace_id)
        if not follows and found < due:
            raise FaultError("inserted", "the chain has one link too many here", found, trace_id)
        if not follows:
            raise self._out_of_line(link)
        if found != due:
            raise FaultError("reordered", f"its link was moved to position {found}", due, trace_id)
        self.position, self.hash = due, link["hash"]
        self._holds_the_checkpoint(trace_id)

    def _out_of_line(self, link: Record) -> FaultError:
        """Positions are easily numbered anew, so only the hashes tell what happened."""
        due, trace_id = self.position + 1, link.get("trace_id")
        if 0 < (first := self.position_of(link["hash"]) or 0) < due:
            return FaultError("inserted", f"it is a copy of record {first}", due, trace_id)
        previous = link.get("previous", "")
        before = 0 if previous == seals.NOTHING else self.position_of(previous)
        if before is None:
            detail = f"the record before trace {trace_id} is gone, or was sealed anew"
            return FaultError("removed", detail, due)
        if 0 <= before < self.position:
            return FaultError("inserted", f"trace {trace_id} was linked in its place", before + 1)
        return FaultError("reordered", "it was linked after another record", due, trace_id)

    def _holds_the_checkpoint(self, trace_id: str | None) -> None:
        earlier = self.earlier
        if earlier and earlier.position == self.position and earlier.hash != self.hash:
            detail = "the chain up to here is not the checkpoint's"
            raise FaultError("rebuilt", detail, self.position, trace_id)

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
        if flaw := self._signature_flaw(traces[0], rows.get(SIGNATURES, ())):
            raise FaultError("signature", flaw, *where)

    def _signature_flaw(self, trace: Record, rows: Sequence[Record]) -> str | None:
        own = {
            Signed(row["statement"], row.get("signature", "")) for row in rows if "statement" in row
        }
        if own:
            # The same approvals are spent on many assets in a row.
            known = self._last_signers
            self._last_signers = {each: known.get(each) or self._signer(each) for each in own}
        signers = [self._last_signers[each] for each in own]
        signers += map(self._signer_of_bare, bare_signatures(rows))
        if not all(signers):
            return "no approver of this ledger signed its approval"
        self._signatures.update(row.get("signature", "") for row in rows)
        if trace.get("action") in _GRANTING and trace.get("passed"):
            named = (a for a in self.approvers if a.name == trace.get("approved_by"))
            if not any(key in signers for approver in named for key in approver.all_keys):
                return f"it has no signature by {trace.get('approved_by')}"
        return None

    def _signer_of_bare(self, signature: str) -> str | None:
        if signature not in self._signers_by_signature:
            text = self.statement_of(signature)
            signer = self._signer(Signed(text, signature)) if text else None
            self._signers_by_signature[signature] = signer
        return self._signers_by_signature[signature]

    def _signer(self, signed: Signed) -> str | None:
        keys = dict.fromkeys(key for approver in self.approvers for key in approver.all_keys)
        signer = signatures.signing_key(signed.text, signed.signature, list(keys))
        is_ours = signer and signed.statement.ledger_id == self.identity["ledger_id"]
        return signer if is_ours else None

    def end(self) -> Checkpoint:
        if self.earlier and self.position < self.earlier.position:
            detail = f"the chain ends at {self.position}, the checkpoint at {self.earlier.position}"
            raise FaultError("truncated", detail, self.position + 1)
        return Checkpoint(self.identity["ledger_id"], self.position, self.hash)


def bare_signatures(rows: Sequence[Record]) -> set[str]:
    """Those of a record's signatures whose statement is stored with another record."""
    whole = {row.get("signature", "") for row in rows if "statement" in row}
    return {row.get("signature", "") for row in rows} - whole
