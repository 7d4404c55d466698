"""A rule compiled to SQL, and the rows that it is compiled against."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from contract_guard.core.types import spelling_in
from contract_guard.dialects import ambient_dialect
from contract_guard.rules.model import DbtTest
from contract_guard.sql.nodes import (
    ROWS,
    Expression,
    aliased,
    column,
    scalar,
    select,
    verbatim,
)
from contract_guard.sql.parsing import TableName
from contract_guard.sql.rows import Rows, Upsert

MOST_SAMPLES = 5
SAMPLE_LENGTH = 120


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
            Rows(ambient_dialect().subquery(select([exp.Star()], rows.sql, where)), rows.shape)
            for rows in (self.batch, self.table)
        )
        return replace(self, batch=batch, table=table)

    def over_table(self, aggregate: Expression) -> Expression:
        if self.table == self.batch:
            return aggregate
        return scalar(select([aggregate], self.table.sql))

    def row_count(self) -> Expression:
        if self.table.upsert and ambient_dialect().skips_blocks:
            return _row_count(self.table.upsert)
        return self.over_table(ambient_dialect().sql("count(*)"))


@dataclass(frozen=True)
class CompiledRule:
    measure: Expression
    """An aggregate over the batch, or a scalar subquery."""
    samples: Callable[[], Expression] | None = None
    """Builds a query for a few offending values, and how many rows hold each."""
    total: Expression | None = None
    """The rows that a percentage refers to, if not those of the batch."""
    offends: Callable[[], Expression] | None = None
    """Builds what is true for each row of the batch that has a part in the measure."""


def _row_count(upsert: Upsert) -> Expression:
    """Looks for the rows that go, since finding those that stay reads every stored key."""
    same = [
        ambient_dialect().sql(
            ":a = :b",
            a=column(spelling_in(upsert.batch.shape, name), "guard_batch"),
            b=column(spelling_in(upsert.stored.shape, name), ROWS),
        )
        for name in upsert.key
    ]
    is_replaced = ambient_dialect().sql(
        "exists (select 1 from :batch as guard_batch where :same)",
        batch=verbatim(upsert.batch.sql),
        same=ambient_dialect().all_of(same),
    )
    count = [ambient_dialect().sql("count(*)")]
    return ambient_dialect().sql(
        ":stored - :replaced + :added",
        stored=scalar(select(count, upsert.stored.sql)),
        replaced=scalar(select(count, upsert.stored.sql, is_replaced)),
        added=scalar(select(count, upsert.batch.sql)),
    )


def count_where(condition: Expression) -> Expression:
    asks_for_null = isinstance(condition, exp.Is) and isinstance(condition.expression, exp.Null)
    if asks_for_null and not condition.args.get("negate") and ambient_dialect().has("count_nulls"):
        # The column is not even read where its statistics say that it has no null.
        return ambient_dialect().call("count_nulls", condition.this)
    # On DuckDB this costs a third of count(*) filter (where ...).
    return ambient_dialect().sql(
        "coalesce(sum(case when :condition then 1 else 0 end), 0)", condition=condition
    )


def commonest(text: Expression, rows: str, where: Expression | None = None) -> exp.Select:
    values = ambient_dialect().subquery(select([aliased(text, "guard_text")], rows, where))
    shortened = aliased(ambient_dialect().sql(f"left(guard_text, {SAMPLE_LENGTH})"), "guard_value")
    query = select([shortened, ambient_dialect().sql("count(*)")], values).group_by("guard_text")
    return query.order_by("2 desc", column("guard_value")).limit(MOST_SAMPLES)
