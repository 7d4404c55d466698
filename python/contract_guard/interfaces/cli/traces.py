"""Lays traces out for a terminal."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from contract_guard.core.text import printable
from contract_guard.interfaces.cli.terminal import console
from contract_guard.ledger.tables import Record

_COLOURS = {"allowed": "green", "modified": "cyan", "escalated": "yellow"}
_PIPED_WIDTH = 10_000


def _origin(trace: Record) -> str:
    """Such as `3f2a9c1e+ #12 Ana`: the commit, with edits, its pull request, and the author."""
    commit = (trace.get("git_commit") or "")[:8] + "+" * bool(trace.get("git_dirty"))
    number = trace.get("pull_request") and f"#{trace['pull_request']}"
    return " ".join(
        filter(None, [commit, number, (trace.get("git_author") or "").partition(" <")[0]])
    )


def as_table(traces: Sequence[Record], limit: int) -> str:
    if not traces:
        return "No trace matches."
    is_terminal = sys.stdout.isatty()
    table = Table(box=None, pad_edge=False)
    for heading in ("trace", "decided (UTC)", "actor", "asset", "outcome"):
        table.add_column(heading, no_wrap=True)
    origins = list(map(_origin, traces))
    if any(origins):
        table.add_column("code")
    table.add_column("reason")
    for trace, origin in zip(traces, origins, strict=True):
        # An edited ledger can have a null anywhere.
        cells = {name: printable(str(value)) for name, value in trace.items()}
        table.add_row(
            # A whole id would crowd out the reason, and `explain` takes the start of one.
            Text(cells["trace_id"][: 8 if is_terminal else None]),
            cells["decided_at"][:19],
            Text(cells["actor"]),
            Text(cells["asset"]),
            Text(cells["outcome"], _COLOURS.get(trace["outcome"], "red")),
            *[Text(printable(origin))] * any(origins),
            Text(cells["reason"]),
        )
    screen = console(width=shutil.get_terminal_size().columns if is_terminal else _PIPED_WIDTH)
    with screen.capture() as captured:
        screen.print(table)
    lines = [line.rstrip() for line in captured.get().splitlines()]
    lines += [f"These are the newest {limit}; --limit shows more."] * (len(traces) == limit)
    return "\n".join(lines)
