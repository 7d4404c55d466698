"""The selects of a query: their clauses, and which of them feed which."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from contract_guard.checks.data_diff.noise.tokens import (
    SET_OPERATORS,
    Node,
    Nodes,
    Text,
    column_name,
    every,
    levels,
    split,
    until,
)

_ENDINGS = ("order by", "limit", "offset", "fetch")
_CLAUSES = ("select", "from", "where", "group by", "having", "window", "qualify", *_ENDINGS)
_CLAUSES_OF_SOME_ENGINES = ("sort by", "cluster by", "distribute by")
_JOIN_KINDS = {"left", "right", "full", "inner", "outer", "cross", "natural", "semi", "anti"}
_JOIN_KINDS |= {"asof", "positional"}
_BEFORE_AN_OPERAND = {"and", "or", "not", "is", "like", "ilike", "over", "from", "collate"}


@dataclass(frozen=True)
class Item:
    """One of the select list."""

    value: Nodes
    alias: str = ""

    @property
    def name(self) -> str:
        return self.alias or column_name(self.value)


@dataclass(eq=False)
class Select:
    nodes: Nodes
    clauses: Mapping[str, Nodes]
    """Without their keywords. All that a set operation combines is its `from`."""
    withs: tuple[str, ...]
    """The `with` clauses that it can read, outermost first."""
    cte: str
    branches: list[Nodes] = field(default_factory=list)
    """Empty unless it is a set operation, or anything else but a plain select."""
    inputs: list[Select] = field(default_factory=list)

    @cached_property
    def upstream(self) -> list[Select]:
        found = dict.fromkeys(waiting := [*self.inputs])
        while waiting:
            more = [each for each in waiting.pop().inputs if each not in found]
            found |= dict.fromkeys(more)
            waiting += more
        return [*found]

    @property
    def distinct_on(self) -> Nodes:
        listed = self.clauses.get("select", ())
        return listed[2].inside if [n.word for n in listed[:2]] == ["distinct", "on"] else ()

    @property
    def is_distinct(self) -> bool:
        listed = self.clauses.get("select")
        return bool(listed and listed[0].word == "distinct" and not self.distinct_on)

    @property
    def groups_by_all(self) -> bool:
        return [node.word for node in self.clauses.get("group by", ())] == ["all"]

    @cached_property
    def items(self) -> list[Item]:
        listed = self.clauses.get("select", ())
        return [
            _item(part) for part in split(listed[3 if self.distinct_on else self.is_distinct :])
        ]

    @cached_property
    def sources(self) -> list[Nodes]:
        """Each table that it joins, without the join's kind and condition."""
        found: list[Nodes] = []
        for part in split(self.clauses.get("from", ()), (",", "join")):
            source, _ = until(part, ("on", "using", "tablesample"))
            while source and source[-1].word in _JOIN_KINDS:
                source.pop()
            found.append(source)
        return found

    def standalone(self, query: str) -> str:
        """The query with the CTEs that this select can read."""
        for clause in reversed(self.withs):
            query = f"{clause} select * from ({query}) as guard_scope"
        return query


def _item(nodes: Nodes) -> Item:
    if len(nodes) > 2 and nodes[-2].word == "as":
        return Item(nodes[:-2], nodes[-1].name)
    if len(nodes) > 1 and nodes[-1].name and nodes[-1].word not in ("end", "null"):
        before = nodes[-2]
        ends_a_value = before.name or before.word in ("(", "[", "{", "") or before.word[0].isdigit()
        if ends_a_value and before.word not in _BEFORE_AN_OPERAND:
            return Item(nodes[:-1], nodes[-1].name)
    return Item(nodes)


def selects_of(text: Text) -> list[Select]:
    """A select comes after those inside it."""
    found: list[Select] = []

    def read(nodes: Nodes, withs: tuple[str, ...], ctes: Mapping[str, Select], cte: str) -> Select:
        if nodes[0].word == "with":
            is_recursive = nodes[1].word == "recursive"
            bodies = _cte_bodies(nodes)
            whole = (*withs, text.written(nodes[: bodies[-1][1] + 1]))
            visible = withs
            for name, n in bodies:
                body = read(nodes[n].inside, whole if is_recursive else visible, ctes, name)
                ctes, visible = {**ctes, name: body}, (*withs, text.written(nodes[: n + 1]))
            nodes, withs = nodes[bodies[-1][1] + 1 :], whole
        select = _select(nodes, withs, cte)
        if len(select.branches) > 1:
            select.inputs = [read(branch, withs, ctes, cte) for branch in select.branches]
        for clause, part in select.clauses.items():
            if clause == "from" and len(select.branches) > 1:
                continue
            inner = [node for level in levels(part) for node in level]
            queries = [read(node.inside, withs, ctes, cte) for node in inner if node.is_query]
            if clause == "from":
                select.inputs = queries + [ctes[n.name] for n in every(part) if n.name in ctes]
        found.append(select)
        return select

    read(text.nodes, (), {}, "")
    return found


def _cte_bodies(nodes: Nodes) -> list[tuple[str, int]]:
    bodies: list[tuple[str, int]] = []
    start = 2 if nodes[1].word == "recursive" else 1
    for n, node in enumerate(nodes):
        if node.word == "(" and nodes[n - 1].word in ("as", "materialized"):
            bodies.append((nodes[start].name, n))
            if nodes[n + 1].word != ",":
                break
            start = n + 2
    return bodies


def _select(nodes: Nodes, withs: tuple[str, ...], cte: str) -> Select:
    branches: list[list[Node]] = [[]]
    for n, node in enumerate(nodes):
        if node.word in SET_OPERATORS and nodes[n - 1].word != "*":
            branches.append([])
        elif branches[-1] or node.word not in ("all", "distinct", "by", "name"):
            branches[-1].append(node)
    if len(branches) == 1 and nodes[0].word in ("select", "from"):
        return Select(nodes, _clauses(nodes), withs, cte)
    branches[-1], ending = until(branches[-1], _ENDINGS)
    clauses = {"from": nodes[: len(nodes) - len(ending)], **_clauses(ending)}
    return Select(nodes, clauses, withs, cte, [*branches])


def _clauses(nodes: Nodes) -> dict[str, Nodes]:
    clauses: dict[str, Nodes] = {}
    current: list[Node] = []
    for n, node in enumerate(nodes):
        before = [each.word for each in nodes[max(n - 2, 0) : n]]
        is_operand = before[-1:] == ["as"] or before in (["is", "distinct"], ["not", "distinct"])
        if node.word in (*_CLAUSES, *_CLAUSES_OF_SOME_ENGINES) and not is_operand:
            clauses[node.word] = current = []
        else:
            current.append(node)
    return clauses
