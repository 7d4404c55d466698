"""Held rows for a terminal or a spreadsheet."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence

from contract_guard.core.errors import error
from contract_guard.core.text import counted, listed, printable, quoted
from contract_guard.ledger.tables import Record

_FACTS = ("held_id", "trace_id", "asset", "held_at", "rules", "operation")


def as_text(rows: Sequence[Record], total: int) -> str:
    lines = []
    for held in rows:
        values = (f"{name}={quoted(value and value[:120])}" for name, value in held["row"].items())
        lines += [
            f"{held['held_id'][:8]}  {held['operation']} on {held['asset']}, "
            f"held by {held['rules']} in trace {held['trace_id'][:8]}",
            f"  {listed(values)}",
        ]
    more = f" These are the newest {len(rows):,}; --limit shows more." * (total > len(rows))
    return "\n".join(map(printable, [*lines, f"{counted(total, 'row')} held.{more}"]))


def as_csv(rows: Sequence[Record], total: int) -> str:
    if total > len(rows):
        raise error(
            f"{counted(total, 'row')} are held, more than --limit.", "Raise it, or name an --asset."
        )
    columns = list(dict.fromkeys(name for held in rows for name in held["row"]))
    table = [
        [*_FACTS, *columns],
        *([*map(held.get, _FACTS), *map(held["row"].get, columns)] for held in rows),
    ]
    out = io.StringIO()
    csv.writer(out).writerows([_cell(value) for value in row] for row in table)
    return out.getvalue().removesuffix("\r\n")


def _cell(value: str | None) -> str | None:
    """A spreadsheet would run what starts like a formula."""
    is_formula = value and re.match(r"\s*[=+@-]|[\t\r]", value)
    return (
        f"'{value}"
        if is_formula and not re.fullmatch(r"-[\d.]+(e[+-]?\d+)?", value or "")
        else value
    )
