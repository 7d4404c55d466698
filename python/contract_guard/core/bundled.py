"""Where the dbt package's own files are."""

from __future__ import annotations

from pathlib import Path


def package_root() -> Path:
    """Inside the installed wheel, or the checkout for an editable install."""
    here = Path(__file__).resolve().parents[1]
    return here / "_files" if (here / "_files").is_dir() else here.parents[1]
