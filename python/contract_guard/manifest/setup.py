"""What dbt runs apart from any table: each package's run hooks, and function nodes.

Each is described as an asset, so that the ledger can hold its code as it holds a model's.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from contract_guard.manifest.project import PACKAGE, Asset, Project, asset_of

HOOKS, FUNCTION = "operation", "function"
_TAGS = {"pre-hook": "on-run-start", "post-hook": "on-run-end"}
_SIGNATURE = ("arguments", "returns", "language", "schema", "alias")


def is_setup(asset_id: str) -> bool:
    return asset_id.startswith((f"{HOOKS}.", f"{FUNCTION}."))


def setup_of(project: Project, deployed: Collection[str]) -> dict[str, Asset]:
    """With an empty entry for each package whose deployed hooks are all gone."""
    nodes = (project.manifest.get("nodes") or {}).values()
    hooks = sorted((n for n in nodes if n["resource_type"] == HOOKS), key=lambda n: n["unique_id"])
    packages = {node["package_name"] for node in hooks} - {PACKAGE}
    packages |= {name.split(".")[1] for name in deployed if name.startswith(f"{HOOKS}.")}
    found = [
        _hooks_of(package, [node for node in hooks if node["package_name"] == package])
        for package in sorted(packages)
    ]
    for node in (project.manifest.get("functions") or {}).values():
        signature = {"signature": {key: node.get(key) for key in _SIGNATURE}}
        found.append(asset_of(node | {"config": node["config"] | signature}, {}))
    return {asset.id: asset for asset in found}


def _hooks_of(package: str, nodes: list[Any]) -> Asset:
    """As a model with no query, whose hooks they are."""
    config = {
        key: [{"sql": n["raw_code"], "transaction": False} for n in nodes if tag in n["tags"]]
        for key, tag in _TAGS.items()
    }
    parents = sorted({parent for node in nodes for parent in node["depends_on"]["nodes"]})
    node = {
        "unique_id": f"{HOOKS}.{package}.run_hooks",
        "name": f"{package} run hooks",
        "resource_type": HOOKS,
        "package_name": package,
        "original_file_path": "dbt_project.yml",
        "config": config,
        "depends_on": {"nodes": parents, "macros": []},
    }
    return asset_of(node, {})
