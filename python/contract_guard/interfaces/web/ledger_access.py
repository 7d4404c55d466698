"""Reaches the ledger with a dbt profile alone, and lets go of it again."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from contract_guard.checks.invocation import Invocation
from contract_guard.core.errors import error
from contract_guard.interfaces.project import ProjectPlace, find_directory
from contract_guard.operations.approve import ApprovalService
from contract_guard.pipeline.load import ledger_context
from contract_guard.pipeline.runner import Runner


@contextmanager
def place_of(
    profile: str | None, project_dir: Path | None, profiles_dir: Path | None, target: str | None
) -> Iterator[ProjectPlace]:
    """The project that is found, or for a named profile an empty one that only names it."""
    found = find_directory(project_dir)
    if not (profile or found):
        raise error(
            f"There is no dbt_project.yml in {project_dir or Path.cwd()}.",
            "Name the dbt profile with --profile, or run this in a dbt project.",
        )
    if not profile:
        yield ProjectPlace.find(project_dir, profiles_dir, target)
        return
    with TemporaryDirectory() as folder:
        empty = Path(folder, "project")
        empty.mkdir()
        settings = {"name": "review_pages", "version": "1.0.0", "profile": profile}
        (empty / "dbt_project.yml").write_text(json.dumps(settings), encoding="utf-8")
        given = profiles_dir or os.environ.get("DBT_PROFILES_DIR")
        usual = ProjectPlace.find(found or empty, given, target)
        # A relative path in the profile starts from this folder.
        directory = found or (Path(given).resolve() if given else Path.cwd())
        yield ProjectPlace(directory, usual.profiles_dir, usual.target, trial_copy=empty)


@contextmanager
def service_at(place: ProjectPlace, *, read_only: bool = True) -> Iterator[ApprovalService]:
    with place.dbt().connect(read_only=read_only) as (warehouse, ledger):
        context = ledger_context(warehouse, ledger, Invocation(project_dir=place.directory))
        yield ApprovalService(Runner(context), warehouse)


def acting_as(service: ApprovalService, actor: str) -> ApprovalService:
    """Its traces name this person, not the user that runs the server."""
    invocation = replace(service.context.invocation, actor=actor)
    return replace(service, runner=Runner(replace(service.context, invocation=invocation)))
