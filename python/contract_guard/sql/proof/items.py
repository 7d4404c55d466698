"""Reads a select list."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from sqlglot import exp

from contract_guard.sql.nodes import Expression
from contract_guard.sql.proof import words
from contract_guard.sql.proof.calls import Call, call_at
from contract_guard.sql.proof.context import Context
from contract_guard.sql.proof.expressions import Expressions
from contract_guard.sql.proof.meaning import UNKNOWN, UNNAMED, Column, columns_of
from contract_guard.sql.proof.scope import Scope
from contract_guard.sql.proof.terms import NoRuleError, term
from contract_guard.sql.proof.text import only


@dataclass(frozen=True)
class Item:
    column: Column
    is_computed: bool = False
    may_change_rows: bool = False
    """Whether it may be an aggregate or give several rows, for all that is known."""


class SelectList:
    def __init__(
        self, nodes: list[Expression], context: Context, scope: Scope, values: Expressions
    ) -> None:
        self._nodes, self._context, self._scope, self._values = nodes, context, scope, values
        self._text = context.text
        self._done: dict[int, Item] = {}
        self._reading: list[int] = []
        for index, node in enumerate(nodes):
            if isinstance(node, exp.Alias):
                key = self._text.key(node.args["alias"])
                # An alias in quotes hides no name in another case.
                is_plain = key == key.lower() and key not in scope.aliases
                scope.aliases[key.lower()] = partial(self._alias, index if is_plain else None)

    def items(self) -> list[Item]:
        items = []
        for index, node in enumerate(self._nodes):
            is_star = isinstance(node, exp.Star | exp.Column) and node.is_star
            items += self._star(node) if is_star else [self._item(index)]
        return items

    def _alias(self, index: int | None) -> str:
        """Empty inside the aliased expression itself, which cannot see its own alias."""
        if index is not None and self._reading[-1:] == [index]:
            return ""
        if index is None or index in self._reading:
            raise NoRuleError
        value = self._item(index).column.value
        # Some engines see only the aliases to the left.
        return term("later", value) if self._reading and index > self._reading[-1] else value

    def _item(self, index: int) -> Item:
        if index not in self._done:
            self._reading.append(index)
            self._done[index] = self._read(self._nodes[index])
            self._reading.pop()
        return self._done[index]

    def _read(self, node: Expression) -> Item:
        text, values = self._text, self._values
        body = node.this if isinstance(node, exp.Alias) else node
        calls, values.calls, reads = values.calls, set(), self._scope.inner_reads
        reference = values.reference(body)
        if reference:
            column = values.column(reference)
            if body is node and not reference.table:
                self._scope.forbid_alias(column.name)
        else:
            name = UNNAMED + term(*(text.written[index] for index in text.span(body)))
            column = Column(name, self._context.numbered(values.digest(body)), name)
        # A subquery's aggregate of this query's columns is an aggregate of this query.
        may_change_rows = Call.UNKNOWN in values.calls or (
            self._scope.inner_reads > reads
            and any(call_at(text, i) in (Call.AGGREGATE, Call.UNKNOWN) for i in text.span(body))
        )
        values.calls |= calls
        if isinstance(node, exp.Alias):
            alias, rest = node.args["alias"], text.between(text.span(node), [text.span(body)])
            is_plain = rest[:-1] == ["as"] or (
                len(rest) == 1 and rest[0] not in words.NOT_ALWAYS_ALIASES
            )
            if not is_plain or text.place(alias) != text.span(node)[-1]:
                raise NoRuleError
            column = Column(alias.name.lower(), column.value, text.spelling(alias))
        if (reference or body is not node) and column.name.startswith((UNKNOWN, UNNAMED)):
            raise NoRuleError
        return Item(column, not reference, may_change_rows)

    def _star(self, node: Expression) -> list[Item]:
        text, scope = self._text, self._scope
        star, table = (node.this, node.args.get("table")) if node.this else (node, None)
        only(star, "except_")
        if table and not node.args.get("db") and text.key(table) in scope.sources:
            sources = [scope.sources[text.key(table)]]
        elif table or scope.merged or not scope.sources:
            raise NoRuleError  # Engines put the columns of USING in different places.
        else:
            sources = list(scope.sources.values())
        columns = [column for source in sources for column in columns_of(source)]
        dropped = star.args.get("except_") or []
        names = [name.name.lower() for name in dropped if len(getattr(name, "parts", ())) == 1]
        tokens = [t for t in text.of(text.span(node))[3 if table else 1 :] if t not in "(,)"]
        if len(tokens) != (len(names) + 1 if dropped else 0) or len(names) != len(dropped):
            raise NoRuleError
        present = [column.name for column in columns]
        if names and (UNKNOWN in present or any(present.count(name) != 1 for name in names)):
            raise NoRuleError
        return [Item(column) for column in columns if column.name not in names]
