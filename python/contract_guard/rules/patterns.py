"""Tells whether the warehouse can run a regular expression.

ODCS prescribes ECMA-262. Every engine is held to RE2, which has no look-around or
back-references, so that a contract means one thing.
"""

from __future__ import annotations

import re
import warnings

import re2

from contract_guard.core.text import quoted
from contract_guard.core.yaml_tree import Node

UNSUPPORTED = "RE2 cannot run look-around, back-references or over 1,000 repeats"
_ECMA_SPELLINGS = re.compile(r"\\u([0-9a-fA-F]{4})|\\.|(\(\?<)(?=[A-Za-z_])", re.DOTALL)


def to_re2(pattern: str) -> str:
    return _ECMA_SPELLINGS.sub(
        lambda m: f"\\x{{{m[1]}}}" if m[1] else "(?P<" if m[2] else m[0], pattern
    )


def is_runnable(node: Node) -> bool:
    """False for a valid pattern that RE2 lacks the features for. Raises on an invalid one."""
    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(to_re2(node.text()), options)
    except re2.error:
        _check_syntax(node)
        return False
    return True


def _check_syntax(node: Node) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(re.sub(r"\(\?<(?=[A-Za-z_])", "(?P<", node.text()))
    except (re.error, RecursionError, OverflowError) as cause:
        raise node.error(
            f"The pattern {quoted(node.text())} is not a valid regular expression: {cause}.",
            "Close each bracket, or escape it with a backslash inside single quotes.",
        ) from cause
