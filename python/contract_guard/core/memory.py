"""Keeps Python's collector from walking dbt's whole manifest while the guard loads."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Only for work that leaves few cycles behind, unlike the parsing of models' SQL."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
