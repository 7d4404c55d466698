"""Everything in which a proposal alters a promise, its code aside."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from contract_guard.contracts import changes
from contract_guard.core.decisions import Difference, Direction, Mode
from contract_guard.core.errors import Location
from contract_guard.ledger.state import POLICY, Definition, DeployedAsset
from contract_guard.ledger.state_diff import Baseline
from contract_guard.manifest import data_tests, exposure_changes
from contract_guard.manifest.project import BUILT_KINDS, Asset
from contract_guard.policy import files
from contract_guard.policy.decide import RETIRED
from contract_guard.rules.findings import promise_of


@dataclass
class Differences:
    baseline: Baseline
    selected: Collection[str]
    mode_in: Callable[[str | None], Mode]
    """Of a folder."""

    def of(self, asset_id: str) -> list[Difference]:
        baseline = self.baseline
        if asset_id == POLICY:
            return list(files.compare(baseline.deployed_policy(), baseline.policy))
        accepted, now = baseline.accepted.get(asset_id), baseline.definition(asset_id)
        if now is None:
            return list(self._removal(accepted)) if accepted else []
        asset = baseline.project.assets[asset_id]
        found = list(self._takeover(asset, now))
        if accepted and accepted.definition != now:
            found += [*self._promises(asset, accepted.definition, now)]
            found += [*self._whereabouts(asset, accepted.definition, now)]
        return found

    def _promises(self, asset: Asset, was: Definition, now: Definition) -> Iterator[Difference]:
        baseline = self.baseline
        if asset.kind == "exposure":
            yield from exposure_changes.compare(baseline.as_deployed(asset.id), asset)
        elif was.contract != now.contract:
            old, new = baseline.deployed_contract(asset.id), baseline.contracts.get(asset.id)
            yield from changes.compare(old, new, promise_of)
        if was.contract and now.contract and (was.contract, was.terms) != (now.contract, now.terms):
            yield from self._tests(asset)
        is_promised = asset.kind == "exposure" or (was.contract and now.contract)
        if is_promised and was.owner != now.owner:
            way = Direction.LOOSENED if was.owner else Direction.TIGHTENED
            contract = baseline.contracts.get(asset.id)
            where = contract.location if contract else asset.location
            yield Difference(
                "owner.changed", way, was.owner or "nobody", now.owner or "nobody", None, where
            )

    def _tests(self, asset: Asset) -> Iterator[Difference]:
        baseline = self.baseline
        tests = baseline.deployed_terms(asset.id), baseline.terms(asset.id)
        found = list(data_tests.compare(*tests, asset.location))
        yield from found
        # A test may stay as it is, and lose its hold on the rows that land.
        old, new = baseline.deployed_contract(asset.id), baseline.contracts[asset.id]
        for rule in changes.lapsed_tests(old, new) if old else ():
            removed = (d for d in found if d.direction is Direction.REMOVED)
            column = rule.column and rule.column.lower()
            if not any(data_tests.concerns(d, rule) and d.column == column for d in removed):
                before = f"{data_tests.title_of(rule)} refuses rows before they land"
                after, way = "it no longer does", Direction.LOOSENED
                yield Difference(data_tests.LOOSENED, way, before, after, column, rule.location)

    def _whereabouts(self, asset: Asset, was: Definition, now: Definition) -> Iterator[Difference]:
        before, after = self.mode_in(was.folder), self.mode_in(now.folder)
        if after.laxity > before.laxity:
            yield Difference("asset.mode", Direction.LOOSENED, before, after, None, asset.location)
        is_promised = was.contract or asset.id in self._exposed
        if was.contract and self._is_due(now) and not self._is_due(was):
            # A date that has already passed gives nobody notice.
            dates = was.deprecated_at or "none", now.deprecated_at or "none"
            yield Difference("asset.backdated", Direction.LOOSENED, *dates, None, asset.location)
        if is_promised and (was.contract or asset.kind in BUILT_KINDS) and was.place != now.place:
            places = _table(was), _table(now)
            yield Difference("asset.moved", Direction.BREAKING, *places, None, asset.location)

    def _takeover(self, asset: Asset, now: Definition) -> Iterator[Difference]:
        """Readers of a table would see the rows of another model, which nothing has compared."""
        accepted = self.baseline.accepted.get(asset.id)
        if asset.kind not in BUILT_KINDS or (accepted and accepted.definition.place == now.place):
            return
        for other in self.stored_at(now):
            if (other_id := other.asset_id) != asset.id and self._is_seen(other):
                before, after = (f"{_table(now)} from {name}" for name in (other_id, asset.id))
                yield Difference(
                    "asset.replaced", Direction.BREAKING, before, after, None, asset.location
                )

    def stored_at(self, definition: Definition | None) -> list[DeployedAsset]:
        place = definition.place if definition else ()
        states = map(self.baseline.accepted.get, self._by_place.get(place, ()) if place else ())
        return [state for state in states if state and state.definition.place == place]

    def _is_seen(self, table: DeployedAsset) -> bool:
        """Whether it is promised, itself or through views."""
        found, waiting = set(), [table]
        while waiting:
            state = waiting.pop()
            if state.definition.contract or state.asset_id in self._exposed:
                return True
            for reader in self._readers(state.asset_id):
                own = self.baseline.project.assets.get(reader.asset_id)
                if own and own.materialized == "view" and own.id not in found:
                    found.add(own.id)
                    waiting.append(reader)
        return False

    def _removal(self, accepted: DeployedAsset) -> Iterator[Difference]:
        was, asset_id = accepted.definition, accepted.asset_id
        tree = self.baseline.project
        where = Location(f"{was.folder}", 1)
        if asset_id.startswith("exposure."):
            yield Difference("exposure.removed", Direction.REMOVED, "declared", "none", None, where)
        elif was.contract or (asset_id in tree.assets and asset_id in self._exposed):
            contract = self.baseline.deployed_contract(asset_id)
            is_disabled = any(other.id == asset_id for other in tree.disabled)
            fate = (
                "ephemeral"
                if asset_id in tree.assets
                else "disabled"
                if is_disabled
                else "deleted or renamed"
            )
            rule = RETIRED if self._is_due(was) and not self._is_read(asset_id) else "asset.removed"
            where = contract.location if contract else where
            yield Difference(rule, Direction.REMOVED, _table(was), fate, None, where)

    def _is_due(self, was: Definition) -> bool:
        date = datetime.fromisoformat(was.deprecated_at) if was.deprecated_at else None
        return date is not None and date.astimezone(UTC) <= datetime.now(UTC)

    def _is_read(self, asset_id: str) -> bool:
        """A model that this run moves off it, or that goes with it, is no consumer."""
        tree = self.baseline.project
        return asset_id in tree.children or any(
            reader.asset_id.startswith("exposure.")
            or (reader.asset_id in tree.assets and reader.asset_id not in self.selected)
            for reader in self._readers(asset_id)
        )

    def _readers(self, asset_id: str) -> list[DeployedAsset]:
        return [a for a in self.baseline.accepted.copy().values() if asset_id in a.inputs]

    @cached_property
    def _exposed(self) -> set[str]:
        states = self.baseline.accepted.copy().values()
        return {name for s in states if s.asset_id.startswith("exposure.") for name in s.inputs}

    @cached_property
    def _by_place(self) -> dict[tuple[str, ...], list[str]]:
        places: dict[tuple[str, ...], list[str]] = {}
        for asset_id, accepted in self.baseline.accepted.copy().items():
            places.setdefault(accepted.definition.place, []).append(asset_id)
        return places


def _table(definition: Definition) -> str:
    return ".".join(filter(None, definition.stored_as))
