"""A model's or macro's text without its comments and formatting."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import jinja2
import sqlglot
from sqlglot import TokenType
from sqlglot.errors import TokenError

from contract_guard.sql import statements
from contract_guard.sql.dialect import Dialect

_Tokens = list[tuple[str, str]]
_LEXER = jinja2.Environment()
_CALL = re.compile(r"\s*\(")
_TAG = re.compile(r"__tag(\d+)__")
_TAG_WITHOUT_EFFECT = re.compile(
    r"\{\{ ((this|target|model|run_started_at|invocation_id)( \. \w+)*"
    r"|(ref|source) \( [^()]* \)) \}\}"
)


@dataclass(frozen=True)
class NormalForm:
    text: str
    variables: frozenset[str | None] = frozenset()
    """The names given to `var`. None stands for a name that is computed."""
    environment: frozenset[str | None] = frozenset()
    """The same for `env_var`. A computed name whose start is written out ends in `*`."""
    tags: tuple[tuple[tuple[str, str], ...], ...] = ()
    """The kind and text of each token, in each Jinja tag."""
    exact: str = ""
    """As `text`, with the letter case of names kept."""


@lru_cache(maxsize=8192)
def of_template(source: str, dialect: Dialect) -> NormalForm:
    """Leaves out `config()` calls too: the config that they resolve to is compared instead."""
    try:
        tokens = [(kind, text) for _, kind, text in _LEXER.lex(source) if kind != "whitespace"]
    except jinja2.TemplateSyntaxError:
        return NormalForm(source)
    pieces: list[str] = []
    tags: list[_Tokens] = []
    is_in_tag = False
    for kind, text in tokens:
        if kind in ("variable_begin", "block_begin"):
            is_in_tag = True
            tags.append([(kind, text[:2] if text[0] == "{" else text.strip()[:2])])
        elif kind in ("variable_end", "block_end"):
            is_in_tag = False
            if _only_calls_config(tags[-1]):
                tags.pop()
            else:
                tags[-1].append((kind, text.strip()[-2:]))
                pieces.append(f"__tag{len(tags) - 1}__")
        elif is_in_tag:
            tags[-1].append((kind, text))
        elif kind == "data":
            pieces.append(text)
    # Names in a macro or a set block keep their case, since they may end up inside quotes.
    may_be_text = any(tag[1:2] in ([("name", "endmacro")], [("name", "endset")]) for tag in tags)
    sql, texts = "".join(pieces), [_as_text(tag) for tag in tags]
    return NormalForm(
        _with_tags(_of_sql(sql, may_be_text, dialect), texts),
        _names_given_to("var", tags) | _names_given_to("has_var", tags),
        _names_given_to("env_var", tags),
        tuple(map(tuple, tags)),
        _with_tags(" ".join(statements.spelling(sql, dialect)), texts),
    )


def _only_calls_config(tag: _Tokens) -> bool:
    if [text for _, text in tag[:3]] != ["{{", "config", "("]:
        return False
    steps = ({"(": 1, ")": -1}.get(text, 0) if kind == "operator" else 0 for kind, text in tag[2:])
    return all(list(accumulate(steps))[:-1])


def _as_text(tag: _Tokens) -> str:
    return " ".join(repr(text[1:-1]) if kind == "string" else text for kind, text in tag)


def _with_tags(sql: str, tags: list[str]) -> str:
    shown = {int(number) for number in _TAG.findall(sql)}
    # Jinja runs inside a SQL comment as well.
    hidden = [
        t for n, t in enumerate(tags) if n not in shown and not _TAG_WITHOUT_EFFECT.fullmatch(t)
    ]
    filled = _TAG.sub(lambda m: tags[int(m[1])] if int(m[1]) < len(tags) else m[0], sql)
    return " ".join([filled, *hidden])


def _of_sql(sql: str, may_be_text: bool, dialect: Dialect) -> str:
    try:
        tokens = sqlglot.tokenize(sql, dialect.name)
    except TokenError:
        return sql
    words = []
    for token in tokens:
        written = sql[token.start : token.end + 1]
        is_literal = written[-1:] in "'\"$" or token.token_type is TokenType.STRING
        is_name = token.token_type is TokenType.VAR and not _CALL.match(sql, token.end + 1)
        is_literal = is_literal or (may_be_text and is_name)
        word = written if is_literal else " ".join(written.lower().split())
        words.append(word)
    return " ".join(words)


def _names_given_to(function: str, tags: list[_Tokens]) -> frozenset[str | None]:
    names: set[str | None] = set()
    for tag in tags:
        for index, token in enumerate(tag[:-3]):
            if token == ("name", function) and tag[index + 1][1] == "(":
                (kind, text), (_, following) = tag[index + 2 : index + 4]
                if kind == "string" and following in ",)":
                    names.add(text[1:-1])
                else:
                    has_start = function == "env_var" and kind == "string" and text[1:-1]
                    names.add(f"{text[1:-1]}*" if has_start else None)
    return frozenset(names)


def of_python(source: str) -> NormalForm:
    try:
        return NormalForm(ast.unparse(ast.parse(source)))
    except SyntaxError:
        return NormalForm(source)
