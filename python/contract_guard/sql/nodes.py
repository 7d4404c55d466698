"""Parts of a sqlglot tree that are the same in every dialect. Names and values stay data."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

from sqlglot import exp

ROWS = "guard_rows"
"""The alias of the rows that a `select` reads."""
Expression = exp.Expr


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def column(name: str, table: str | None = None) -> Expression:
    return exp.Column(this=identifier(name), table=identifier(table) if table else None)


def aliased(value: Expression, name: str) -> Expression:
    return exp.Alias(this=value.copy(), alias=identifier(name))


def number(value: int | Decimal) -> Expression:
    return exp.Literal.number(format(Decimal(value), "f"))


def verbatim(text: str) -> Expression:
    """SQL that dbt or the warehouse wrote, such as a relation or a type. Never a value."""
    return exp.Var(this=text)


def select(columns: Sequence[Expression], rows: str, where: Expression | None = None) -> exp.Select:
    """A query on `rows`: a relation, or a query in parentheses."""
    source = exp.Table(this=verbatim(rows), alias=exp.TableAlias(this=identifier(ROWS)))
    query = exp.Select(expressions=[part.copy() for part in columns]).from_(source, copy=False)
    if where is not None:
        query.set("where", exp.Where(this=where.copy()))
    return query


def scalar(query: Expression) -> Expression:
    return exp.Subquery(this=query)


def as_rows(query: str) -> str:
    # The line breaks keep a trailing comment from swallowing the parenthesis.
    return f"(\n{query}\n)"
