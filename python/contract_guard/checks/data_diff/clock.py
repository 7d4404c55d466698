"""Stops the clock in a query, so that two runs of it can be compared."""

from __future__ import annotations

import re
from datetime import datetime
from itertools import pairwise

import sqlglot
from sqlglot import TokenType
from sqlglot.errors import TokenError

from contract_guard.sql.dialect import Dialect

_CALL = r"\s*\(\s*\)"
_PRECISION = r"\b(?:\s*\(\s*\d?\s*\))?"
_READINGS = {
    "TIMESTAMPTZ": rf"(?:now|(?:get_current|transaction|statement|clock)_timestamp){_CALL}"
    rf"|current_timestamp{_PRECISION}",
    "TIMESTAMP": rf"current_localtimestamp{_CALL}|localtimestamp{_PRECISION}",
    "DATE": rf"(?:today|curdate){_CALL}|current_date\b(?:{_CALL})?",
    "TIMETZ": rf"get_current_time{_CALL}|current_time{_PRECISION}",
    "TIME": rf"current_localtime{_CALL}|localtime{_PRECISION}",
}
"""The ways to read the clock, by the type that they give."""
_CLOCK = re.compile("|".join(f"(?P<{k}>{ways})" for k, ways in _READINGS.items()), re.IGNORECASE)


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
            query = query[: call.start()] + _reading(moment, call, dialect) + query[call.end() :]
    return query


def _reading(moment: datetime, call: re.Match[str], dialect: Dialect) -> str:
    kind = str(call.lastgroup)
    if kind in ("TIME", "TIMETZ") and dialect.types.get("TIME", kind) is None:
        return call[0]
    value = dialect.cast_text(dialect.literal(moment.isoformat()), "TIMESTAMPTZ")
    if kind == "TIME":
        value = f"cast({value} as timestamp)"
    if digits := re.search(r"\d", call[0]):
        return f"cast({value} as {kind}({digits[0]}))"
    return value if kind == "TIMESTAMPTZ" else f"cast({value} as {kind})"
