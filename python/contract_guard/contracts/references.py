"""Finds the field that an ODCS reference names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from contract_guard.rules.model import Field, Step


@dataclass(frozen=True)
class Reference:
    """`orders.id` or `schema/orders_tbl/properties/id_pk`, perhaps after `file#`."""

    file: str | None
    names: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Reference:
        file, _, path = text.strip().rpartition("#")
        if path.lstrip("/").startswith("schema/"):
            return cls(file or None, tuple(path.strip("/").split("/")[1::2]))
        return cls(file or None, tuple(path.split(".")))


def find_field(fields: Sequence[Field], names: Sequence[str]) -> Field | None:
    """Follows names, physical names or ids down from these fields."""
    spellings: list[tuple[str | Step | None, Field]] = [(field.name, field) for field in fields]
    spellings += [(field.path[-1], field) for field in fields]
    spellings += [(field.id, field) for field in fields]
    for count in range(len(names), 0, -1):
        # A column's own name may hold dots.
        wanted = ".".join(names[:count]).lower()
        for spelling, field in spellings:
            if isinstance(spelling, str) and spelling.lower() == wanted:
                if count == len(names):
                    return field
                if nested := find_field(field.children, names[count:]):
                    return nested
    return None
