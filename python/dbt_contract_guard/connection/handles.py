"""Where a connection gets the driver's handles: from dbt's pool, or by opening its own."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from contract_guard.ledger.tables import METRICS, TRACES
from dbt_contract_guard.private_api import SQLQuery, ThreadConnection, fire_event

_T = TypeVar("_T")


class Pool(ThreadConnection):
    """dbt keeps one connection for each thread, so working aside takes another thread."""

    def __init__(self, adapter: Any) -> None:
        super().__init__(adapter)
        self.adapter = adapter

    def handle_for(self, statement: str) -> Any:
        # The ledger is its own log, and a described query is logged when it runs.
        is_trace = statement.startswith("insert into") and f".{TRACES} (" in statement[:300]
        is_history = f".{METRICS} where " in statement[:500]
        if not (is_trace or is_history or statement.startswith("describe")):
            fire_event(SQLQuery(conn_name="contract_guard", sql=statement[:100_000]))
        return self.handle

    def aside(self, work: Callable[[], _T]) -> _T:
        def connected() -> _T:
            with self.adapter.connection_named("contract_guard"):
                return work()

        with ThreadPoolExecutor(1, "contract_guard") as threads:
            return self._result(threads.submit(contextvars.copy_context().run, connected))

    def _result(self, work: Future[_T]) -> _T:
        return work.result()

    def close(self) -> None:
        """dbt closes its own connections."""


class OwnHandles:
    """For one thread at a time. A handle that was opened to work aside is kept for next time."""

    def __init__(self, connect: Callable[[], Any], database: Any = None) -> None:
        """`database` is closed after the handles."""
        self._connect = connect
        self._opened = ExitStack()
        if database is not None:
            self._opened.callback(database.close)
        self._handles: list[Any] = []
        self._depth = 0
        self._open()

    def _open(self) -> None:
        self._handles.append(self._connect())
        self._opened.callback(self._handles[-1].close)

    def handle_for(self, statement: str) -> Any:
        return self._handles[self._depth]

    def aside(self, work: Callable[[], _T]) -> _T:
        self._depth += 1
        try:
            if self._depth == len(self._handles):
                self._open()
            return work()
        finally:
            self._depth -= 1

    def close(self) -> None:
        self._opened.close()
