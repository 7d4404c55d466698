"""What a part of a query can see of the parts around it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from contract_guard.sql.nodes import Expression
from contract_guard.sql.parsing import TableName, UnreadableSqlError
from contract_guard.sql.proof.meaning import Meaning, mapped
from contract_guard.sql.proof.scope import Scope
from contract_guard.sql.proof.terms import is_volatile, term
from contract_guard.sql.proof.text import Text


@dataclass
class Cte:
    read: Callable[[], Meaning]
    depth: int
    hint: str
    reads: int = 0


@dataclass(frozen=True)
class Context:
    text: Text
    tables: Callable[[TableName], Meaning]
    query: Callable[[Expression, range, Context], Meaning]
    ctes: Mapping[str, Cte] = field(default_factory=dict)
    outer: Scope | None = None
    depth: int = 0
    """How many subqueries of expressions it is inside."""
    draws: Counter[str] = field(default_factory=Counter)

    def numbered(self, value: str) -> str:
        """Tells apart volatile expressions that are written alike."""
        if not is_volatile(value):
            return value
        self.draws[value] += 1
        return term("draw", str(self.draws[value]), value)

    def table(self, node: exp.Table) -> Meaning:
        if not self.text.name_span(node.parts):
            raise UnreadableSqlError("it reads rows that are not a table's")
        keys = tuple(self.text.key(part) for part in node.parts)
        if len(keys) == 1 and (cte := self.ctes.get(keys[0])):
            # Whether a volatile CTE runs once depends on how and where it is read.
            cte.reads += 1
            use = (str(cte.reads), str(self.depth - cte.depth), cte.hint)
            return cte.read() if use == ("1", "0", "") else _marked(cte.read(), *use)
        name = tuple(key.lower() for key in keys)
        if len(keys) == 1 and name[0] in map(str.lower, self.ctes):
            raise UnreadableSqlError(f"only its case tells the table {keys[0]} from a CTE")
        # Two models with the same volatile query hold different rows.
        meaning = _marked(self.tables(name), *name)
        return meaning if keys == name else mapped(meaning, lambda value: term(value, *keys))


def _marked(meaning: Meaning, *marks: str) -> Meaning:
    return mapped(meaning, lambda v: term("read", v, *marks) if is_volatile(v) else v)
