"""A rule compiled to SQL, and the rows that it is compiled against."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sqlglot import exp

from contract_guard.contracts.model import DbtTest
from contract_guard.contracts.types import Shape, spelling_in
from contract_guard.dialects import CURRENT
from contract_guard.sql import (
    ROWS,
    Expression,
    TableName,
    aliased,
    all_of,
    as_rows,
    call,
    column,
    scalar,
    select,
    sql,
    verbatim,
)

MOST_SAMPLES = 5
SAMPLE_LENGTH = 120


@dataclass(frozen=True)
class Rows:
    sql: str
    """A relation, or a query in parentheses."""
    shape: Shape
    upsert: Upsert | None = field(default=None, compare=False)
    """What these rows are made of, if they are the result of one."""


@dataclass(frozen=True)
class Upsert:
    """A batch, and the stored rows that share no key with it."""

    stored: Rows
    batch: Rows
    key: tuple[str, ...]

    def row_count(self) -> Expression:
        """Looks for the rows that go, since finding those that stay reads every stored key."""
        same = [
            sql(
                ":a = :b",
                a=column(spelling_in(self.batch.shape, name), "guard_batch"),
                b=column(spelling_in(self.stored.shape, name), ROWS),
            )
            for name in self.key
        ]
        is_replaced = sql(
            "exists (select 1 from :batch as guard_batch where :same)",
            batch=verbatim(self.batch.sql),
            same=all_of(same),
        )
        count = [sql("count(*)")]
        return sql(
            ":stored - :replaced + :added",
            stored=scalar(select(count, self.stored.sql)),
            replaced=scalar(select(count, self.stored.sql, is_replaced)),
            added=scalar(select(count, self.batch.sql)),
        )


@dataclass(frozen=True)
class Subject:
    """What an audit looks at."""

    batch: Rows
    """The rows being written."""
    table: Rows
    """The table once they are written. The same rows, unless it keeps stored ones."""
    rows_of_asset: Callable[[str], Rows]
    rows_named: Callable[[TableName], str | None]
    run_test: Callable[[DbtTest], tuple[object, bool, bool]] | None = None
    """Gives a dbt test's failures, and whether it warns and fails."""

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

    def row_count(self) -> Expression:
        if self.table.upsert and CURRENT.get().skips_blocks:
            return self.table.upsert.row_count()
        return self.over_table(sql("count(*)"))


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
    asks_for_null = isinstance(condition, exp.Is) and isinstance(condition.expression, exp.Null)
    if asks_for_null and not condition.args.get("negate") and CURRENT.get().has("count_nulls"):
        # The column is not even read where its statistics say that it has no null.
        return call("count_nulls", condition.this)
    # On DuckDB this costs a third of count(*) filter (where ...).
    return sql("coalesce(sum(case when :condition then 1 else 0 end), 0)", condition=condition)


def commonest(text: Expression, rows: str, where: Expression | None = None) -> exp.Select:
    values = as_rows(select([aliased(text, "guard_text")], rows, where))
    shortened = aliased(sql(f"left(guard_text, {SAMPLE_LENGTH})"), "guard_value")
    query = select([shortened, sql("count(*)")], values).group_by("guard_text")
    return query.order_by("2 desc", column("guard_value")).limit(MOST_SAMPLES)
