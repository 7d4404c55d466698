"""An asset as it last landed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from contract_guard.contracts.types import Shape, parse_type
from contract_guard.ledger.tables import Record


@dataclass(frozen=True, kw_only=True)
class Accepted:
    """Equal to a later one unless something worth storing differs."""

    asset_id: str
    revision: int = field(compare=False)
    trace_id: str = field(compare=False)
    known_as: str
    """The name by which its contract, if any, referred to it."""
    stored_as: str
    """Its schema and table."""
    code: Mapping[str, str]
    contract_digest: str | None
    is_partial: bool
    """Whether it was built by --empty, --sample or clone, and so holds nothing to protect."""
    shape: Shape | None = None
    inputs: tuple[str, ...] = ()
    queries: Mapping[str, str] = field(default_factory=dict)
    """Its compiled SQL, by the branch of `is_incremental()` that ran."""

    def to_row(self) -> Record:
        shape = self.shape and [(name, kind.text) for name, kind in self.shape]
        parts = {"code": self.code, "shape": shape, "inputs": self.inputs, "queries": self.queries}
        return vars(self) | {name: json.dumps(part) for name, part in parts.items()}

    @classmethod
    def from_row(cls, row: Record) -> Accepted:
        shape = json.loads(row["shape"])
        parts = {
            "code": json.loads(row["code"]),
            "shape": shape and tuple((name, parse_type(kind)) for name, kind in shape),
            "inputs": tuple(json.loads(row["inputs"])),
            "queries": json.loads(row["queries"]),
        }
        return cls(**row | parts)
