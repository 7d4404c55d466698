"""Reads a stored value as its logical type, for numbers and dates kept as text or JSON."""

from __future__ import annotations

import re
from dataclasses import replace

from contract_guard.core.errors import UnsupportedError
from contract_guard.core.types import NUMERIC, TEMPORAL, Family, is_logically, parse_type
from contract_guard.rules.values import Value
from contract_guard.sql.nodes import Expression

_STORAGE = {
    "integer": "HUGEINT",
    "number": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "date or time": "TIMESTAMP",
    "timestamp": "TIMESTAMP",
    "time": "TIME",
}
_JSON_KINDS = {
    "string": ("VARCHAR",),
    "integer": ("BIGINT", "UBIGINT"),
    "number": ("BIGINT", "UBIGINT", "DOUBLE"),
    "boolean": ("BOOLEAN",),
    "object": ("OBJECT",),
    "map": ("OBJECT",),
    "array": ("ARRAY",),
    "vector": ("ARRAY",),
}
_STRPTIME = {
    "yyyy": "%Y",
    "uuuu": "%Y",
    "YYYY": "%Y",
    "yy": "%y",
    "dd": "%d",
    "DD": "%d",
    "d": "%-d",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%-m",
    "EEEE": "%A",
    "EEE": "%a",
    "T": "T",
    "HH": "%H",
    "H": "%-H",
    "hh": "%I",
    "h": "%-I",
    "mm": "%M",
    "ss": "%S",
    "a": "%p",
    "SSS": "%g",
    "SSSSSS": "%f",
    "Z": "%z",
    "X": "%z",
    "XX": "%z",
    "XXX": "%z",
    "%": "%%",
}
_JDK_TOKEN = re.compile(r"'([^']*)'|([A-Za-z])\2*|%")


def typed(value: Value) -> Value:
    """The value in its logical type. What does not parse becomes null."""
    logical = value.field.logical_type if value.field else None
    if logical not in _STORAGE or value.type.family not in (Family.TEXT, Family.JSON):
        return value
    assert value.field is not None
    dialect, storage, text = value.dialect, _STORAGE[logical], value.as_text()
    if value.field.format and parse_type(storage).family in TEMPORAL:
        pattern = _strptime(value.field.format)
        if "%z" in pattern:
            storage = "TIMESTAMPTZ"
            text = dialect.call("regexp_replace", text, dialect.string("Z$"), dialect.string("+00"))
        text = dialect.call(
            "parse_moment", text, dialect.string(pattern), dialect.string(value.field.format)
        )
    elif storage == "TIMESTAMP" and value.field.with_time_zone:
        storage = "TIMESTAMPTZ"
    return replace(value, sql=dialect.cast(text, storage, lenient=True), type=parse_type(storage))


def _strptime(jdk_format: str) -> str:
    def translate(token: re.Match[str]) -> str:
        if token[1] is not None:
            return token[1].replace("%", "%%") or "'"
        if token[0] not in _STRPTIME:
            raise UnsupportedError(f"the date pattern letters '{token[0]}' are not supported")
        return _STRPTIME[token[0]]

    return _JDK_TOKEN.sub(translate, jdk_format)


def needs_parsing(logical_type: str, value: Value) -> bool:
    """Whether the stored type leaves open that a value is not of the logical type."""
    if value.type.family is Family.JSON:
        return True
    return logical_type != "string" and not is_logically(logical_type, value.type)


def is_unparsable(value: Value) -> Expression:
    logical = (value.field.logical_type if value.field else None) or ""
    dialect, family = value.dialect, value.type.family
    if logical in _JSON_KINDS and (family is Family.JSON or logical not in _STORAGE):
        if family not in (Family.JSON, Family.TEXT):
            raise UnsupportedError(f"a {value.type.text} cannot be read as {logical}")
        kind = dialect.sql("coalesce(:kind, '')", kind=dialect.call("json_kind", value.as_json()))
        fits: Expression = kind.isin(*map(dialect.string, _JSON_KINDS[logical]))
    elif family in NUMERIC and logical in ("integer", "boolean"):
        fits = dialect.sql(
            ":v = floor(:v)" if logical == "integer" else ":v in (0, 1)", v=value.sql
        )
    elif family in (Family.TEXT, Family.JSON) and logical == "integer":
        # A cast would round 1.5.
        fits = dialect.call(
            "matches", value.as_text(), dialect.string(dialect.pattern("^[+-]?[0-9]+$"))
        )
    elif family in (Family.TEXT, Family.JSON) and logical in _STORAGE:
        fits = dialect.sql(":v is not null", v=typed(value).sql)
    else:
        raise UnsupportedError(f"a {value.type.text} cannot be read as {logical}")
    return dialect.sql(":v is not null and not :fits", v=value.sql, fits=fits)
