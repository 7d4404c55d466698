"""The ways in which a statement can change a table's rows."""

from __future__ import annotations

from enum import StrEnum


class Dml(StrEnum):
    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"
