"""The environment variables that name the writer and make the guard compulsory."""

from __future__ import annotations

import getpass
import os

REQUIRED = "CONTRACT_GUARD_REQUIRED"


def actor() -> str:
    if name := os.environ.get("CONTRACT_GUARD_ACTOR"):
        return name.encode(errors="replace").decode()
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


def is_required() -> bool:
    return _requirement() not in ("", "0", "false", "no")


def pinned_ledger() -> str | None:
    """The id of the only ledger that the pipeline accepts."""
    return _requirement() if is_required() and _requirement() not in ("1", "true", "yes") else None


def _requirement() -> str:
    return os.environ.get(REQUIRED, "").strip().lower()
