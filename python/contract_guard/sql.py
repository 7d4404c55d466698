"""Builds SQL as sqlglot trees, so that names and values stay data."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from contract_guard.dialects import CURRENT, DUCKDB, SPARK
from contract_guard.errors import UnsupportedError

ROWS = "guard_rows"
"""The alias of the rows that a `select` reads."""

_PLAIN = {"exact": "{0}", "try_cast": "try_cast({0} as {1})"}

Expression = exp.Expr
TableName = tuple[str, ...]
"""A table's name in lower case, with as many qualifiers as the query gave it."""


class UnreadableSqlError(Exception):
    """sqlglot cannot parse the text as one query."""


def sql(template: str, **parts: Expression) -> Expression:
    """The template, in DuckDB's dialect, with each `:name` replaced by the part of that name."""
    texts = {name: _enclosed(part) for name, part in parts.items()}
    return verbatim(_template(template, dialect()).format_map(texts))


@cache
def _template(template: str, into: str) -> str:
    """Translated once, since building a tree for every rule took longer than running it."""
    tree = sqlglot.parse_one(template, read=DUCKDB.name)
    for placeholder in list(tree.find_all(exp.Placeholder)):
        placeholder.replace(verbatim(f"guard_part_{placeholder.name}"))
    text = _enclosed(tree).replace("{", "{{").replace("}", "}}")
    return re.sub(r"guard_part_(\w+)", r"{\1}", text)


def _enclosed(part: Expression) -> str:
    needs_parentheses = isinstance(part, exp.Binary | exp.Predicate | exp.Not | exp.Neg)
    return f"({render(part)})" if needs_parentheses else render(part)


def dialect() -> str:
    return CURRENT.get().name


def render(tree: Expression) -> str:
    if type(tree) is exp.Var:
        return str(tree.this)
    if type(tree) is exp.Literal:
        return literal(tree.this) if tree.is_string else str(tree.this)
    if type(tree) is exp.Column and not tree.table and tree.this.args.get("quoted"):
        return name_of(tree.name)
    return tree.sql(dialect(), unsupported_level=ErrorLevel.RAISE)


def call(function: str, *arguments: Expression) -> Expression:
    return verbatim(spelled(function, *map(_enclosed, arguments)))


def spelled(function: str, *arguments: str) -> str:
    """A call of one of `dialects`' functions, or of one that every engine has."""
    if function not in DUCKDB.functions:
        return f"{function}({', '.join(arguments)})"
    own = CURRENT.get().functions
    if (template := own[function] if function in own else _translated(function, dialect())) is None:
        raise UnsupportedError("this engine lacks a function that the rule needs")
    return template.format(*arguments, all=", ".join(arguments))


@cache
def _translated(function: str, into: str) -> str | None:
    if function in _PLAIN:
        return _PLAIN[function]
    marks = [f"guard_{n}" for n in range(3)]
    written = (DUCKDB.functions[function] or "").format(*marks, all="guard_all")
    try:
        tree = sqlglot.parse_one(written, read=DUCKDB.name)
        text = tree.sql(into, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError:
        return None
    text = re.sub(r"guard_(\d|all)", r"{\1}", text.replace("{", "{{").replace("}", "}}"))
    return None if tree.find(exp.Anonymous) else f"({text})"


def any_of(conditions: Sequence[Expression]) -> Expression:
    return _joined(" or ", conditions) if conditions else exp.false()


def all_of(conditions: Sequence[Expression]) -> Expression:
    return _joined(" and ", conditions) if conditions else exp.true()


def _joined(word: str, conditions: Sequence[Expression]) -> Expression:
    return verbatim(f"({word.join(map(_enclosed, conditions))})")


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def name_of(*parts: str | None) -> str:
    """A quoted name. Spark's have no database."""
    return ".".join(_quoted(part, dialect()) for part in parts if part)


@lru_cache(maxsize=4096)
def _quoted(name: str, language: str) -> str:
    return identifier(name).sql(language)


def column(name: str, table: str | None = None) -> Expression:
    return exp.Column(this=identifier(name), table=identifier(table) if table else None)


def aliased(value: Expression, name: str) -> Expression:
    return exp.Alias(this=value.copy(), alias=identifier(name))


def string(value: str) -> Expression:
    # Only as text can it be escaped for Spark.
    return verbatim(literal(value)) if "${" in value else exp.Literal.string(value)


def literal(value: str) -> str:
    if dialect() in ("duckdb", "postgres"):
        return "'" + value.replace("'", "''") + "'"
    text = exp.Literal.string(value).sql(dialect())
    # Spark puts a variable's value in place of ${name}, even inside a string.
    return text.replace("${", "$\\u007B") if CURRENT.get() is SPARK else text


def number(value: int | Decimal) -> Expression:
    return exp.Literal.number(format(Decimal(value), "f"))


def verbatim(text: str) -> Expression:
    """SQL that dbt or the warehouse wrote, such as a relation or a type. Never a value."""
    return exp.Var(this=text)


def cast(value: Expression, type_text: str, *, lenient: bool = False) -> Expression:
    given, lenient = _enclosed(value), lenient and not isinstance(value, exp.Null)
    if lenient and value.is_string:
        given = cast_text(given, "VARCHAR")
    return verbatim(cast_text(given, type_text, lenient=lenient))


def cast_text(value: str, type_text: str, *, lenient: bool = False) -> str:
    """`type_text` is the engine's own, or DuckDB's in capitals. If lenient, a failure is null."""
    if (kind := CURRENT.get().types.get(type_text, type_text)) is None:
        raise UnsupportedError(f"this engine has no {type_text} type")
    return (
        spelled("try_cast", value, kind, literal(kind)) if lenient else f"cast({value} as {kind})"
    )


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


def parse_query(text: str) -> Expression:
    return _parsed(text, dialect())


@lru_cache(maxsize=512)
def _parsed(text: str, language: str) -> Expression:
    try:
        statements = [tree for tree in sqlglot.parse(text, read=language) if tree is not None]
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
