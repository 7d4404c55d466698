"""Tells whether one column type holds every value of another."""

from __future__ import annotations

from contract_guard.core.types import ColumnType, Family

_SIGNED = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64, "INT128": 128, "BIGNUM": 4096}
_UNSIGNED = {"UTINYINT": 8, "USMALLINT": 16, "UINT": 32, "UBIGINT": 64, "UINT128": 128}
_RANGES: dict[str, tuple[int, int]] = {
    name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name, bits in _SIGNED.items()
} | {name: (0, 2**bits - 1) for name, bits in _UNSIGNED.items()}
_LADDERS = (("FLOAT", "DOUBLE"), ("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS"))


def is_refinement(new: ColumnType, old: ColumnType) -> bool:
    """Whether the new declaration only says more, as `decimal(9, 2)` does than `decimal`."""
    if not old.admits(new):
        return False
    if old.max_length is not None and (new.max_length is None or new.max_length > old.max_length):
        return False
    members = ((new.member(name), kind) for name, kind in old.members)
    return all(own and is_refinement(own, kind) for own, kind in members)


def is_widening(new: ColumnType, old: ColumnType) -> bool:
    if new.name == old.name == "TEXT" or (new.name == old.name and new.family is Family.UNKNOWN):
        return new.max_length is None or new.max_length >= (old.max_length or new.max_length + 1)
    if new.family is old.family is Family.INTEGER:
        (low, high), (old_low, old_high) = _RANGES[new.name], _RANGES[old.name]
        return low <= old_low and high >= old_high
    if new.family is Family.DECIMAL and new.parameters and (needed := _digits(old)):
        offered = _digits(new) or (0, 0)
        return offered[0] >= needed[0] and offered[1] >= needed[1]
    for ladder in _LADDERS:
        if new.name in ladder and old.name in ladder:
            return ladder.index(new.name) >= ladder.index(old.name)
    if (new.name, new.parameters, len(new.members)) != (old.name, old.parameters, len(old.members)):
        return False
    members = ((new.member(name), kind) for name, kind in old.members)
    return all(own and is_widening(own, kind) for own, kind in members)


def _digits(kind: ColumnType) -> tuple[int, int] | None:
    """Before and after the point."""
    if kind.family is Family.INTEGER:
        return len(str(_RANGES[kind.name][1])), 0
    if kind.family is not Family.DECIMAL or not kind.parameters:
        return None
    precision, scale = map(int, kind.parameters)
    return precision - scale, scale
