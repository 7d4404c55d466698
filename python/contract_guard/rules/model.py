"""One asset's contract, independent of the file format that declared it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from fractions import Fraction
from typing import Any, Literal

from contract_guard.core.errors import Location
from contract_guard.core.times import Deadline
from contract_guard.core.types import ColumnType


class Step(Enum):
    """A step into a collection, where a path otherwise holds field names."""

    ITEM = "[]"
    KEY = "[key]"
    VALUE = "[value]"


FieldPath = tuple[str | Step, ...]


def label(path: FieldPath) -> str:
    return "".join(s.value if isinstance(s, Step) else f".{s}" for s in path).removeprefix(".")


class OnViolation(IntEnum):
    """The strictest is the greatest."""

    WARN = 0
    QUARANTINE = 1
    BLOCK = 2

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, kw_only=True)
class _Enforced:
    on_violation: OnViolation = OnViolation.BLOCK

    @property
    def blocking(self) -> bool:
        return self.on_violation is not OnViolation.WARN


@dataclass(frozen=True, kw_only=True)
class Field(_Enforced):
    path: FieldPath
    name: str
    """The ODCS `name`, by which rules refer to the field. `path` holds the physical one."""
    location: Location
    id: str | None = None
    logical_type: str | None = None
    physical_type: ColumnType | None = None
    is_cast: bool = False
    """Whether the type is dbt's, which takes any decimal that it can hold."""
    format: str | None = None
    with_time_zone: bool | None = None
    time_zone: str = "UTC"
    classified: bool = False
    children: tuple[Field, ...] = ()
    mapping: tuple[tuple[str, str | None], ...] = ()
    """Values that are to be replaced, each with its replacement."""
    default: str | None = None
    """What is to replace a null."""
    is_immutable: bool = False
    is_owner_only: bool = False

    @property
    def has_fixes(self) -> bool:
        return bool(self.mapping) or self.default is not None

    def walk(self) -> Iterator[Field]:
        yield self
        for child in self.children:
            yield from child.walk()


Operand = Decimal | str
_OPERATORS: dict[str, tuple[str, Callable[..., Any]]] = {
    "mustBe": ("{}", operator.eq),
    "mustNotBe": ("not {}", operator.ne),
    "mustBeGreaterThan": ("more than {}", operator.gt),
    "mustBeGreaterOrEqualTo": ("at least {}", operator.ge),
    "mustBeLessThan": ("less than {}", operator.lt),
    "mustBeLessOrEqualTo": ("at most {}", operator.le),
    "mustBeBetween": ("from {} to {}", lambda value, low, high: low <= value <= high),
    "mustNotBeBetween": ("outside {} to {}", lambda value, low, high: not low <= value <= high),
}
OPERATORS = list(_OPERATORS)


@dataclass(frozen=True)
class Limit:
    """What a measured value must be: every comparison holds."""

    comparisons: tuple[tuple[str, tuple[Operand, ...]], ...]
    percent: bool = False

    def admits(self, value: Fraction | str) -> bool:
        return all(_holds(name, value, operands) for name, operands in self.comparisons)

    def __str__(self) -> str:
        unit = "%" if self.percent else ""
        return " and ".join(
            _OPERATORS[name][0].format(*(f"{operand}{unit}" for operand in operands))
            for name, operands in self.comparisons
        )


def _holds(name: str, value: Fraction | str, operands: tuple[Operand, ...]) -> bool:
    if isinstance(value, str):
        return name in ("mustBe", "mustNotBe") and _OPERATORS[name][1](value, str(operands[0]))
    if any(isinstance(operand, str) for operand in operands):
        return name == "mustNotBe"
    return bool(_OPERATORS[name][1](value, *map(Fraction, operands)))


NONE_ALLOWED = Limit((("mustBe", (Decimal(0),)),))


@dataclass(frozen=True, kw_only=True)
class Rule(_Enforced):
    id: str
    """The stable id under which findings are recorded: mostly the ODCS keyword."""
    location: Location
    paths: tuple[FieldPath, ...] = ()
    limit: Limit = NONE_ALLOWED
    name: str | None = None
    where: str | None = None
    """SQL for the rows that it is about, if not all."""
    test_id: str | None = None
    """The dbt test that it stands for."""

    @property
    def has_dbt_threshold(self) -> bool:
        """dbt counts a test's failures in the whole table, not in a batch."""
        return self.test_id is not None and self.limit != NONE_ALLOWED

    @property
    def counts_values(self) -> bool:
        """The thresholds of two of dbt's tests are on distinct values, not on rows."""
        return self.has_dbt_threshold and self.id in ("unique", "accepted_values")

    @property
    def column(self) -> str | None:
        return ", ".join(map(label, self.paths)) or None


