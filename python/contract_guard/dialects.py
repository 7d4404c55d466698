"""TRANSITIONAL: the ambient dialect. Delete once nothing imports it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from contract_guard.sql.dialect import Dialect

_CURRENT: ContextVar[Dialect] = ContextVar("dialect")


def ambient_dialect() -> Dialect:
    from contract_guard.warehouse.duckdb.dialect import DUCKDB

    return _CURRENT.get(DUCKDB)


@contextmanager
def speaking(dialect: Dialect) -> Iterator[None]:
    earlier = _CURRENT.set(dialect)
    try:
        yield
    finally:
        _CURRENT.reset(earlier)
