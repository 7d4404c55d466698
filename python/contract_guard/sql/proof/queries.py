"""Digests a whole query: its CTEs, its set operations, and the names of its columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from sqlglot import exp

from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import Expression
from contract_guard.sql.parsing import TableName, UnreadableSqlError
from contract_guard.sql.proof.as_written import as_written, cte_key, recursive_ctes
from contract_guard.sql.proof.context import Context, Cte
from contract_guard.sql.proof.meaning import (
    UNKNOWN,
    UNNAMED,
    Meaning,
    as_stored,
    columns_of,
    is_open,
    relation,
    whole,
)
from contract_guard.sql.proof.selects import Select, positions
from contract_guard.sql.proof.sources import renamed
from contract_guard.sql.proof.terms import NoRuleError, term
from contract_guard.sql.proof.text import Text, only

_SET_OPERATORS = ("union", "except", "intersect")


def meaning_of(query: str, dialect: Dialect, tables: Callable[[TableName], Meaning]) -> Meaning:
    """Raises `UnreadableSqlError` for whatever it does not understand."""
    try:
        text = Text(query, dialect)
        end = text.lower.index(";") if ";" in text.lower else len(text.lower)
        return as_stored(_named(text.tree, range(end), Context(text, tables, _named)))
    except RecursionError as cause:
        raise UnreadableSqlError("it is nested too deeply") from cause
    except NoRuleError as cause:
        raise UnreadableSqlError("it has a part that cannot be located") from cause


def _named(node: Expression, span: range, context: Context) -> Meaning:
    """A query whose columns are told apart by name."""
    meaning = _query(node, span, context)
    names = [name for name, _ in meaning.columns if name != UNKNOWN]
    # An engine renames duplicates, and its own name for an expression may be such a duplicate.
    is_risky = any(name.startswith(UNNAMED) for name in names) and not all(
        name.isidentifier() or name.startswith(UNNAMED) for name in names
    )
    if is_risky or len(set(names)) < len(names) or _may_hide_a_name(node, names, context.text):
        return Meaning(meaning.rows, ((UNKNOWN, whole(meaning)),))
    return meaning


def _may_hide_a_name(node: Expression, names: list[str], text: Text) -> bool:
    """Whether an expression without an alias, such as `s.a`, may take another column's name."""
    return any(name.startswith(UNNAMED) for name in names) and any(
        not isinstance(item, exp.Alias | exp.Column) and last.strip('"`').lower() in names
        for select in node.find_all(exp.Select)
        for item in select.expressions
        for last in [t for t in text.of(text.located(item) or range(0)) if t != ")"][-1:]
        if not isinstance(item, exp.AggFunc)
    )


def _query(node: Expression, span: range, context: Context) -> Meaning:
    text = context.text
    if clause := node.args.get("with_"):
        if text.span(clause).start != span.start:
            return as_written(node, span, context)
        context, span = _with(clause, context), range(text.span(clause).stop, span.stop)
    try:
        if isinstance(node, exp.Select):
            return Select(node, span, context).meaning()
        if isinstance(node, exp.SetOperation):
            return _set_operation(node, span, context)
        if isinstance(node, exp.Subquery) and text.closing(span.start) == span[-1] > span.start:
            only(node, "this")
            if not isinstance(node.unnest(), exp.Table):
                return _query(node.this, span[1:-1], context)
    except NoRuleError:
        pass
    return as_written(node, span, context)


def _with(clause: exp.With, context: Context) -> Context:
    """Defines the CTEs. Each is read when it is first used, so an unused one leaves no trace."""
    text, keys = context.text, [cte_key(cte, context.text) for cte in clause.expressions]
    rest = text.between(text.span(clause), map(text.span, clause.expressions))
    if len(set(keys)) < len(keys) or not {"with", "recursive", ","}.issuperset(rest):
        raise UnreadableSqlError("its WITH clause is not a plain list of CTEs")
    recursive = recursive_ctes(clause, text)
    barriers = None
    for scope in reversed(list(context.outer.chain()) if context.outer else []):
        barriers = replace(scope, outer=barriers, is_barrier=True)
    for key, cte in zip(keys, clause.expressions, strict=True):
        inside = replace(context, outer=barriers)
        read = partial(_recursive if cte in recursive else _cte, cte, inside)
        hint = {None: "", True: "materialized", False: "inlined"}[cte.args.get("materialized")]
        context = replace(
            context, ctes={**context.ctes, key: Cte(cache(read), context.depth, hint)}
        )
    return context


def _cte(cte: exp.CTE, context: Context) -> Meaning:
    text, span = context.text, context.text.span(cte)
    try:
        only(cte, "this", "alias", "materialized")
        start = next(i for i in span if text.at(i) == "(" and text.closing(i) == span[-1])
        body = _named(cte.this, range(start + 1, span[-1]), context)
        return renamed(body, cte.args["alias"], text)
    except (NoRuleError, StopIteration):
        return as_written(cte, span, context)


def _recursive(cte: exp.CTE, context: Context) -> Meaning:
    return as_written(cte, context.text.span(cte), context)


def _set_operation(root: exp.SetOperation, span: range, context: Context) -> Meaning:
    """The chain stays flat, which leaves the precedence of INTERSECT to the engine."""
    text, operators, branches = context.text, list[str](), list[tuple[Expression, range]]()
    node: Expression = root
    while isinstance(node, exp.SetOperation):
        only(node, "this", "expression", "distinct", *(["with_"] if node is root else []))
        right = text.span(node.expression)
        start = right.start - (2 if text.at(right.start - 1) in ("all", "distinct") else 1)
        if text.at(start) not in _SET_OPERATORS or right.stop != span.stop:
            raise NoRuleError
        operators.insert(0, text.at(start) + " all" * (text.at(start + 1) == "all"))
        branches.insert(0, (node.expression, right))
        node, span = node.this, range(span.start, start)
    branches.insert(0, (node, span))
    if any(branch.args.get("with_") for branch, _ in branches):
        raise NoRuleError
    meanings = [_query(*branch, context) for branch in branches]
    if any(map(is_open, meanings)) or len({len(meaning.columns) for meaning in meanings}) > 1:
        raise NoRuleError
    sides = [positions(n, m, text) for (n, _), m in zip(branches, meanings, strict=True)]
    stacked = [term("stacked", *column) for column in zip(*sides, strict=True)]
    compared = [] if set(operators) == {"union all"} else sorted(stacked)
    rows = term("set", *operators, *(meaning.rows for meaning in meanings), term(*compared))
    pairs = zip(columns_of(meanings[0]), stacked, strict=True)
    return relation(rows, [column._replace(value=value) for column, value in pairs])
