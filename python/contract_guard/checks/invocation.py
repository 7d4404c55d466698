"""What one command asks of the guard."""

from __future__ import annotations

import getpass
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from contract_guard.manifest.code import Settings

REQUIRED = "CONTRACT_GUARD_REQUIRED"


@dataclass(frozen=True, kw_only=True)
class Invocation:
    id: str
    project_dir: Path
    target_name: str
    selected: frozenset[str]
    settings: Settings
    is_check: bool = False
    """Decide as a build would, and land nothing."""
    is_read_only: bool = False
    selects_everything: bool = False
    full_refresh: bool = False
    partial: str | None = None
    """`--empty`, `--sample` or `dbt clone`: what makes this run's rows stand-ins."""
    deferred: Mapping[str, str] = field(default_factory=dict)
    """Where `--defer` finds the assets that this target lacks."""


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
