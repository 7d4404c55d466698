"""A working copy in which commands run as a user's do, and the comparison of two warehouses."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
from dbt.cli.main import cli as dbt_main

import judgement_oracle as oracle
from contract_guard.interfaces.cli.main import main as guard_main
from contract_guard.ledger.tables import COLUMNS
from replay_commits import DATABASE, Files, check_out, differing
from rig import fork

Tables = dict[str, oracle.Table]
_PROGRAMS = {"dbt": dbt_main, "contract-guard": guard_main}
_BACKUP = "contract_guard_kept_"


@dataclass(frozen=True)
class Done:
    command: str
    exit_code: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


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

    def run(self, program: str, *arguments: str) -> Done:
        """In a child of its own, which has dbt imported already and shares nothing else."""
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:

            def work() -> None:
                os.chdir(self.project)
                os.environ.update(DBT_PROFILES_DIR=str(self.project), DBT_USE_COLORS="false")
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                os.dup2(stdout.fileno(), 1)
                os.dup2(stderr.fileno(), 2)
                sys.argv = [program, *arguments]
                try:
                    _PROGRAMS[program]()
                except SystemExit as end:
                    sys.stdout.flush()
                    sys.stderr.flush()
                    os._exit(int(end.code or 0))

            exit_code = os.waitstatus_to_exitcode(os.waitpid(fork(work), 0)[1])
            stdout.seek(0)
            stderr.seek(0)
            done = Done(" ".join([program, *arguments]), exit_code, stdout.read(), stderr.read())
        with self.root.with_suffix(".log").open("a") as log:
            log.write(f"$ {done.command}\n{done.output}[exit {exit_code}]\n\n")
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
                if name not in COLUMNS and not name.startswith(_BACKUP)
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
