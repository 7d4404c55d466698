"""Puts the data, the script and the styles into one page that may load nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from datetime import UTC, datetime
from importlib.resources import files
from string import Template

from contract_guard.core.version import VERSION
from contract_guard.interfaces.report.coverage import Coverage
from contract_guard.interfaces.report.history import History
from contract_guard.interfaces.report.packing import packed

_SCRIPTS = (
    *("dom", "data", "chart", "overview", "radius", "affected", "drift"),
    *("sequel", "findings", "decision", "coverage"),
)


def as_page(history: History, coverage: Coverage) -> str:
    document = {
        "version": VERSION,
        "written_at": f"{datetime.now(UTC):%Y-%m-%d %H:%M}",
        "place": history.place,
        "ledger_id": history.identity["ledger_id"],
        "target": history.identity["target_name"],
        "total": history.total,
        "limit": history.limit,
        "assets": coverage.assets,
        "awaited": coverage.awaited,
        "problems": coverage.problems,
        **packed(history),
    }
    script = "\n".join([views(), _static("main.js")])
    return Template(_static("page.html")).substitute(
        script=script,
        script_hash=_hash(script),
        style=style(),
        style_hash=_hash(style()),
        # Only "<" can end a script element or open a comment in it.
        data=json.dumps(document, separators=(",", ":")).replace("<", "\\u003c"),
    )


def views() -> str:
    """The script that draws decisions, which the review pages use too."""
    return "\n".join(['"use strict";', *(_static(f"{name}.js") for name in _SCRIPTS)])


def style() -> str:
    return _static("report.css")


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
