"""Compiles any node of the manifest, without changing the manifest that dbt is running."""

from __future__ import annotations

import copy
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.compilation import Compiler
from dbt.context.providers import generate_runtime_model_context

from contract_guard.warehouse.ambient import engine


def compile_node(
    config: Any,
    manifest: Any,
    node_id: str,
    stand_ins: Mapping[str, str],
    is_incremental: bool | None,
) -> str:
    if manifest.nodes[node_id].resource_type == "seed":
        return _seed_query(config, manifest, manifest.nodes[node_id])
    own: dict[str, Any] = {}
    waiting = [node_id]
    while waiting:
        node = _uncompiled(manifest.nodes[waiting.pop()])
        own[node.unique_id] = node
        parents = (manifest.nodes.get(name) for name in node.depends_on.nodes if name not in own)
        waiting += [parent.unique_id for parent in parents if parent and parent.is_ephemeral_model]
    for parent_id, name in stand_ins.items():
        parent = own[parent_id] = copy.copy(manifest.nodes[parent_id])
        parent.database, parent.schema = engine().temporary_schema
        parent.alias, parent.defer_relation = name, None
    # Not copy.copy(): a manifest pickles itself, and would lose its look-up tables.
    overlaid = object.__new__(type(manifest))
    vars(overlaid).update(vars(manifest), nodes=ChainMap(own, manifest.nodes))
    context = {} if is_incremental is None else {"is_incremental": lambda: is_incremental}
    compiler = _SilentCompiler(config)
    return str(compiler.compile_node(own[node_id], overlaid, context, write=False).compiled_code)


class _SilentCompiler(Compiler):
    def _write_node(self, node: Any, *_: Any, **__: Any) -> Any:
        """dbt writes ephemeral parents to `target/` even when told not to write."""
        return node


def _uncompiled(node: Any) -> Any:
    """Another thread may have compiled it, with its ephemeral parents written in."""
    fresh = copy.deepcopy(node)
    fresh.extra_ctes, fresh.extra_ctes_injected = [], False
    fresh.compiled, fresh._pre_injected_sql = False, None
    return fresh


def _seed_query(config: Any, manifest: Any, seed: Any) -> str:
    """The file, in the types that dbt would give its table."""
    table = generate_runtime_model_context(seed, config, manifest)["load_agate_table"]()
    adapter: Any = get_adapter(config)
    types = {
        name: seed.config.column_types.get(name) or adapter.convert_type(table, index)
        for index, name in enumerate(table.column_names)
    }
    return (
        "select * "
        f"from {engine().csv_rows(table.original_abspath, seed.config.delimiter, types)} as seed"
    )
