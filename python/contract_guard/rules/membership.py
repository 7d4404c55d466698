"""Rules on which values may appear: nulls, value lists and patterns."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sqlglot import exp

from contract_guard.core.types import NUMERIC, Family
from contract_guard.core.yaml_tree import to_flag, to_number
from contract_guard.dialects import ambient_dialect
from contract_guard.rules.model import Allowed, Present
from contract_guard.rules.patterns import to_re2
from contract_guard.rules.values import Value
from contract_guard.sql.nodes import Expression, number, verbatim

_LONGEST_SEARCHED_LIST = 8
"""Beyond this, the hash table that `in` builds can be faster."""
_LONGEST_GLOB = 16
"""In characters matched. Beyond this, the regular expression can be faster."""
_SQL_FLAGS = {"1": True, "t": True, "0": False, "f": False}
_FIXED_PART = re.compile(
    r"(\[(?:0-9|a-z|A-Z|a-f|A-F)+\]|\\d|[A-Za-z0-9 _:/@#-])(?:\{([1-9][0-9]?)\})?"
)


def is_missing(rule: Present, value: Value) -> Expression:
    is_null = exp.Is(this=value.sql.copy(), expression=exp.null())
    if not rule.missing_values:
        return is_null
    return ambient_dialect().any_of([is_null, is_among(value, rule.missing_values)])


def is_not_allowed(rule: Allowed, value: Value) -> Expression:
    demands = []
    if rule.values is not None:
        demands.append(is_among(value, rule.values))
    if rule.pattern is not None:
        demands.append(matches(value, to_re2(rule.pattern)))
    broken = ambient_dialect().any_of(
        [ambient_dialect().sql(":demand is not true", demand=demand) for demand in demands]
    )
    return ambient_dialect().sql(":v is not null and :broken", v=value.sql, broken=broken)


def matches(value: Value, pattern: str) -> Expression:
    if ambient_dialect().has("glob") and (glob := _as_glob(pattern)):
        return ambient_dialect().call(
            "glob", ambient_dialect().call("exact", value.as_text()), ambient_dialect().string(glob)
        )
    return ambient_dialect().call(
        "matches", value.as_text(), ambient_dialect().string(ambient_dialect().pattern(pattern))
    )


def _as_glob(pattern: str) -> str | None:
    """The glob that matches the same texts as a code of fixed length, such as `^[A-Z]{2}-\\d$`."""
    body = pattern[1:-1]
    if pattern != f"^{body}$" or _FIXED_PART.sub("", body):
        return None
    characters = [
        "[0-9]" if part == r"\d" else part
        for part, times in _FIXED_PART.findall(body)
        for _ in range(int(times or 1))
    ]
    return "".join(characters) if len(characters) <= _LONGEST_GLOB else None


def is_among(value: Value, written: Sequence[str]) -> Expression:
    """Compares in the column's own type. A listed value that it cannot hold matches nothing."""
    family, subject = value.type.family, value.sql
    options: list[Expression]
    if family in NUMERIC:
        options = [number(n) for text in written if (n := to_number(text)) is not None]
    elif family is Family.BOOLEAN:
        flags = [_SQL_FLAGS.get(text.lower(), to_flag(text)) for text in written]
        options = [exp.Boolean(this=flag) for flag in flags if flag is not None]
    elif family in (Family.TEXT, Family.JSON) and value.type.name != "UUID":
        # A column's own collation could make 'ACTIVE' equal 'active'.
        subject = ambient_dialect().call("exact", value.as_text())
        options = [ambient_dialect().string(text) for text in written]
        if 0 < len(options) <= _LONGEST_SEARCHED_LIST and ambient_dialect().has("is_listed"):
            # Unlike `in`, this runs once for each entry of a compressed column's dictionary.
            return ambient_dialect().call(
                "is_listed", subject, verbatim(", ".join(map(ambient_dialect().render, options)))
            )
    else:
        options = [
            ambient_dialect().cast(ambient_dialect().string(text), value.type.text, lenient=True)
            for text in written
        ]
    return (
        exp.In(this=exp.Paren(this=subject.copy()), expressions=options) if options else exp.false()
    )
