"""DuckDB's catalog and bulk insert."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from sqlglot import TokenType, exp
from sqlglot.dialects.duckdb import DuckDB

from contract_guard.contracts.types import Shape, parse_type
from contract_guard.engines.warehouse import Reader
from contract_guard.sql import (
    TableName,
    aliased,
    as_rows,
    cast,
    render,
    sql,
    string,
)

ADAPTER = "duckdb"


def describe(read: Reader, rows: str) -> Shape:
    """Binds a relation or query without computing a row."""
    described = read(f"describe select * from {rows} as described")
    # A bare null has no type until it is stored, and then it is an integer.
    return tuple((row[0], parse_type(row[1].replace('"NULL"', "INTEGER"))) for row in described)


def stand_in(shape: Shape) -> str:
    """No rows, in this shape."""
    columns = [aliased(cast(exp.null(), kind.text), name) for name, kind in shape]
    return as_rows(exp.Select(expressions=columns).where(exp.false()))


def csv_rows(path: str, delimiter: str, *, as_text: bool = False) -> str:
    template = f"read_csv(:path, header = true, delim = :delimiter, all_varchar = {as_text})"
    return render(sql(template, path=string(path), delimiter=string(delimiter)))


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
