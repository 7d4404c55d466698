"""Files that a command writes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from contract_guard.core.errors import error

FILE = click.Path(dir_okay=False, resolve_path=True, path_type=Path)


@contextmanager
def replacing(path: Path) -> Iterator[IO[str]]:
    """An earlier file stays unless all goes well. A bad path shows before the work begins."""
    if not path.parent.is_dir():
        raise error(f"There is no folder {path.parent}.", "Create it, or name another file.")
    is_device = path.exists() and not path.is_file()
    draft = path if is_device else path.with_name(f".{path.name}.draft")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        if not is_device:
            draft.replace(path)
    finally:
        if not is_device:
            draft.unlink(missing_ok=True)
