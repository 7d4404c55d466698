"""How a proposal alters what an asset promises: its contract, tests, owner and table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from contract_guard.contracts import changes
from contract_guard.contracts.renamed import as_renamed
from contract_guard.core.decisions import Difference, Direction
from contract_guard.core.errors import Location
from contract_guard.ledger.deployed import DeployedState
from contract_guard.ledger.proposed import ProposedState
from contract_guard.ledger.state import Definition, DeployedAsset
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.ledger.versions import OldVersion, day_of, is_due, with_pins_of
from contract_guard.manifest import data_tests, exposure_changes
from contract_guard.manifest.project import BUILT_KINDS, Asset
from contract_guard.manifest.setup import is_setup
from contract_guard.manifest.versions import Version
from contract_guard.policy import drift, files
from contract_guard.policy.limits import RETIRED
from contract_guard.policy.model import POLICY


def differences_of(diff: StateDiff, asset_id: str) -> list[Difference]:
    return _Differences(diff, diff.deployed, diff.proposed).of(asset_id)


@dataclass(frozen=True)
class _Differences:
    diff: StateDiff
    deployed: DeployedState
    proposed: ProposedState

    def of(self, asset_id: str) -> list[Difference]:
        if asset_id == POLICY:
            return list(files.compare(self.deployed.policy, self.proposed.policy))
        if is_setup(asset_id):
            return []
        state, now = self.deployed.assets.get(asset_id), self.proposed.definition(asset_id)
        if now is None:
            return list(self._removal(state)) if state else []
        asset = self.proposed.project.assets[asset_id]
        found = list(self._takeover(asset, now))
        if state and state.definition != now:
            found += self._promises(asset, state.definition, now)
            found += self._location(asset, state.definition, now)
            found += self._drift(asset, state.definition, now)
        return found

    def _promises(self, asset: Asset, was: Definition, now: Definition) -> Iterator[Difference]:
        if asset.kind == "exposure":
            exposure = self.deployed.as_asset(asset.id)
            parents = tuple(map(self.deployed.successor, exposure.parents))
            yield from exposure_changes.compare(replace(exposure, parents=parents), asset)
        elif was.contract != now.contract:
            old, new = self.diff.deployed_contract(asset.id), self.proposed.contracts.get(asset.id)
            old = as_renamed(old, new, self.deployed.dialect) if old and new else old
            yield from changes.compare(old, new, self.deployed.dialect)
        if was.contract and now.contract and (was.contract, was.terms) != (now.contract, now.terms):
            yield from self._tests(asset)
        is_promised = asset.kind == "exposure" or (was.contract and now.contract)
        if is_promised and was.owner != now.owner:
            way = Direction.LOOSENED if was.owner else Direction.TIGHTENED
            contract = self.proposed.contracts.get(asset.id)
            where = contract.location if contract else asset.location
            yield Difference(
                "owner.changed", way, was.owner or "nobody", now.owner or "nobody", None, where
            )

    def _tests(self, asset: Asset) -> Iterator[Difference]:
        was, now = self.deployed.terms(asset.id), self.proposed.terms(asset.id)
        if version := OldVersion.of(self.diff, asset.id):
            was = version.tests_that_bind(was)
        found = list(data_tests.compare(with_pins_of(now, was), now, asset.location))
        yield from found
        # A test may stay as it is, and no longer stop rows from being published.
        old, new = self.diff.deployed_contract(asset.id), self.proposed.contracts[asset.id]
        for rule in changes.lapsed_tests(old, new, self.deployed.dialect) if old else ():
            if rule.id == data_tests.SINGULAR and version and not _has_test(was, rule.name):
                continue
            removed = (d for d in found if d.direction is Direction.REMOVED)
            column = rule.column and rule.column.lower()
            if not any(data_tests.concerns(d, rule) and d.column == column for d in removed):
                before = f"{data_tests.title_of(rule)} refuses rows before they are published"
                after, way = "it no longer does", Direction.LOOSENED
                yield Difference(data_tests.LOOSENED, way, before, after, column, rule.location)

    def _location(self, asset: Asset, was: Definition, now: Definition) -> Iterator[Difference]:
        before, after = self.deployed.mode_in(was.folder), self.deployed.mode_in(now.folder)
        if after.laxity > before.laxity:
            yield Difference("asset.mode", Direction.LOOSENED, before, after, None, asset.location)
        is_promised = was.contract or asset.id in self.deployed.exposed
        announced, day = day_of(was), day_of(now)
        is_sooner = is_due(now) or bool(announced and day and day < announced)
        if was.contract and is_sooner and not is_due(was):
            # A date that has passed gives nobody notice, and an earlier one takes some back.
            dates = was.deprecated_at or "none", now.deprecated_at or "none"
            yield Difference("asset.backdated", Direction.LOOSENED, *dates, None, asset.location)
        if is_promised and (was.contract or asset.kind in BUILT_KINDS) and was.place != now.place:
            places = _table(was), _table(now)
            yield Difference("asset.moved", Direction.BREAKING, *places, None, asset.location)

    def _drift(self, asset: Asset, was: Definition, now: Definition) -> Iterator[Difference]:
        """Its contract can set how strictly it is watched, and so can its folder."""
        if not (was.contract and now.contract):
            return
        old, new = self.diff.deployed_contract(asset.id), self.proposed.contracts[asset.id]
        before = drift.Settings.of(self.deployed.policy, was.folder, old or new)
        after = drift.Settings.of(self.deployed.policy, now.folder, new)
        yield from drift.compare(before, after, new.location)

    def _takeover(self, asset: Asset, now: Definition) -> Iterator[Difference]:
        """Readers of a table would see the rows of another model, which nothing has compared."""
        state = self.deployed.assets.get(asset.id)
        if asset.kind not in BUILT_KINDS or (state and state.definition.place == now.place):
            return
        for other in self._holders(asset, now):
            before, after = (f"{_table(now)} from {name}" for name in (other.asset_id, asset.id))
            yield Difference(
                "asset.replaced", Direction.BREAKING, before, after, None, asset.location
            )

    def _holders(self, asset: Asset, now: Definition) -> list[DeployedAsset]:
        """The other assets whose table it would write, and whose readers were promised it."""
        if present := self.deployed.stored_at(now):
            return [
                s
                for s in present
                if asset.id not in (s.asset_id, s.written_by) and self._is_seen(s)
            ]
        # A version that retired early keeps its table's name until the date that was announced.
        return [
            state
            for state in self.deployed.retired_at(now)
            if (was := state.definition).contract
            and was.deprecated_at
            and not is_due(was)
            and Version.of(state.asset_id, was.name)
            and (was.code, was.contract) != (now.code, now.contract)
        ]

    def _is_seen(self, table: DeployedAsset) -> bool:
        """Whether it is promised, itself or through views."""
        found, waiting = set(), [table]
        while waiting:
            state = waiting.pop()
            if state.definition.contract or state.asset_id in self.deployed.exposed:
                return True
            for reader in self.deployed.readers(state.asset_id):
                own = self.proposed.project.assets.get(reader.asset_id)
                if own and own.materialized == "view" and own.id not in found:
                    found.add(own.id)
                    waiting.append(reader)
        return False

    def _removal(self, state: DeployedAsset) -> Iterator[Difference]:
        was, asset_id = state.definition, state.asset_id
        tree = self.proposed.project
        where = Location(f"{was.folder}", 1)
        if asset_id.startswith("exposure."):
            yield Difference("exposure.removed", Direction.REMOVED, "declared", "none", None, where)
        elif was.contract or (asset_id in tree.assets and asset_id in self.deployed.exposed):
            contract = self.diff.deployed_contract(asset_id)
            is_disabled = any(other.id == asset_id for other in tree.disabled)
            fate = (
                "ephemeral"
                if asset_id in tree.assets
                else "disabled"
                if is_disabled
                else "deleted or renamed"
            )
            rule = RETIRED if self._is_retired(state) else "asset.removed"
            where = contract.location if contract else where
            yield Difference(rule, Direction.REMOVED, _table(was), fate, None, where)

    def _is_retired(self, state: DeployedAsset) -> bool:
        if is_due(state.definition) and not self._is_read(state.asset_id):
            return True
        version = OldVersion.of(self.diff, state.asset_id)
        return version is not None and version.obstacle() is None

    def _is_read(self, asset_id: str) -> bool:
        """A model that this run moves off it, or that goes with it, is no consumer."""
        tree = self.proposed.project
        return asset_id in tree.children or any(
            reader.asset_id.startswith("exposure.")
            or (reader.asset_id in tree.assets and reader.asset_id not in self.diff.selected)
            for reader in self.deployed.readers(asset_id)
        )


def _has_test(tests: Sequence[data_tests.DataTest], name: str | None) -> bool:
    return any(test["name"] == name for test in tests)


def _table(definition: Definition) -> str:
    return ".".join(filter(None, definition.stored_as))
