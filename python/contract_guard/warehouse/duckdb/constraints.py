"""DuckDB cannot add or drop a CHECK, so the table is recreated with its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sqlglot import TokenType
from sqlglot.dialects.duckdb import DuckDB

from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_guard.warehouse.engine import Executor, Reader

_MARK = "contract_guard: "


def set_checks(execute: Executor, table: Sequence[str], wanted: Mapping[str, str]) -> set[str]:
    """`wanted` has the condition that breaks each, by name. Returns those that the table then has.

    One that stored rows already break is left out. Call it inside a transaction.
    """
    relation, own = DUCKDB.name_of(*table), _catalog_filter(table)
    constraints = execute(
        f"select constraint_type, constraint_text from duckdb_constraints() where {own}"
    )
    ours = [text for _, text in constraints if f"'{_MARK}" in text]
    marks = {name: DUCKDB.literal(_MARK + name) for name in wanted}
    present = {name for name, mark in marks.items() if any(mark in text for text in ours)}
    kept = [
        name
        for name, broken in wanted.items()
        if name in present or not execute(f"select 1 from {relation} where {broken} limit 1")
    ]
    # A table with a foreign key can be neither renamed nor dropped.
    if len(kept) == len(present) == len(ours) or any(k == "FOREIGN KEY" for k, _ in constraints):
        return present
    statement = table_statement(execute, table)
    start = next(t for t in DuckDB().tokenize(statement) if t.token_type is TokenType.L_PAREN)
    parts = statement[start.end + 1 : statement.rindex(")")]
    for text in ours:
        parts = parts.replace(f", {text}", "")
    # The name is there for the engine's error message to show.
    parts += "".join(
        f", check ({marks[n]} is not null and ({wanted[n]}) is not true)" for n in kept
    )
    ((index_count,),) = execute(f"select index_count from duckdb_tables() where {own}")
    indexes = execute(f"select sql from duckdb_indexes() where {own}") if index_count else []
    draft = DUCKDB.name_of(*table[:-1], f"contract_guard_draft_{table[-1]}")
    for statement in (
        f"create table {draft} ({parts})",
        f"insert into {draft} select * from {relation}",
        f"drop table {relation}",
        f"alter table {draft} rename to {DUCKDB.name_of(table[-1])}",
        *(text for (text,) in indexes),
    ):
        execute(statement)
    return {*kept}


def table_statement(read: Reader, table: Sequence[str]) -> str:
    return str(read(f"select sql from duckdb_tables() where {_catalog_filter(table)}")[0][0])


def _catalog_filter(table: Sequence[str]) -> str:
    names = zip(("database_name", "schema_name", "table_name"), table, strict=True)
    return " and ".join(
        f"lower({column}) = {DUCKDB.literal(name.lower())}" for column, name in names
    )
