"""DuckDB cannot add or drop a CHECK, so the table is made anew with its rows."""

from __future__ import annotations

from collections.abc import Mapping

from contract_guard.engines.duckdb import name_of
from contract_guard.engines.warehouse import Reader
from contract_guard.sql import render, string

_MARK = "contract_guard: "


def set_checks(read: Reader, table: tuple[str, ...], wanted: Mapping[str, str]) -> bool:
    """`wanted` has the condition that breaks each, by name. True if the table then has any.

    One that stored rows already break is left out. Call it inside a transaction.
    """
    relation, own = name_of(*table), _catalog_filter(table)
    constraints = read(
        f"select constraint_type, constraint_text from duckdb_constraints() where {own}"
    )
    ours = [text for _, text in constraints if f"'{_MARK}" in text]
    checks = {render(string(_MARK + name)): condition for name, condition in wanted.items()}
    for mark in [mark for mark in checks if not any(mark in text for text in ours)]:
        if read(f"select 1 from {relation} where {checks[mark]} limit 1"):
            del checks[mark]
    if len(checks) == len(ours) and all(any(mark in text for text in ours) for mark in checks):
        return bool(checks)
    if any(kind == "FOREIGN KEY" for kind, _ in constraints):
        return False  # Such a table can be neither renamed nor dropped.
    columns = read(
        "select column_name, data_type, column_default, is_nullable "
        f"from duckdb_columns() where {own} order by column_index"
    )
    parts = [
        f"{name_of(name)} "
        f"{kind}{f' default {default}' * (default is not None)}{' not null' * (not nullable)}"
        for name, kind, default, nullable in columns
    ]
    parts += [text for kind, text in constraints if kind != "NOT NULL" and text not in ours]
    # The name is there for the engine's error message to show.
    parts += [
        f"check ({mark} is not null and ({broken}) is not true)" for mark, broken in checks.items()
    ]
    ((index_count,),) = read(f"select index_count from duckdb_tables() where {own}")
    indexes = read(f"select sql from duckdb_indexes() where {own}") if index_count else []
    draft = name_of(*table[:-1], f"contract_guard_draft_{table[-1]}")
    for statement in (
        f"create table {draft} ({', '.join(parts)})",
        f"insert into {draft} select * from {relation}",
        f"drop table {relation}",
        f"alter table {draft} rename to {name_of(table[-1])}",
        *(text for (text,) in indexes),
    ):
        read(statement)
    return bool(checks)


def _catalog_filter(table: tuple[str, ...]) -> str:
    names = zip(("database_name", "schema_name", "table_name"), table, strict=True)
    return " and ".join(
        f"lower({column}) = {render(string(name.lower()))}" for column, name in names
    )
