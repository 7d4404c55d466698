"""Digests an expression: its tokens, with each column replaced by what the column means."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sqlglot import exp

from contract_guard.sql.nodes import Expression
from contract_guard.sql.proof import words
from contract_guard.sql.proof.calls import Call, call_at
from contract_guard.sql.proof.meaning import Column
from contract_guard.sql.proof.scope import Scope
from contract_guard.sql.proof.terms import VOLATILE, NoRuleError, is_volatile, term
from contract_guard.sql.proof.text import Text, is_word, only

_OPENERS = {"(", ",", "when", "then", "else", "where", "partition by", "order by"}
_CLOSERS = {")", ",", "when", "then", "else", "end", "as", "order by", "asc", "desc"}
_ARITHMETIC = {"+", "-", "*", "/"}
_ABOVE_COMPARISON = _ARITHMETIC | {"%", "||"}
_COMPARISONS = {"=", "<>", "!=", "<", ">", "<=", ">="}
_SYMMETRIC = {"=": "=", "<>": "<>", "!=": "<>"}
"""`a < b` is not `b > a`: the left side can decide in which order a struct's fields compare."""
_ABOVE_LOGIC = _ABOVE_COMPARISON | _COMPARISONS | {".", "::"}
_MAKES_FIELDS = {"{", ":", ":=", "=>", "struct"}
_HAS_OWN_NAMES = (
    exp.Lambda | exp.Comprehension | exp.PositionalColumn | exp.Placeholder | exp.Table | exp.Pivot
)


