"""How sqlglot parses a statement that a user sends to DuckDB."""

from __future__ import annotations

from typing import Any, ClassVar

from sqlglot.dialects.duckdb import DuckDB
from sqlglot.parsers.duckdb import DuckDBParser


class DuckDBAsWritten(DuckDB):
    class Parser(DuckDBParser):
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
