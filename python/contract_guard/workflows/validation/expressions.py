"""How a computed table's columns are defined, all the way from the inputs that both sides share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from contract_guard.engines import duckdb
from contract_guard.errors import WarehouseError
from contract_guard.graph.lineage import analyse
from contract_guard.sql import TableName, UnreadableSqlError, as_rows
from contract_guard.workflows.validation.scratch import Scratch

_VOLATILE = re.compile(
    r"\b(?:(?:random|uuid|uuidv[47]|gen_random_uuid|nextval|now|get_current_time(?:stamp)?"
    r"|transaction_timestamp|txid_current)\s*\([^()]*\)"
    r"|(?:current_(?:local)?time(?:stamp)?|localtime(?:stamp)?)\b(?:\s*\(\s*\))?)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Expressions:
    columns: Mapping[str, str]
    rows: str
    volatile: frozenset[str]
    """The columns that call for the time or for chance."""

    def shared_with(self, other: Expressions) -> set[str]:
        return {name for name, digest in self.columns.items() if other.columns.get(name) == digest}


def expressions_of(scratch: Scratch, query: str, queries: Mapping[str, str]) -> Expressions | None:
    """`queries` are those behind the relations that are to be written out, parents first."""
    needed: list[str] = []
    for relation in reversed(list(queries)):
        if any(relation in text for text in (query, *map(queries.__getitem__, needed))):
            needed.append(relation)
    parts = [f"{relation} as {as_rows(queries[relation])}" for relation in reversed(needed)]
    whole = f"with {', '.join(parts)} select * from {as_rows(query)} as whole" if parts else query
    for relation in needed:
        whole = whole.replace(relation, scratch.names[relation])

    def tables(name: TableName) -> tuple[str, Sequence[str] | None]:
        try:
            shape = duckdb.describe(scratch.read, duckdb.name_of(*name))
        except WarehouseError:
            return ".".join(name), None
        return ".".join(name), [column.lower() for column, _ in shape]

    try:
        lineage, steady = (analyse(text, tables) for text in (whole, _VOLATILE.sub("null", whole)))
    except UnreadableSqlError:
        return None
    columns = {name: value.definition for name, value in lineage.outputs.items()}
    volatile = (
        name for name, value in lineage.outputs.items() if steady.outputs.get(name) != value
    )
    return Expressions(columns, lineage.rows.definition, frozenset(volatile))
