"""Fills a MySQL schema's tables in DuckDB with rows that keep its keys and not-null rules."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from random import Random
from typing import Any

import duckdb
import sqlglot
from sqlglot import exp

ROWS = 40
_DATE = r"\d{4}-\d\d-\d\d"
# Few, so that values repeat and joins match.
_USUAL = ["1", "2", "3", "10", "20", "0.05", "1995-01-01"]
Row = dict[str, Any]
Compared = dict[str, list[str]]


def compared_values(query: exp.Expression) -> Compared:
    """What each column is compared with. Rows made of these get past the query's filters."""
    found = defaultdict(list)
    for test in query.find_all(exp.Predicate):
        if isinstance(test.this, exp.Column) and not test.find(exp.Select):
            values = [each.name.replace("%", "") for each in test.find_all(exp.Literal)]
            found[test.this.name.lower()] += values
    return dict(found)


def _fitting(kind: exp.DataType, compared: list[str]) -> list[Any]:
    """Those values as the column's type, and some next to them."""
    if kind.is_type(*exp.DataType.TEXT_TYPES):
        return list(compared)
    if kind.is_type(*exp.DataType.TEMPORAL_TYPES):
        days = [date.fromisoformat(v[:10]) for v in compared if re.match(_DATE, v)]
        return [day + timedelta(n) for day in days for n in (-9, 0, 9)]
    numbers = [float(value) for value in compared if re.fullmatch(r"\d+(\.\d+)?", value)]
    if kind.is_type("decimal") and len(kind.expressions) == 2:
        digits, scale = (int(part.name) for part in kind.expressions)
        return [number for number in numbers if number < 10 ** (digits - scale)]
    if kind.is_type("tinyint", "boolean"):
        return [int(number) for number in numbers if number < 2]
    return [int(number) + step for number in numbers for step in (0, 0, 0, 0, 1, -1)]


def _names(expressions: Iterable[exp.Expression]) -> list[str]:
    return [each.find(exp.Identifier).name.lower() for each in expressions]


def _keys(table: exp.Schema) -> Iterator[list[str]]:
    for key in table.find_all(exp.PrimaryKey):
        yield _names(key.expressions)
    for key in table.find_all(exp.PrimaryKeyColumnConstraint, exp.UniqueColumnConstraint):
        column = key.find_ancestor(exp.ColumnDef)
        yield _names([column] if column else key.this.expressions)


def _references(table: exp.Schema) -> Iterator[tuple[list[str], str, list[str]]]:
    for reference in table.find_all(exp.Reference):
        owner, parent = reference.find_ancestor(exp.ForeignKey, exp.ColumnDef), reference.this
        columns = owner.expressions if isinstance(owner, exp.ForeignKey) else [owner]
        yield _names(columns), parent.this.name.lower(), _names(parent.expressions)


class _Table:
    def __init__(self, schema: exp.Schema) -> None:
        self.columns = {column.name.lower(): column for column in schema.find_all(exp.ColumnDef)}
        self.keys, self.references = list(_keys(schema)), list(_references(schema))
        self.rows: list[Row] = []

    def value(self, name: str, compared: Compared, random: Random) -> Any:
        column = self.columns[name]
        if values := _fitting(column.kind, compared.get(name, [])):
            return random.choice(values)
        rule = column.find(exp.NotNullColumnConstraint)
        is_required = rule and not rule.args.get("allow_null")
        if not is_required and not any(name in key for key in self.keys) and random.random() < 0.25:
            return None
        if [name] in self.keys and random.random() < 0.5:
            return random.randrange(100)
        return random.choice(_fitting(column.kind, _USUAL))


def _add(
    tables: dict[str, _Table], name: str, key: Row, compared: Compared, random: Random
) -> None:
    """Adds a row unless its key is taken, and the rows that it refers to."""
    table = tables[name]
    row = {column: table.value(column, compared, random) for column in table.columns} | key
    if any(all(row[n] == old[n] for n in names) for names in table.keys for old in table.rows):
        return
    table.rows += [row] * (1 if table.keys else random.choice([1, 1, 2]))
    for own, parent, its in table.references:
        parent_key = {theirs: row[ours] for ours, theirs in zip(own, its, strict=True)}
        _add(tables, parent, parent_key, compared, random)


def fill(
    connection: duckdb.DuckDBPyConnection, ddl: str, queries: Iterable[exp.Expression], seed: int
) -> list[str]:
    """Creates the tables in the current schema, and returns their names."""
    tables = {
        statement.this.this.name.lower(): _Table(statement.this)
        for statement in sqlglot.parse(ddl, read="mysql")
        if isinstance(statement, exp.Create) and statement.kind == "TABLE"
    }
    random = Random(seed)
    # Children come first, so that their parents are made to fit the same query.
    for compared in [*map(compared_values, queries)] * 3:
        for name in reversed(tables):
            if compared.keys() & tables[name].columns or len(compared) > 3:
                _add(tables, name, {}, compared, random)
    for name in [*tables] * ROWS:
        _add(tables, name, {}, {}, random)
    for name, table in tables.items():
        columns = ", ".join(f'"{n}" {_type(column.kind)}' for n, column in table.columns.items())
        values = ", ".join(exp.convert(tuple(row.values())).sql("duckdb") for row in table.rows)
        connection.execute(f"create table {name} ({columns}); insert into {name} values {values}")
    return list(tables)


def _type(kind: exp.DataType) -> str:
    return "timestamp" if kind.is_type("timestamptz") else kind.sql("duckdb")
