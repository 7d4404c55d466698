"""A write as queries for the rows that it would insert, update and delete. Nothing is changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from contract_guard.core.errors import error
from contract_guard.core.types import Shape
from contract_guard.dialects import ambient_dialect
from contract_guard.manifest.project import Asset
from contract_guard.sql.dml import Dml
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName
from contract_guard.warehouse.engine import Writable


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
        old = (
            f"{alias}.{ambient_dialect().name_of(name)} as {self.old(name)}"
            for name, _ in self.shape
        )
        return ", ".join([f"{self.table.row_id.format(alias)} as guard_row", *old])

    def old(self, name: str) -> str:
        """The column of the stage with this one's stored value."""
        return f"guard_old_{[own.lower() for own, _ in self.shape].index(name.lower())}"


@dataclass(frozen=True)
class Clause:
    operation: Dml
    query: str
    columns: Sequence[str] | None = None
    """That the query's values are for. None means the table's own, in order."""
    is_by_name: bool = False
    """Whether the query's own names say so instead."""
    shape: Shape | None = None
    """Of the query, if that is known without asking."""
    clocked: frozenset[str] = frozenset()
    """The columns that it sets to the time of writing."""


@dataclass(frozen=True)
class Given:
    """The rows of a file, or of some objects."""

    query: str
    names: Sequence[str]
    has_gaps: bool = False
    """Whether some rows lack a key that others have."""
    shape: Shape | None = None

    def clauses(self, target: Target, key: Sequence[str] | None) -> list[Clause]:
        """With a key, a row that has a stored one's updates it."""
        if key is None:
            return [Clause(Dml.INSERT, self.query, self.names, shape=self.shape)]
        position = {name.lower(): n for n, name in enumerate(self.names)}
        if not key or not {*key} <= {*position} or self.has_gaps:
            raise error(
                "An upsert needs the contract's key, and the same columns, in every row.",
                "Give them, or use a MERGE statement.",
            )
        values = [f"guard_source.v{n}" for n in range(len(self.names))]
        source = (
            f"{as_rows(self.query)} as guard_source "
            f"({', '.join(f'v{n}' for n in position.values())})"
        )
        stored = f"{target.asset.relation} as guard_stored"
        on = " and ".join(
            f"guard_stored.{ambient_dialect().name_of(name)} = "
            f"{ambient_dialect().cast_text(values[position[name.lower()]], kind.text, lenient=True)}"
            for name, kind in target.shape
            if name.lower() in key
        )
        updates = (
            f"select {target.stored_row('guard_stored')}, {', '.join(values)} from {stored}, "
            f"{source} where {on}"
        )
        inserts = f"select * from {source} where not exists (select 1 from {stored} where {on})"
        return [
            Clause(Dml.UPDATE, updates, self.names),
            Clause(Dml.INSERT, inserts, self.names),
        ]
