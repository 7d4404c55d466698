"""What a run knows of drift beyond the ledger, where a dry run leaves nothing."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from contract_guard.core.profiles import Observation, Profile, Resets
from contract_guard.ledger import metrics
from contract_guard.ledger.store import Ledger
from contract_guard.warehouse.engine import Reader

_ResetTimes = dict[str | None, datetime]


@dataclass
class DriftMemory:
    """Only the runner writes it."""

    outer: DriftMemory | None = None
    """Of the run whose dry run this is."""
    _drifted: list[Observation] = field(default_factory=list)
    _resets: dict[str, _ResetTimes] = field(default_factory=dict)
    _stored_resets: dict[str, _ResetTimes] | None = None
    _reading: threading.Lock = field(default_factory=threading.Lock)

    def note(self, observations: Iterable[Observation], resets: Resets, at: datetime) -> None:
        self._drifted += (each for each in observations if each.profile.drifted)
        for asset_id, names in resets.items():
            self._resets[asset_id] = self._resets.get(asset_id, {}) | dict.fromkeys(names, at)

    def drifts(self) -> list[tuple[str, Profile]]:
        own = [(each.asset_id, each.profile) for each in tuple(self._drifted)]
        return [*(self.outer.drifts() if self.outer else ()), *own]

    def resets_of(self, ledger: Ledger, read: Reader, asset_id: str) -> _ResetTimes:
        """When each column's history last started anew. The ledger is read once."""
        if self.outer:
            earlier = self.outer.resets_of(ledger, read, asset_id)
        else:
            with self._reading:
                if self._stored_resets is None:
                    self._stored_resets = metrics.resets(ledger, read)
            earlier = self._stored_resets.get(asset_id, {})
        return earlier | self._resets.get(asset_id, {})
