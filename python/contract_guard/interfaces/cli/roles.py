"""The script of database roles that `init` prints, for an engine that has one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from contract_guard.ledger.access import access
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import NAMES
from contract_guard.operations.init.layout import Layout
from contract_guard.operations.init.profiles import UNREADABLE, rendered
from contract_guard.warehouse.registry import engine_class


def script(project_dir: Path, output: Mapping[str, str]) -> str | None:
    unreadable: list[str] = []

    def sources() -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for folder in Layout(project_dir).folders("model-paths", "models"):
            for path in sorted(folder.rglob("*.y*ml")):
                try:
                    for schema, name in _source_tables(path, output):
                        found.setdefault(schema, set()).add(name)
                except UNREADABLE:
                    unreadable.append(os.path.relpath(path, project_dir))
        return found

    text = engine_class(output.get("type", "")).roles_script(
        output, lambda engine: access(Ledger(engine, "", output.get("schema", ""))), sources
    )
    warnings = (
        f"-- {name!r} cannot be read, so its sources are not protected. Fix it and run init again."
        for name in unreadable
    )
    return text and "\n".join([text, *warnings])


def _source_tables(path: Path, output: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for source in (yaml.safe_load(path.read_bytes()) or {}).get("sources") or ():
        schema = rendered(source.get("schema") or source["name"], target=output)
        for table in source.get("tables") or ():
            name = rendered(table.get("identifier") or table["name"], target=output)
            # A ledger table that is declared as a source must stay append-only.
            if not (schema == output.get("schema") and name in NAMES):
                yield schema, name
