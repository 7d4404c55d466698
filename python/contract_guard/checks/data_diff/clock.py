"""Stops the clock in a query, so that two runs of it can be compared."""

from __future__ import annotations

import re
from datetime import datetime
from itertools import pairwise

import sqlglot
from sqlglot import TokenType
from sqlglot.errors import TokenError

from contract_guard.sql.dialect import Dialect

_CLOCK = re.compile(
    r"(?:(?:now|get_current_timestamp|transaction_timestamp)\s*\(\s*\)"
    r"|current_timestamp\b(?:\s*\(\s*\))?)"
    r"|(?P<local>current_localtimestamp\s*\(\s*\)|localtimestamp\b)",
    re.IGNORECASE,
)


def stopped_at(moment: datetime, query: str, dialect: Dialect) -> str:
    try:
        tokens = sqlglot.tokenize(query, dialect.name) if _CLOCK.search(query) else []
    except TokenError:
        return query
    for earlier, token in reversed(list(pairwise(tokens))):
        is_name = earlier.token_type in (TokenType.DOT, TokenType.ALIAS)
        if (
            not is_name
            and query[token.end] not in "'\""
            and (call := _CLOCK.match(query, token.start))
        ):
            value = dialect.cast_text(dialect.literal(moment.isoformat()), "TIMESTAMPTZ")
            value = f"cast({value} as timestamp)" if call["local"] else value
            query = query[: call.start()] + value + query[call.end() :]
    return query
