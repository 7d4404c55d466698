"""Turns places in a dbt project into places in its repository, as CI services want them."""

from __future__ import annotations

import os
import re
from pathlib import Path

from contract_guard.core.decisions import Decision, Finding
from contract_guard.core.errors import Location, Problem
from contract_guard.interfaces.project import find_directory
from contract_guard.operations.check import CheckReport

_NAMED_BY_DBT = re.compile(r"\(([^()]{1,200}\.(?:sql|py|ya?ml|csv))\)")


class RepositoryFiles:
    def __init__(self, project_dir: Path | None) -> None:
        self._project = (find_directory(project_dir) or Path.cwd()).resolve()
        above = [self._project, *self._project.parents]
        roots = [folder for folder in above if (folder / ".git").exists()]
        # A checkout made without git has no such folder.
        if workspace := os.environ.get("GITHUB_WORKSPACE"):
            roots += [folder for folder in above if folder == Path(workspace).resolve()]
        self._root = roots[0] if roots else self._project

    def of_decision(
        self, report: CheckReport, decision: Decision, finding: Finding | None = None
    ) -> Location | None:
        """The rule's line, or else the asset's own file."""
        own = Location(report.files.get(decision.asset_id or "", ""), 1)
        return self._found(finding.location if finding else None) or self._found(own)

    def of_problem(self, problem: Problem) -> Location | None:
        named = _NAMED_BY_DBT.search(problem.cause)
        return self._found(problem.location or (Location(named[1], 1) if named else None))

    def _found(self, location: Location | None) -> Location | None:
        """None for a file that the change deletes, or that is outside the repository."""
        if location is None:
            return None
        path = (self._project / location.file.replace("\\", "/")).resolve()
        if not (path.is_relative_to(self._root) and path.is_file()):
            return None
        return Location(path.relative_to(self._root).as_posix(), max(1, location.line))
