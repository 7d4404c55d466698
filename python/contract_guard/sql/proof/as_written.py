"""Digests a query that no rule covers, such as a PIVOT, as its tokens and all that it reads."""

from __future__ import annotations

from sqlglot import exp

from contract_guard.sql.nodes import Expression
from contract_guard.sql.parsing import UnreadableSqlError
from contract_guard.sql.proof import words
from contract_guard.sql.proof.calls import Call, call_at
from contract_guard.sql.proof.context import Context
from contract_guard.sql.proof.meaning import Meaning, unknown_columns, whole
from contract_guard.sql.proof.terms import VOLATILE, NoRuleError, term
from contract_guard.sql.proof.text import Text

_SAMPLES = {"sample", "tablesample", "using sample"}


def as_written(node: Expression, span: range, context: Context) -> Meaning:
    if context.outer and any(scope.sources or scope.aliases for scope in context.outer.chain()):
        raise NoRuleError  # Any of its words may be a column of the query around it.
    text = context.text
    parts = {index: _token(text, index) for index in span}
    tables = [t for t in node.find_all(exp.Table, bfs=False) if _is_outside(t, node, span, text)]
    places = {index for table in tables for index in text.name_span(table.parts) or ()}
    said = {text.at(index).strip("\"`'").lower() for index in span if index not in places}
    for table in tables:
        meaning, place = context.table(table), text.name_span(table.parts) or span
        # The table's name counts only where something else can refer to it.
        is_said = not table.alias and not said.isdisjoint(p.name.lower() for p in table.parts)
        name = [parts[index] for index in place] if is_said else []
        for index in place:
            del parts[index]
        parts[place.start] = term("rows", meaning.rows, whole(meaning), *name)
    for lateral in node.find_all(exp.Lateral):
        if not isinstance(lateral.this, exp.Query | exp.Unnest | exp.Explode):
            raise UnreadableSqlError("it reads the rows of a function")
    return unknown_columns(context.numbered(term("written", *(parts[i] for i in sorted(parts)))))


def _token(text: Text, index: int) -> str:
    call, token = call_at(text, index), text.at(index)
    if call in (Call.RANDOM, Call.UNKNOWN) or token in _SAMPLES:
        return term(text.written[index], VOLATILE)
    is_name = text.at(index - 1) in ("as", ".") or text.at(index + 1) in (":", ":=", "=>")
    return term(token if (call or token in words.RESERVED) and not is_name else text.written[index])


def _is_outside(table: exp.Table, root: Expression, span: range, text: Text) -> bool:
    """Whether these tokens read the table and do not define it."""
    place = text.name_span(table.parts)
    if not place:
        found = text.located(table)
        if found and (found.start not in span or text.at(found.start) in words.ROW_MAKERS):
            return False
        raise UnreadableSqlError("it reads the rows of a function or a file")
    if place.start not in span:
        return False
    node: Expression = table
    while not table.db and node is not root and (parent := node.parent) is not None:
        visible: list[exp.CTE] = []
        if isinstance(parent, exp.With):
            visible = parent.expressions[: node.index]
        elif isinstance(parent, exp.CTE) and parent in recursive_ctes(parent.parent, text):
            visible = [parent]
        elif not isinstance(node, exp.With) and (clause := parent.args.get("with_")):
            visible = clause.expressions if text.span(clause).start in span else []
        if any(cte_key(cte, text) == text.key(table.this) for cte in visible):
            return False
        node = parent
    return True


def cte_key(cte: exp.CTE, text: Text) -> str:
    return text.key(cte.args["alias"].this)


def recursive_ctes(clause: Expression | None, text: Text) -> list[exp.CTE]:
    """The CTEs that read themselves. Refuses a name that is a CTE to one engine only."""
    if clause is None or not clause.args.get("recursive"):
        return []
    found, keys = [], [cte_key(cte, text) for cte in clause.expressions]
    for index, cte in enumerate(clause.expressions):
        body = cte.this
        step = body.expression.find_all(exp.Table) if isinstance(body, exp.Union) else ()
        in_step = {id(table) for table in step}
        for table in body.find_all(exp.Table):
            if not table.db and table.name and (key := text.key(table.this)) in keys[index:]:
                if key != keys[index] or id(table) not in in_step:
                    raise UnreadableSqlError(f"{key} is read before it is defined")
                found.append(cte)
    return found
