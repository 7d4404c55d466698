"""What the ledger knows of the project before this change. Drafting also works without it."""

from __future__ import annotations

from dataclasses import dataclass

from contract_guard.checks.context import Context
from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.ledger.state import DeployedAsset
from contract_guard.manifest.project import Asset
from contract_guard.operations.lifecycle import ParsedProject
from contract_guard.pipeline.load import context_of, load_deployed
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class History:
    context: Context | None = None
    """None if the warehouse has no ledger, or it cannot be read."""
    failure: str | None = None

    @classmethod
    def load(cls, parsed: ParsedProject, warehouse: Warehouse | None) -> History:
        if warehouse is None:
            return cls()
        try:
            deployed, is_new = load_deployed(warehouse, parsed.ledger)
        except (GuardError, WarehouseError) as cause:
            return cls(failure=f"The ledger cannot be read: {gist(cause)}")
        if is_new:
            return cls()
        return cls(
            context_of(warehouse, parsed.ledger, parsed.invocation, deployed, parsed.project)
        )

    def is_edited(self, asset: Asset) -> bool:
        return self.context is not None and self.context.diff.has_new_code(asset)

    def may_be_edited(self, asset: Asset) -> bool:
        return asset.kind != "source" if self.context is None else self.is_edited(asset)

    def state(self, asset_id: str) -> DeployedAsset | None:
        return self.context.deployed.assets.get(asset_id) if self.context else None

    def known_as(self, name: str) -> DeployedAsset | None:
        """The asset that a contract with this name was last about, even one that is retired."""
        states = self.context.deployed.states.values() if self.context else ()
        named = (s for s in states if s.known_as.lower() == name.lower())
        built = (state for state in named if state.snapshot or state.definition.contract)
        return min(built, key=lambda s: (s.is_retired, not s.definition.contract), default=None)
