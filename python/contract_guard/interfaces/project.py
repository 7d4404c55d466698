"""Names a dbt project and target, without importing dbt until it is needed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from contract_guard.core.errors import error

if TYPE_CHECKING:
    from dbt_contract_guard.standalone import DbtProject

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class ProjectPlace:
    directory: Path
    profiles_dir: Path | None = None
    target: str | None = None
    variables: Mapping[str, object] | None = None
    wait_seconds: float = 0
    """For another process to let go of the warehouse."""
    trial_copy: Path | None = None
    """Edited files for dbt to read in place of the project's. The warehouse is the same."""

    @classmethod
    def find(
        cls,
        project_dir: PathLike | None = None,
        profiles_dir: PathLike | None = None,
        target: str | None = None,
        variables: Mapping[str, object] | None = None,
    ) -> ProjectPlace:
        """With dbt's own defaults."""
        if (directory := find_directory(project_dir)) is None:
            raise error(
                f"There is no dbt_project.yml in {project_dir or Path.cwd()}.",
                "Run this in a dbt project, or pass --project-dir.",
            )
        nearby = (
            folder for folder in (directory, Path.cwd()) if (folder / "profiles.yml").exists()
        )
        profiles = profiles_dir or os.environ.get("DBT_PROFILES_DIR") or next(nearby, None)
        target = target or os.environ.get("DBT_TARGET")
        return cls(directory, Path(profiles).resolve() if profiles else None, target, variables)

    def dbt(self) -> DbtProject:
        try:
            from dbt_contract_guard.standalone import DbtProject
        except ModuleNotFoundError as cause:
            raise error(
                f"This command needs dbt, and {cause.name} is not installed.",
                "Install dbt-contract-guard with the extra [duckdb].",
            ) from cause
        return DbtProject(self)


def find_directory(project_dir: PathLike | None) -> Path | None:
    given = project_dir or os.environ.get("DBT_PROJECT_DIR")
    folders = [Path(given).resolve()] if given else [Path.cwd(), *Path.cwd().parents]
    return next((folder for folder in folders if (folder / "dbt_project.yml").is_file()), None)
