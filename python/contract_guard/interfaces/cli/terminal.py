"""The one source of styled output."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def console(*, stderr: bool = False, width: int | None = None) -> Console:
    from rich.console import Console

    # Left to itself, rich still writes bold and dim under NO_COLOR.
    is_plain = bool(os.environ.get("NO_COLOR"))
    return Console(stderr=stderr, width=width, color_system=None if is_plain else "auto")
