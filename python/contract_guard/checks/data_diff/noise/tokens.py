"""A query's tokens, nested by their brackets. Unlike a syntax tree's, their positions are known."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import sqlglot
from sqlglot import TokenType

from contract_guard.sql.dialect import Dialect

_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)


@dataclass(eq=False)
class Node:
    """A token, or a pair of brackets with what is between them."""

    word: str
    """In lower case. Empty for a string, a quoted name, and a name after a dot."""
    name: str
    """In lower case and without quotes. Empty for what cannot be a name."""
    first: int
    last: int
    inside: list[Node] = field(default_factory=list)

    @property
    def is_query(self) -> bool:
        if self.word != "(" or not self.inside:
            return False
        head, *rest = self.inside
        if head.is_query:
            return not rest or rest[0].word in (*SET_OPERATORS, "order by", "limit", "offset")
        return head.word in ("select", "from", "with")


Nodes = Sequence[Node]
SET_OPERATORS = ("union", "except", "intersect")


class Text:
    """The query as one piece for each token, so that one edit can enclose another."""

    def __init__(self, query: str, dialect: Dialect) -> None:
        self._query = query
        self._tokens = sqlglot.tokenize(query, dialect.name)
        ends = [token.start for token in self._tokens[1:]] + [len(query)]
        self._gaps = [query[t.end + 1 : end] for t, end in zip(self._tokens, ends, strict=True)]
        self.undo()
        unclosed = [Node("(", "", 0, 0)]
        for n, token in enumerate(self._tokens):
            if token.token_type in _CLOSING:
                unclosed.pop().last = n
            elif token.token_type is not TokenType.SEMICOLON:
                written, siblings = self._pieces[n], unclosed[-1].inside
                is_plain = written.replace("_", "a")[0].isalpha() and written[-1] not in "'\""
                is_quoted = token.token_type is TokenType.IDENTIFIER
                name = token.text.lower() if is_plain or is_quoted else ""
                is_word = not (is_quoted or written[-1] in "'\"" or (name and _ends(siblings, ".")))
                siblings.append(Node(token.text.lower() if is_word else "", name, n, n))
                if token.token_type in _OPENING:
                    unclosed.append(siblings[-1])
        self.nodes = unclosed[0].inside

    def undo(self) -> None:
        self._pieces = [self._query[token.start : token.end + 1] for token in self._tokens]

    def written(self, nodes: Nodes) -> str:
        """As it was before any edit."""
        if not nodes:
            return ""
        return self._query[
            self._tokens[nodes[0].first].start : self._tokens[nodes[-1].last].end + 1
        ]

    def edited(self, nodes: Nodes) -> str:
        span = range(nodes[0].first, nodes[-1].last + 1) if nodes else range(0)
        return "".join(self._pieces[n] + self._gaps[n] * (n < span[-1]) for n in span)

    def append(self, node: Node, text: str) -> None:
        self._pieces[node.last] += text

    def replace(self, nodes: Nodes, text: str) -> None:
        # The gaps stay, and hold only spaces and comments.
        first, last = nodes[0].first, nodes[-1].last
        self._pieces[first : last + 1] = [text, *[""] * (last - first)]


def _ends(nodes: Nodes, word: str) -> bool:
    return bool(nodes) and nodes[-1].word == word


def split(nodes: Nodes, separators: Collection[str] = (",",)) -> list[list[Node]]:
    parts: list[list[Node]] = [[]]
    for node in nodes:
        if node.word in separators:
            parts.append([])
        else:
            parts[-1].append(node)
    return [part for part in parts if part]


def until(nodes: Nodes, words: Collection[str]) -> tuple[list[Node], list[Node]]:
    """What comes before the first of the words, and the rest."""
    n = next((n for n, node in enumerate(nodes) if node.word in words), len(nodes))
    return [*nodes[:n]], [*nodes[n:]]


def levels(nodes: Nodes) -> Iterator[Nodes]:
    """The nodes, and those inside each of their brackets that holds no query. Innermost first."""
    for node in nodes:
        if node.inside and not node.is_query:
            yield from levels(node.inside)
    yield nodes


def every(nodes: Nodes) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from every(node.inside)


def column_name(nodes: Nodes) -> str:
    """Empty unless the nodes are just a column, with any qualifiers."""
    is_column = all(n.name for n in nodes[::2]) and all(n.word == "." for n in nodes[1::2])
    return nodes[-1].name if is_column and len(nodes) % 2 else ""
