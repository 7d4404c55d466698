"""A contract as the plain values that the ledger keeps, and as the text that its digest hashes.

Both are released formats. Every name in them is written out here or in a `StoredForm`.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

from contract_guard import rules
from contract_guard.core.errors import Location
from contract_guard.core.types import ColumnType, Family, parse_type
from contract_guard.rules.limits import Limit
from contract_guard.rules.model import Contract, Field, OnViolation, Rule, Step
from contract_guard.rules.stored import NO_DEFAULT, StoredForm

_KIND = "is"


def _rule_classes() -> Iterator[type[Rule]]:
    """Found in the files of `rules/`, so that a new rule needs no entry anywhere else."""
    for module in pkgutil.iter_modules(rules.__path__, f"{rules.__name__}."):
        for kind in vars(importlib.import_module(module.name)).values():
            is_rule = isinstance(kind, type) and issubclass(kind, Rule) and kind is not Rule
            if is_rule and "stored" in vars(kind):
                yield kind


FORMS: dict[type, StoredForm] = {
    Location: StoredForm("Location", {"file": NO_DEFAULT, "line": NO_DEFAULT}),
    Limit: StoredForm("Limit", {"comparisons": NO_DEFAULT, "percent": False}),
    Field: Field.stored,
    Contract: Contract.stored,
    **{kind: kind.stored for kind in _rule_classes()},
}
_RECORDS = {form.name: kind for kind, form in FORMS.items()}
_CHOICES: list[tuple[Any, str, str, object]] = [
    (OnViolation.WARN, "OnViolation", "WARN", 0),
    (OnViolation.QUARANTINE, "OnViolation", "QUARANTINE", 1),
    (OnViolation.BLOCK, "OnViolation", "BLOCK", 2),
    (Step.ITEM, "Step", "ITEM", "[]"),
    (Step.KEY, "Step", "KEY", "[key]"),
    (Step.VALUE, "Step", "VALUE", "[value]"),
    (Family.TEXT, "Family", "TEXT", 1),
    (Family.INTEGER, "Family", "INTEGER", 2),
    (Family.DECIMAL, "Family", "DECIMAL", 3),
    (Family.FLOAT, "Family", "FLOAT", 4),
    (Family.BOOLEAN, "Family", "BOOLEAN", 5),
    (Family.DATE, "Family", "DATE", 6),
    (Family.TIMESTAMP, "Family", "TIMESTAMP", 7),
    (Family.TIME, "Family", "TIME", 8),
    (Family.STRUCT, "Family", "STRUCT", 9),
    (Family.ARRAY, "Family", "ARRAY", 10),
    (Family.MAP, "Family", "MAP", 11),
    (Family.JSON, "Family", "JSON", 12),
    (Family.BINARY, "Family", "BINARY", 13),
    (Family.OTHER, "Family", "OTHER", 14),
    (Family.UNKNOWN, "Family", "UNKNOWN", 15),
]
"""Each member of an enum, with its stored kind, its stored name and the value that is hashed."""
_STORED_CHOICES = {member: (kind, name, value) for member, kind, name, value in _CHOICES}
_MEMBERS = {(kind, name): member for member, kind, name, _ in _CHOICES}
_SCALARS: dict[type, tuple[str, Any, Any]] = {
    ColumnType: ("ColumnType", lambda kind: kind.text, parse_type),
    Decimal: ("Decimal", str, Decimal),
    timedelta: ("timedelta", timedelta.total_seconds, lambda seconds: timedelta(seconds=seconds)),
}
_READERS = {name: read for name, _, read in _SCALARS.values()}
_HASHED = FORMS | {
    ColumnType: StoredForm(
        "ColumnType", dict.fromkeys(["text", "family", "name", "parameters", "members"], NO_DEFAULT)
    )
}


def encode(value: Any) -> Any:
    if form := FORMS.get(type(value)):
        parts = _parts(form, value)
        return {_KIND: form.name} | {n: encode(v) for n, v in parts if v != form.defaults[n]}
    if scalar := _SCALARS.get(type(value)):
        return {_KIND: scalar[0], "value": scalar[1](value)}
    if isinstance(value, Enum):
        kind, name, _ = _STORED_CHOICES[value]
        return {_KIND: kind, "value": name}
    return list(map(encode, value)) if isinstance(value, tuple) else value


def decode(plain: Any) -> Any:
    if isinstance(plain, list):
        return tuple(map(decode, plain))
    if not isinstance(plain, dict):
        return plain
    if record := _RECORDS.get(plain[_KIND]):
        form = FORMS[record]
        parts = {**form.defaults, **{n: decode(v) for n, v in plain.items() if n != _KIND}}
        return record(**{form.attribute(n): v for n, v in parts.items() if v is not NO_DEFAULT})
    if read := _READERS.get(plain[_KIND]):
        return read(plain["value"])
    return _MEMBERS[plain[_KIND], plain["value"]]


def hashed_text(value: Any) -> str:
    """A field or a rule, as it goes into the digest of a contract declared in dbt's YAML."""
    if form := _HASHED.get(type(value)):
        parts = (
            f"{name}={hashed_text(part)}"
            for name, part in _parts(form, value)
            if name not in form.later or part != form.defaults[name]
        )
        return f"{form.name}({', '.join(parts)})"
    if isinstance(value, Enum):
        return "<{}.{}: {!r}>".format(*_STORED_CHOICES[value])
    if isinstance(value, tuple):
        return f"({', '.join(map(hashed_text, value))}{',' if len(value) == 1 else ''})"
    return repr(value)


def _parts(form: StoredForm, record: object) -> list[tuple[str, Any]]:
    return [(name, getattr(record, form.attribute(name))) for name in form.defaults]
