"""The one HTML page, which carries its data, and the script and styles that draw it."""

from __future__ import annotations

import json
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

from contract_guard.interfaces.report import page as report
from contract_guard.interfaces.web.evidence import no_evidence

_SCRIPTS = ("passkey", "words", "access", "inbox", "verdict", "proposal", "main")


def as_page(view: str, document: dict[str, Any]) -> str:
    data = json.dumps(no_evidence() | document | {"view": view}, separators=(",", ":"))
    # Only "<" can end a script element or open a comment in it.
    return Template(_static("page.html")).substitute(data=data.replace("<", "\\u003c"))


@cache
def script() -> str:
    """In a block, so that its names cannot clash with the report's."""
    own = (_static(f"{name}.js") for name in _SCRIPTS)
    return "\n".join([report.views(), "{", *own, "}"])


@cache
def style() -> str:
    return report.style() + _static("review.css")


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")
