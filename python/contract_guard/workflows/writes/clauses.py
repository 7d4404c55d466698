"""A write as queries for the rows that it would insert, update and delete. Nothing is changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from contract_guard.contracts.types import Shape
from contract_guard.engines.base import Writable
from contract_guard.graph.project import Asset
from contract_guard.sql import TableName, name_of


class Operation(StrEnum):
    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"


@dataclass(frozen=True)
class Target:
    asset: Asset
    table: Writable
    names: frozenset[TableName]
    """By which a statement may call it."""

    @property
    def shape(self) -> Shape:
        return self.table.shape

    @property
    def defaults(self) -> dict[str, str]:
        return self.table.defaults

    def stored_row(self, alias: str) -> str:
        """What the query of an update or a delete starts with. `alias` is quoted."""
        old = (f"{alias}.{name_of(name)} as {self.old(name)}" for name, _ in self.shape)
        return ", ".join([f"{self.table.row_id.format(alias)} as guard_row", *old])

    def old(self, name: str) -> str:
        """The column of the stage with this one's stored value."""
        return f"guard_old_{[own.lower() for own, _ in self.shape].index(name.lower())}"


@dataclass(frozen=True)
class Clause:
    operation: Operation
    query: str
    columns: Sequence[str] | None = None
    """That the query's values are for. None means the table's own, in order."""
    is_by_name: bool = False
    """Whether the query's own names say so instead."""
    shape: Shape | None = None
    """Of the query, if that is known without asking."""
    clocked: frozenset[str] = frozenset()
    """The columns that it sets to the time of writing."""
