"""Writes and reads Parquet files with a DuckDB in memory, whichever engine has the ledger."""

from __future__ import annotations

import glob
from collections.abc import Iterable, Mapping
from pathlib import Path

import duckdb

from contract_guard.core.errors import WarehouseError
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_guard.warehouse.duckdb.engine import DuckDB
from contract_guard.warehouse.engine import Row

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 2,  # Each has buffers of its own, and Python is the slower part anyway.
}
_USUAL_LONGEST_LINE = 2**24


class DuckDBParquet:
    home = ("memory", "main")

    def __init__(self) -> None:
        self.engine = DuckDB()
        self._connection = duckdb.connect(config=_SETTINGS)

    def read(self, query: str) -> list[Row]:
        try:
            return self._connection.execute(query).fetchall()
        except duckdb.Error as cause:
            raise WarehouseError(str(cause)) from cause

    def convert(self, lines: Path, longest: int, types: Mapping[str, str], file: Path) -> None:
        columns = ", ".join(f"{DUCKDB.literal(name)}: '{kind}'" for name, kind in types.items())
        rows = (
            f"read_json({_named(lines)}, format = 'newline_delimited', columns = {{{columns}}}, "
            f"maximum_object_size = {max(longest, _USUAL_LONGEST_LINE)}, hive_partitioning = false)"
        )
        target = DUCKDB.literal(str(file.absolute()))
        self.read(f"copy (from {rows}) to {target} (format parquet, compression zstd)")

    def show(self, name: str, files: Iterable[Path]) -> None:
        rows = f"read_parquet([{', '.join(map(_named, files))}], hive_partitioning = false)"
        self.read(f"create or replace view {name} as from {rows}")

    def close(self) -> None:
        self._connection.close()


def _named(file: Path) -> str:
    """DuckDB takes a path for a pattern."""
    return DUCKDB.literal(glob.escape(str(file.absolute())))
