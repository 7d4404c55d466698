"""How sqlglot parses a statement that a user sends to Postgres."""

from __future__ import annotations

from typing import Any, ClassVar

from sqlglot.dialects.postgres import Postgres
from sqlglot.parsers.postgres import PostgresParser


class PostgresAsWritten(Postgres):
    class Parser(PostgresParser):
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
