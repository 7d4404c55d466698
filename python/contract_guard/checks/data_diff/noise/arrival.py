"""What a query says about the order in which rows reach one of its selects."""

from __future__ import annotations

import re
from dataclasses import dataclass

from contract_guard.checks.data_diff.noise.query import Query
from contract_guard.checks.data_diff.noise.selects import Select
from contract_guard.checks.data_diff.noise.tokens import column_name, every, split, until

_ORDERS = ("order by", "sort by", "cluster by")
_SERIES = ("range", "generate_series", "values")
_UNNESTS = re.compile(
    r"unnest|(pos)?explode\w*|inline|json\w*_(each|elements|tree)\w*|\w+_to_table"
)


@dataclass(frozen=True)
class Arrival:
    """No engine promises to keep a subquery's order, but they do, and writers rely on it."""

    stated: tuple[str, ...]
    """The sorts, lists and series upstream."""
    keys: tuple[tuple[str, str], ...] | None
    """Columns, with directions, that restore the order. None if there is one that none restore."""
    unions: tuple[tuple[str, ...], ...]

    def is_like(self, other: Arrival) -> bool:
        swaps_branches = any(
            a != b and sorted(a) == sorted(b)
            for a, b in zip(self.unions, other.unions, strict=False)
        )
        return self.stated == other.stated and not swaps_branches


def arrival_at(select: Select, query: Query) -> Arrival:
    sorts = [each for each in select.upstream if each.clauses.keys() & _ORDERS]
    stated = [query.spelled(s.clauses[c]) for s in sorts for c in _ORDERS if c in s.clauses]
    unnests = False
    for each in (select, *select.upstream):
        for clause in ("from",) if each is select else ("from", "select"):
            nodes = each.clauses.get(clause, ())
            unnests |= any(_UNNESTS.fullmatch(node.word) for node in every(nodes))
        for source in each.sources:
            nodes = source[0].inside if source and source[0].word == "(" else source
            if nodes and nodes[0].word in _SERIES:
                listed = each.clauses["from"] if nodes is source else nodes
                stated.append(query.spelled(listed if nodes[0].word == "values" else nodes[:2]))
    unions = [each.branches for each in select.upstream if len(each.branches) > 1]
    return Arrival(
        (*stated, *["unnest"] * unnests),
        None if unnests or len(sorts) > 1 else _keys(select, sorts[0]) if sorts else (),
        tuple(tuple(map(query.spelled, branches)) for branches in unions),
    )


def _keys(select: Select, sort: Select) -> tuple[tuple[str, str], ...] | None:
    between = [each for each in select.upstream if sort in each.upstream]
    keys = []
    for term in split(sort.clauses.get("order by", ())):
        value, direction = until(term, ("asc", "desc", "nulls"))
        name = column_name(value)
        # Unqualified, a sort key is the output column of that name.
        later = between if len(value) == 1 else [*between, sort]
        if not name or any(item.alias == name for each in later for item in each.items):
            return None
        keys.append((name, " ".join(node.word for node in direction)))
    return tuple(keys) or None
