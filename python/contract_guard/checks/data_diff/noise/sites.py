"""Finds the places where a query's result is left to chance, and how to settle each."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from contract_guard.checks.data_diff.noise.query import Query
from contract_guard.checks.data_diff.noise.selects import Select
from contract_guard.checks.data_diff.noise.tokens import Node, Nodes, every, levels, split, until
from contract_guard.sql.dialect import Dialect

_BY_ARRIVAL = re.compile(
    r"string_agg|listagg|group_concat|list|array_agg|collect_(list|set)|xmlagg|mode"
    r"|first|last|any_value|arbitrary|arg_?(min|max)(_null|_nulls_last)?|(min|max)_by"
    r"|jsonb?_(object_)?agg|json_group_(array|object)"
)
_RANDOM = re.compile(r"rand(om)?|(?P<uuid>uuid(v[47]|_generate_v4)?|gen_random_uuid)")
MAY_HAVE_NOISE = re.compile(
    rf"\b(?:(?:{_BY_ARRIVAL.pattern}|{_RANDOM.pattern}|distinct\s+on|array)\s*\("
    r"|(?:over|limit|offset|fetch)\b)",
    re.IGNORECASE,
)
_LIST_SORT = re.compile(r"(list|array)_\w*sort|sort_array")
_OPERATORS = ("case", "when", "then", "else", "and", "or", "not", "in", "between")
_BY_POSITION = ("row_number", "ntile", "lag", "lead")
_BY_PEERS = ("rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist")
_PICKS = ("first_value", "last_value", "nth_value")
_LISTS = ("collect_list", "collect_set", "array_agg")
_FRAMES = ("rows", "range", "groups")
_WHOLE_FRAME = "between unbounded preceding and unbounded following"


class Reads(Enum):
    """Which rows a construct works on."""

    INPUT = auto()
    GROUPS = auto()
    """The same as the input, in a select without `group by`."""
    OUTPUT = auto()
    ARGUMENTS = auto()


@dataclass(frozen=True, eq=False)
class Site:
    select: Select
    label: str
    """The column or the clause that it is in."""
    signature: tuple[str, ...]
    reads: Reads
    settle: Callable[[str], None]
    """Edits the query, given sort keys, or a hash if it is random."""
    is_sorted: bool = False
    """Whether it has an order of its own, which leaves only ties to the order of arrival."""
    is_random: bool = False
    can_number_rows: bool = False


def sites_of(query: Query, dialect: Dialect) -> list[Site]:
    """One that is inside another comes before it."""
    sites: list[Site] = []
    for select in query.selects:
        finder = _Finder(query, select, dialect)
        for item in select.items:
            sites += finder.within(item.value, "select", item.name)
        for clause in ("where", "having", "qualify", "order by"):
            for term in split(select.clauses.get(clause, ()), (",", "and", "or")):
                sites += finder.within(term, clause, clause)
        sites += finder.ending()
    fed = {each for site in sites for each in site.select.upstream}
    # A sort that picks no rows matters only to what reads them in order.
    return [s for s in sites if s.label != "sort" or s.select in fed or _is_listed(s.select, query)]


def _is_listed(select: Select, query: Query) -> bool:
    """Whether it is the query of `array(...)`."""
    return any(
        n.word == "array" and n.last + 2 == select.nodes[0].first for n in every(query.text.nodes)
    )


def calls(kinds: tuple[type[exp.Expr], ...], value: str, dialect: Dialect) -> bool:
    """Whether the expression holds such a node, or cannot be read."""
    try:
        return sqlglot.parse_one(f"select {value}", dialect.name).find(*kinds) is not None
    except SqlglotError:
        return True


@dataclass
class _Finder:
    query: Query
    select: Select
    dialect: Dialect

    def within(self, term: Nodes, clause: str, label: str) -> Iterator[Site]:
        for nodes in levels(term):
            for n, node in enumerate(nodes[:-1]):
                if not node.word or nodes[n + 1].word != "(":
                    continue
                call, after = nodes[n : n + 2], _after_modifiers(nodes[n + 2 :])
                if node.word in ("filter", "over"):
                    continue
                if len(after) > 1 and after[0].word == "over":
                    yield from self._window(nodes[n : len(nodes) - len(after)], after[1], label)
                elif _RANDOM.fullmatch(node.word) and not call[1].inside:
                    yield from self._random(call, term, clause, label)
                elif _BY_ARRIVAL.fullmatch(node.word) and call[1].inside:
                    yield from self._aggregate(call, nodes[n + 2 :], label)

    def ending(self) -> Iterator[Site]:
        """`distinct on`, `limit`, or a sort alone."""
        select, text = self.select, self.query.text
        order, on = select.clauses.get("order by", ()), select.distinct_on
        cuts = select.clauses.keys() & ("limit", "offset", "fetch")
        keeps_ties = any(node.word == "ties" for node in select.clauses.get("fetch", ()))
        if not (order or on or cuts) or keeps_ties or (order and order[0].word == "all"):
            return
        last = until(select.nodes, cuts)[0][-1]

        def settle(keys: str) -> None:
            keys = f"{text.edited(on)}, {keys}" if on else keys
            text.append(last, f", {keys}" if order else f" order by {keys}")

        label = "distinct on" if on else "limit" if cuts else "sort"
        signature = (label, self.query.spelled(on), self.query.spelled(order))
        sorts_output = select.branches or select.is_distinct or select.groups_by_all
        reads = Reads.OUTPUT if sorts_output else Reads.GROUPS
        yield Site(select, label, signature, reads, settle, bool(order))

    def _window(self, call: Nodes, window: Node, label: str) -> Iterator[Site]:
        function, text = call[0].word, self.query.text
        parts = self._specification(window)
        nodes = [node for part in parts for node in part]
        before, frame = until(nodes, _FRAMES)
        is_sorted = bool(until(before, ("order by",))[1])
        bounds = " ".join(node.word for node in frame[1:])
        by_rows = bool(frame) and frame[0].word == "rows" and "exclude" not in bounds
        is_whole = bounds == _WHOLE_FRAME or not (frame or is_sorted)
        skips_nulls = any(node.word == "ignore" for node in every(call))
        takes_first = function == "first_value" and not (frame or skips_nulls)
        by_order = function in _PICKS or _BY_ARRIVAL.fullmatch(function)
        # In any other frame, more sort keys would change which rows are peers.
        is_open = (by_order or takes_first) if is_whole else (by_rows or takes_first)
        if function in _BY_PEERS or not (function in _BY_POSITION or is_open):
            return
        widens = is_whole and not frame and function not in _BY_POSITION

        def settle(keys: str) -> None:
            start = " ".join(text.edited([n for n in part if n in before]) for part in parts)
            end = f"rows {_WHOLE_FRAME}" if widens else text.edited(frame)
            text.replace([window], f"({start}{',' if is_sorted else ' order by'} {keys} {end})")

        own_order = until(call[1].inside, ("order by",))[1]
        signature = ("over", function, self.query.spelled(nodes), self.query.spelled(own_order))
        yield Site(self.select, label, signature, Reads.GROUPS, settle, is_sorted)

    def _specification(self, window: Node) -> list[Nodes]:
        """Its own part comes after those of the named windows that it builds on."""
        named = {w[0].name: w[-1].inside for w in split(self.select.clauses.get("window", ()))}
        parts: list[Nodes] = [window.inside if window.word == "(" else [window]]
        while parts[0] and parts[0][0].name in named:
            parts[:1] = named.pop(parts[0][0].name), parts[0][1:]
        return parts

    def _aggregate(self, call: Nodes, after: Nodes, label: str) -> Iterator[Site]:
        function, inside = call[0].word, call[1].inside
        text, dialect = self.query.text, self.dialect
        follows = after[0].word if after else ""
        listed, nulls = until(inside, ("ignore", "respect"))
        listed, order = until(listed, ("order by",))
        is_distinct = inside[0].word == "distinct"
        arguments = split(listed[is_distinct:])
        form = f"ordered_{function}"
        is_plain = not (nulls or order or follows in ("filter", "ignore", "respect"))
        is_set = is_distinct or function == "collect_set"
        if follows == "within" or (is_set and order):
            return
        if dialect.has(form) and is_plain and not is_set:
            if len(arguments) != 1 + ("{2}" in dialect.functions[form]):
                return

            def settle(keys: str) -> None:
                text.replace(call, dialect.call_text(form, keys, *map(text.edited, arguments)))

        elif dialect.has("aggregate_order") and not dialect.has(form):

            def settle(keys: str) -> None:
                keys = f"{text.edited(arguments[0])} desc" if is_set else keys
                clause = f", {keys}" if order else f" {dialect.call_text('aggregate_order', keys)}"
                text.append((order or listed)[-1], clause)

        elif dialect.has("descending") and is_plain and is_set and function in _LISTS:

            def settle(keys: str) -> None:
                text.replace(call, dialect.call_text("descending", text.edited(call)))

        else:
            return
        # Distinct values can only be put in their own order, which could make up for a lost sort.
        sorts = [n.word for n in every(text.nodes) if is_set and _LIST_SORT.fullmatch(n.word)]
        signature = (function, "distinct" * is_set, self.query.spelled(order), *sorts)
        reads = Reads.ARGUMENTS if is_set else Reads.INPUT
        yield Site(self.select, label, signature, reads, settle, bool(order))

    def _random(self, call: Nodes, term: Nodes, clause: str, label: str) -> Iterator[Site]:
        text, dialect, select = self.query.text, self.dialect, self.select
        # In a lambda it is drawn anew for each item.
        if calls((exp.Lambda, exp.Comprehension), text.written(term), dialect):
            return
        around = [
            nodes[n - 1 : n + 1]
            for nodes in levels(term)
            for n, node in enumerate(nodes)
            if n and nodes[n - 1].name and node.first < call[0].first < node.last
        ]
        is_aggregated = any(
            calls((exp.AggFunc,), text.written(each), dialect)
            for each in around
            if each[0].word not in (*_OPERATORS, "over")
        )
        is_in_window = any(each[0].word == "over" for each in around)
        can_number_rows = clause == "select" and not (is_aggregated or is_in_window)
        form = "uuid_from" if "uuid" in call[0].word else "fraction_from"
        signature: tuple[str, ...] = (call[0].word,)
        if not can_number_rows:
            # Equal rows draw equal numbers here, which may be too few to show an edit of the
            # odds, or of what is drawn for.
            feeding = (select, *select.upstream)
            joins = sum(len(s.sources[1:]) + ("group by" in s.clauses) for s in feeding)
            signature += (self.query.spelled(term), str(joins))
        yield Site(
            select,
            label,
            signature,
            Reads.INPUT if is_aggregated or clause == "where" else Reads.GROUPS,
            lambda hashed: text.replace(call, dialect.call_text(form, hashed)),
            is_random=True,
            can_number_rows=can_number_rows,
        )


def _after_modifiers(nodes: Nodes) -> Nodes:
    while nodes and nodes[0].word in ("filter", "ignore", "respect"):
        nodes = nodes[2:]
    return nodes
