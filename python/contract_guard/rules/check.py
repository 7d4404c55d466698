"""A rule compiled to SQL, and the rows that it is compiled against."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from contract_guard.contracts.types import Shape
from contract_guard.sql import Expression, TableName, aliased, as_rows, column, scalar, select, sql

MOST_SAMPLES = 5
SAMPLE_LENGTH = 120


@dataclass(frozen=True)
class Rows:
    sql: str
    """A relation, or a query in parentheses."""
    shape: Shape


@dataclass(frozen=True)
class Subject:
    """What an audit looks at."""

    batch: Rows
    """The rows being written."""
    table: Rows
    """The table once they are written. The same rows, unless it keeps stored ones."""
    rows_of_asset: Callable[[str], Rows]
    rows_named: Callable[[TableName], str | None]
    test_query: Callable[[str], str] | None = None
    """Of a dbt test by its id: its failures, and whether it warns and fails."""

    def only(self, where: Expression) -> Subject:
        batch, table = (
            Rows(as_rows(select([exp.Star()], rows.sql, where)), rows.shape)
            for rows in (self.batch, self.table)
        )
        return replace(self, batch=batch, table=table)

    def over_table(self, aggregate: Expression) -> Expression:
        if self.table == self.batch:
            return aggregate
        return scalar(select([aggregate], self.table.sql))


@dataclass(frozen=True)
class Check:
    measure: Expression
    """An aggregate over the batch, or a scalar subquery."""
    samples: Callable[[], Expression] | None = None
    """Builds a query for a few offending values, and how many rows hold each."""
    total: Expression | None = None
    """The rows that a percentage refers to, if not those of the batch."""
    offends: Callable[[], Expression] | None = None
    """Builds what is true for each row of the batch that has a part in the measure."""


def count_where(condition: Expression) -> Expression:
    # On DuckDB this costs a third of count(*) filter (where ...).
    return sql("coalesce(sum(case when :condition then 1 else 0 end), 0)", condition=condition)


def commonest(text: Expression, rows: str, where: Expression | None = None) -> exp.Select:
    values = as_rows(select([aliased(text, "guard_text")], rows, where))
    shortened = aliased(sql(f"left(guard_text, {SAMPLE_LENGTH})"), "guard_value")
    query = select([shortened, sql("count(*)")], values).group_by("guard_text")
    return query.order_by("2 desc", column("guard_value")).limit(MOST_SAMPLES)
