"""A progress bar for long work. It goes to stderr, and only if that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from contract_guard.interfaces.cli.terminal import console

_T = TypeVar("_T")


def tracked(items: Sequence[_T], doing: str) -> Iterable[_T]:
    if not sys.stderr.isatty():
        return items
    from rich.progress import track

    return track(items, doing, console=console(stderr=True), transient=True)


@contextmanager
def working(doing: str) -> Iterator[None]:
    """For work of unknown length."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn(doing), TimeElapsedColumn()
    with Progress(
        *columns, console=console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        bar.add_task(doing, total=None)
        yield
