"""The signed statements on record, in the ledger or in `contracts/approvals/`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from contract_guard.contracts.files import FOLDER
from contract_guard.core import yaml_tree
from contract_guard.core.errors import GuardError
from contract_guard.policy import signatures
from contract_guard.policy.approvals import Part, Signed, Verdict
from contract_guard.policy.model import Approver
from contract_guard.policy.set_match import Proposal, SetMatch

APPROVALS = f"{FOLDER}/approvals"


def as_file(signed: Signed) -> str:
    return json.dumps({"statement": signed.text, "signature": signed.signature}, indent=1) + "\n"


@dataclass(frozen=True)
class SignatureStore:
    entries: tuple[Signed, ...] = ()
    """One for each change set, the oldest first, and not yet checked in any way."""
    used: frozenset[str] = frozenset()
    """The statements under which something has been published."""
    unreadable: tuple[str, ...] = ()
    """A sentence for each record that is no signed statement."""
    recorded: frozenset[str] = frozenset()
    """The signatures whose statement the ledger held when it was read."""
    recorded_by: dict[str, set[tuple[str, str]]] = field(default_factory=dict, compare=False)
    """For the others, each asset and trace with which this run has tried to record it."""
    _signers: dict[object, Approver | None] = field(default_factory=dict, compare=False)
    _matches: dict[Signed, SetMatch] = field(default_factory=dict, compare=False)

    @classmethod
    def load(cls, rows: Iterable[Mapping[str, Any]], project_dir: Path) -> SignatureStore:
        rows, entries, unreadable = list(rows), set(), []
        # A row without a statement refers to another that has the same signature.
        whole = [row for row in rows if row["statement"] is not None]
        recorded = frozenset(row["signature"] for row in whole)
        spent = {row["signature"] for row in rows if row["is_use"]}
        whole += [row for row in rows if row["signature"] not in recorded]
        records: list[tuple[str, Any]] = [(f"of trace {row['trace_id']}", row) for row in whole]
        files = sorted((project_dir / APPROVALS).glob("*.json"))
        for name, record in [*records, *((f"{APPROVALS}/{path.name}", path) for path in files)]:
            try:
                if isinstance(record, Path):
                    record = json.loads(yaml_tree.read_text(record, name))
                signed = Signed(str(record["statement"]), str(record["signature"]))
                if signed not in entries and signed.statement.parts:
                    entries.update(signed.for_each_set())
            except (GuardError, KeyError, TypeError, ValueError, RecursionError):
                unreadable.append(f"The approval {name} cannot be read.")
        return cls(
            tuple(sorted(entries, key=lambda s: (s.statement.signed_at, s.signature, s.position))),
            frozenset(row["statement"] for row in whole if row["signature"] in spent),
            tuple(unreadable),
            recorded,
        )

    def signer(self, signed: Signed, approvers: tuple[Approver, ...]) -> Approver | None:
        if (key := (signed.text, signed.signature, approvers)) not in self._signers:
            self._signers[key] = signatures.signer(signed.text, signed.signature, approvers)
        return self._signers[key]

    def about(self, verdict: Verdict, asset_id: str) -> Sequence[tuple[Signed, Part]]:
        return self._by_asset.get((verdict, asset_id), ())

    def match(self, signed: Signed, proposal: Proposal) -> SetMatch:
        """Every member of a set asks, so only what has been published meanwhile is compared."""
        earlier = self._matches.get(signed) or SetMatch(signed.statement)
        self._matches[signed] = now = earlier.against(proposal)
        return now

    def rejections_after(self, signed: Signed) -> Collection[Signed]:
        """Of any change that it names."""
        if signed not in self._rejections:
            self._rejections[signed] = {
                rejection
                for part in signed.statement.parts
                for rejection in self.rejections_of(part)
                if rejection.statement.signed_at >= signed.statement.signed_at
            }
        return self._rejections[signed]

    def rejections_of(self, part: Part) -> list[Signed]:
        return [
            signed
            for signed, own in self.about(Verdict.REJECT, part.asset_id)
            if (own.starts_from, own.proposed) == (part.starts_from, part.proposed)
        ]

    @cached_property
    def waivers(self) -> list[Signed]:
        return [signed for signed in self.entries if signed.statement.verdict is Verdict.WAIVE]

    @cached_property
    def _rejections(self) -> dict[Signed, set[Signed]]:
        return {}

    @cached_property
    def _by_asset(self) -> dict[tuple[Verdict, str], list[tuple[Signed, Part]]]:
        found = defaultdict(list)
        for signed in self.entries:
            for part in signed.statement.parts:
                found[signed.statement.verdict, part.asset_id].append((signed, part))
        return found
