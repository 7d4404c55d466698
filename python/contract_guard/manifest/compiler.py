"""What the guard needs dbt to compile."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from contract_guard.core.errors import WarehouseError
from contract_guard.manifest.source_snapshot import SourceSnapshot


class Compiler(Protocol):
    """It may query the warehouse, on the caller's connection, and raises `WarehouseError`."""

    def compile(
        self,
        asset_id: str,
        stand_ins: Mapping[str, str] | None = None,
        *,
        is_incremental: bool | None = None,
    ) -> str:
        """The query that the working tree proposes for an asset. Call it outside a transaction.

        `stand_ins` names a temporary view for each parent that is to be read from one.
        """

    def render(
        self,
        snapshot: SourceSnapshot,
        asset_id: str,
        stand_ins: Mapping[str, str],
        *,
        is_incremental: bool,
    ) -> str:
        """As `compile`, for a model of the snapshot, on whole inputs whatever the run's flags.

        Each ephemeral parent needs a stand-in. A stand-in for the model itself replaces `this`.
        """


class NoCompiler:
    """For the operations that work from the ledger alone."""

    def compile(self, asset_id: str, *_: Any, **__: Any) -> str:
        raise WarehouseError(f"{asset_id} cannot be compiled without the project")

    def render(self, snapshot: SourceSnapshot, asset_id: str, *_: Any, **__: Any) -> str:
        return self.compile(asset_id)
