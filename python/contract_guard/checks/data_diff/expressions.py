"""How a computed table's columns are defined, all the way from the inputs that both sides share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from contract_guard.core.errors import WarehouseError
from contract_guard.lineage.column_lineage import analyse
from contract_guard.lineage.scopes import Input
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName, UnreadableSqlError
from contract_guard.warehouse.scratch import Scratch

_VOLATILE = re.compile(
    r"\b(random|uuid|uuidv[47]|gen_random_uuid|nextval|txid_current)\s*\([^()]*\)", re.I
)
_BY_ORDER = re.compile(
    r"\b(string_agg|listagg|group_concat|array_agg|list|any_value|first|last)(?=\s*\()", re.I
)


@dataclass(frozen=True)
class Expressions:
    columns: Mapping[str, str]
    rows: str
    volatile: frozenset[str]
    """The columns that depend on chance, or on the order in which rows arrive."""
    standalone: frozenset[str]
    """Those of them that read no input."""
    inputs: frozenset[Input]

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
            shape = scratch.warehouse.shape_of(scratch.warehouse.dialect.name_of(*name))
        except WarehouseError:
            return ".".join(name), None
        return ".".join(name), [column.lower() for column, _ in shape]

    # A column calls one of these functions if its definition changes along with them.
    marked = _BY_ORDER.sub(r"marked_\1", _VOLATILE.sub("null", whole))
    try:
        lineage = analyse(whole, tables, scratch.warehouse.dialect)
        steady = lineage if marked == whole else analyse(marked, tables, scratch.warehouse.dialect)
    except UnreadableSqlError:
        return None
    columns = {name: value.definition for name, value in lineage.outputs.items()}
    outputs = lineage.outputs
    volatile = frozenset(name for name in outputs if steady.outputs.get(name) != outputs[name])
    return Expressions(
        columns,
        lineage.rows.definition,
        volatile,
        frozenset(name for name in volatile if not outputs[name].inputs),
        lineage.rows.inputs.union(*(value.inputs for value in outputs.values())),
    )
