"""The profile's DuckDB database, opened as dbt would open it but without dbt's global state."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import duckdb
from dbt.adapters.duckdb.environments import Environment

from contract_guard.engines import duckdb as engine
from contract_guard.engines.warehouse import Row
from contract_guard.errors import WarehouseError, error
from contract_guard.graph.recipe import Recipe

_T = TypeVar("_T")


def when_free(connect: Callable[[], _T], seconds: float) -> _T:
    """Only one process at a time can have a DuckDB file open for writing."""
    end = time.monotonic() + seconds
    while True:
        try:
            return connect()
        except duckdb.Error as cause:
            if "lock" not in str(cause).lower():
                raise error(f"Cannot use the warehouse: {cause}.", "Check the profile.") from cause
            if time.monotonic() >= end:
                raise error(
                    "The warehouse is locked by another process, such as a dbt run, "
                    f"and still was after {seconds:g} s.",
                    "Nothing was done. Try again when it has finished.",
                ) from cause
        time.sleep(0.05)


class DirectWarehouse:
    """For one thread at a time."""

    def __init__(self, credentials: Any, wait_seconds: float) -> None:
        self._credentials = credentials
        self._plugins = Environment.initialize_plugins(credentials)
        self._database = when_free(
            lambda: Environment.initialize_db(credentials, self._plugins), wait_seconds
        )
        self._cursors = [self._new_cursor()]
        self._depth = 0

    def _new_cursor(self) -> Any:
        cursor = Environment.initialize_cursor(
            self._credentials, self._database.cursor(), self._plugins
        )
        # Else a table's name could stand for a variable of the calling program.
        cursor.execute("set python_enable_replacements = false")
        return cursor

    def close(self) -> None:
        for each in (*self._cursors, self._database):
            each.close()

    def read(self, sql: str) -> list[Row]:
        try:
            return list(self._cursors[self._depth].execute(sql).fetchall())
        except duckdb.Error as cause:
            raise WarehouseError(str(cause)) from cause

    def read_aside(self, sql: str) -> list[Row]:
        return self.aside(lambda: self.read(sql))

    def write_aside(self, statements: Sequence[str]) -> None:
        def write() -> None:
            with engine.transaction(self.read):
                self.read(";\n".join(statements))

        self.aside(write)

    def aside(self, work: Callable[[], _T]) -> _T:
        self._depth += 1
        try:
            if self._depth == len(self._cursors):
                self._cursors.append(self._new_cursor())
            return work()
        finally:
            self._depth -= 1

    def compile(self, asset_id: str, *_: Any, **__: Any) -> str:
        raise WarehouseError(f"{asset_id} cannot be compiled without the project")

    def render(self, recipe: Recipe, asset_id: str, *_: Any, **__: Any) -> str:
        return self.compile(asset_id)
