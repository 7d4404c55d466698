"""Rows that a query can read, with their columns."""

from __future__ import annotations

from dataclasses import dataclass, field

from contract_guard.core.types import Shape


@dataclass(frozen=True)
class Rows:
    sql: str
    """A relation, or a query in parentheses."""
    shape: Shape
    upsert: Upsert | None = field(default=None, compare=False)
    """What these rows are made of, if they are the result of one."""


@dataclass(frozen=True)
class Upsert:
    """A batch, and the stored rows that share no key with it."""

    stored: Rows
    batch: Rows
    key: tuple[str, ...]
