"""Small pieces of wording shared by findings and messages."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import timedelta

MASK = "***"
"""Stands for a classified value."""


def printable(text: str) -> str:
    """Spells out control characters, so that data cannot drive a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(value: str | None) -> str:
    return "null" if value is None else f"'{printable(value)}'"


def as_value(value: str | None) -> str:
    """As `quoted`, but a number stands bare."""
    return value if value and re.fullmatch(r"-?\d+(\.\d+)?", value) else quoted(value)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[str], most: int = 50, separator: str = ", ") -> str:
    names = list(items)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + rest


def spell(duration: timedelta) -> str:
    if 0 < duration.total_seconds() < 10 and duration.microseconds:
        return f"{duration.total_seconds():.2g} seconds"
    seconds = max(0, round(duration.total_seconds()))
    parts = []
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)):
        amount, seconds = divmod(seconds, size)
        if amount:
            parts.append(counted(amount, unit))
    return " ".join(parts[:2]) or "0 seconds"
