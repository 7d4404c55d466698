"""Reads `manifest.json`, and the columns in a `catalog.json` beside it."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from contract_guard.core.errors import error
from contract_guard.manifest.project import Project
from contract_guard.warehouse.registry import dialect_of

SCHEMA_VERSION = "12"
_WRITE_IT = "Write it with `dbt compile`, using dbt 1.10 or later."


def locate(path: Path) -> Path:
    return path / "manifest.json" if path.is_dir() else path


def read_manifest(path: Path) -> Project:
    manifest = _read(path)
    metadata = manifest.get("metadata") if isinstance(manifest, dict) else None
    schema = str(metadata.get("dbt_schema_version")) if isinstance(metadata, dict) else ""
    if (version := re.search(r"manifest/v(\d+)", schema)) is None or metadata is None:
        raise error(f"{path} is not a dbt manifest.", _WRITE_IT)
    if version[1] != SCHEMA_VERSION:
        cause = (
            f"{path} has the unsupported schema v{version[1]}; the guard reads v{SCHEMA_VERSION}."
        )
        raise error(cause, _WRITE_IT)
    try:
        macros = {
            name: macro
            for name, macro in (manifest.get("macros") or {}).items()
            if name.split(".")[1] not in ("dbt", f"dbt_{metadata.get('adapter_type')}")
        }
        sections = {**manifest, "nodes": manifest["nodes"], "macros": macros}
        return Project(
            metadata.get("project_name") or "",
            sections,
            dialect_of(metadata.get("adapter_type") or ""),
        )
    except (KeyError, TypeError, AttributeError, IndexError) as cause:
        raise error(f"{path} is malformed ({type(cause).__name__}: {cause}).", _WRITE_IT) from cause


def read_catalog(manifest_path: Path) -> dict[str, list[str]]:
    path = manifest_path.with_name("catalog.json")
    catalog = _read(path) if path.is_file() else {}
    try:
        return {
            asset_id: sorted(entry["columns"], key=lambda name: entry["columns"][name]["index"])
            for section in ("nodes", "sources")
            for asset_id, entry in catalog.get(section, {}).items()
        }
    except (KeyError, TypeError, AttributeError) as cause:
        raise error(f"{path} is malformed.", "Delete it, or run `dbt docs generate`.") from cause


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError as cause:
        raise error(f"There is no manifest at {path}.", _WRITE_IT) from cause
    except (ValueError, RecursionError) as cause:
        raise error(f"{path} is truncated or is not JSON ({cause}).", "Write it again.") from cause
