"""A drafted contract, before it is written as ODCS."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from contract_guard.contracts.dbt.reader import Kind
from contract_guard.core.types import ColumnType
from contract_guard.manifest.project import Asset
from contract_guard.sql.dialect import Dialect

ColumnPath = tuple[str, ...]
Scalar = str | bool | Decimal


class UntranslatableError(Exception):
    """No rule says the same as this test or constraint. The message says why."""


@dataclass
class Column:
    path: ColumnPath
    kind: ColumnType | None
    """The type for which rules are chosen. None if it is unknown, or differs between builds."""
    physical_type: str | None = None
    declared: Mapping[str, Any] = field(default_factory=dict)
    """Its entry in dbt's YAML."""
    classification: str | None = None
    only_warns: bool = False
    """Whether a missing column or a wrong type only warns. Its rules keep their own severity."""
    members: list[Column] = field(default_factory=list)
    item: Column | None = None


@dataclass(frozen=True)
class Target:
    asset: Asset
    name: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Promise:
    """A drafted rule."""

    kind: Kind
    paths: tuple[ColumnPath, ...]
    origin: str = field(default="", compare=False)
    is_blocking: bool = True
    remark: str | None = field(default=None, compare=False)
    values: tuple[Scalar, ...] = ()
    bounds: tuple[tuple[str, Decimal], ...] = ()
    """By their keys in `logicalTypeOptions`."""
    tolerated: int = 0
    target: Target | None = None
    query: str | None = None


@dataclass
class Sketch:
    asset: Asset
    name: str
    """A name that stands for this asset alone."""
    dialect: Dialect
    columns: list[Column]
    allows_extra_columns: bool = False
    promises: list[Promise] = field(default_factory=list)
    bounds: dict[ColumnPath, list[dict[str, Any]]] = field(default_factory=dict)
    """The `quality` entries that its history suggests. The empty path is the table."""
    notes: list[str] = field(default_factory=list)

    def column_at(self, path: ColumnPath) -> Column | None:
        found, candidates = None, self.columns
        for step in path:
            found = next((c for c in candidates if c.path[-1].lower() == step.lower()), None)
            if found is None:
                break
            candidates = found.members
        return found
