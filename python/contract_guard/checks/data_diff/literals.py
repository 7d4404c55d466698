"""The literals that an edit adds to a query, each with the columns that it meets there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import Expression
from contract_guard.sql.parsing import UnreadableSqlError, parse_query
from contract_guard.sql.statements import tokens_of

_CLAUSES = (exp.Query, exp.Group, exp.Order, exp.Limit, exp.Window, exp.DataType, exp.Interval)


@dataclass(frozen=True)
class Literal:
    text: str
    is_string: bool
    columns: frozenset[str]
    operator: str


def added(old: str, new: str, dialect: Dialect) -> set[Literal]:
    """One that is now used in another way counts too, as when `>=` becomes `>`."""
    return _literals(new, dialect) - _literals(old, dialect)


def _literals(query: str, dialect: Dialect) -> set[Literal]:
    try:
        return set(_in_tree(parse_query(query, dialect)))
    except UnreadableSqlError:
        pass
    # Without a tree, a literal is taken to meet the last name before it.
    found, name = set(), ""
    with suppress(UnreadableSqlError):
        for token in tokens_of(query, dialect):
            if token.token_type in (TokenType.STRING, TokenType.NUMBER):
                is_string = token.token_type is TokenType.STRING
                found.add(Literal(token.text, is_string, frozenset([name]), ""))
            elif token.token_type in (TokenType.VAR, TokenType.IDENTIFIER):
                name = token.text.lower()
    return found


def _in_tree(tree: Expression) -> Iterator[Literal]:
    for literal in tree.find_all(exp.Literal):
        text = f"-{literal.name}" if isinstance(literal.parent, exp.Neg) else literal.name
        around = literal.parent
        while around is not None and not isinstance(around, _CLAUSES):
            if columns := _columns(around):
                yield Literal(text, literal.is_string, columns, around.key)
                break
            around = None if isinstance(around, exp.Predicate) else around.parent


def _columns(node: Expression) -> frozenset[str]:
    return frozenset(column.name.lower() for column in node.find_all(exp.Column))


def origins(queries: Iterable[str], dialect: Dialect) -> Mapping[str, set[str]]:
    """For each alias, the columns of the same row from which it is computed."""
    found: dict[str, set[str]] = defaultdict(set)
    for query in queries:
        with suppress(UnreadableSqlError):
            for alias in parse_query(query, dialect).find_all(exp.Alias):
                if not alias.find(exp.AggFunc, exp.Window, exp.Query):
                    found[alias.alias.lower()] |= _columns(alias)
    return found


def traced(names: Iterable[str], aliases: Mapping[str, set[str]]) -> set[str]:
    """These names, and those that they are computed from."""
    found = {*names}
    while further := {origin for name in found for origin in aliases.get(name, ())} - found:
        found |= further
    return found
