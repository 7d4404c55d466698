"""The proposed state: the working tree, described in the terms that the ledger stores."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from contract_guard.contracts.binding import Bound
from contract_guard.contracts.unchanged import Contracts
from contract_guard.core.digests import digest
from contract_guard.ledger.deployed import DeployedState
from contract_guard.ledger.state import ABSENT, Definition
from contract_guard.manifest import code, data_tests, exposure_changes
from contract_guard.manifest.code import Code, Settings
from contract_guard.manifest.naming import Names
from contract_guard.manifest.project import BUILT_KINDS, Asset, Project
from contract_guard.manifest.source_snapshot import SourceSnapshot, snapshot_of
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
    # Fingerprints are worked out on first use, so that the cost follows the selection.
    _code: dict[str, Code] = field(default_factory=dict, init=False)
    _definitions: dict[str, Definition] = field(default_factory=dict, init=False)

    @classmethod
    def unchanged(cls, deployed: DeployedState) -> ProposedState:
        """Proposes what is deployed, for the operations that have no working tree."""
        deployed.texts.get(state.promises for state in deployed.assets.values() if state.promises)
        assets = [deployed.as_asset(name) for name in deployed.assets if name != POLICY]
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
        return proposed

    @property
    def contracts(self) -> Mapping[str, Contract]:
        return self.bound.contracts

    def is_present(self, asset_id: str) -> bool:
        asset = self.project.assets.get(asset_id)
        return asset_id == POLICY or bool(asset and (asset.is_stored or asset.kind == "exposure"))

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

    def snapshot(self, asset: Asset) -> SourceSnapshot:
        own = self.project.assets[asset.id]
        return snapshot_of(self.project, own, self.code(own), self.settings)

    def digest(self, asset_id: str) -> str:
        definition = self.definition(asset_id)
        return definition.digest(self.run_parameters) if definition else ABSENT

    def definition(self, asset_id: str) -> Definition | None:
        if asset_id == POLICY:
            return Definition(name=POLICY, terms=digest(self.terms(POLICY)))
        if asset_id not in self._definitions and self.is_present(asset_id):
            self._definitions[asset_id] = self._define(self.project.assets[asset_id])
        return self._definitions.get(asset_id)

    def terms(self, asset_id: str) -> Any:
        """The policy's settings, an exposure's declarations, or a contracted asset's dbt tests."""
        if asset_id == POLICY:
            return files.as_plain(self.policy)
        if (asset := self.project.assets[asset_id]).kind == "exposure":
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
            deprecated_at=str(date) if (date := node.get("deprecation_date")) else None,
            code=self.code(asset),
            contract=contract.digest if contract else None,
            terms=digest(terms) if terms else None,
        )
