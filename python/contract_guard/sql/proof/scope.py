"""Finds what a name in one SELECT refers to, and gives up where engines could disagree."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from contract_guard.sql.proof.meaning import UNKNOWN, UNNAMED, Column, Meaning, find
from contract_guard.sql.proof.terms import NoRuleError, is_volatile, term


@dataclass
class Scope:
    outer: Scope | None
    is_case_sensitive: bool
    is_barrier: bool = False
    """Whether it holds names that only some engines let the inner query see."""
    sources: dict[str, Meaning] = field(default_factory=dict)
    merged: dict[str, Column] = field(default_factory=dict)
    """The columns that USING made one."""
    aliases: dict[str, Callable[[], str]] = field(default_factory=dict)
    aliases_may_win: bool = False
    """In HAVING, QUALIFY and ORDER BY, where each engine has its own precedence."""
    inner_reads: int = 0
    """How often a subquery has read one of its columns."""

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer

    def barrier(self) -> Scope:
        return Scope(self.outer, self.is_case_sensitive, True, dict(self.sources))

    def column(self, table: str | None, key: str) -> Column:
        for depth, scope in enumerate(self.chain()):
            found = scope._qualified(table, key) if table else scope._unqualified(key)
            if found is None:
                continue
            if scope.is_barrier:
                break
            if depth == 0:
                return found
            scope.inner_reads += 1
            hops = sum(not other.is_barrier for other in list(self.chain())[:depth])
            return found._replace(value=term("outer", str(hops), found.value))
        raise NoRuleError

    def mentions(self, name: str) -> list[str]:
        """Whatever a word could refer to, should the engine take it for a column."""
        found = []
        for scope in self.chain():
            if name in map(str.lower, scope.sources) or scope._has_unnamed():
                raise NoRuleError
            candidates = [term(*column) for column in scope.candidates(name)]
            if scope is not self and (candidates or name in scope.aliases):
                raise NoRuleError
            found += candidates
            if name in scope.aliases and (scope.aliases_may_win or not candidates):
                found.append(term("alias", scope.aliases[name]()))
        return found

    def forbid_alias(self, name: str) -> None:
        """For a name that ends up in data. An engine may put the aliased column's name there."""
        for scope in self.chain():
            is_column = any(column.spelling != UNKNOWN for column in scope.candidates(name))
            may_win = name in scope.aliases and (scope.aliases_may_win or not is_column)
            if may_win and scope.aliases[name]():
                raise NoRuleError

    def candidates(self, name: str) -> list[Column]:
        return [c for source in self.sources.values() if (c := find(source, name))]

    def own(self, key: str) -> Column | None:
        """The column of the FROM clause that has this name, or may have it."""
        found = self.candidates(key.lower())
        if key.lower() in self.merged:
            found = [self.merged[key.lower()]]
        # Were the name also among unknown columns, the engine would refuse it as ambiguous.
        known = [column for column in found if column.spelling != UNKNOWN]
        if len(known) > 1:
            raise NoRuleError
        if len(found) > 1 and not known:
            return Column(key.lower(), term("one of", key, *(c.value for c in found)), UNKNOWN)
        return self.exact((known or found)[0], key) if found else None

    def exact(self, column: Column, key: str) -> Column:
        if column.spelling == UNKNOWN and key != column.name:
            return column._replace(value=term("spelled", key, column.value))
        if self.is_case_sensitive and column.spelling not in (key, UNKNOWN):
            raise NoRuleError
        return column

    def _qualified(self, table: str, key: str) -> Column | None:
        # The qualifier may also be a struct's name.
        structs = self.candidates(table.lower())
        if table not in self.sources:
            if structs or table.lower() in self.aliases or self._has_unnamed():
                raise NoRuleError
            return None
        found = find(self.sources[table], key.lower())
        if found is None:
            raise NoRuleError
        if found.spelling == UNKNOWN:
            rivals = [s for s in self.chain() if s is not self and table in s.sources]
            if rivals or any(c.spelling != UNKNOWN for c in structs):
                raise NoRuleError
        return self.exact(found, key)

    def _unqualified(self, key: str) -> Column | None:
        name, found = key.lower(), self.own(key)
        if found and found.spelling != UNKNOWN:
            if self.aliases_may_win and name in self.aliases:
                return self._either(found, key)
            return found
        if name in map(str.lower, self.sources) or self._has_unnamed():
            raise NoRuleError
        if found is None and name not in self.aliases:
            return None
        if self.outer_may_have(name):
            raise NoRuleError
        if found is None:
            return Column(name, term("alias", self._alias(key)), name)
        return self._either(found, key) if name in self.aliases else found

    def _either(self, found: Column, key: str) -> Column:
        """The engine chooses between a column and an alias, and does so alike for both queries."""
        alias = self._alias(key, found.value)
        if alias == found.value:
            return found
        # The choice can depend on which of two equal columns the query groups by.
        equal = [v for s in self.sources.values() for _, v in s.columns if v == found.value]
        if len(equal) > 1:
            raise NoRuleError
        return found._replace(value=term("either", found.value, alias, str(self.aliases_may_win)))

    def _alias(self, key: str, harmless: str = "") -> str:
        value = self.aliases[key.lower()]() or harmless
        if not value or (value != harmless and (is_volatile(value) or key != key.lower())):
            raise NoRuleError
        return value

    def outer_may_have(self, name: str) -> bool:
        return any(scope._may_have(name) for scope in self.chain() if scope is not self)

    def _may_have(self, name: str) -> bool:
        is_named = name in self.aliases or name in map(str.lower, self.sources)
        return is_named or self._has_unnamed() or bool(self.candidates(name))

    def _has_unnamed(self) -> bool:
        return any(n.startswith(UNNAMED) for s in self.sources.values() for n, _ in s.columns)
