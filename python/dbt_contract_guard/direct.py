"""The profile's database, opened as dbt would open it but without dbt's global state."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from dbt.adapters.contracts.connection import Connection, Identifier
from dbt_common.exceptions import DbtRuntimeError

from contract_guard.core.errors import WarehouseError, error
from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.duckdb.engine import DuckDB
from contract_guard.warehouse.engine import Row
from contract_guard.warehouse.postgres.engine import Postgres
from contract_guard.warehouse.protocol import Warehouse

_T = TypeVar("_T")


def opened(credentials: Any, wait_seconds: float) -> DirectWarehouse | None:
    kind = {"duckdb": _DuckDB, "postgres": _Postgres}.get(credentials.type)
    return kind(credentials, wait_seconds) if kind else None


def when_free(connect: Callable[[], _T], seconds: float) -> _T:
    """Only one process at a time can have a DuckDB file open for writing."""
    import duckdb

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


class DirectWarehouse(Warehouse):
    """For one thread at a time."""

    def __init__(self) -> None:
        self._handles = [self._connect()]
        self._depth = 0

    @abstractmethod
    def _connect(self) -> Any: ...

    def close(self) -> None:
        for each in self._handles:
            each.close()

    def read_aside(self, sql: str) -> list[Row]:
        return self.aside(lambda: self.read(sql))

    def commit_aside(self, statements: Sequence[str]) -> None:
        def write() -> None:
            with engine().transaction(self.read):
                self.read(";\n".join(statements))

        self.aside(write)

    def aside(self, work: Callable[[], _T]) -> _T:
        self._depth += 1
        try:
            if self._depth == len(self._handles):
                self._handles.append(self._connect())
            return work()
        finally:
            self._depth -= 1

    def compile(self, asset_id: str, *_: Any, **__: Any) -> str:
        raise WarehouseError(f"{asset_id} cannot be compiled without the project")

    def render(self, snapshot: SourceSnapshot, asset_id: str, *_: Any, **__: Any) -> str:
        return self.compile(asset_id)


class _DuckDB(DirectWarehouse):
    engine = DuckDB()

    def __init__(self, credentials: Any, wait_seconds: float) -> None:
        import duckdb
        from dbt.adapters.duckdb.environments import Environment

        self._failure = duckdb.Error
        plugins = Environment.initialize_plugins(credentials)
        self._database = when_free(
            lambda: Environment.initialize_db(credentials, plugins), wait_seconds
        )
        self._cursor: Callable[[], Any] = lambda: Environment.initialize_cursor(
            credentials, self._database.cursor(), plugins
        )
        super().__init__()

    def _connect(self) -> Any:
        # Else a table's name could stand for a variable of the calling program.
        return self._cursor().execute("set python_enable_replacements = false")

    def close(self) -> None:
        super().close()
        self._database.close()

    def execute(self, sql: str) -> list[Row]:
        try:
            return list(self._handles[self._depth].execute(sql).fetchall())
        except self._failure as cause:
            raise WarehouseError(str(cause)) from cause


class _Postgres(DirectWarehouse):
    engine = Postgres()

    def __init__(self, credentials: Any, wait_seconds: float) -> None:
        from dbt_contract_guard import postgres

        self._run = postgres.run
        self._credentials = credentials
        self._wait = max(1, round(wait_seconds * 1000))
        super().__init__()

    def _connect(self) -> Any:
        from dbt.adapters.postgres.connections import PostgresConnectionManager

        connection = Connection(Identifier("postgres"), "contract_guard", self._credentials)
        try:
            handle = PostgresConnectionManager.open(connection).handle
        except DbtRuntimeError as cause:
            why = " ".join(cause.msg.split()).rstrip(".")
            raise error(f"Cannot use the warehouse: {why}.", "Check the profile.") from cause
        self._run(handle, f"set lock_timeout = {self._wait}; set standard_conforming_strings = on")
        self._run(handle, "commit")
        return handle

    def execute(self, sql: str) -> list[Row]:
        return self._run(self._handles[self._depth], sql)

    def read_aside(self, sql: str) -> list[Row]:
        return self.read(sql)

    def load(self, table: str, file: Path) -> None:
        with file.open("rb") as rows:
            self._run(self._handles[0], f"copy {table} from stdin (format csv)", rows)
