"""What differs by warehouse.

dbt runs one adapter at a time, so the engine is ambient: each way in calls `use`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from contract_guard import dialects
from contract_guard.warehouse.duckdb.engine import DuckDB
from contract_guard.warehouse.engine import Engine

_DEFAULT = DuckDB()
_CURRENT: ContextVar[Engine] = ContextVar("engine", default=_DEFAULT)


def engine() -> Engine:
    return _CURRENT.get()


@contextmanager
def use(chosen: Engine) -> Iterator[None]:
    earlier = _CURRENT.set(chosen)
    try:
        with dialects.speaking(chosen.dialect):
            yield
    finally:
        _CURRENT.reset(earlier)
