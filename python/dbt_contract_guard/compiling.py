"""Compiles any node of the manifest, without changing the manifest that dbt is running."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.warehouse.engine import Engine
from dbt_contract_guard.private_api import (
    compiled_code,
    generate_runtime_model_context,
    get_adapter,
    uncompiled,
    with_nodes,
)
from dbt_contract_guard.rendering import Rendering


@dataclass(frozen=True)
class DbtCompiler:
    config: Any
    manifest: Any
    engine: Engine
    read_only: Callable[[], AbstractContextManager[None]]
    """A macro may run statements as it compiles, and nobody asked for its model to be built."""
    clock: float = field(default_factory=time.time)

    def compile(
        self,
        asset_id: str,
        stand_ins: Mapping[str, str] | None = None,
        *,
        is_incremental: bool | None = None,
    ) -> str:
        with self.read_only():
            if self.manifest.nodes[asset_id].resource_type == "seed":
                return self._seed_query(self.manifest.nodes[asset_id])
            own = self._copies(asset_id, stand_ins or {})
            context = {} if is_incremental is None else {"is_incremental": lambda: is_incremental}
            manifest = with_nodes(self.manifest, own)
            return compiled_code(self.config, manifest, own[asset_id], context)

    def render(
        self,
        snapshot: SourceSnapshot,
        asset_id: str,
        stand_ins: Mapping[str, str],
        *,
        is_incremental: bool,
    ) -> str:
        rendering = Rendering(
            self.config, self.manifest, self.engine, snapshot, stand_ins, self.clock
        )
        with self.read_only():
            return rendering.of(asset_id, is_incremental=is_incremental)

    def _copies(self, node_id: str, stand_ins: Mapping[str, str]) -> dict[str, Any]:
        """Of the node, its ephemeral ancestors, and each parent that has a stand-in."""
        nodes = self.manifest.nodes
        own: dict[str, Any] = {}
        waiting = [node_id]
        while waiting:
            node = uncompiled(nodes[waiting.pop()])
            own[node.unique_id] = node
            parents = (nodes.get(name) for name in node.depends_on.nodes if name not in own)
            waiting += [each.unique_id for each in parents if each and each.is_ephemeral_model]
        for parent_id, name in stand_ins.items():
            parent = own[parent_id] = copy.copy(nodes[parent_id])
            parent.database, parent.schema = self.engine.temporary_schema
            parent.alias, parent.defer_relation = name, None
        return own

    def _seed_query(self, seed: Any) -> str:
        """The file, in the types that dbt would give its table."""
        context = generate_runtime_model_context(seed, self.config, self.manifest)
        table, adapter = context["load_agate_table"](), get_adapter(self.config)
        types = {
            name: seed.config.column_types.get(name) or adapter.convert_type(table, index)
            for index, name in enumerate(table.column_names)
        }
        rows = self.engine.csv_rows(table.original_abspath, seed.config.delimiter, types)
        return f"select * from {rows} as seed"
