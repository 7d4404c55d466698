"""Refuses a Postgres query that calls anything but the server's or an extension's functions."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise

import sqlglot
from sqlglot import TokenType

from contract_guard.core.errors import error
from contract_guard.core.text import quoted
from contract_guard.warehouse.engine import Reader
from contract_guard.warehouse.postgres.dialect import POSTGRES

_HARMLESS = ("random", "gen_random_uuid", "clock_timestamp", "nextval", "uuid_generate_v4")
# Anyone who installs an extension can add a function to it, so a superuser must own the function.
_FUNCTIONS = """
select lower(proname), provolatile, pronamespace = 'pg_catalog'::regnamespace,
  (select rolsuper from pg_roles where oid = proowner) and exists (
    select 1 from pg_depend where (classid, objid, deptype) = (p.tableoid, p.oid, 'e')
  )
from pg_proc as p where lower(proname) in ({}) and prorettype <> 'tsm_handler'::regtype"""
_REVEALING = re.compile(r"pg_(?!typeof$)|current_setting|.*_to_xml|ts_stat|ts_rewrite")
_HINT = "Use the engine's own functions on values, read them from a table, or send a file of rows."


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
        for name, volatility, is_built_in, is_of_extension in self.read(
            _FUNCTIONS.format(", ".join(map(POSTGRES.literal, ["", *names])))
        ):
            is_harmless = volatility in (("i", "s") if is_built_in else ("i",)) or name in _HARMLESS
            if not (is_harmless and (is_built_in or is_of_extension)) or _REVEALING.match(name):
                raise error(f"The function {quoted(name)} could reach beyond the tables.", _HINT)