class Expressions:
    """The expressions of one SELECT."""

    def __init__(self, text: Text, scope: Scope, subquery: Callable[[Expression], str]) -> None:
        self._text, self._scope, self._subquery = text, scope, subquery
        self.calls: set[Call] = set()
        """The kinds of function that it has met."""
        self._keeps_names = False

    def digest(self, node: Expression) -> str:
        was, self._keeps_names = self._keeps_names, self._may_keep_names(node)
        try:
            return self._unit(node)
        finally:
            self._keeps_names = was

    def conditions(self, node: Expression | None) -> list[str]:
        """The terms of a filter that are not always true."""
        terms = self._operands(node, "and") if node else []
        return _unordered([self.digest(part) for part in terms if not self._is_true(part)])

    def bare(self, node: Expression) -> Expression:
        """The expression without the parentheses around it."""
        while isinstance(node, exp.Paren):
            outer, inner = self._text.located(node), self._text.located(node.this)
            if not outer or inner != outer[1:-1] or isinstance(node.this, exp.Alias | exp.Star):
                break
            node = node.this
        return node

    def reference(self, node: Expression) -> exp.Column | None:
        """The column that the expression consists of."""
        node = self.bare(node)
        if not isinstance(node, exp.Column) or not (span := self._column_span(node)):
            return None
        return node if self._text.located(node) == span else None

    def column(self, node: exp.Column) -> Column:
        text, table = self._text, node.args.get("table")
        if node.db or (not table and node.name.lower() in words.NOT_ALWAYS_COLUMNS):
            raise NoRuleError
        written = text.spelling(node.this)
        # After a qualifier it may be a document's key, whose case matters.
        key = written if table else text.key(node.this)
        found = self._scope.column(table and text.key(table), key)
        is_same = found.spelling.rpartition(" as ")[2] == written
        if is_same or self._scope.is_case_sensitive:
            return found._replace(spelling=found.spelling if is_same else written)
        return found._replace(spelling=f"{found.spelling} as {written}")

    def _unit(self, node: Expression) -> str:
        """An expression that the engine surely reads as one, whatever its precedence rules."""
        node = self.bare(node)
        span, operator = self._text.span(node), self._operator(node)
        if operator in ("and", "or"):
            return term(
                operator, *_unordered(list(map(self._unit, self._operands(node, operator))))
            )
        if operator == "not":
            return term("not", self._unit(node.this))
        if operator:
            sides = [self._unit(node.this), self._unit(node.expression)]
            if operator in _SYMMETRIC:
                return term(_SYMMETRIC[operator], *_unordered(sides))
            return term(operator, *sides)
        parts = self._parts(node, span)
        return parts[0] if self.reference(node) else term("tokens", *parts)

    def _operator(self, node: Expression) -> str | None:
        """The node's operator, if every engine splits its tokens where sqlglot did."""
        text, span = self._text, self._text.located(node)
        if not span or not isinstance(node, exp.Binary | exp.Not):
            return None
        if isinstance(node, exp.Not):
            is_prefix = text.at(span.start) == "not" and text.located(node.this) == span[1:]
            return "not" if is_prefix and self._is_plain(span) else None
        left, right = (
            text.located(side) if isinstance(side, Expression) else None
            for side in (node.args.get("this"), node.args.get("expression"))
        )
        if not left or not right or len(text.between(span, (left, right))) != 1:
            return None
        if (left.start, left.stop + 1, right.stop) != (span.start, right.start, span.stop):
            return None
        operator = text.at(left.stop)
        if operator in ("and", "or"):
            return operator if isinstance(node, exp.And | exp.Or) and self._is_plain(span) else None
        allowed = _ARITHMETIC if operator in _ARITHMETIC else _ABOVE_COMPARISON
        is_known = operator in _ARITHMETIC or operator in _COMPARISONS
        is_tight = self._is_tight(left, allowed) and self._is_tight(right, allowed)
        return operator if is_known and is_tight else None

    def _operands(self, node: Expression, operator: str) -> list[Expression]:
        node = self.bare(node)
        if self._operator(node) != operator:
            return [node]
        return self._operands(node.this, operator) + self._operands(node.expression, operator)

    def _outermost(self, span: range) -> Iterator[str]:
        """The tokens outside parentheses and CASE, with "(" for each of those."""
        depth = 0
        for token in self._text.of(span):
            if depth == 0:
                yield "(" if token in ("case", "[") else token
            depth += (token in ("(", "[", "case")) - (token in (")", "]", "end"))
        if depth:
            yield "?"

    def _is_plain(self, span: range) -> bool:
        return all(t in _ABOVE_LOGIC or t == "(" or _is_value(t) for t in self._outermost(span))

    def _is_tight(self, span: range, operators: set[str]) -> bool:
        """Whether it is only values, calls and these operators."""
        follows_value = False
        for token in self._outermost(span):
            if token in operators or token in (".", "::"):
                follows_value = False
                continue
            is_keyword = token in words.RESERVED and token not in ("cast", "true", "false", "null")
            if token != "(" and (follows_value or is_keyword or not _is_value(token)):
                return False
            follows_value = True
        return True

    def _is_true(self, node: Expression) -> bool:
        match self._text.of(self._text.span(node)):
            case [left, "=", right]:
                return left == right and left.isdigit()
            case tokens:
                return tokens == ["true"]

    def _parts(self, node: Expression, span: range) -> list[str]:
        """The tokens in their order, which leaves their grouping to the engine."""
        inner = {part.start: (part, child) for part, child in self._inner(node, span)}
        parts, index = [], span.start
        while index < span.stop:
            if index not in inner:
                parts.append(self._token(index))
                index += 1
                continue
            part, child = inner[index]
            if isinstance(child, exp.Query):
                parts.append(self._subquery(child))
            elif isinstance(child, exp.Column) and part == self._column_span(child):
                found = self.column(child)
                if self._keeps_names and not child.table:
                    self._scope.forbid_alias(found.name)
                parts.append(term("named", *found) if self._keeps_names else found.value)
            else:
                parts.append(self._unit(child))
            index = part.stop
        return parts

    def _inner(self, node: Expression, span: range) -> Iterator[tuple[range, Expression]]:
        """The largest parts of a node that have a digest of their own."""
        text, pending = self._text, [node]
        while pending:
            child = pending.pop()
            part = text.located(child)
            if isinstance(child, _HAS_OWN_NAMES):
                raise NoRuleError
            if isinstance(child, exp.Subquery):
                only(child, "this")
            if isinstance(child, exp.Select | exp.SetOperation):
                is_unit = True
            elif isinstance(child, exp.Column) and (name := self._column_span(child)):
                part, is_unit = name, True
            elif part and part != span and not isinstance(child, exp.Query | exp.Ordered):
                is_unit = self.bare(child) is not child or (
                    text.at(part.start - 1) in _OPENERS and text.at(part.stop) in _CLOSERS
                )
            else:
                is_unit = False
            if not is_unit:
                pending.extend(child.iter_expressions())
            elif part and span.start <= part.start and part.stop <= span.stop:
                yield part, child
            else:
                raise NoRuleError

    def _column_span(self, node: exp.Column) -> range | None:
        """Its tokens, unless an engine may read them as something other than a column."""
        span = self._text.name_span(node.parts)
        if not span:
            return None
        before, after = self._text.at(span.start - 1), self._text.at(span.stop)
        is_unit = self._text.at(span.start) in words.UNITS and (before, after) == ("(", ",")
        return None if is_unit or before == "." or after in (":=", "=>", ":", "(", ".") else span

    def _token(self, index: int) -> str:
        text, token = self._text, self._text.at(index)
        call = call_at(text, index)
        name = token.strip('"`').lower()
        if token == "select" or (call and name in words.READS_THE_SELECT):
            raise NoRuleError
        is_star = token in ("*", "**") and text.at(index - 1) in ("(", "[", ",", ".", "distinct")
        if is_star and text.lower[index - 2 : index + 2] != ["count", "(", "*", ")"]:
            raise NoRuleError
        if call:
            self.calls.add(call)
        parts = ["token", text.written[index] if self._keeps_case(index, call) else token]
        if call in (Call.RANDOM, Call.UNKNOWN):
            parts.append(VOLATILE)
        if not call and token not in words.RESERVED and (is_word(token) or token[0] in '"`'):
            parts += self._scope.mentions(name)
            if self._keeps_names and text.at(index + 1) in (",", ")"):
                self._scope.forbid_alias(name)
        return term(*parts)

    def _keeps_case(self, index: int, call: Call | None) -> bool:
        is_field = self._text.at(index + 1) in _MAKES_FIELDS or self._text.at(index - 1) == "as"
        is_keyword = call or self._text.at(index) in words.RESERVED
        return self._text.at(index - 1) == "." or (
            self._keeps_names and (is_field or not is_keyword)
        )

    def _may_keep_names(self, node: Expression) -> bool:
        """Whether a name in it may become the name of a field."""
        text, span = self._text, self._text.span(node)
        return (
            node.find(exp.Tuple) is not None
            or not _MAKES_FIELDS.isdisjoint(text.of(span))
            or any(call_at(text, index) is Call.UNKNOWN for index in span)
        )


def _is_value(token: str) -> bool:
    return is_word(token) or token[0].isdigit() or token[-1] in "'\"`"


def _unordered(terms: list[str]) -> list[str]:
    # A function with a state, such as a sequence's, shows in which order the terms ran.
    return terms if any(map(is_volatile, terms)) else sorted(terms)
