"""Refuses a Postgres query that calls anything but the server's own functions on values."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise

import sqlglot
from sqlglot import TokenType

from contract_guard.engines.warehouse import Reader
from contract_guard.errors import error
from contract_guard.sql import literal
from contract_guard.text import quoted

_HARMLESS = ("random", "gen_random_uuid", "clock_timestamp", "nextval")
_REVEALING = re.compile(r"pg_(?!typeof$)|current_setting|.*_to_xml|ts_stat|ts_rewrite")
_CURE = "Use the engine's own functions on values, read them from a table, or send a file of rows."


@dataclass
class PostgresScreen:
    read: Reader

    def check(self, query: str) -> None:
        if re.search(r"\bu&", query, re.IGNORECASE):
            raise error(
                "The statement spells a name or a string in U& escapes.", "Write it plainly."
            )
        tokens = sqlglot.tokenize(query, "postgres")
        # Postgres also calls a function as value.name.
        names = {
            (token if after.token_type is TokenType.L_PAREN else after).text.lower()
            for token, after in pairwise(tokens)
            if after.token_type is TokenType.L_PAREN or token.token_type is TokenType.DOT
        }
        for name, is_foreign in self.read(
            "select lower(proname), provolatile = 'v' "
            "or pronamespace <> 'pg_catalog'::regnamespace "
            f"from pg_proc where lower(proname) in ({', '.join(map(literal, ['', *names]))}) "
            "and prorettype <> 'tsm_handler'::regtype"
        ):
            if (is_foreign and name not in _HARMLESS) or _REVEALING.match(name):
                raise error(f"The function {quoted(name)} could reach beyond the tables.", _CURE)
