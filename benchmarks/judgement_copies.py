"""A scratch copy of a dbt-duckdb project: runs dbt in it, and puts it back as it was."""

from __future__ import annotations

import contextlib
import shutil
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.cli.main import dbtRunner

from rig import Project

# isort: split
import fast_dbt  # On the path once rig is imported.

PARSE_CACHE = "target/partial_parse.msgpack"
_QUIET = ("--no-write-json", "--log-level=none", "--log-level-file=none")
fast_dbt.enable()


@dataclass(frozen=True)
class Replacement:
    path: str
    old: str
    """Empty to add to the end of the file, which need not exist."""
    new: str


@dataclass
class Run:
    built: set[str]
    errors: dict[str, str]
    """By node id. A failure of the whole command is under the empty id."""


@dataclass(frozen=True)
class Copy:
    path: Path
    database: str

    def copy_to(self, path: Path) -> Copy:
        shutil.copytree(self.path, path)
        return Copy(path, self.database)

    def write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def connect(self) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(self.path / self.database)

    def cli(self, *arguments: str) -> Any:
        try:
            return Project(self.path).cli(*arguments)
        finally:
            DuckDBConnectionManager.close_all_connections()

    def invoke(self, *arguments: str) -> Any:
        with contextlib.chdir(self.path), warnings.catch_warnings(action="ignore"):
            try:
                return dbtRunner().invoke([*arguments, "--profiles-dir=.", *_QUIET])
            finally:
                DuckDBConnectionManager.close_all_connections()

    def run(self, command: str, *arguments: str) -> Run:
        outcome = self.invoke(command, "--threads=1", *arguments)
        run = Run(set(), {"": str(outcome.exception)} if outcome.exception else {})
        for result in getattr(outcome.result, "results", ()):
            if result.status == "success":
                run.built.add(result.node.unique_id)
            elif result.status == "error":
                is_hook = result.node.resource_type == "operation"
                run.errors["" if is_hook else result.node.unique_id] = result.message
        return run

    def must(self, *arguments: str) -> Any:
        outcome = self.invoke(*arguments)
        if not outcome.success:
            results = getattr(outcome.result, "results", ())
            why = outcome.exception or "\n".join(r.message for r in results if r.status == "error")
            raise SystemExit(f"`dbt {arguments[0]}` fails in the {self.path.name} copy: {why}")
        return outcome.result

    def install_packages(self) -> None:
        """dbt links to local packages, and an edit must not follow a link out of the copy."""
        self.must("deps")
        skipped = shutil.ignore_patterns(".*", "integration_tests", "dbt_packages", "target")
        for link in [path for path in self.path.glob("dbt_packages/*") if path.is_symlink()]:
            target = link.resolve()
            link.unlink()
            shutil.copytree(target, link, ignore=skipped)

    @contextlib.contextmanager
    def edited(self, baseline: Copy, replacements: Iterable[Replacement]) -> Iterator[None]:
        """Afterwards the files, the warehouse and the parse cache are the baseline's again."""
        touched = {self.database, f"{self.database}.wal", PARSE_CACHE}
        try:
            for each in replacements:
                touched.add(each.path)
                file = self.path / each.path
                text = file.read_text() if file.exists() else ""
                assert each.old in text, each
                new = text.replace(each.old, each.new, 1) if each.old else text + each.new
                self.write({each.path: new})
            yield
        finally:
            for name in touched:
                (self.path / name).unlink(missing_ok=True)
                if (baseline.path / name).exists():
                    shutil.copyfile(baseline.path / name, self.path / name)
