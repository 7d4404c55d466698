"""A digest of an asset's code, to tell a changed model from new data."""

from __future__ import annotations

import hashlib
import json

from contract_guard.graph.project import PACKAGE, Asset, Project

_COSMETIC_CONFIG = ("docs", "group", "meta", "persist_docs", "tags")


def code_digest(project: Project, asset: Asset) -> str:
    """Covers its file and config, and the ephemeral models and project macros that it uses."""
    parts = [asset, *(p for p in project.inputs(asset) if p.materialized == "ephemeral")]
    macros: dict[str, str] = {}
    waiting = [name for part in parts for name in part.node["depends_on"].get("macros", ())]
    while waiting:
        name = waiting.pop()
        if (
            name not in macros
            and name in project.macros
            and not name.startswith(f"macro.{PACKAGE}.")
        ):
            macros[name] = project.macros[name]["macro_sql"]
            waiting += project.macros[name]["depends_on"]["macros"]
    code = {
        part.id: [
            part.node.get("raw_code") or part.node["checksum"],
            {key: value for key, value in part.config.items() if key not in _COSMETIC_CONFIG},
        ]
        for part in parts
    }
    return hashlib.sha256(
        json.dumps([code, macros], sort_keys=True, default=str).encode()
    ).hexdigest()
