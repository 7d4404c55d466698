"""The signed statements on record, in the ledger or in `contracts/approvals/`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from contract_guard.contracts.files import FOLDER
from contract_guard.core import yaml_tree
from contract_guard.core.errors import GuardError
from contract_guard.policy import signatures
from contract_guard.policy.approvals import Part, Signed, Verdict
from contract_guard.policy.model import Approver

APPROVALS = f"{FOLDER}/approvals"


def as_file(signed: Signed) -> str:
    return json.dumps({"statement": signed.text, "signature": signed.signature}, indent=1) + "\n"


@dataclass(frozen=True)
class SignatureStore:
    entries: tuple[Signed, ...] = ()
    """The oldest first, and not yet checked in any way."""
    used: frozenset[str] = frozenset()
    """The statements under which something has been published."""
    unreadable: tuple[str, ...] = ()
    """A sentence for each record that is no signed statement."""
    _signers: dict[object, Approver | None] = field(default_factory=dict, compare=False)

    @classmethod
    def load(cls, rows: Iterable[Mapping[str, Any]], project_dir: Path) -> SignatureStore:
        rows, entries, unreadable = list(rows), set(), []
        records: list[tuple[str, Any]] = [(f"of trace {row['trace_id']}", row) for row in rows]
        files = sorted((project_dir / APPROVALS).glob("*.json"))
        for name, record in [*records, *((f"{APPROVALS}/{path.name}", path) for path in files)]:
            try:
                if isinstance(record, Path):
                    record = json.loads(yaml_tree.read_text(record, name))
                signed = Signed(str(record["statement"]), str(record["signature"]))
                if signed.statement.parts:
                    entries.add(signed)
            except (GuardError, KeyError, TypeError, ValueError, RecursionError):
                unreadable.append(f"The approval {name} cannot be read.")
        return cls(
            tuple(sorted(entries, key=lambda each: (each.statement.signed_at, each.signature))),
            frozenset(row["statement"] for row in rows if row["is_use"]),
            tuple(unreadable),
        )

    def signer(self, signed: Signed, approvers: tuple[Approver, ...]) -> Approver | None:
        if (key := (signed, approvers)) not in self._signers:
            self._signers[key] = signatures.signer(signed.text, signed.signature, approvers)
        return self._signers[key]

    def about(self, verdict: Verdict, asset_id: str) -> Iterator[tuple[Signed, Part]]:
        for signed in self.entries:
            if signed.statement.verdict is verdict and (part := signed.statement.part(asset_id)):
                yield signed, part
