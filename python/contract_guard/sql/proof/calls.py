"""Tells from the tokens what kinds of function an expression calls."""

from __future__ import annotations

from enum import Enum, auto

from contract_guard.sql.proof import words
from contract_guard.sql.proof.text import Text, is_word


class Call(Enum):
    SCALAR = auto()
    WINDOW = auto()
    AGGREGATE = auto()
    RANDOM = auto()
    UNKNOWN = auto()


def call_at(text: Text, index: int) -> Call | None:
    name = text.at(index)
    if text.at(index + 1) != "(" or not (is_word(name) or name[0] in '"`'):
        return None
    if text.at(index - 1) == ".":
        return Call.UNKNOWN
    if name in words.BEFORE_PARENTHESIS or name in words.SCALARS:
        return Call.SCALAR
    if _has_window(text, text.closing(index + 1) + 1):
        return Call.WINDOW
    if name in words.AGGREGATES:
        return Call.AGGREGATE
    return Call.RANDOM if name in words.RANDOM and text.at(index + 2) == ")" else Call.UNKNOWN


def _has_window(text: Text, index: int) -> bool:
    while True:
        if text.at(index) == "filter" and text.at(index + 1) == "(":
            index = text.closing(index + 1) + 1
        elif text.at(index) == "within" and text.at(index + 2) == "(":
            index = text.closing(index + 2) + 1
        elif text.at(index + 1) == "nulls":
            index += 2
        else:
            return text.at(index) == "over" and text.at(index + 1) == "("
