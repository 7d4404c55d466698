"""Digests that remember whether anything in them can differ from one evaluation to the next."""

from __future__ import annotations

from contract_guard.core.digests import digest

VOLATILE = "volatile:"
_STORED = ":stored"


class NoRuleError(Exception):
    """No rewrite is known to be safe here, so the query around it counts as it is written."""


def term(*parts: str) -> str:
    return (VOLATILE if any(map(is_volatile, parts)) else "") + digest(parts)


def is_volatile(part: str) -> bool:
    return part.startswith(VOLATILE)


def stored(value: str) -> str:
    """A value as a table holds it. Storing can settle a literal's type or drop a collation."""
    return value if value.endswith(_STORED) else value + _STORED
