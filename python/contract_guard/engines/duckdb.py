"""DuckDB's catalog and bulk insert."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from sqlglot import TokenType, exp
from sqlglot.dialects.duckdb import DuckDB

from contract_guard.contracts.types import Shape, parse_type
from contract_guard.engines.warehouse import Reader
from contract_guard.errors import WarehouseError
from contract_guard.sql import (
    TableName,
    aliased,
    as_rows,
    cast,
    identifier,
    render,
    sql,
    string,
)

ADAPTER = "duckdb"
TEMPORARY_SCHEMA = ("temp", "main")


def describe(read: Reader, rows: str) -> Shape:
    """Binds a relation or query without computing a row."""
    described = read(f"describe select * from {rows} as described")
    # A bare null has no type until it is stored, and then it is an integer.
    return tuple((row[0], parse_type(row[1].replace('"NULL"', "INTEGER"))) for row in described)


def stand_in(shape: Shape) -> str:
    """No rows, in this shape."""
    columns = [aliased(cast(exp.null(), kind.text), name) for name, kind in shape]
    return as_rows(exp.Select(expressions=columns).where(exp.false()))


def csv_rows(path: str, delimiter: str | None, types: Mapping[str, str] | None = None) -> str:
    """A seed's file as dbt loads it, or without `types` as text."""
    columns = exp.Struct(
        expressions=[
            exp.PropertyEQ(this=string(n), expression=string(t)) for n, t in (types or {}).items()
        ]
    )
    template = (
        "read_csv(:path, header = true, delim = :delimiter, "
        "nullstr = ['', 'null', 'NULL', 'Null'], "
        f"{'columns = :types' if types else 'all_varchar = true'})"
    )
    return render(
        sql(template, path=string(path), delimiter=string(delimiter or ","), types=columns)
    )


def name_of(*parts: str) -> str:
    return ".".join(render(identifier(part)) for part in parts)


def temporary(name: str) -> str:
    """As dbt spells it."""
    return name_of(*TEMPORARY_SCHEMA, name)


def temporary_view(read: Reader, name: str, rows: str) -> Shape:
    read(f"create or replace temporary view {render(identifier(name))} as from {rows}")
    return describe(read, temporary(name))


def temporary_table(read: Reader, name: str, rows: str) -> Shape:
    read(f"create or replace temporary table {render(identifier(name))} as from {rows}")
    return describe(read, temporary(name))


def every_column(read: Reader) -> dict[TableName, list[str]]:
    rows = read(
        "select lower(database_name), lower(schema_name), lower(table_name), "
        "list(column_name order by column_index) from duckdb_columns() "
        "where not internal and column_name is not null group by all"
    )
    return {tuple(row[:3]): row[3] for row in rows}


def has_rows(read: Reader, relation: str) -> bool:
    return bool(read(f"select 1 from {relation} as probed limit 1"))


def tables_in(read: Reader, database: str, schema: str) -> set[str]:
    query = sql(
        "select lower(table_name) from system.information_schema.tables "
        "where lower(table_catalog) = :catalog and lower(table_schema) = :schema_name",
        catalog=string(database.lower()),
        schema_name=string(schema.lower()),
    )
    return {name for (name,) in read(render(query))}


def catalog_filter(table: Sequence[str]) -> str:
    names = zip(("database_name", "schema_name", "table_name"), table, strict=True)
    return " and ".join(
        f"lower({column}) = {render(string(name.lower()))}" for column, name in names
    )


def table_statement(read: Reader, table: Sequence[str]) -> str:
    return str(read(f"select sql from duckdb_tables() where {catalog_filter(table)}")[0][0])


def view_statements(read: Reader) -> dict[TableName, str]:
    """Each live view's `create view` statement, by its full name."""
    rows = read(
        "select lower(database_name), lower(schema_name), lower(view_name), sql "
        "from duckdb_views() where not internal and not temporary"
    )
    return {tuple(row[:3]): row[3] for row in rows}


def view_query(statement: str) -> str:
    """The query in a `create view` statement, under the view's column names."""
    tokens = DuckDB().tokenize(statement)
    start = next(token for token in tokens if token.token_type is TokenType.ALIAS)
    query = statement[start.end + 1 :].rstrip().removesuffix(";")
    names = next((t for t in tokens if t.token_type is TokenType.L_PAREN), start)
    if names.start < start.start:
        return f"select * from {as_rows(query)} as renamed {statement[names.start : start.start]}"
    return query


@contextmanager
def transaction(read: Reader) -> Iterator[None]:
    read("begin")
    try:
        yield
    except BaseException:
        with suppress(WarehouseError):
            read("rollback")
        raise
    read("commit")


def transaction_id(read: Reader) -> int:
    """Differs from one statement to the next outside a transaction."""
    return int(read("select txid_current()")[0][0])


def insert(relation: str, types: Mapping[str, str], rows: Sequence[Mapping[str, object]]) -> str:
    # One literal, however many rows: much faster to build and to parse than VALUES.
    records = sql(
        "from_json(:records, :types)",
        records=string(json.dumps(rows, default=str)),
        types=string(json.dumps([types])),
    )
    return f"insert into {relation} by name select unnest({render(records)}, recursive := true)"
