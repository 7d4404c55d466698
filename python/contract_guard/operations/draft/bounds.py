"""Suggests bounds that an asset's usual builds would have kept to. None of them blocks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from contract_guard.checks.profiles.learning.history import HUGE, is_rerun
from contract_guard.checks.profiles.learning.tolerance import BUILDS_NEEDED
from contract_guard.core.profiles import ColumnProfile, Profile
from contract_guard.core.text import counted
from contract_guard.core.types import NUMERIC
from contract_guard.operations.draft import margins
from contract_guard.operations.draft.document import Entry
from contract_guard.operations.draft.history import History
from contract_guard.operations.draft.sketch import Column, ColumnPath, Sketch
from contract_guard.operations.draft.usual_builds import usual_builds
from contract_guard.rules.changes import NULL_SHARE, ROW_COUNT, SUM
from contract_guard.rules.model import Contract, Rule, folded
from contract_guard.rules.queries import Query
from contract_guard.warehouse.engine import Reader

_KEY = re.compile(r"(^|_)(id|key|sk|pk|fk)$", re.I)
_LEAST_PERCENT, _LEAST_POINTS = 10, 5


@dataclass
class Bounds:
    rules: dict[ColumnPath, list[Entry]] = field(default_factory=dict)
    """Entries for `quality`. The empty path is the table."""
    builds: int = 0
    why_none: str | None = None

    @property
    def count(self) -> int:
        return sum(map(len, self.rules.values()))


def from_history(
    history: History,
    read: Reader,
    sketch: Sketch,
    contract: Contract,
    may_show: Callable[[Column], bool],
) -> Bounds:
    """Only for the figures on which the contract has no such rule yet."""
    builds = usual_builds(history.context, read, sketch.asset) if history.context else []
    if len(builds) < BUILDS_NEEDED:
        why = f"it has {counted(len(builds), 'build')} to learn from, and needs {BUILDS_NEEDED}"
    elif history.is_edited(sketch.asset):
        why = "its code has changed since its last build"
    else:
        suggester = _Suggester(builds, contract)
        rules: dict[ColumnPath, list[Entry]] = {(): list(suggester.of_table())}
        rules |= {c.path: list(suggester.of_column(c, may_show(c))) for c in sketch.columns}
        return Bounds({path: own for path, own in rules.items() if own}, len(builds))
    return Bounds(builds=len(builds), why_none=f"No bounds are suggested from history, as {why}.")


class _Suggester:
    def __init__(self, builds: Sequence[Profile], contract: Contract) -> None:
        self._builds, self._contract = builds, contract
        self._counts = [build.row_count for build in builds]
        self._two_rows = 200 / max(min(self._counts), 1) if len({*self._counts}) > 1 else 0
        """Two rows, in percent. In a small table whose rows come and go, that much is usual."""
        different = [builds[0], *(b for a, b in pairwise(builds) if not is_rerun(b, a))]
        counts = [build.row_count for build in different]
        self._is_whole = not builds[-1].is_batch
        # Reruns cannot show that a table stays as it is, and a batch says nothing of older rows.
        self._is_steady = (
            self._is_whole
            and len(different) >= BUILDS_NEEDED
            and not (margins.may_grow(counts) or margins.may_shrink(counts))
        )

    def of_table(self) -> Iterator[Entry]:
        counts, ids = self._counts, {rule.id for rule in self._contract.rules}
        had = f"{self._the_last(counts)} had {_span(counts)} rows"
        if ROW_COUNT in ids or (self._is_steady and "rowCount" in ids):
            return
        if self._is_steady:
            low, high = margins.widened(min(counts), max(counts), max(max(counts) / 5, 5))
            between = [max(int(low), min(*counts, 1)), int(high)]
            yield _suggestion({"metric": "rowCount", "mustBeBetween": between}, had)
        elif (largest := margins.largest_change(counts)) is not None:
            yield self._relative(ROW_COUNT, largest, had)

    def of_column(self, column: Column, may_show: bool) -> Iterator[Entry]:
        name, path = column.path[0].lower(), folded(column.path)
        seen = [b.columns[name] for b in self._builds if b.row_count and name in b.columns]
        is_declared = any(folded(own.path) == path for own in self._contract.fields)
        if len(seen) < BUILDS_NEEDED or not is_declared:
            return
        rules = [rule for rule in self._contract.rules if path in map(folded, rule.paths)]
        ids = {rule.id for rule in rules}
        if not ids & {NULL_SHARE, "required", "primaryKey", "nullValues"}:
            yield from self._null_share(seen)
        is_key = _KEY.search(name) or ids & {"primaryKey", "relationship"}
        is_number = column.kind and column.kind.family in NUMERIC
        if is_number and may_show and not is_key and not self._contract.is_classified(column.path):
            # A column of nothing but nulls has no sum, and the rule takes that as 0.
            sums = [each.sum or 0 for each in seen]
            if SUM not in ids and (largest := margins.largest_change(sums)) is not None:
                yield self._relative(
                    SUM, largest, f"{self._the_last(sums)} summed to {_span(sums)}"
                )
            yield from self._range(seen, rules)

    def _relative(self, rule_id: str, largest: float, had: str) -> Entry:
        most = margins.limit_for(largest, max(_LEAST_PERCENT, self._two_rows))
        return _change(rule_id, most, f"{had}, and changed by up to {_shown(round(largest, 1))}%")

    def _null_share(self, seen: Sequence[ColumnProfile]) -> Iterator[Entry]:
        shares = [100 * each.null_share for each in seen if each.null_share is not None]
        if len(shares) >= BUILDS_NEEDED:
            largest = max(abs(now - before) for before, now in pairwise(shares))
            most = margins.limit_for(largest, max(_LEAST_POINTS, self._two_rows))
            if most < 100:
                yield _change(
                    NULL_SHARE, most, f"{self._the_last(shares)} had {_span(shares)}% nulls"
                )

    def _range(self, seen: Sequence[ColumnProfile], rules: Sequence[Rule]) -> Iterator[Entry]:
        lows = [each.min for each in seen if each.min is not None]
        highs = [each.max for each in seen if each.max is not None]
        is_known = self._is_whole and len(lows) == len(highs) == len(seen)
        if not (is_known and -HUGE < min(lows) < max(highs) < HUGE):
            return
        least, most = min(lows), max(highs)
        low, high = margins.widened(least, most, max(abs(least), abs(most)) / 10)
        breaks = []
        is_floor_firm = low == 0 or (self._is_steady and not margins.may_shrink(lows))
        if is_floor_firm and not _is_bounded(rules, "minimum", "<"):
            breaks.append(f"{{property}} < {low:f}")
        if self._is_steady and not (margins.may_grow(highs) or _is_bounded(rules, "maximum", ">")):
            breaks.append(f"{{property}} > {high:f}")
        if breaks:
            query = f"select count(*) from {{object}} where {' or '.join(breaks)}"
            had = f"{self._the_last(seen)} had values of {_span([least, most])}"
            yield _suggestion({"type": "sql", "query": query, "mustBe": 0}, had)

    def _the_last(self, figures: Sequence[object]) -> str:
        return f"{len(figures):,} {'builds' if self._is_whole else 'batches'}"


def _is_bounded(rules: Sequence[Rule], keyword: str, sign: str) -> bool:
    return any(
        re.search(rf" {sign}=? *-?\d", rule.sql)
        if isinstance(rule, Query)
        else rule.id.lower().endswith(keyword)
        for rule in rules
    )


def _change(rule_id: str, most: int, had: str) -> Entry:
    rule = {"type": "custom", "engine": "contract_guard", "implementation": {rule_id: most}}
    return _suggestion(rule, had)


def _suggestion(rule: Entry, had: str) -> Entry:
    remark = f"Suggested as {had}. Delete `severity` to accept it."
    return rule | {"severity": "warning", "description": remark}


def _span(figures: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys((_shown(min(figures)), _shown(max(figures)))))


def _shown(figure: float) -> str:
    return f"{figure:,.0f}" if abs(figure) >= 1000 else f"{figure:.4g}"
