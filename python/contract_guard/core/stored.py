"""The names under which a record's attributes are stored. Renaming an attribute moves none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class Stored:
    def __init__(self, same: str, **attributes: str) -> None:
        """`same` lists the stored names that are also the attributes'. The rest are mapped."""
        self._attributes = {name: name for name in same.split()} | attributes

    def write(self, record: object) -> dict[str, Any]:
        return {name: getattr(record, own) for name, own in self._attributes.items()}

    def read(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """By attribute, for the record's constructor."""
        return {own: stored[name] for name, own in self._attributes.items()}

    def read_present(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """For the attributes that an earlier release did not store."""
        return {own: stored[name] for name, own in self._attributes.items() if name in stored}
