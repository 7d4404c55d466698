"""Compares the proposed state with the deployed one."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from contract_guard.core.decisions import Finding, Mode
from contract_guard.core.digests import digest
from contract_guard.core.text import listed
from contract_guard.ledger.deployed import DeployedState
from contract_guard.ledger.proposed import ProposedState
from contract_guard.ledger.state import DeployedAsset
from contract_guard.lineage.flow import ways
from contract_guard.lineage.graph import ContextGraph
from contract_guard.manifest import code
from contract_guard.manifest.code import Code
from contract_guard.manifest.project import BUILT_KINDS, Asset
from contract_guard.manifest.reach import LETTER_CASE
from contract_guard.manifest.setup import is_setup
from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.policy.approvals import Ownership, Part, is_pinned_by
from contract_guard.policy.model import POLICY
from contract_guard.rules.model import Contract

_PLACEHOLDER = re.compile(r"contract_guard_(env|ref)\[([^\]]+)\]")
STATEMENTS, DEFERRED = "statements", "deferred"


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
        was, parts = state.definition, self._differing_parts(asset, state)
        if was == now:
            return Change(code=parts)
        contract = {(False, True): "first contract", (True, False): "contract removed"}.get(
            (bool(was.contract), bool(now.contract)), "contract changed"
        )
        facts = {
            contract: was.contract != now.contract,
            "tests changed" if asset.is_stored else "edited": was.terms != now.terms,
            "owner changed": was.owner != now.owner,
            "moved": (was.place, was.folder) != (now.place, now.folder),
        }
        return Change(code=parts, others=tuple(f for f in facts if facts[f]))

    def _differing_parts(self, asset: Asset, state: DeployedAsset) -> tuple[str, ...]:
        proposed = self.proposed
        if not proposed.has_code(asset):
            return ()
        parts = self._compared(state.definition.code, proposed.code(asset))
        if state.reach is not None:
            parts += self._compared(state.reach, proposed.reach(asset))
            # The review of the run hooks answers for the functions that they create.
            parts = tuple(p for p in parts if p not in proposed.project.parts_of_run_hooks)
        parts = tuple(dict.fromkeys(p for p in parts if p != LETTER_CASE)) or parts
        parts = parts or (STATEMENTS,) * (asset.id in proposed.restated)
        names = (proposed.asset(parent).name for parent in self.foreign_inputs(asset))
        return (*parts, *(f"{DEFERRED} {name}" for name in names))

    def _compared(self, was: Code, now: Code) -> tuple[str, ...]:
        if was == now:
            return ()
        parameters = self.proposed.run_parameters
        return code.differing_parts(*(code.without_parameters(s, parameters) for s in (was, now)))

    def foreign_inputs(self, asset: Asset) -> list[str]:
        """The deferred inputs whose rows are not new data, since this ledger did not publish them.

        A target that never builds an input has nothing else to read, as long as it stays the same.
        """
        state = self.deployed.assets.get(asset.id)
        return [
            parent
            for parent, relation in self.proposed.deferred_inputs(asset).items()
            if state
            and parent in state.inputs
            and (parent in self.deployed.assets or state.deferred.get(parent) != relation)
        ]

    def has_same_inputs(self, asset: Asset) -> bool:
        """Whether every template and macro that it could run is as deployed, byte for byte."""
        state, proposed = self.deployed.assets[asset.id], self.proposed
        now = proposed.project.code.key, proposed.templates(asset)
        return state.reach is None or (state.project_code, state.templates) == now

    def has_new_code(self, asset: Asset) -> bool:
        if not self.proposed.has_code(asset) or asset.is_ledger:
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
        return not self.foreign_inputs(asset) and any(
            owed.is_validated and is_pinned_by(owed.proposed, self.code_digest(asset))
            for owed in self.deployed.owed(asset.id).values()
        )

    def code_digest(self, asset: Asset) -> str:
        proposed = self.proposed
        return ":".join(map(proposed.code_digest, (proposed.code(asset), proposed.reach(asset))))

    def mode(self, asset_id: str | None) -> Mode:
        """The strictest of where the asset was, where it is, and whose table it writes."""
        deployed = self.deployed
        if not deployed.policy.modes or asset_id is None or asset_id == POLICY:
            return deployed.mode_in(None)
        state, now = deployed.assets.get(asset_id), self.proposed.definition(asset_id)
        known = [state and state.definition, now, *(s.definition for s in deployed.stored_at(now))]
        if is_setup(asset_id):  # It runs for every model.
            known += [each.definition for each in deployed.assets.values()]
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
        """Ready to compile."""
        proposed, state = self.proposed, self.last(asset.id)
        if state is None or self.is_cleared(asset):
            return proposed.snapshot(asset)
        was = {**(state.reach or {}), **state.definition.code}
        if not proposed.is_present(asset.id):
            now = code.values_now(was, asset, proposed.settings)
        elif self.has_same_inputs(asset) and not self.has_new_code(asset):
            return proposed.snapshot(asset)
        else:
            now = proposed.code(asset) if state.reach is None else proposed.whole_code(asset)
        both = (code.without_parameters(side, proposed.run_parameters) for side in (was, now))
        snapshot = self.deployed.snapshot(asset.id).against(*both)
        if (key := state.project_code) is None:
            return snapshot
        if key == proposed.project.code.key:
            unset = frozenset(part for part in snapshot.unset if not part.startswith("macro "))
            return replace(snapshot, unset=unset)
        return replace(snapshot, project_code=self.deployed.project_code(key))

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
            rests_on=self._rests_on(asset_id),
            needs_signature=False,
        )

    def digests(self, asset_id: str) -> tuple[str, str, str]:
        deployed = self.deployed
        return (
            deployed.starts_from(asset_id),
            deployed.digest(asset_id),
            self.proposed.digest(asset_id),
        )

    def moved_since(self, earlier: object) -> Collection[str] | None:
        if not isinstance(earlier, StateDiff) or earlier.proposed is not self.proposed:
            return None
        moved = self.deployed.published_between(earlier.deployed)
        return None if POLICY in moved else moved

    def ownership(self, asset_id: str) -> Ownership | None:
        return self.deployed.ownership(asset_id)

    def name_of(self, asset_id: str) -> str | None:
        return definition.name if (definition := self.proposed.definition(asset_id)) else None

    def inherits(self, breach: Finding, asset: str, column: str | None) -> bool:
        """Only in a build: a direct write takes its values from nowhere."""
        project = self.proposed.project

        def queries(each: Asset) -> list[str]:
            return [*self.deployed_queries(each).values()]

        def columns(each: Asset) -> list[str] | None:
            return [name for name, _ in self.deployed.shape(each) or ()] or None

        graph = ContextGraph(project, queries, columns, lambda _: None)
        return bool(self.selected) and any(
            not any(self.has_new_code(project.assets[name]) for name in between)
            for between in ways(graph, (asset, column), (breach.asset, breach.column))
        )

    def _rests_on(self, asset_id: str) -> str:
        """The code that its definition leaves out, and the code upstream. See `is_pinned_by`."""
        proposed, project = self.proposed, self.proposed.project
        is_built = asset_id in project.assets or asset_id in proposed.setup
        if not (is_built and self.has_new_code(asset := proposed.asset(asset_id))):
            return ":"
        defined, further = {}, {asset_id: proposed.code_digest(proposed.reach(asset))}
        parents = (parent.id for parent in project.parents_of(asset))
        for each in project.upstream_first(parents, lambda _: True):
            state = None if each.id in self.selected else self.deployed.assets.get(each.id)
            if each.kind in BUILT_KINDS and each.is_stored:
                own = state.definition.code if state else proposed.code(each)
                defined[each.id] = proposed.code_digest(own)
                own = state.reach or {} if state else proposed.reach(each)
                further[each.id] = proposed.code_digest(own)
        # Where no part names the edit, nothing less than all of the code pins it.
        is_restated = asset_id in proposed.restated
        exact = [project.code.key, proposed.templates(asset)] if is_restated else None
        state = self.deployed.assets.get(asset_id)
        is_redefined = not state or self._compared(state.definition.code, proposed.code(asset))
        first = digest(defined) if is_redefined else ""
        return f"{first}:{digest([further, exact, proposed.deferred_inputs(asset)])}"


def filled(
    query: str, relation: Callable[[str], str | None], environment: Mapping[str, str]
) -> str:
    """A stored query, with its relations and environment values put back."""

    def value(placeholder: re.Match[str]) -> str:
        kind, name = placeholder.groups()
        return environment.get(name, "") if kind == "env" else relation(name) or "removed_model"

    return _PLACEHOLDER.sub(value, query)
