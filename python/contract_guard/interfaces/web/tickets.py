"""Random tokens that the server remembers for a while: sessions and challenges."""

from __future__ import annotations

import secrets
import threading
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

_T = TypeVar("_T")


class Tickets(Generic[_T]):
    """When it is full, the oldest gives way."""

    def __init__(self, lifetime: timedelta, most: int) -> None:
        self.lifetime, self._most = lifetime, most
        self._issued: dict[str, tuple[datetime, _T]] = {}
        self._lock = threading.Lock()

    def issue(self, value: _T) -> str:
        token = secrets.token_urlsafe(32)
        with self._lock:
            if len(self._issued) >= self._most:
                del self._issued[next(iter(self._issued))]
            self._issued[token] = (datetime.now(UTC) + self.lifetime, value)
        return token

    def get(self, token: str) -> _T | None:
        return _if_valid(self._issued.get(token))

    def take(self, token: str) -> _T | None:
        """Only the first caller gets it."""
        with self._lock:
            return _if_valid(self._issued.pop(token, None))


def _if_valid(ticket: tuple[datetime, _T] | None) -> _T | None:
    return ticket[1] if ticket and datetime.now(UTC) < ticket[0] else None
