"""The proposed state: the working tree, described in the terms that the ledger stores."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from contract_guard.contracts.binding import Bound
from contract_guard.contracts.unchanged import Contracts
from contract_guard.core.digests import digest
from contract_guard.ledger.deployed import DeployedState
from contract_guard.ledger.state import ABSENT, Definition
from contract_guard.manifest import code, data_tests, exposure_changes, reach
from contract_guard.manifest.code import Code, Settings
from contract_guard.manifest.naming import Names
from contract_guard.manifest.project import BUILT_KINDS, Asset, Project
from contract_guard.manifest.setup import is_setup
from contract_guard.manifest.source_snapshot import SourceSnapshot, snapshot_of
from contract_guard.manifest.versions import deprecation_date
from contract_guard.policy import files
from contract_guard.policy.model import POLICY, Policy
from contract_guard.rules.model import Contract


@dataclass(frozen=True, kw_only=True)
class ProposedState:
    project: Project
    database: str
    """The ledger's."""
    bound: Bound = field(default_factory=lambda: Bound(Names((), "")))
    settings: Settings = field(default_factory=Settings)
    policy: Policy = field(default_factory=Policy)
    run_parameters: Collection[str] = ()
    """As the deployed policy lists them: the writer cannot choose what counts as no change."""
    setup: Mapping[str, Asset] = field(default_factory=dict)
    """The run hooks and the function nodes."""
    deferred: Mapping[str, str] = field(default_factory=dict)
    """The relations of another target that this run reads in place of some unselected assets."""
    restated: Collection[str] = ()
    """The assets that render to other statements, though no part of their code differs."""
    # Fingerprints are worked out on first use, so that the cost follows the selection.
    _code: dict[str, Code] = field(default_factory=dict, init=False)
    _reach: dict[str, Code] = field(default_factory=dict, init=False)
    _definitions: dict[str, Definition] = field(default_factory=dict, init=False)

    @classmethod
    def unchanged(cls, deployed: DeployedState) -> ProposedState:
        """Proposes what is deployed, for the operations that have no working tree."""
        deployed.texts.get(state.promises for state in deployed.assets.values() if state.promises)
        names = (name for name in deployed.assets if name != POLICY and not is_setup(name))
        assets = list(map(deployed.as_asset, names))
        contracted = list(filter(deployed.has_contract, deployed.assets))
        proposed = cls(
            project=Project("", {}, deployed.dialect).with_assets(assets),
            database=deployed.database,
            bound=Bound(
                Names(assets, ""),
                Contracts(contracted, deployed.contracts),
                origins={name: s.origin for name, s in deployed.assets.items() if s.origin},
            ),
            policy=deployed.policy,
            run_parameters=deployed.policy.run_parameters,
        )
        for name, state in deployed.assets.items():
            proposed._definitions[name] = state.definition
            proposed._code[name] = state.definition.code
            proposed._reach[name] = state.reach or {}
        return proposed

    @property
    def contracts(self) -> Mapping[str, Contract]:
        return self.bound.contracts

    def is_present(self, asset_id: str) -> bool:
        asset = self.project.assets.get(asset_id)
        is_declared = asset_id == POLICY or asset_id in self.setup
        return is_declared or bool(asset and (asset.is_stored or asset.kind == "exposure"))

    def asset(self, asset_id: str) -> Asset:
        return self.setup.get(asset_id) or self.project.assets[asset_id]

    def has_code(self, asset: Asset) -> bool:
        return asset.id in self.setup or (asset.kind in BUILT_KINDS and self.is_present(asset.id))

    def code(self, asset: Asset) -> Code:
        """The parts that its definition has."""
        return self._parts(asset, self._code, code.code_of)

    def reach(self, asset: Asset) -> Code:
        return self._parts(asset, self._reach, reach.reach_of)

    def whole_code(self, asset: Asset) -> Code:
        return {**self.reach(asset), **self.code(asset)}

    def _parts(
        self, asset: Asset, known: dict[str, Code], of: Callable[[Project, Asset, Settings], Code]
    ) -> Code:
        if asset.id not in known:
            has_code = self.has_code(asset)
            known[asset.id] = (
                of(self.project, self.asset(asset.id), self.settings) if has_code else {}
            )
        return known[asset.id]

    def templates(self, asset: Asset) -> str:
        return reach.templates_digest(self.project, self.asset(asset.id))

    def deferred_inputs(self, asset: Asset) -> dict[str, str]:
        inputs = self.project.inputs(self.asset(asset.id)) if self.deferred else ()
        return {p.id: self.deferred[p.id] for p in inputs if p.id in self.deferred}

    def code_digest(self, own: Code) -> str:
        return digest(code.without_parameters(own, self.run_parameters))

    def snapshot(self, asset: Asset) -> SourceSnapshot:
        own = self.asset(asset.id)
        return snapshot_of(self.project, own, self.whole_code(own), self.settings)

    def digest(self, asset_id: str) -> str:
        definition = self.definition(asset_id)
        return definition.digest(self.run_parameters) if definition else ABSENT

    def definition(self, asset_id: str) -> Definition | None:
        if asset_id == POLICY:
            return Definition(name=POLICY, terms=digest(self.terms(POLICY)))
        if asset_id not in self._definitions and self.is_present(asset_id):
            self._definitions[asset_id] = self._define(self.asset(asset_id))
        return self._definitions.get(asset_id)

    def terms(self, asset_id: str) -> Any:
        """The policy's settings, an exposure's declarations, or a contracted asset's dbt tests."""
        if asset_id == POLICY:
            return files.as_plain(self.policy)
        if (asset := self.asset(asset_id)).kind == "exposure":
            return exposure_changes.declared(asset)
        if asset_id not in self.contracts:
            return []
        return data_tests.tests_of(self.project, asset, self.settings, self.run_parameters)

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
            deprecated_at=deprecation_date(asset),
            code=self.code(asset),
            contract=contract.digest if contract else None,
            terms=digest(terms) if terms else None,
        )
