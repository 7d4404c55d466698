"""A write as queries for the rows that it would insert, update and delete. Nothing is changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from contract_guard.core.errors import error
from contract_guard.core.types import Shape
from contract_guard.manifest.project import Asset
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.dml import Dml
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName
from contract_guard.warehouse.engine import Writable
from contract_guard.warehouse.row_file import GivenRows


@dataclass(frozen=True)
class Target:
    asset: Asset
    table: Writable
    names: frozenset[TableName]
    """The names by which a statement may refer to it."""
    dialect: Dialect

    @property
    def shape(self) -> Shape:
        return self.table.shape

    @property
    def defaults(self) -> dict[str, str]:
        return self.table.defaults

    def stored_row(self, alias: str) -> str:
        """The row's id and stored values, which an update or a delete selects first."""
        old = (
            f"{alias}.{self.dialect.name_of(name)} as {self.old(name)}" for name, _ in self.shape
        )
        return ", ".join([f"{self.table.row_id.format(alias)} as guard_row", *old])

    def old(self, name: str) -> str:
        """The stage's column that holds this column's stored value."""
        return f"guard_old_{[own.lower() for own, _ in self.shape].index(name.lower())}"


@dataclass(frozen=True)
class Clause:
    operation: Dml
    query: str
    columns: Sequence[str] | None = None
    """The columns that the query's values go to. None means all of the table's, in order."""
    is_by_name: bool = False
    """Whether the query's own column names decide that instead."""
    shape: Shape | None = None
    """The query's columns, if they are known without asking the warehouse."""
    clocked: frozenset[str] = frozenset()
    """The columns that it sets to the time of writing."""


def clauses_for_rows(rows: GivenRows, target: Target, key: Sequence[str] | None) -> list[Clause]:
    """An insert. With a key it is an upsert: a row whose key is already stored is an update."""
    if key is None:
        return [Clause(Dml.INSERT, rows.query, rows.names, shape=rows.shape)]
    aliases = {name.lower(): f"v{n}" for n, name in enumerate(rows.names)}
    if not key or not {*key} <= {*aliases} or rows.has_gaps:
        raise error(
            "An upsert needs the contract's key, and the same columns, in every row.",
            "Give them, or use a MERGE statement.",
        )
    values = ", ".join(f"guard_source.v{n}" for n in range(len(rows.names)))
    source = f"{as_rows(rows.query)} as guard_source ({', '.join(aliases.values())})"
    stored = f"{target.asset.relation} as guard_stored"
    on = " and ".join(
        f"guard_stored.{target.dialect.name_of(name)} = "
        + target.dialect.cast_text(f"guard_source.{aliases[name.lower()]}", kind.text, lenient=True)
        for name, kind in target.shape
        if name.lower() in key
    )
    stored_row = target.stored_row("guard_stored")
    updates = f"select {stored_row}, {values} from {stored}, {source} where {on}"
    inserts = f"select * from {source} where not exists (select 1 from {stored} where {on})"
    return [Clause(Dml.UPDATE, updates, rows.names), Clause(Dml.INSERT, inserts, rows.names)]
