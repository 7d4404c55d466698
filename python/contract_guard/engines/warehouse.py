"""What the workflows need from the warehouse, by way of dbt."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

Row = tuple[Any, ...]
Reader = Callable[[str], list[Row]]


class Warehouse(Protocol):
    """Every method raises `WarehouseError`."""

    def read(self, sql: str) -> list[Row]:
        """Reads inside the caller's transaction. A failure ends that transaction."""

    def read_aside(self, sql: str) -> list[Row]:
        """Reads committed data on another connection, where a failure does no harm."""

    def write_aside(self, statements: Sequence[str]) -> None:
        """Commits the statements together on another connection, safe from any rollback."""

    def compile(self, asset_id: str) -> str:
        """The SQL that the working tree proposes for a model."""
