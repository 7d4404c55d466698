"""What a table or a query holds, as digests."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from contract_guard.sql.proof.terms import stored, term

UNKNOWN = "*"
"""The name of an entry that stands for any number of columns whose names are not known."""
UNNAMED = "?"
"""Starts the name of a column that the engine names."""


class Column(NamedTuple):
    name: str
    value: str
    spelling: str
    """The ways the name was written on its way here, last one last. It can end up in data."""


@dataclass(frozen=True)
class Meaning:
    rows: str
    """A digest of what decides the bag of rows."""
    columns: tuple[tuple[str, str], ...]
    """Each lower-case name, with a digest of how its value follows from one of those rows."""
    spellings: tuple[str, ...] = ()

    def keeps(self, earlier: Meaning, names: Collection[str] | None = None) -> bool:
        """Whether both give the same bag of rows in these columns, or in all of `earlier`'s."""
        if self.rows != earlier.rows:
            return False
        if names is None:
            names = [name for name, _ in earlier.columns]
            if UNKNOWN in names:
                return self.columns[: len(names)] == earlier.columns
        for name in names:
            old, new = find(earlier, name), find(self, name)
            if old is None or new is None or old.value != new.value:
                return False
        return True


def table_meaning(identity: str, columns: Sequence[str] | None) -> Meaning:
    """A stored table. `columns` is all of its columns in their order, or None if not known."""
    rows = term("table", identity)
    if columns is None or not _are_plain(columns):
        return as_stored(unknown_columns(rows))
    return as_stored(relation(rows, [Column(c.lower(), term("column", c), c) for c in columns]))


def as_stored(meaning: Meaning) -> Meaning:
    return replace(meaning, columns=tuple((name, stored(v)) for name, v in meaning.columns))


def _are_plain(names: Sequence[str]) -> bool:
    distinct = {name.lower() for name in names if not name.startswith((UNKNOWN, UNNAMED))}
    return len(distinct) == len(names) > 0


def relation(rows: str, columns: Sequence[Column]) -> Meaning:
    return Meaning(rows, tuple(c[:2] for c in columns), tuple(c.spelling for c in columns))


def unknown_columns(rows: str) -> Meaning:
    return relation(rows, [Column(UNKNOWN, term("columns", rows), UNKNOWN)])


def columns_of(meaning: Meaning) -> list[Column]:
    spellings = meaning.spellings or [name for name, _ in meaning.columns]
    return [Column(*pair, text) for pair, text in zip(meaning.columns, spellings, strict=True)]


def is_open(meaning: Meaning) -> bool:
    return any(name == UNKNOWN for name, _ in meaning.columns)


def find(meaning: Meaning, name: str) -> Column | None:
    """The column of this name, if there is one or may be one."""
    for index, (other, value) in enumerate(meaning.columns):
        if other == UNKNOWN:
            # Where names collide, the order of all the columns decides which one is renamed.
            rest = [n for n, _ in meaning.columns[:index] + meaning.columns[index + 1 :]]
            may_collide = any(name.startswith(n) or n.startswith((UNKNOWN, UNNAMED)) for n in rest)
            among = term("among", name, whole(meaning) if may_collide else value)
            return Column(name, stored(among), UNKNOWN)
        if other == name:
            return Column(name, value, meaning.spellings[index] if meaning.spellings else name)
    return None


def whole(meaning: Meaning) -> str:
    """A digest of every column, with its position and the spelling of its name."""
    return term("whole", *(part for column in columns_of(meaning) for part in column))


def values(columns: Iterable[Column]) -> list[str]:
    return [column.value for column in columns]


def mapped(meaning: Meaning, change: Callable[[str], str]) -> Meaning:
    columns = tuple((name, change(value)) for name, value in meaning.columns)
    return replace(meaning, rows=change(meaning.rows), columns=columns)
