"""The Python API. The commands of the same names only format its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from contract_guard.core.errors import GuardError, error
from contract_guard.interfaces.project import PathLike, ProjectPlace, find_directory
from contract_guard.interfaces.working_tree import working_tree
from contract_guard.lineage.cache import ContentCache, cache_file
from contract_guard.lineage.offline_graph import context_graph
from contract_guard.manifest import manifest_file
from contract_guard.manifest.project import Project
from contract_guard.operations.impact import (
    ImpactReport,
    impact_of,
    impact_of_changes,
)

if TYPE_CHECKING:
    from contract_guard.operations.check import CheckReport


def impact(
    name: str | None = None,
    *,
    manifest: PathLike | None = None,
    state: PathLike | None = None,
    project_dir: PathLike | None = None,
    profiles_dir: PathLike | None = None,
    target: str | None = None,
) -> ImpactReport:
    """Who depends on `MODEL` or `MODEL.COLUMN`. Raises `GuardError` on bad input.

    With `manifest` or `state`, neither dbt nor a warehouse is used. With `state`, an earlier
    manifest, the answer is for the change between the two, and `name` may be left out.
    """
    if name is None and state is None:
        raise error("No model is named.", "Name one, or pass --state to see every change.")
    directory = find_directory(project_dir)
    cache = ContentCache(cache_file("lineage", directory))
    if manifest or state:
        report = _impact_from_manifests(name, manifest, state, directory, cache)
    else:
        with working_tree(ProjectPlace.find(project_dir, profiles_dir, target)) as tree:
            graph = context_graph(tree.project, cache, directory, tree.columns, tree.compile)
            report = impact_of(name or "", graph, None, tree.history)
        report = replace(report, warnings=tuple(tree.warnings))
    cache.save()
    return report


def _impact_from_manifests(
    name: str | None,
    manifest: PathLike | None,
    state: PathLike | None,
    directory: Path | None,
    cache: ContentCache,
) -> ImpactReport:
    path = manifest_file.locate(Path(manifest or (directory or Path()) / "target/manifest.json"))
    project = manifest_file.read_manifest(path)
    graph = context_graph(project, cache, directory, manifest_file.read_catalog(path))
    if not state:
        return impact_of(name or "", graph, None, {})
    path = manifest_file.locate(Path(state))
    earlier = manifest_file.read_manifest(path)
    # Both are read in one dialect, or the same SQL could look changed.
    earlier = Project(earlier.name, earlier.manifest, project.dialect)
    before = context_graph(earlier, cache, None, manifest_file.read_catalog(path))
    return impact_of_changes(graph, before) if name is None else impact_of(name, graph, before, {})


def check(
    *,
    select: Sequence[str] = (),
    exclude: Sequence[str] = (),
    state: PathLike | None = None,
    changed_only: bool = False,
    full_refresh: bool = False,
    read_only: bool = False,
    variables: Mapping[str, object] | None = None,
    project_dir: PathLike | None = None,
    profiles_dir: PathLike | None = None,
    target: str | None = None,
) -> CheckReport:
    """The decisions that `dbt build` would reach. Nothing is published or deployed.

    Each decision is traced, unless `read_only`. Raises `GuardError` if a build could not start.
    It runs dbt in this process, which changes the working directory: use one thread.
    """
    place = ProjectPlace.find(project_dir, profiles_dir, target, variables)
    return check_at(
        place,
        select,
        exclude,
        state=state,
        changed_only=changed_only,
        full_refresh=full_refresh,
        read_only=read_only,
    )


def check_at(
    place: ProjectPlace,
    select: Sequence[str],
    exclude: Sequence[str],
    *,
    state: PathLike | None = None,
    changed_only: bool,
    full_refresh: bool,
    read_only: bool,
) -> CheckReport:
    from contract_guard.operations import check as operation
    from contract_guard.operations.wiring import installation_problems, wiring_problems

    with place.dbt().open(
        select=select, exclude=exclude, state=state, full_refresh=full_refresh, read_only=read_only
    ) as opened:
        assert opened.warehouse is not None
        wiring = opened.wiring()
        if problems := list(installation_problems(wiring)):
            raise GuardError(*problems)
        parsed = opened.parsed(is_check=True, is_read_only=read_only, full_refresh=full_refresh)
        problems = list(wiring_problems(wiring, opened.project))
        return operation.check(parsed, opened.warehouse, problems, changed_only=changed_only)