@dataclass(frozen=True, kw_only=True)
class Present(Rule):
    """Counts nulls, and the values that stand for a missing one."""

    missing_values: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Allowed(Rule):
    """Counts values that are outside the list or do not match the pattern."""

    values: tuple[str, ...] | None = None
    pattern: str | None = None


@dataclass(frozen=True, kw_only=True)
class Bound(Rule):
    of: Literal["value", "length", "items", "properties"]
    operator: Literal[">=", ">", "<=", "<", "="]
    bound: str


@dataclass(frozen=True, kw_only=True)
class MultipleOf(Rule):
    factor: Decimal


@dataclass(frozen=True, kw_only=True)
class Format(Rule):
    format: str


@dataclass(frozen=True, kw_only=True)
class Parses(Rule):
    """Counts values that are not of the logical type, where storage does not guarantee it."""

    logical_type: str


@dataclass(frozen=True, kw_only=True)
class UniqueItems(Rule):
    pass


@dataclass(frozen=True, kw_only=True)
class UnitLength(Rule):
    pass


@dataclass(frozen=True, kw_only=True)
class Lossless(Rule):
    """Counts values that a cast to the stored type would change."""

    stored_type: ColumnType


@dataclass(frozen=True, kw_only=True)
class Distinct(Rule):
    """Counts the rows beyond the first for each key."""


@dataclass(frozen=True, kw_only=True)
class RowCount(Rule):
    pass


@dataclass(frozen=True, kw_only=True)
class Query(Rule):
    sql: str


@dataclass(frozen=True, kw_only=True)
class Condition(Rule):
    """Counts the rows for which it is false, as a CHECK constraint does."""

    sql: str


@dataclass(frozen=True, kw_only=True)
class DbtTest(Rule):
    """One that has to run as dbt compiles it."""


@dataclass(frozen=True, kw_only=True)
class ForeignKey(Rule):
    references: tuple[str, ...]
    """As the contract wrote them. Binding to a project fills in the rest."""
    target_id: str | None = None
    target_paths: tuple[FieldPath, ...] = ()
    target_classified: bool = False


@dataclass(frozen=True, kw_only=True)
class Latency(Rule):
    within: timedelta


@dataclass(frozen=True, kw_only=True)
class Unenforced(Rule):
    """A promise that the guard cannot check. It is reported, never passed."""

    promise: str
    why: str
    definition: str = ""
    """What else tells it from another promise."""

    @property
    def deadline(self) -> Deadline | None:
        is_one = self.definition == AVAILABLE_BY
        return Deadline.parse([*self.promise.split(), ""][1]) if is_one else None


AVAILABLE_BY = "timeOfAvailability"


@dataclass(frozen=True, kw_only=True)
class Contract(_Enforced):
    id: str
    version: str
    name: str
    physical_name: str | None
    object_id: str | None
    location: Location
    digest: str
    asset: str
    """The plain name of the asset, once the contract is bound to one."""
    owner: str | None = None
    allows_extra_columns: bool = False
    most_rows_per_write: int | None = None
    fields: tuple[Field, ...] = ()
    rules: tuple[Rule, ...] = ()

    @property
    def written_name(self) -> str:
        return self.physical_name or self.name

    def all_fields(self) -> Iterator[Field]:
        for field in self.fields:
            yield from field.walk()

    @property
    def has_classified_fields(self) -> bool:
        return any(field.classified for field in self.all_fields())

    def field_of(self, column: str) -> Field | None:
        return next((f for f in self.fields if str(f.path[0]).lower() == column.lower()), None)

    def field_at(self, path: FieldPath) -> Field | None:
        found, candidates = None, self.fields
        for step in path:
            if (found := next((f for f in candidates if f.path[-1] == step), None)) is None:
                break
            candidates = found.children
        return found

    def is_classified(self, path: FieldPath) -> bool:
        """Whether the value at this path is, holds or lies inside a classified field."""
        return any(
            field.classified and all(a == b for a, b in zip(field.path, path, strict=False))
            for field in self.all_fields()
        )
