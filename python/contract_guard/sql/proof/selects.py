"""Digests one SELECT, clause by clause, in the order in which the clauses apply."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contract_guard.sql.nodes import Expression
from contract_guard.sql.proof.calls import Call
from contract_guard.sql.proof.context import Context
from contract_guard.sql.proof.expressions import Expressions
from contract_guard.sql.proof.items import Item, SelectList
from contract_guard.sql.proof.meaning import UNKNOWN, UNNAMED, Meaning, is_open, relation, values
from contract_guard.sql.proof.scope import Scope
from contract_guard.sql.proof.sources import read_from
from contract_guard.sql.proof.terms import NoRuleError, term
from contract_guard.sql.proof.text import Text, only

_KEYWORDS = {"select", ",", "from", "where", "group by", "having", "qualify", "order by"}


class Select:
    def __init__(self, node: exp.Select, span: range, context: Context) -> None:
        self._node, self._context, self._text = node, context, context.text
        self._check_tokens(span)
        self._scope = Scope(context.outer, context.text.dialect.quotes_keep_case)
        self._values = Expressions(context.text, self._scope, self._subquery)
        self._items: list[Item] = []

    def meaning(self) -> Meaning:
        node, scope = self._node, self._scope
        source = read_from(node, self._context, scope, self._values)
        self._items = SelectList(node.expressions, self._context, scope, self._values).items()
        where = self._values.conditions(self._clause("where"))
        rows = term("where", source, *where) if where else source
        keys = self._group_keys()
        scope.aliases_may_win = True
        having = self._values.conditions(self._clause("having"))
        qualify = self._values.conditions(self._clause("qualify"))
        order = [self._order_key(key) for key in self._listed("order")]
        if is_grouped := bool(keys or Call.AGGREGATE in self._values.calls):
            rows = term("group", rows, term(*keys), term(*having))
        elif self._clause("having"):
            raise NoRuleError  # To some engines it groups, and to others it only filters.
        if unsure := [item.column.value for item in self._items if item.may_change_rows]:
            rows = term("unsure", rows, str(is_grouped), *unsure)
        # A window or an aggregate depends on the rows that it ran over, not on those that remain.
        level = term(rows, str(is_grouped))
        columns = [
            item.column._replace(value=term("computed", level, item.column.value))
            if item.is_computed
            else item.column
            for item in self._items
        ]
        if qualify:
            rows = term("qualify", level, *qualify)
        if node.args.get("distinct"):
            rows = term("distinct", rows, *sorted(values(columns)))
        # The order stays in the digest, since a reader's LIMIT or list() may show it.
        if order or self._limits():
            rows = term("order", rows, level, *order, *self._limits())
        return relation(rows if rows == source else self._context.numbered(rows), columns)

    def _clause(self, name: str) -> Expression | None:
        clause = self._node.args.get(name)
        return clause.this if clause else None

    def _listed(self, name: str) -> list[Expression]:
        clause = self._node.args.get(name)
        return list(clause.expressions) if clause else []

    def _check_tokens(self, span: range) -> None:
        """Gives up unless every token belongs to a part that is digested."""
        node, text = self._node, self._text
        clauses = ("from_", "where", "having", "qualify")
        others = ("with_", "expressions", "distinct", "joins", "group", "order", "limit", "offset")
        only(node, *clauses, *others)
        parts = [*node.expressions, *self._listed("group"), *self._listed("order")]
        parts += [*map(self._clause, clauses), *(node.args.get("joins") or [])]
        parts += [node.args.get("limit"), node.args.get("offset")]
        rest = text.between(span, [text.span(part) for part in parts if part])
        if node.args.get("distinct") and rest[:2] == ["select", "distinct"]:
            del rest[1]
        if (group := node.args.get("group")) and group.args.get("all"):
            only(group, "all")
            rest = [token for token in rest if token != "all"]
        if rest[:1] != ["select"] or not _KEYWORDS.issuperset(rest):
            raise NoRuleError

    def _group_keys(self) -> list[str]:
        if (group := self._node.args.get("group")) and group.args.get("all"):
            return ["all", *sorted(item.column.value for item in self._items)]
        keys = []
        for node in self._listed("group"):
            name = self._bare_name(node)
            is_alias = name and name in self._scope.aliases and not self._scope.own(name)
            if is_alias and not self._scope.outer_may_have(name):
                keys.append(self._output(name) or self._key(node))
            else:
                keys.append(self._key(node))
        return sorted(keys)

    def _order_key(self, node: Expression) -> str:
        text, name = self._text, self._bare_name(node.this)
        direction = text.between(text.span(node), [text.span(node.this)])
        if not {"asc", "desc", "nulls", "first", "last"}.issuperset(direction):
            raise NoRuleError
        if not name and self._values.reference(node.this) and isinstance(node.this, exp.Paren):
            raise NoRuleError
        return term(self._output(name) or self._key(node.this), *direction)

    def _bare_name(self, node: Expression) -> str:
        is_bare = self._values.reference(node) is node and not node.args.get("table")
        return self._text.key(node.this) if is_bare else ""

    def _output(self, key: str) -> str | None:
        """The output column that a name in ORDER BY or GROUP BY stands for."""
        columns = [item.column for item in self._items]
        found = [column for column in columns if column.name == key.lower()]
        if not key or key == "all":
            return None
        if len(found) > 1 or (not found and any(c.name.startswith(UNNAMED) for c in columns)):
            raise NoRuleError
        if any(column.name == UNKNOWN for column in columns) and (
            found or len(self._scope.sources) > 1
        ):
            raise NoRuleError
        return self._scope.exact(found[0], key).value if found else None

    def _key(self, node: Expression) -> str:
        tokens = self._text.of(self._text.span(node))
        if len(tokens) == 1 and tokens[0].isdecimal():
            before = [item.column for item in self._items[: int(tokens[0])]]
            if not 0 < len(before) == int(tokens[0]) or UNKNOWN in (c.name for c in before):
                raise NoRuleError
            return before[-1].value
        # Each of these can be a position or an alias in disguise, or several keys.
        is_odd = isinstance(self._values.bare(node), exp.Tuple | exp.Collate)
        if is_odd or not node.find(exp.Column, exp.Func) or _names_sets(tokens):
            raise NoRuleError
        return self._values.digest(node)

    def _limits(self) -> list[str]:
        parts = [self._node.args.get("limit"), self._node.args.get("offset")]
        tokens = [token for part in parts if part for token in self._text.of(self._text.span(part))]
        if not all(token in ("limit", "offset") or token.isdecimal() for token in tokens):
            raise NoRuleError
        return tokens

    def _subquery(self, node: Expression) -> str:
        inside = replace(self._context, outer=self._scope, depth=self._context.depth + 1)
        meaning = inside.query(node, self._text.span(node), inside)
        names = meaning.spellings if len(meaning.columns) > 1 or is_open(meaning) else ()
        return term("subquery", meaning.rows, *positions(node, meaning, self._text), *names)


def _names_sets(tokens: list[str]) -> bool:
    return not {"rollup", "cube", "grouping sets", "row"}.isdisjoint(tokens)


def positions(node: Expression, meaning: Meaning, text: Text) -> list[str]:
    """The columns for a reader that goes by position, and may still choose a literal's type."""
    select = node.unnest()
    items = select.expressions if isinstance(select, exp.Select) else []
    literals = {
        item.alias.lower()
        for item in items
        if not item.is_star and not item.find(exp.Column, exp.Cast, exp.AggFunc)
    }
    return [
        term(value, str(("" if name.startswith(UNNAMED) else name) in literals))
        for name, value in meaning.columns
    ]
