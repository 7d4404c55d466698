"""The connection for any adapter: statements go through dbt, and each is committed at once."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from contract_guard.warehouse.engine import Row
from dbt_contract_guard.connection.base import Connection

_APPENDING = threading.Lock()


class GenericConnection(Connection):
    def _run(self, statement: str) -> list[Row]:
        rows = self._pool.run(statement)
        if not (self.engine.is_tested or statement.lstrip().lower().startswith("select")):
            self._commit_on_driver()
        return [tuple(row) for row in rows]

    def _commit_on_driver(self) -> None:
        """An untested engine may have transactions, and would lose a statement left in one."""
        handle = self._pool.handle
        if not hasattr(handle, "commit"):
            return
        try:
            handle.commit()
        except Exception as cause:
            if not _says_unsupported(cause):
                raise self.failure(cause) from cause

    def commit_aside(self, statements: Sequence[str]) -> None:
        # Spark loses rows when two jobs append to one table.
        with _APPENDING:
            for statement in statements:
                self.execute(statement)

    def begin(self, *, after_hooks: bool = False) -> None:
        if not self.engine.is_tested:
            self._pool.begin()


def _says_unsupported(cause: Exception) -> bool:
    """Python's database API has each driver define a `NotSupportedError` of its own."""
    names = {kind.__name__ for kind in type(cause).__mro__}
    return bool(names & {"NotSupportedError", "NotImplementedError"})
