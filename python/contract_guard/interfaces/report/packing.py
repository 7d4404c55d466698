"""Stores each value, row and list of rows once. `static/data.js` unpacks them.

Nightly builds repeat their findings and consumers almost word for word, so this keeps the file
small while leaving it plain text.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any, Generic, TypeVar

from contract_guard.interfaces.report.history import KINDS, TRACE_COLUMNS, History
from contract_guard.interfaces.report.series import Point, series_of
from contract_guard.interfaces.summary.figures import team_of

LONGEST_TEXT = 100_000
_T = TypeVar("_T", bound=Hashable)


class _Pool(Generic[_T]):
    def __init__(self) -> None:
        self.places: dict[_T, int] = {}

    def place(self, item: _T) -> int:
        return self.places.setdefault(item, len(self.places))


def packed(history: History) -> dict[str, Any]:
    """A decision is its columns' places in `values`, then a number for each kind of evidence.

    That number is a place in the kind's `lists`, or if negative the count of rows left out.
    """
    # With the type, since True == 1.
    values = _Pool[tuple[type, object]]()

    def cells(row: Iterable[object]) -> list[int]:
        return [values.place((type(value), value)) for value in row]

    decisions = [cells(map(decision.get, TRACE_COLUMNS)) for decision in history.decisions]
    evidence = {}
    for name, found in history.evidence.items():
        rows, lists = _Pool[tuple[object, ...]](), _Pool[tuple[int, ...]]()
        for decision, own in zip(history.decisions, decisions, strict=True):
            trace_id = decision.get("trace_id", "")
            if left_out := found.left_out.get(trace_id):
                own.append(-left_out)
            else:
                own.append(lists.place(tuple(map(rows.place, found.rows.get(trace_id, ())))))
        evidence[name] = {
            "columns": KINDS[name].columns,
            "rows": list(map(cells, rows.places)),
            "lists": list(lists.places),
        }
    series = [
        vars(each) | {"points": list(map(cells, each.points))}
        for each in series_of(history.figures)
    ]
    cut_off = None
    if not history.has_all_figures:
        oldest = history.figures[-1]["measured_at"]
        cut_off = {"rows": len(history.figures), "at": f"{oldest:%Y-%m-%d %H:%M:%S.%f}"}
    return {
        "team_of": [[owner, team_of(owner)] for owner in sorted(_owners(history))],
        "series": series,
        "point_columns": Point._fields,
        "figures_since": cut_off,
        "columns": TRACE_COLUMNS,
        "decisions": decisions,
        "evidence": evidence,
        "values": [_bounded(value) for _, value in values.places],
    }


def _owners(history: History) -> set[str]:
    place = KINDS["impacts"].columns.index("owner")
    impacts = history.evidence["impacts"].rows.values()
    owners = {row[place] for rows in impacts for row in rows}
    owners |= {decision.get("owner") for decision in history.decisions}
    return set(filter(None, owners))


def _bounded(value: object) -> object:
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        rest = len(value) - LONGEST_TEXT
        return f"{value[:LONGEST_TEXT]}\n[{rest:,} more characters are in the ledger]"
    return None if isinstance(value, float) and not math.isfinite(value) else value
