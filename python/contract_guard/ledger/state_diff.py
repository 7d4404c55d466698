"""Compares the working tree with what is in force."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from contract_guard.contracts import codec
from contract_guard.contracts.origin import Origin
from contract_guard.core.digests import digest
from contract_guard.core.text import listed
from contract_guard.core.types import Shape
from contract_guard.dialects import ambient_dialect
from contract_guard.ledger.state import ABSENT, POLICY, Definition, DeployedAsset, Owed
from contract_guard.manifest import code, data_tests, exposure_changes
from contract_guard.manifest.code import Code, Settings
from contract_guard.manifest.project import BUILT_KINDS, Asset, Project, asset_of
from contract_guard.manifest.source_snapshot import SourceSnapshot, snapshot_of
from contract_guard.policy import files
from contract_guard.policy.model import Policy
from contract_guard.rules.model import Contract

_PLACEHOLDER = re.compile(r"contract_guard_(env|ref)\[([^\]]+)\]")


@dataclass(frozen=True, kw_only=True)
class Change:
    """How a proposal differs from what last landed."""

    is_new: bool = False
    code: tuple[str, ...] = ()
    """The parts of its code that differ."""
    others: tuple[str, ...] = ()

    @property
    def is_data_only(self) -> bool:
        return self == Change()

    def __str__(self) -> str:
        if self.is_new:
            return "first build under the guard, adopted as found"
        edits = [f"code changed ({listed(self.code, 5)})"] * bool(self.code)
        return ", ".join([*edits, *self.others]) or "new data only"


@dataclass
class Baseline:
    project: Project
    """As the working tree has it."""
    settings: Settings
    database: str
    read_texts: Callable[[Collection[str]], Mapping[str, str]] = lambda _: {}
    states: dict[str, DeployedAsset] = field(default_factory=dict)
    accepted: dict[str, DeployedAsset] = field(default_factory=dict)
    """Those that are not retired."""
    contracts: Mapping[str, Contract] = field(default_factory=dict)
    """As proposed."""
    origins: Mapping[str, Origin] = field(default_factory=dict)
    policy: Policy = field(default_factory=Policy)
    """As proposed."""
    run_parameters: Collection[str] = ()
    _owed: dict[str, dict[str, Owed]] = field(default_factory=dict)
    _code: dict[str, Code] = field(default_factory=dict)
    _definitions: dict[str, Definition] = field(default_factory=dict)
    _texts: dict[str, Any] = field(default_factory=dict)

    def take(self, states: Iterable[DeployedAsset]) -> None:
        for state in states:
            self.states[state.asset_id] = state
            self._texts |= {key: json.loads(text) for key, text in state.texts.items()}
            if state.is_retired:
                self.accepted.pop(state.asset_id, None)
            else:
                self.accepted[state.asset_id] = state
            self.count_on(state.definition.name, state.counts_on)

    def stand_still(self, project: Project) -> None:
        """Takes what is in force for the proposal, where there is no working tree."""
        self.project = project
        self._definitions = {name: state.definition for name, state in self.accepted.items()}
        self._code = {name: definition.code for name, definition in self._definitions.items()}
        self._read(state.promises for state in self.accepted.values() if state.promises)

    def count_on(self, name: str, changes: Mapping[str, Owed]) -> None:
        for asset_id, owed in changes.items():
            self._owed[asset_id] = self._owed.get(asset_id, {}) | {name: owed}

    def last(self, asset_id: str) -> DeployedAsset | None:
        """Also of a retired asset, which the code in force of its readers may still read."""
        return (self.accepted if self.is_present(asset_id) else self.states).get(asset_id)

    def code(self, asset: Asset) -> Code:
        if asset.id not in self._code:
            is_built = asset.kind in BUILT_KINDS and self.is_present(asset.id)
            own = self.project.assets.get(asset.id, asset)
            self._code[asset.id] = (
                code.code_of(self.project, own, self.settings) if is_built else {}
            )
        return self._code[asset.id]

    def code_digest(self, own: Code) -> str:
        return digest(code.without_parameters(own, self.run_parameters))

    def is_present(self, asset_id: str) -> bool:
        asset = self.project.assets.get(asset_id)
        return asset_id == POLICY or bool(asset and (asset.is_stored or asset.kind == "exposure"))

    def definition(self, asset_id: str) -> Definition | None:
        """As the working tree proposes it."""
        if asset_id == POLICY:
            return Definition(name=POLICY, terms=digest(self.terms(POLICY)))
        if asset_id not in self._definitions and self.is_present(asset_id):
            self._definitions[asset_id] = self._define(self.project.assets[asset_id])
        return self._definitions.get(asset_id)

    def _define(self, asset: Asset) -> Definition:
        contract, node = self.contracts.get(asset.id), asset.node
        terms, database = self.terms(asset.id), node.get("database") or ""
        place = (
            "" if database.lower() == self.database.lower() else database,
            node.get("schema") or "",
            node.get("alias") or node.get("identifier") or "",
        )
        return Definition(
            name=asset.name,
            owner=(contract.owner if contract else None) or asset.owner,
            folder=self.project.folder_of(asset),
            stored_as=place if asset.is_stored else (),
            deprecated_at=str(date) if (date := node.get("deprecation_date")) else None,
            code=self.code(asset),
            contract=contract.digest if contract else None,
            terms=digest(terms) if terms else None,
        )

    def terms(self, asset_id: str) -> Any:
        if asset_id == POLICY:
            return files.as_plain(self.policy)
        if (asset := self.project.assets[asset_id]).kind == "exposure":
            return exposure_changes.declared(asset)
        if asset_id not in self.contracts:
            return []
        return data_tests.tests_of(self.project, asset, self.settings, self.run_parameters)

    def starts_from(self, asset_id: str) -> str:
        return state.since if (state := self.states.get(asset_id)) else ABSENT

    def proposed_digest(self, asset_id: str) -> str:
        definition = self.definition(asset_id)
        return definition.digest(self.run_parameters) if definition else ABSENT

    def deployed_digest(self, asset_id: str) -> str:
        accepted = self.accepted.get(asset_id)
        return accepted.definition.digest(self.run_parameters) if accepted else ABSENT

    def change(self, asset: Asset) -> Change:
        if (accepted := self.accepted.get(asset.id)) is None:
            return Change(is_new=True)
        if (now := self.definition(asset.id)) is None:
            return Change(others=("removed",))
        was = accepted.definition
        contract = {(False, True): "first contract", (True, False): "contract removed"}.get(
            (bool(was.contract), bool(now.contract)), "contract changed"
        )
        facts = {
            contract: was.contract != now.contract,
            "tests changed" if asset.is_stored else "edited": was.terms != now.terms,
            "owner changed": was.owner != now.owner,
            "moved": (was.place, was.folder) != (now.place, now.folder),
        }
        both = (code.without_parameters(side.code, self.run_parameters) for side in (was, now))
        return Change(code=code.differing_parts(*both), others=tuple(f for f in facts if facts[f]))

    def has_new_code(self, asset: Asset) -> bool:
        if asset.kind not in BUILT_KINDS or asset.is_ledger or not self.is_present(asset.id):
            return False
        change = self.change(asset)
        return change.is_new or bool(change.code)

    def owed(self, asset: Asset) -> dict[str, Owed]:
        """By the name of each asset that landed on the strength of a change to this one."""
        owed = self._owed.get(asset.id, {})
        return {name: o for name, o in owed.items() if o.starts_from == self.starts_from(asset.id)}

    def is_cleared(self, asset: Asset) -> bool:
        """Whether its proposed code was validated with a change that has landed since."""
        return any(
            owed.is_validated and owed.proposed == self.code_digest(self.code(asset))
            for owed in self.owed(asset).values()
        )

    def differs_from_its_snapshot(self, asset: Asset) -> bool:
        """Whether the code in force is only in the ledger."""
        is_edited = not self.is_present(asset.id) or self.has_new_code(asset)
        return self.last(asset.id) is not None and is_edited and not self.is_cleared(asset)

    def inputs(self, asset: Asset, *, with_proposed: bool) -> set[str]:
        """What its code in force reads."""
        accepted, own = self.last(asset.id), self.project.assets.get(asset.id)
        is_as_proposed = with_proposed or accepted is None or self.is_cleared(asset)
        proposed = self.project.inputs(own) if own and is_as_proposed else ()
        return {*(accepted.inputs if accepted else ()), *(parent.id for parent in proposed)}

    def snapshot(self, asset: Asset) -> SourceSnapshot:
        own = self.project.assets[asset.id]
        return snapshot_of(self.project, own, self.code(own), self.settings)

    def stored_snapshot(self, asset_id: str) -> SourceSnapshot:
        (stored,) = self._read([self.states[asset_id].snapshot or ""])
        macros = dict(zip(stored["macros"], self._read(stored["macros"].values()), strict=True))
        return SourceSnapshot(**stored | {"macros": macros})

    def deployed_snapshot(self, asset: Asset) -> SourceSnapshot:
        """Raises `LookupError` if it can no longer be compiled."""
        was = self.states[asset.id].definition.code
        now = (
            self.code(asset)
            if self.is_present(asset.id)
            else code.values_now(was, asset, self.settings)
        )
        both = (code.without_parameters(side, self.run_parameters) for side in (was, now))
        return self.stored_snapshot(asset.id).against(*both)

    def _read(self, keys: Iterable[str]) -> list[Any]:
        keys = list(keys)
        if missing := [key for key in keys if key not in self._texts]:
            self._texts |= {key: json.loads(text) for key, text in self.read_texts(missing).items()}
        return [self._texts[key] for key in keys]

    def has_deployed_contract(self, asset_id: str) -> bool:
        return asset_id in self.accepted and bool(self.accepted[asset_id].definition.contract)

    def deployed_contract(self, asset_id: str) -> Contract | None:
        accepted, proposed = self.accepted.get(asset_id), self.contracts.get(asset_id)
        if accepted is None or accepted.definition.contract is None:
            return None
        if proposed and proposed.digest == accepted.definition.contract:
            return proposed
        return self.contract_of(accepted)

    def contract_of(self, state: DeployedAsset) -> Contract | None:
        stored = self._read([state.promises])[0]["contract"] if state.promises else None
        contract: Contract | None = codec.decode(stored)
        return contract

    def stored_contracts(self, asset_ids: Collection[str]) -> dict[str, Contract]:
        """In one query."""
        keys = [self.accepted[name].promises or "" for name in asset_ids]
        stored = (codec.decode(text["contract"]) for text in self._read(keys))
        return dict(zip(asset_ids, stored, strict=True))

    def deployed_terms(self, asset_id: str) -> Any:
        accepted = self.accepted.get(asset_id)
        return self._read([accepted.promises])[0]["terms"] if accepted and accepted.promises else []

    def deployed_policy(self) -> Policy:
        return Policy.model_validate(self.deployed_terms(POLICY) or {})

    def as_deployed(self, asset_id: str) -> Asset:
        """An exposure, or the outline of an asset that the project may no longer have."""
        accepted = self.states[asset_id]
        was, (kind, package) = accepted.definition, asset_id.split(".")[:2]
        path = {"original_file_path": f"{was.folder}/{was.name}"}
        if kind == "exposure":
            return asset_of(self._read([accepted.promises or ""])[0]["terms"] | path, {})
        database, schema, table = was.stored_as
        node = {
            "package_name": package,
            "database": database or self.database,
            "schema": schema,
            "alias": table,
            "relation_name": accepted.relation
            or ambient_dialect().name_of(database or self.database, schema, table),
            "source_name": asset_id.split(".")[2] if kind == "source" else None,
        }
        return Asset(asset_id, was.name, kind, accepted.inputs, was.owner, node | path)

    def shape(self, asset: Asset) -> Shape | None:
        return accepted.shape if (accepted := self.accepted.get(asset.id)) else None

    def queries(self, asset: Asset) -> dict[str, str]:
        """As they last landed, reading each parent where it is now."""

        def relation(asset_id: str) -> str | None:
            parent = self.project.assets.get(asset_id)
            return parent.relation if parent and parent.is_stored else None

        accepted = self.accepted.get(asset.id)
        return {
            branch: filled(query, relation, self.settings.environment)
            for branch, query in (accepted.queries.items() if accepted else ())
        }

    def holds_stand_ins(self, asset: Asset) -> bool:
        """A var can move a model, so a partial build vouches only for the table that it made."""
        accepted = self.accepted.get(asset.id)
        return bool(accepted and accepted.is_partial and not self.has_moved(asset))

    def has_moved(self, asset: Asset) -> bool:
        accepted, now = self.accepted.get(asset.id), self.definition(asset.id)
        return bool(accepted and now and accepted.definition.place != now.place)

    def graph(self, project: Project) -> Project:
        """The project, where an edit that has not landed hides no reader."""
        further = {}
        for asset_id, accepted in self.accepted.copy().items():
            asset = project.assets.get(asset_id)
            if asset and asset.kind != "exposure" and not {*accepted.inputs} <= {*asset.parents}:
                now = {parent.id for parent in project.inputs(asset)}
                further[asset_id] = [parent for parent in accepted.inputs if parent not in now]
        return project.with_parents(further)


def filled(
    query: str, relation: Callable[[str], str | None], environment: Mapping[str, str]
) -> str:
    """A stored query, with its relations and environment values put back."""

    def value(placeholder: re.Match[str]) -> str:
        kind, name = placeholder.groups()
        return environment.get(name, "") if kind == "env" else relation(name) or "removed_model"

    return _PLACEHOLDER.sub(value, query)
