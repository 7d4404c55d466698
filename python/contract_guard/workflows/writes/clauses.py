"""A write as queries for the rows that it would insert, update and delete. Nothing is changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from contract_guard.contracts.types import Shape
from contract_guard.engines import duckdb
from contract_guard.graph.project import Asset
from contract_guard.sql import TableName


class Operation(StrEnum):
    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"


@dataclass(frozen=True)
class Target:
    asset: Asset
    shape: Shape
    defaults: dict[str, str]
    """The table's own, as SQL, by the column's name in lower case."""
    names: frozenset[TableName]
    """By which a statement may call it."""

    def stored_row(self, alias: str) -> str:
        """What the query of an update or a delete starts with. `alias` is quoted."""
        names = [duckdb.name_of(name) for name, _ in self.shape]
        return (
            f"{alias}.rowid, "
            f"system.main.struct_pack({', '.join(f'{n} := {alias}.{n}' for n in names)})"
        )


@dataclass(frozen=True)
class Clause:
    operation: Operation
    query: str
    columns: Sequence[str] | None = None
    """That the query's values are for. None means the table's own, in order."""
    is_by_name: bool = False
    """Whether the query's own names say so instead."""
    clocked: frozenset[str] = frozenset()
    """The columns that it sets to the time of writing."""
