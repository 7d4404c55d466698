"""Compares the proposed state with the deployed one."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from contract_guard.core.decisions import Mode
from contract_guard.core.digests import digest
from contract_guard.core.text import listed
from contract_guard.ledger.deployed import DeployedState
from contract_guard.ledger.proposed import ProposedState
from contract_guard.ledger.state import DeployedAsset
from contract_guard.manifest import code
from contract_guard.manifest.project import BUILT_KINDS, Asset
from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.policy.approvals import Ownership, Part
from contract_guard.policy.model import POLICY
from contract_guard.rules.model import Contract

_PLACEHOLDER = re.compile(r"contract_guard_(env|ref)\[([^\]]+)\]")


@dataclass(frozen=True, kw_only=True)
class Change:
    """How one proposed asset differs from the deployed one."""

    is_new: bool = False
    code: tuple[str, ...] = ()
    """The parts of its code that differ."""
    others: tuple[str, ...] = ()

    @property
    def is_data_only(self) -> bool:
        return not (self.is_new or self.code or self.others)

    def __str__(self) -> str:
        if self.is_new:
            return "first build under the guard, adopted as found"
        edits = [f"code changed ({listed(self.code, 5)})"] if self.code else []
        return ", ".join([*edits, *self.others]) or "new data only"


@dataclass(frozen=True)
class StateDiff:
    deployed: DeployedState
    proposed: ProposedState
    selected: Collection[str]
    """The assets whose changes this run would publish."""

    def change(self, asset: Asset) -> Change:
        if (state := self.deployed.assets.get(asset.id)) is None:
            return Change(is_new=True)
        if (now := self.proposed.definition(asset.id)) is None:
            return Change(others=("removed",))
        if (was := state.definition) == now:
            return Change()
        contract = {(False, True): "first contract", (True, False): "contract removed"}.get(
            (bool(was.contract), bool(now.contract)), "contract changed"
        )
        facts = {
            contract: was.contract != now.contract,
            "tests changed" if asset.is_stored else "edited": was.terms != now.terms,
            "owner changed": was.owner != now.owner,
            "moved": (was.place, was.folder) != (now.place, now.folder),
        }
        parameters = self.proposed.run_parameters
        both = (code.without_parameters(side.code, parameters) for side in (was, now))
        return Change(code=code.differing_parts(*both), others=tuple(f for f in facts if facts[f]))

    def has_new_code(self, asset: Asset) -> bool:
        is_built = asset.kind in BUILT_KINDS and not asset.is_ledger
        if not (is_built and self.proposed.is_present(asset.id)):
            return False
        change = self.change(asset)
        return change.is_new or bool(change.code)

    def has_moved(self, asset: Asset) -> bool:
        state, now = self.deployed.assets.get(asset.id), self.proposed.definition(asset.id)
        return bool(state and now and state.definition.place != now.place)

    def holds_partial_rows(self, asset: Asset) -> bool:
        """A var can move a model, so this is only ever said of the table that the build made."""
        state = self.deployed.assets.get(asset.id)
        return bool(state and state.is_partial and not self.has_moved(asset))

    def is_cleared(self, asset: Asset) -> bool:
        """Whether its proposed code passed a data diff with a change that is published now."""
        return any(
            owed.is_validated and owed.proposed == self.code_digest(asset)
            for owed in self.deployed.owed(asset).values()
        )

    def code_digest(self, asset: Asset) -> str:
        return self.proposed.code_digest(self.proposed.code(asset))

    def mode(self, asset_id: str | None) -> Mode:
        """The strictest of where the asset was, where it is, and whose table it writes."""
        deployed = self.deployed
        if not deployed.policy.modes or asset_id is None or asset_id == POLICY:
            return deployed.mode_in(None)
        state, now = deployed.assets.get(asset_id), self.proposed.definition(asset_id)
        known = [state and state.definition, now, *(s.definition for s in deployed.stored_at(now))]
        modes = [deployed.mode_in(definition.folder) for definition in known if definition]
        return min(modes, key=lambda mode: mode.laxity, default=deployed.mode_in(None))

    def deployed_contract(self, asset_id: str) -> Contract | None:
        """The proposed one itself if they are the same, which spares reading the ledger's."""
        state, proposed = self.deployed.assets.get(asset_id), self.proposed.contracts.get(asset_id)
        if state is None or state.definition.contract is None:
            return None
        if proposed and proposed.digest == state.definition.contract:
            return proposed
        return self.deployed.contract_of(state)

    def last(self, asset_id: str) -> DeployedAsset | None:
        """Also of a retired asset, which the deployed code of its readers may still read."""
        is_present = self.proposed.is_present(asset_id)
        return (self.deployed.assets if is_present else self.deployed.states).get(asset_id)

    def inputs(self, asset: Asset, *, with_proposed: bool) -> set[str]:
        """What its deployed code reads."""
        project = self.proposed.project
        state, own = self.last(asset.id), project.assets.get(asset.id)
        is_as_proposed = with_proposed or state is None or self.is_cleared(asset)
        proposed = project.inputs(own) if own and is_as_proposed else ()
        return {*(state.inputs if state else ()), *(parent.id for parent in proposed)}

    def deployed_snapshot(self, asset: Asset) -> SourceSnapshot:
        """Ready to compile. Raises `LookupError` if that is no longer possible."""
        proposed, state = self.proposed, self.last(asset.id)
        is_present = proposed.is_present(asset.id)
        if state is None or self.is_cleared(asset) or (is_present and not self.has_new_code(asset)):
            return proposed.snapshot(asset)
        was = state.definition.code
        now = proposed.code(asset) if is_present else code.values_now(was, asset, proposed.settings)
        both = (code.without_parameters(side, proposed.run_parameters) for side in (was, now))
        return self.deployed.snapshot(asset.id).against(*both)

    def deployed_queries(self, asset: Asset) -> dict[str, str]:
        """As they were last published, by branch, reading each parent where it is now."""

        def relation(asset_id: str) -> str | None:
            parent = self.proposed.project.assets.get(asset_id)
            return parent.relation if parent and parent.is_stored else None

        state = self.deployed.assets.get(asset.id)
        return {
            branch: filled(query, relation, self.proposed.settings.environment)
            for branch, query in (state.queries.items() if state else ())
        }

    def part(self, asset_id: str) -> Part:
        """What a signature has to name in order to cover this asset's change."""
        return Part(
            asset_id=asset_id,
            starts_from=self.deployed.starts_from(asset_id),
            proposed=self.proposed.digest(asset_id),
            rests_on=self._upstream_digest(asset_id),
            needs_signature=False,
        )

    def digests(self, asset_id: str) -> tuple[str, str, str]:
        deployed = self.deployed
        return (
            deployed.starts_from(asset_id),
            deployed.digest(asset_id),
            self.proposed.digest(asset_id),
        )

    def ownership(self, asset_id: str) -> Ownership | None:
        return self.deployed.ownership(asset_id)

    def name_of(self, asset_id: str) -> str | None:
        return definition.name if (definition := self.proposed.definition(asset_id)) else None

    def _upstream_digest(self, asset_id: str) -> str:
        project = self.proposed.project
        if asset_id not in project.assets or not self.has_new_code(project.assets[asset_id]):
            return ""
        upstream = {}
        for each in project.upstream_first([asset_id], lambda _: True):
            state = None if each.id in self.selected else self.deployed.assets.get(each.id)
            if each.kind in BUILT_KINDS and each.is_stored and each.id != asset_id:
                own = state.definition.code if state else self.proposed.code(each)
                upstream[each.id] = self.proposed.code_digest(own)
        return digest(upstream)


def filled(
    query: str, relation: Callable[[str], str | None], environment: Mapping[str, str]
) -> str:
    """A stored query, with its relations and environment values put back."""

    def value(placeholder: re.Match[str]) -> str:
        kind, name = placeholder.groups()
        return environment.get(name, "") if kind == "env" else relation(name) or "removed_model"

    return _PLACEHOLDER.sub(value, query)
