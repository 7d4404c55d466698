"""Spares reading the contract files that are, byte for byte, those in force.

The ledger has them already, and unlike a cache it is not the writer's to edit.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping
from pathlib import Path

from contract_guard import __version__
from contract_guard.core.yaml_tree import MAX_BYTES
from contract_guard.ledger.state import DeployedAsset
from contract_guard.manifest.naming import Names
from contract_guard.rules.model import Contract

_MOST_SINGLE_READS = 8


class Contracts(MutableMapping[str, Contract]):
    """By asset id. Those that are `known` are fetched when they are first needed."""

    def __init__(
        self,
        known: Collection[str] = (),
        fetch: Callable[[Collection[str]], Mapping[str, Contract]] = lambda _: {},
    ) -> None:
        self.known = frozenset(known)
        self._fetch = fetch
        self._contracts: dict[str, Contract | None] = dict.fromkeys(known)
        self._reads = 0

    def __getitem__(self, asset_id: str) -> Contract:
        if self._contracts[asset_id] is None:
            self._reads += 1
            self.load(self.known if self._reads > _MOST_SINGLE_READS else [asset_id])
        contract = self._contracts[asset_id]
        assert contract is not None
        return contract

    def load(self, asset_ids: Collection[str]) -> None:
        if wanted := [name for name in asset_ids if self._contracts.get(name, True) is None]:
            for name, contract in self._fetch(wanted).items():
                # Callers tell contracts apart by identity, and another thread may have come first.
                self._contracts[name] = self._contracts[name] or contract

    def __setitem__(self, asset_id: str, contract: Contract) -> None:
        self._contracts[asset_id] = contract

    def __delitem__(self, asset_id: str) -> None:
        del self._contracts[asset_id]

    def __contains__(self, asset_id: object) -> bool:
        return asset_id in self._contracts

    def __iter__(self) -> Iterator[str]:
        return iter(self._contracts)

    def __len__(self) -> int:
        return len(self._contracts)


def content_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.sha256(__version__.encode() + file.read(MAX_BYTES + 1)).hexdigest()[:32]
    except OSError:
        return ""  # Its reader says what is wrong.


def unchanged(
    accepted: Mapping[str, DeployedAsset],
    contents: Mapping[str, str],
    names: Names,
    also_native: Collection[str],
) -> dict[str, list[DeployedAsset]]:
    """By file, the assets whose contracts would be read and bound just as they are in force."""
    by_file: dict[str, list[DeployedAsset]] = defaultdict(list)
    for state in accepted.values():
        if (origin := state.origin) and contents.get(origin.file) == origin.content:
            matches = names.best(state.known_as, physical=origin.is_physical)
            is_bound_alike = [a.id for a in matches if a.is_stored] == [state.asset_id]
            by_file[origin.file] += [state] * (is_bound_alike and state.asset_id not in also_native)
    return {
        file: states
        for file, states in by_file.items()
        if states and states[0].origin and len(states) == states[0].origin.objects
    }
