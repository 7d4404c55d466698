"""The connection to DuckDB."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from contract_guard.core.errors import WarehouseError, error
from contract_guard.warehouse.engine import SCRATCH_PREFIX, Row
from contract_guard.warehouse.failures import LockedError
from dbt_contract_guard.connection.base import Connection
from dbt_contract_guard.connection.handles import OwnHandles, Pool
from dbt_contract_guard.private_api import open_duckdb

_T = TypeVar("_T")
_PYTHON_ROWS = f"{SCRATCH_PREFIX}python"


class _Cursors(Pool):
    @property
    def handle(self) -> Any:
        return super().handle.cursor()


class _Session:
    """The connection that a Python model gets, on which its queries read the stand-ins."""

    def __init__(self, cursor: Any, redirected: Callable[[str], str]) -> None:
        self._cursor = cursor
        self._redirected = redirected

    def table(self, name: str) -> Any:
        return self.sql(f"select * from {name}")

    view = table

    def cursor(self) -> _Session:
        """Another cursor would see no stand-in, and could write."""
        return self

    def __getattr__(self, name: str) -> Any:
        own = getattr(self._cursor, name)
        if name not in ("sql", "query", "from_query", "execute"):
            return own
        return lambda query, *args, **kwargs: own(self._redirected(query), *args, **kwargs)


class DuckDBConnection(Connection):
    pool_class = _Cursors
    error_types = (*Connection.error_types, duckdb.Error)

    @classmethod
    def own_handles(cls, credentials: Any, wait_seconds: float) -> OwnHandles:
        database, cursor = _when_free(lambda: open_duckdb(credentials), wait_seconds)
        # Else a table's name could stand for a variable of the calling program.
        setting = "set python_enable_replacements = false"
        return OwnHandles(lambda: cursor().execute(setting), database)

    @classmethod
    def failure(cls, cause: Exception) -> WarehouseError:
        found = super().failure(cause)
        is_locked = _is_locked(cause) or _is_locked(cause.__cause__)
        return LockedError(str(found)) if is_locked else found

    def _run(self, statement: str) -> list[Row]:
        # Not through dbt, whose three events a statement cost more than most of these do, and
        # whose result tables guess types and would turn '010' into 10.
        return list(self._handles.handle_for(statement).execute(statement).fetchall())

    def commit_aside(self, statements: Sequence[str]) -> None:
        def write() -> None:
            with self.transaction():
                self.execute(";\n".join(statements))

        self.aside(write)

    @contextmanager
    def python_rows(self, script: str, redirected: Callable[[str], str]) -> Iterator[str]:
        cursor = self._pool.handle
        # A query may name a data frame, and the model is no longer the direct caller.
        self.execute("set python_scan_all_frames = true; begin transaction read only")
        try:
            session, names = _Session(cursor, redirected), dict[str, Any](__name__="model")
            exec(compile(script.lstrip(), "model.py", "exec"), names)  # As dbt-duckdb does.
            cursor.register(_PYTHON_ROWS, names["model"](names["dbtObj"](session.table), session))
            yield _PYTHON_ROWS
        except (Exception, SystemExit) as cause:
            self.execute("rollback")
            raise WarehouseError(f"{type(cause).__name__}: {cause}") from cause
        self.execute("commit")
        cursor.unregister(_PYTHON_ROWS)

    def begin(self, *, after_hooks: bool = False) -> None:
        self._pool.begin()
        # A hook's own `commit` ends the transaction without dbt knowing.
        identify = self.engine.transaction_id
        if after_hooks and identify(self.read) != identify(self.read):
            self.execute("begin")

    def roll_back(self) -> None:
        super().roll_back()
        # dbt-duckdb 1.10 only forgets the transaction, and leaves it to the connection's end.
        try:
            self.execute("rollback")
        except WarehouseError as cause:
            if not isinstance(cause.__cause__, duckdb.TransactionException):  # None was open.
                raise


def wait_for(file: Path, seconds: float, *, read_only: bool) -> None:
    _when_free(lambda: duckdb.connect(file, read_only=read_only).close(), seconds)


def _when_free(connect: Callable[[], _T], seconds: float) -> _T:
    """Only one process at a time can have a DuckDB file open for writing."""
    end = time.monotonic() + seconds
    while True:
        try:
            return connect()
        except duckdb.Error as cause:
            if not _is_locked(cause):
                raise error(f"Cannot use the warehouse: {cause}.", "Check the profile.") from cause
            if time.monotonic() >= end:
                raise error(
                    "The warehouse is locked by another process, such as a dbt run, "
                    f"and still was after {seconds:g} s.",
                    "Nothing was done. Try again when it has finished.",
                ) from cause
        time.sleep(0.05)


def _is_locked(cause: BaseException | None) -> bool:
    """DuckDB has one type for every file error, and no error codes."""
    return isinstance(cause, duckdb.IOException) and "Could not set lock" in str(cause)
