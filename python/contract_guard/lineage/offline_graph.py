"""The offline graph: a context graph built from a manifest and contract files alone."""

from __future__ import annotations

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

from contract_guard.contracts.files import FOLDER, find_contract_files, load_contracts
from contract_guard.core.errors import GuardError
from contract_guard.lineage.cache import ContentCache
from contract_guard.lineage.graph import ContextGraph, Promise
from contract_guard.manifest import templates
from contract_guard.manifest.naming import Names
from contract_guard.manifest.project import Asset, Project


def context_graph(
    project: Project,
    cache: ContentCache,
    project_dir: Path | None,
    columns: Mapping[str, Sequence[str]],
    compile: Callable[[Asset], Sequence[str]] = lambda _: (),
) -> ContextGraph:
    """`columns` and `compile` give what a warehouse or a catalog knows, where there is one."""

    def queries(asset: Asset) -> Sequence[str]:
        if compiled := compile(asset):
            return compiled
        own = [code] if (code := asset.node.get("compiled_code")) else []
        if own and asset.materialized != "incremental":
            return own
        parents = [(p.id, p.table_name, p.materialized) for p in project.parents_of(asset)]
        inputs = [
            asset.id,
            asset.node.get("raw_code"),
            parents,
            [*templates.macros_of(project, asset)],
        ]
        return cache.get(inputs, lambda: templates.render_branches(project, asset)) or own

    def stored_columns(asset: Asset) -> Sequence[str] | None:
        return columns.get(asset.id) or _declared_columns(asset)

    promises = _contract_summaries(project, cache, project_dir) if project_dir else {}
    analyser = partial(cache.analyse, dialect=project.dialect)
    return ContextGraph(project, queries, stored_columns, promises.get, analyser)


def _declared_columns(asset: Asset) -> list[str] | None:
    """Documented columns are often only some of them, so they count only if dbt enforces them."""
    if asset.kind == "seed" and asset.seed_path.is_file():
        with asset.seed_path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            return next(csv.reader(file, delimiter=asset.config.get("delimiter") or ","), None)
    return list(asset.node.get("columns") or ()) or None if asset.has_enforced_contract else None


def _contract_summaries(
    project: Project, cache: ContentCache, project_dir: Path
) -> dict[str, Promise]:
    def read(path: Path) -> list[Any]:
        contracts, problems = load_contracts([path], project_dir, project.dialect)
        if problems:
            raise GuardError(*problems)
        return [(c.written_name, bool(c.physical_name), astuple(Promise.of(c))) for c in contracts]

    names = Names(project.assets.values(), project.name)
    return {
        asset.id: Promise(*promise)
        for path in find_contract_files(project_dir / FOLDER)
        for name, is_physical, promise in cache.get(
            ["contract", project.dialect.name, path.read_bytes()], partial(read, path)
        )
        for asset in names.best(name, physical=is_physical)
    }
