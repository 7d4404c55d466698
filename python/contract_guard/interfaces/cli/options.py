"""The options and the error handling that every command shares."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contract_guard.errors import GuardError, error
from contract_guard.text import printable

if TYPE_CHECKING:
    from dbt_contract_guard.standalone import DbtProject

ERROR_EXIT = 2
_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)
_OPTIONS = (
    click.option("--project-dir", type=_FOLDER, envvar="DBT_PROJECT_DIR", help="As in dbt."),
    click.option("--profiles-dir", type=_FOLDER, envvar="DBT_PROFILES_DIR", help="As in dbt."),
    click.option("--target", "-t", envvar="DBT_TARGET", help="As in dbt."),
    click.option("--format", "output", type=click.Choice(["text", "json"]), default="text"),
)


@dataclass(frozen=True)
class Options:
    project_dir: Path | None
    profiles_dir: Path | None
    target: str | None
    is_json: bool

    def directory(self) -> Path:
        start = self.project_dir or Path.cwd()
        for folder in (start,) if self.project_dir else (start, *start.parents):
            if (folder / "dbt_project.yml").is_file():
                return folder
        raise error(
            f"There is no dbt_project.yml in {start}.",
            "Run this in a dbt project, or pass --project-dir.",
        )

    def project(self) -> DbtProject:
        profiles_dir = self.profiles_dir
        if profiles_dir is None and Path("profiles.yml").exists():
            profiles_dir = Path.cwd()
        return dbt_project(self.directory(), profiles_dir, self.target)

    def show(self, text: str, document: object) -> None:
        click.echo(json.dumps(document, indent=1) if self.is_json else text)


def dbt_project(directory: Path, profiles_dir: Path | None, target: str | None) -> DbtProject:
    try:
        from dbt_contract_guard.standalone import DbtProject
    except ModuleNotFoundError as cause:
        raise error(
            f"This command needs dbt, and {cause.name} is not installed.",
            "Install dbt-contract-guard with the extra [duckdb].",
        ) from cause
    return DbtProject(directory, profiles_dir, target)


def common(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the shared options, passes them first, and turns a `GuardError` into exit code 2."""

    @functools.wraps(command)
    def run(
        project_dir: Path | None,
        profiles_dir: Path | None,
        target: str | None,
        output: str,
        **arguments: Any,
    ) -> None:
        options = Options(project_dir, profiles_dir, target, output == "json")
        try:
            command(options, **arguments)
        except BrokenPipeError:
            raise
        except OSError as cause:
            _exit(options, error(f"{cause}.", "Check the path and its permissions."))
        except GuardError as failure:
            _exit(options, failure)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), run)


def _exit(options: Options, failure: GuardError) -> None:
    from contract_guard.interfaces.documents import problem_document

    if options.is_json:
        options.show(
            "", {"passed": False, "problems": list(map(problem_document, failure.problems))}
        )
    for problem in failure.problems:
        click.echo(f"error: {printable(str(problem))}", err=True)
    sys.exit(ERROR_EXIT)
