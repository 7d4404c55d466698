"""The figures that describe one build's rows, and what was expected of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


class Family(StrEnum):
    """A column's kind of type, which says what is measured."""

    NUMBER = "number"
    TEXT = "text"
    BOOLEAN = "boolean"
    TIME = "time"
    OTHER = "other"


class Sensitivity(StrEnum):
    """The strictest comes first."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class DriftAction(StrEnum):
    """The strictest comes first."""

    HOLD = "hold"
    WARN = "warn"
    OFF = "off"


class Metric(NamedTuple):
    column: str | None
    """In lower case. None for the table's `row_count`."""
    name: str
    """`row_count`, or the name of one of a `ColumnProfile`'s figures."""


ROW_COUNT = Metric(None, "row_count")


@dataclass(frozen=True, kw_only=True)
class ColumnProfile:
    """A figure is None where it does not apply, has no rows to go on, or would reveal a value."""

    name: str
    family: Family
    null_share: float | None = None
    distinct_count: int | None = None
    """It may be an estimate."""
    sum: float | None = None
    mean: float | None = None
    stddev: float | None = None
    min: float | None = None
    max: float | None = None
    """Of a time, these two are seconds since 1970."""
    mean_length: float | None = None
    blank_share: float | None = None
    upper_share: float | None = None
    lower_share: float | None = None
    """Of the texts that are not null: the empty ones, and those with a letter in that case."""
    mix: Mapping[str, float] | None = None
    """Each value's share of those that are not null, if there are few."""


class Acceptance(StrEnum):
    """How a build that drifted came to be published."""

    WARNED = "warned"
    ONE_OFF = "one_off"
    NEW_NORMAL = "new_normal"


@dataclass(frozen=True, kw_only=True)
class Profile:
    at: datetime
    """When the rows were built, or the start of a microbatch's period."""
    row_count: int
    columns: Mapping[str, ColumnProfile] = field(default_factory=dict)
    """By lower-case name."""
    is_batch: bool = False
    """Whether these rows are added to the table, where others are all of it."""
    is_period: bool = False
    """Whether it is a microbatch."""
    covers_seconds: float | None = None
    """A microbatch's period, or the time since the batch before."""
    drifted: frozenset[Metric] = frozenset()
    acceptance: Acceptance | None = None
    resets: frozenset[str | None] = frozenset()
    """The columns whose history starts anew here, as their code changed. None is the row count."""


@dataclass(frozen=True, kw_only=True)
class Expectation:
    """One metric of one build, against the range that the earlier builds allow."""

    metric: Metric
    observed: float
    low: float
    high: float
    value: str | None = None
    """For a `mix`, the value whose share this is."""
    basis: str = ""
    """The earlier figures in words, such as "the last 14 builds had 4,870 to 5,040"."""

    @property
    def is_met(self) -> bool:
        return self.low <= self.observed <= self.high


@dataclass(frozen=True, kw_only=True)
class Observation:
    """The profile of one asset's rows, as it was judged."""

    asset: str
    asset_id: str
    profile: Profile
    expectations: Sequence[Expectation] = ()
    follows: str | None = None
    """The asset upstream whose drift accounts for all of this one's."""


Resets = Mapping[str, frozenset[str | None]]
"""By asset id, the columns whose history starts anew. None is the row count."""
