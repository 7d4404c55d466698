"""Brings a file's rows to an engine that cannot read it: DuckDB does, and writes them as text."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from contract_guard.core.errors import WarehouseError, error
from contract_guard.core.types import Family
from contract_guard.dialects import ambient_dialect
from contract_guard.operations.write.clauses import Given, Target
from contract_guard.operations.write.row_sources import LOADED, RowFile
from contract_guard.sql.nodes import as_rows
from contract_guard.warehouse.ambient import engine, use
from contract_guard.warehouse.duckdb.engine import DuckDB
from contract_guard.warehouse.engine import Reader, Row

_AS_TEXT = {
    **dict.fromkeys((Family.ARRAY, Family.STRUCT, Family.MAP), "to_json({})"),
    Family.BINARY: "'\\x' || hex({})",
}


def transferred(
    source: RowFile, read: Reader, load: Callable[[str, Path], None], target: Target, folder: Path
) -> Given:
    # The table's defaults are its own engine's SQL, so a mark stands for them meanwhile.
    mark = ambient_dialect().literal(uuid.uuid4().hex)
    marked = replace(
        target, table=replace(target.table, defaults=dict.fromkeys(target.defaults, mark))
    )
    given = _as_text(source, marked, folder)
    own = [f"c{n}" for n in range(len(given.names))]
    nothing = ", ".join(f"cast(null as text) as {each}" for each in own)
    engine().create_temporary(read, "table", LOADED, as_rows(f"select {nothing} where false"))
    load(LOADED, folder / "text.csv")
    values = [
        f"case {each} when {mark} then cast({default} as text) else {each} end as {each}"
        if (default := target.defaults.get(name.lower()))
        else each
        for each, name in zip(own, given.names, strict=True)
    ]
    return replace(given, query=f"select {', '.join(values)} from {LOADED}")


def _as_text(source: RowFile, target: Target, folder: Path) -> Given:
    try:
        import duckdb
    except ModuleNotFoundError as cause:
        raise error(
            "Reading a file of rows needs DuckDB.", "Install the package duckdb."
        ) from cause
    with duckdb.connect(config={"temp_directory": str(folder)}) as local, use(DuckDB()):

        def read(sql: str) -> list[Row]:
            try:
                return local.execute(sql).fetchall()
            except duckdb.Error as cause:
                raise WarehouseError(str(cause)) from cause

        given = source.load(read, target, folder)
        shape = engine().describe(read, as_rows(given.query))
        own = [f"c{n}" for n in range(len(shape))]
        values = (
            _AS_TEXT.get(kind.family, "{}").format(c)
            for c, (_, kind) in zip(own, shape, strict=True)
        )
        query = (
            f"select {', '.join(values)} from {as_rows(given.query)} as given ({', '.join(own)})"
        )
        # Unquoted, a line of just \. would end the rows for Postgres, with no error.
        read(
            f"copy ({query}) to {ambient_dialect().literal(str(folder / 'text.csv'))} (header false, force_quote *)"
        )
    return given
