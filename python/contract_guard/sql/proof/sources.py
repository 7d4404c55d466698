"""Reads a FROM clause into a scope, and digests the rows that it gives."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contract_guard.sql.nodes import Expression
from contract_guard.sql.proof import words
from contract_guard.sql.proof.context import Context
from contract_guard.sql.proof.expressions import Expressions
from contract_guard.sql.proof.meaning import Column, Meaning, columns_of, find, is_open, relation
from contract_guard.sql.proof.scope import Scope
from contract_guard.sql.proof.terms import NoRuleError, term
from contract_guard.sql.proof.text import Text, only

_JOINS = {",", "cross join", "join", "left join", "right join", "full join"}


def read_from(select: exp.Select, context: Context, scope: Scope, values: Expressions) -> str:
    clause, joins = select.args.get("from_"), select.args.get("joins") or []
    if clause is None:
        return term("one row")
    name, first = _source(clause.this, context, scope)
    scope.sources[name] = _side(first, 0) if joins else first
    steps, kinds = [first.rows], set()
    for position, join in enumerate(joins, 1):
        kinds.add(kind := _kind(join, context.text))
        name, source = _source(join.this, context, scope)
        using, on = join.args.get("using") or [], join.args.get("on")
        # After a comma, engines disagree about which tables a condition sees.
        if name in scope.sources or ("," in kinds and (using or (on and scope.outer))):
            raise NoRuleError
        side = _side(source, position)
        keys = [_merge(context.text.key(key), side, scope) for key in using]
        scope.sources[name] = side
        steps.append(term(kind, source.rows, str(bool(on)), *keys, *values.conditions(on)))
    # The list stays flat, which leaves the grouping of the joins to the engine.
    return term("joins", *steps) if joins else first.rows


def _side(source: Meaning, position: int) -> Meaning:
    """Keeps a column apart from its twin in a self-join, and a constant from its padded nulls."""
    columns = tuple((name, term("side", str(position), value)) for name, value in source.columns)
    return replace(source, columns=columns)


def _kind(join: exp.Join, text: Text) -> str:
    only(join, "this", "on", "side", "kind", "using")
    span, source = text.span(join), text.span(join.this)
    kind = " ".join(w for w in text.lower[span.start : source.start] if w not in ("inner", "outer"))
    rest = text.lower[source.stop : span.stop]
    if on := join.args.get("on"):
        is_whole = rest[:1] == ["on"] and text.span(on) == range(source.stop + 1, span.stop)
    elif using := join.args.get("using"):
        is_whole = len(rest) == 2 * len(using) + 2 and text.place(using[0]) is not None
    else:
        is_whole = not rest and kind in (",", "cross join")
    if kind not in _JOINS or not is_whole:
        raise NoRuleError
    return kind


def _merge(key: str, right: Meaning, scope: Scope) -> str:
    old, new = scope.own(key), find(right, key.lower())
    if old is None or new is None:
        raise NoRuleError
    value = term("using", old.value, scope.exact(new, key).value)
    spelling = key if scope.is_case_sensitive else f"{old.spelling} as {new.spelling} as {key}"
    scope.merged[key.lower()] = Column(key.lower(), value, spelling)
    return value


def _source(node: Expression, context: Context, scope: Scope) -> tuple[str, Meaning]:
    text, alias = context.text, node.args.get("alias")
    span = text.span(node)
    if isinstance(node, exp.Table) and (body := text.name_span(node.parts)):
        only(node, "this", "db", "catalog", "alias")
        name, meaning = text.key(node.this), context.table(node)
    elif isinstance(node, exp.Subquery) and text.at(span.start) == "(":
        only(node, "this", "alias")
        body = range(span.start, text.closing(span.start) + 1)
        if isinstance(node.unnest(), exp.Table):
            raise NoRuleError
        inside = replace(context, outer=scope.barrier())
        name, meaning = "", context.query(node.this, body[1:-1], inside)
    else:
        raise NoRuleError
    rest = [word for word in text.between(span, [body]) if word not in ("as", "(", ",", ")")]
    if len(rest) != (1 + len(alias.columns) if alias else 0):
        raise NoRuleError
    if alias and (rest[0] in words.NOT_ALWAYS_ALIASES or text.place(alias.this) is None):
        raise NoRuleError
    return (text.key(alias.this), renamed(meaning, alias, text)) if alias else (name, meaning)


def renamed(meaning: Meaning, alias: exp.TableAlias, text: Text) -> Meaning:
    """Applies the column list of `t(a, b)`."""
    if not alias.columns:
        return meaning
    names = [text.spelling(name) for name in alias.columns if text.place(name) is not None]
    distinct = {name.lower() for name in names if name.isidentifier()}
    if is_open(meaning) or not len(distinct) == len(alias.columns) == len(meaning.columns):
        raise NoRuleError
    pairs = zip(names, columns_of(meaning), strict=True)
    return relation(meaning.rows, [Column(name.lower(), old.value, name) for name, old in pairs])
