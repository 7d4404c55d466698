"""How a column name inside a query resolves to the inputs behind it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

Input = tuple[str, ...]
"""An asset's id, a column of it, and any struct fields below that, in lower case."""


@dataclass(frozen=True)
class Value:
    inputs: frozenset[Input] = frozenset()
    copy_of: Input | None = None
    """Set if the value is that input, unchanged."""
    definition: str = ""
    """A digest of how it is computed, the same however the query is laid out."""


def combined(values: Iterable[Value], operation: object = "") -> Value:
    parts = list(values)
    text = repr([operation, [part.definition for part in parts]])
    digest = hashlib.blake2b(text.encode(), digest_size=10).hexdigest()
    return Value(frozenset().union(*(part.inputs for part in parts)), None, digest)


def input_value(*path: str) -> Value:
    return Value(frozenset([path]), path, ".".join(path))


@dataclass
class Relation:
    columns: list[tuple[str, Value]]
    rows: Value
    unknown: list[Callable[[str], Value]] = field(default_factory=list)
    """For each part whose columns are not listed, what one of a given name would be."""
    assets: frozenset[str] = frozenset()
    """The assets among those parts."""

    def get(self, name: str) -> list[Value]:
        return [value for key, value in self.columns if key == name][:1]

    def guess(self, name: str) -> list[Value]:
        return [column_named(name) for column_named in self.unknown]


@dataclass
class Scope:
    ctes: Mapping[str, Relation]
    outer: Scope | None
    sources: list[tuple[str, Relation]] = field(default_factory=list)
    aliases: dict[str, Value] = field(default_factory=dict)

    def column(self, name: str, *, guess: bool) -> list[Value]:
        found = [
            self.from_source(index, value)
            for index, (_, source) in enumerate(self.sources)
            for value in (source.guess(name) if guess else source.get(name))
        ]
        return found or (self.outer.column(name, guess=guess) if self.outer else [])

    def qualified(self, table: str, name: str | None) -> list[Value] | None:
        """One column of a source, or with no name all of them. None if there is no such source."""
        for index, (alias, source) in enumerate(self.sources):
            if alias == table:
                every = [value for _, value in source.columns]
                values = every if name is None else source.get(name) or source.guess(name)
                return [self.from_source(index, value) for value in values]
        return self.outer.qualified(table, name) if self.outer else None

    def from_source(self, index: int, value: Value) -> Value:
        # In a self-join, the same column of the other side is another value.
        return replace(value, definition=f"{value.definition}@{index}") if index else value


def resolve(path: list[str], scope: Scope, unexpanded: set[str]) -> list[Value]:
    """Everything that a dotted name could mean. More than one where columns are unknown."""
    if path[-1] == "*":
        path = path[-2:-1]
    for start in range(min(len(path) - 1, 3)):
        if found := scope.qualified(path[start], path[start + 1]):
            return _field_of(found, path[start + 2 :])
    name, fields = path[0], path[1:]
    if found := scope.column(name, guess=False):
        return _field_of(found, fields)
    if (whole_row := scope.qualified(name, None)) is not None:
        unexpanded.update(a for alias, s in scope.sources if alias == name for a in s.assets)
        return [combined(whole_row + scope.column(name, guess=True))]
    alias = [scope.aliases[name]] if name in scope.aliases else []
    return _field_of(alias + scope.column(name, guess=True), fields)


def _field_of(values: list[Value], fields: list[str]) -> list[Value]:
    def descend(value: Value) -> Value:
        if value.copy_of is None:
            return combined([value], fields)
        definition = ".".join([value.definition, *fields])
        return replace(input_value(*value.copy_of, *fields), definition=definition)

    return [descend(value) for value in values] if fields else values
