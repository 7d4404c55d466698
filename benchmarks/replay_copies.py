"""A working copy in which commands run as a user's do, and the comparison of two warehouses."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import duckdb
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.cli.main import dbtRunner

import judgement_oracle as oracle
from contract_guard.ledger.tables import NAMES
from replay_commits import DATABASE, Files, check_out, differing
from rig import Project

# isort: split
import fast_dbt  # On the path once rig is imported.

Tables = dict[str, oracle.Table]
_BACKUP = "contract_guard_kept_"
_QUIET = ("--no-write-json", "--log-level=none", "--log-level-file=none")
fast_dbt.enable()


@dataclass(frozen=True)
class Done:
    command: str
    exit_code: int
    output: str
    error: str


@dataclass
class Copy:
    root: Path
    project: Path
    files: Files = field(default_factory=dict)

    @property
    def database(self) -> Path:
        return self.project / DATABASE

    def save(self) -> None:
        _mirror(self.database, self.root.with_suffix(".saved"))

    def restore(self) -> None:
        """The warehouse, as it was at the last `save`."""
        _mirror(self.root.with_suffix(".saved"), self.database)

    def copy_warehouse(self, source: Copy) -> None:
        _mirror(source.database, self.database)

    def check_out(self, files: Files) -> set[str]:
        """Returns the names, without their folders, of the files that it touched."""
        names = {Path(name).name for name in differing(self.files, files)}
        check_out(self.root, self.files, files)
        self.files = files
        return names

    def dbt(self, *arguments: str) -> Done:
        lines: list[str] = []
        errors: list[str] = []

        def hear(event: Any) -> None:
            if event.info.level != "debug":
                lines.append(event.info.msg)
            if event.info.name in ("RunResultError", "MainEncounteredError"):
                errors.append(event.info.msg)

        with self._inside():
            result = dbtRunner(callbacks=[hear]).invoke([*arguments, *_QUIET])
        error = " ".join(next(iter(errors), str(result.exception or "")).split())[:200]
        return self._logged(["dbt", *arguments], int(not result.success), "\n".join(lines), error)

    def guard(self, *arguments: str) -> Done:
        with self._inside():
            result = Project(self.project).cli(*arguments)
        output = result.output.rstrip("\n")
        return self._logged(["contract-guard", *arguments], result.exit_code, output, output[-300:])

    @contextlib.contextmanager
    def _inside(self) -> Iterator[None]:
        own = {"DBT_PROFILES_DIR": str(self.project), "DBT_USE_COLORS": "false"}
        quiet = warnings.catch_warnings(action="ignore")
        with contextlib.chdir(self.project), mock.patch.dict(os.environ, own), quiet:
            try:
                yield
            finally:
                DuckDBConnectionManager.close_all_connections()

    def _logged(self, words: list[str], exit_code: int, output: str, error: str) -> Done:
        done = Done(shlex.join(words), exit_code, output, error if exit_code else "")
        with self.root.with_suffix(".log").open("a") as log:
            log.write(f"$ {done.command}\n{output}\n[exit {exit_code}]\n\n")
        return done

    def tables(self) -> Tables:
        """Every table and view, except the guard's ledger and backups."""
        with duckdb.connect(self.database) as connection:
            listed = connection.execute(
                "select table_schema, table_name from information_schema.tables"
            ).fetchall()
            return {
                f"{schema}.{name}": oracle.read(connection, f"{_quoted(schema)}.{_quoted(name)}")
                for schema, name in listed
                if name not in NAMES and not name.startswith(_BACKUP)
            }


def _mirror(source: Path, copy: Path) -> None:
    for ending in ("", ".wal"):
        Path(f"{copy}{ending}").unlink(missing_ok=True)
        if Path(f"{source}{ending}").exists():
            shutil.copyfile(f"{source}{ending}", f"{copy}{ending}")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def unequal(plain: Tables, guarded: Tables, left_out: dict[str, set[str]]) -> list[str]:
    """The tables that only one side has, or whose columns, types or rows differ."""

    def is_equal(name: str) -> bool:
        one, other = plain[name], guarded[name]
        columns = [column for column in one.types if column not in left_out.get(name, ())]
        has_same_shape = list(one.types.items()) == list(other.types.items())
        return has_same_shape and not oracle.differs(one, other, columns)

    shared = plain.keys() & guarded.keys()
    return sorted(name for name in {*plain, *guarded} if not (name in shared and is_equal(name)))


def unsteady(first: Tables, second: Tables) -> dict[str, set[str]]:
    """The columns on which two plain builds disagree, such as one that holds the time."""
    found = {
        name: {*table.types} - {*oracle.steady_columns(table, second[name], table.types)}
        for name, table in first.items()
        if name in second
    }
    return {name: columns for name, columns in found.items() if columns}
