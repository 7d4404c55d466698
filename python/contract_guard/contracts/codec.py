"""A contract as the plain values that the ledger keeps. Their names are part of its format."""

from __future__ import annotations

import dataclasses
from datetime import timedelta
from decimal import Decimal
from typing import Any

from contract_guard.core.errors import Location
from contract_guard.core.types import ColumnType, parse_type
from contract_guard.rules import model
from contract_guard.rules.model import Contract, OnViolation, Step

_KIND = "is"
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Contract, Location, model.Field, model.Limit, *model.Rule.__subclasses__())
}
_SCALARS: dict[type, tuple[Any, Any]] = {
    ColumnType: (lambda kind: kind.text, parse_type),
    Decimal: (str, Decimal),
    OnViolation: (lambda choice: choice.name, OnViolation.__getitem__),
    Step: (lambda step: step.name, Step.__getitem__),
    timedelta: (timedelta.total_seconds, lambda seconds: timedelta(seconds=seconds)),
}
_READERS = {kind.__name__: read for kind, (_, read) in _SCALARS.items()}


def encode(value: Any) -> Any:
    kind = type(value)
    if kind in _SCALARS:
        return {_KIND: kind.__name__, "value": _SCALARS[kind][0](value)}
    if dataclasses.is_dataclass(value):
        parts = ((part, getattr(value, part.name)) for part in dataclasses.fields(value))
        return {_KIND: kind.__name__} | {p.name: encode(v) for p, v in parts if v != p.default}
    return list(map(encode, value)) if kind is tuple else value


def decode(plain: Any) -> Any:
    if isinstance(plain, list):
        return tuple(map(decode, plain))
    if not isinstance(plain, dict):
        return plain
    if read := _READERS.get(plain[_KIND]):
        return read(plain["value"])
    return _RECORDS[plain[_KIND]](**{k: decode(v) for k, v in plain.items() if k != _KIND})
