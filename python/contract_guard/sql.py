"""Builds SQL as sqlglot trees, so that names and values stay data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

DIALECT = "duckdb"
ROWS = "guard_rows"
"""The alias of the rows that a `select` reads."""

Expression = exp.Expr
TableName = tuple[str, ...]
"""A table's name in lower case, with as many qualifiers as the query gave it."""


class UnreadableSqlError(Exception):
    """sqlglot cannot parse the text as one query."""


def sql(template: str, **parts: Expression) -> Expression:
    """The template, with each `:name` replaced by the part of that name."""
    tree = _template(template).copy()
    for placeholder in list(tree.find_all(exp.Placeholder)):
        part = parts[placeholder.name].copy()
        needs_parentheses = isinstance(part, exp.Binary | exp.Predicate | exp.Not | exp.Neg)
        placeholder.replace(exp.Paren(this=part) if needs_parentheses else part)
    return tree


@cache
def _template(template: str) -> Expression:
    return sqlglot.parse_one(template, read=DIALECT)


def render(tree: Expression) -> str:
    return tree.sql(DIALECT, unsupported_level=ErrorLevel.RAISE)


def call(function: str, *arguments: Expression) -> Expression:
    return exp.Anonymous(this=function, expressions=[argument.copy() for argument in arguments])


def any_of(conditions: Sequence[Expression]) -> Expression:
    return exp.or_(*conditions) if conditions else exp.false()


def all_of(conditions: Sequence[Expression]) -> Expression:
    return exp.and_(*conditions) if conditions else exp.true()


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def column(name: str, table: str | None = None) -> Expression:
    return exp.Column(this=identifier(name), table=identifier(table) if table else None)


def aliased(value: Expression, name: str) -> Expression:
    return exp.Alias(this=value.copy(), alias=identifier(name))


def string(value: str) -> Expression:
    return exp.Literal.string(value)


def number(value: int | Decimal) -> Expression:
    return exp.Literal.number(format(Decimal(value), "f"))


def verbatim(text: str) -> Expression:
    """SQL that dbt or the warehouse wrote, such as a relation or a type. Never a value."""
    return exp.Var(this=text)


def cast(value: Expression, type_text: str, *, lenient: bool = False) -> Expression:
    kind = exp.TryCast if lenient else exp.Cast
    to = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=verbatim(type_text))
    return kind(this=value.copy(), to=to)


def select(columns: Sequence[Expression], rows: str, where: Expression | None = None) -> exp.Select:
    """A query on `rows`: a relation, or a query in parentheses."""
    source = exp.Table(this=verbatim(rows), alias=exp.TableAlias(this=identifier(ROWS)))
    query = exp.Select(expressions=[part.copy() for part in columns]).from_(source, copy=False)
    return query if where is None else query.where(where.copy(), copy=False)


def as_rows(query: str | Expression) -> str:
    # The line breaks keep a trailing comment from swallowing the parenthesis.
    return f"(\n{query if isinstance(query, str) else render(query)}\n)"


def scalar(query: Expression) -> Expression:
    return exp.Subquery(this=query)


@lru_cache(maxsize=512)
def parse_query(text: str) -> Expression:
    try:
        statements = [tree for tree in sqlglot.parse(text, read=DIALECT) if tree is not None]
    except (SqlglotError, RecursionError) as cause:
        raise UnreadableSqlError(str(cause).partition("\n")[0]) from cause
    if len(statements) != 1:
        raise UnreadableSqlError(f"it holds {len(statements)} statements")
    tree = statements[0]
    if not isinstance(tree, exp.Query) or tree.find(exp.DML, exp.DDL, exp.Into):
        raise UnreadableSqlError("it is not a SELECT")
    return tree


def _tables(text: str) -> list[exp.Table]:
    return [
        table
        for table in parse_query(text).find_all(exp.Table)
        if all(isinstance(part, exp.Identifier) for part in table.parts) and not _is_cte(table)
    ]


def _is_cte(table: exp.Table) -> bool:
    """Whether a CTE of this name is in scope. A CTE sees only those before it."""
    if table.db:
        return False
    node: Expression = table
    while (parent := node.parent) is not None:
        visible: list[exp.CTE] = []
        if isinstance(parent, exp.With):
            visible = parent.expressions if parent.recursive else parent.expressions[: node.index]
        elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
            visible = parent.ctes
        if any(cte.alias.lower() == table.name.lower() for cte in visible):
            return True
        node = parent
    return False


def _name(parts: Sequence[Expression]) -> TableName:
    return tuple(part.name.lower() for part in parts)


def tables_read(query: str) -> set[TableName]:
    """The tables that a query reads. Raises `UnreadableSqlError` unless it is one SELECT."""
    return {_name(table.parts) for table in _tables(query)}


def redirect(
    query: str, rows_for: Callable[[TableName], str | None], known_as: str | None = None
) -> str:
    """The query with some tables swapped for other rows.

    The text is spliced, not regenerated, so that everything else runs exactly as written.
    """
    edits: list[tuple[int, int, str]] = []
    swapped = set()
    for table in _tables(query):
        if (rows := rows_for(_name(table.parts))) is not None:
            alias = "" if table.alias else f" AS {render(identifier(known_as or table.name))}"
            start, end = table.parts[0].meta["start"], table.parts[-1].meta["end"] + 1
            edits.append((start, end, rows + alias))
            swapped.add(_name(table.parts)[-2:])
    for reference in parse_query(query).find_all(exp.Column):
        parts = reference.parts
        if reference.db and _name(parts[-3:-1]) in swapped:
            edits.append((parts[0].meta["start"], parts[-2].meta["start"], ""))
    for start, end, replacement in sorted(edits, reverse=True):
        query = query[:start] + replacement + query[end:]
    return query
