"""The columns that tell a select's rows apart, and which of them both sides have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from contract_guard.checks.data_diff.leaves import Value
from contract_guard.checks.data_diff.noise.query import Query
from contract_guard.checks.data_diff.noise.selects import Item, Select
from contract_guard.checks.data_diff.noise.sites import Reads, calls
from contract_guard.checks.data_diff.noise.tokens import Nodes, column_name, split
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.sql.nodes import as_rows
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Column:
    name: str
    table: str
    value: Value


@dataclass
class Describer:
    warehouse: Warehouse
    _shapes: dict[str, Shape | None] = field(default_factory=dict)

    def shape(self, query: str) -> Shape | None:
        """None if it does not bind."""
        if query not in self._shapes:
            try:
                self._shapes[query] = self.warehouse.shape_of(as_rows(query))
            except WarehouseError:
                self._shapes[query] = None
        return self._shapes[query]

    def columns(self, query: Query, select: Select, reads: Reads) -> list[Column]:
        if reads is Reads.OUTPUT:
            shape = self.shape(select.standalone(query.text.written(select.nodes))) or ()
            return [Column(c.lower(), "", Value(str(n), k)) for n, (c, k) in enumerate(shape, 1)]
        if reads is Reads.GROUPS and "group by" in select.clauses:
            return self._group_keys(query, select)
        found = []
        for source in select.sources:
            alias = _alias(source)
            if alias or len(select.sources) == 1:
                prefix = f"{query.text.written(alias)}." if alias else ""
                for name, kind in self._listed(f"{prefix}*", query, select):
                    value = Value(prefix + self.warehouse.dialect.name_of(name), kind)
                    found.append(Column(name.lower(), column_name(alias), value))
        return found

    def _listed(self, columns: str, query: Query, select: Select) -> Shape:
        tables = query.text.written(select.clauses.get("from", ()))
        return self.shape(select.standalone(f"select {columns} from {tables}")) or ()

    def _group_keys(self, query: Query, select: Select) -> list[Column]:
        written, dialect = query.text.written, self.warehouse.dialect
        terms = _grouped(select.clauses["group by"])
        if select.groups_by_all:
            not_keys = (exp.AggFunc, exp.Window, exp.Star)
            keys = [i for i in select.items if not calls(not_keys, written(i.value), dialect)]
        else:
            inputs = {column.name for column in self.columns(query, select, Reads.INPUT)}
            named = {i.alias: i for i in select.items if i.alias not in inputs}
            named |= {str(n): item for n, item in enumerate(select.items, 1)}
            keys = [named.get(query.text.written(t).strip('"`').lower(), Item(t)) for t in terms]
        listed = ", ".join(f"{written(key.value)} as k{n}" for n, key in enumerate(keys))
        aliases = {query.spelled(item.value): item.name for item in select.items}
        return [
            Column(
                aliases.get(query.spelled(key.value)) or query.spelled(key.value),
                "",
                Value(f"({written(key.value)})", kind),
            )
            for key, (_, kind) in zip(keys, self._listed(listed, query, select), strict=False)
        ]


def _grouped(nodes: Nodes) -> list[Nodes]:
    terms: list[Nodes] = []
    for term in split(nodes):
        is_set = term[0].word in ("rollup", "cube", "grouping sets", "(") and len(term) <= 2
        terms += _grouped(term[-1].inside) if is_set and term[-1].word == "(" else [term]
    return terms


def _alias(source: Nodes) -> Nodes:
    """The name that qualifies a table's columns. None for a subquery or a call without one."""
    if len(source) > 2 and source[-1].word == "(" and source[-3].word not in (".", "lateral"):
        source = source[:-1]  # It renames the columns.
    return source[-1:] if source and source[-1].name else ()


def shared(
    old: Sequence[Column], new: Sequence[Column], queries: Sequence[Query]
) -> list[tuple[Column, Column]]:
    """In the old side's order."""
    unused: dict[str, list[Column]] = {}
    for column in new:
        unused.setdefault(queries[1].meaning(column.name), []).append(column)
    tables = {column.table for column in old}, {column.table for column in new}
    pairs = []
    for column in old:
        alike = unused.get(queries[0].meaning(column.name), [])
        own = [other for other in alike if other.table == column.table]
        moved = [o for o in alike if column.table not in tables[1] or o.table not in tables[0]]
        if found := own or moved:
            alike.remove(found[0])
            pairs.append((column, found[0]))
    return pairs
