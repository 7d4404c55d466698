"""Suggests rules that today's rows pass. None of them blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from decimal import Decimal

from contract_guard.core.text import counted
from contract_guard.core.types import NUMERIC, Family, row_type
from contract_guard.operations.draft.sketch import Column, Promise, Sketch
from contract_guard.rules.subject import count_where
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import Expression, aliased, column, select
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse

MOST_VALUES = 10
LONGEST_VALUE = 40
ROWS_PER_VALUE = 3
FEWEST_UNIQUE_ROWS = 10
_COLUMNS_PER_QUERY = 100


def suggest(
    sketch: Sketch, rows: Rows, warehouse: Warehouse, may_show: Callable[[Column], bool]
) -> None:
    dialect = warehouse.dialect
    columns = [c for c in sketch.columns if c.kind and row_type(rows.shape).member(c.path[0])]
    promised = {(p.kind, p.paths) for p in sketch.promises}
    for key in (p for p in sketch.promises if p.kind == "primaryKey"):
        promised |= {("unique", key.paths), *(("required", (path,)) for path in key.paths)}
    for start in range(0, len(columns), _COLUMNS_PER_QUERY):
        group = columns[start : start + _COLUMNS_PER_QUERY]
        measures = [
            dialect.sql("count(*)"),
            *(measure for each in group for measure in _measures(each, dialect)),
        ]
        named = [aliased(measure, f"guard_{index}") for index, measure in enumerate(measures)]
        total, *counts = map(int, warehouse.read(dialect.render(select(named, rows.sql)))[0])
        if not total:
            sketch.notes.append("Nothing is suggested, as it has no rows.")
            return
        remark = f"Suggested from {counted(total, 'row')}. Delete `severity` to accept it."
        for index, each in enumerate(group):
            present, distinct, negative = counts[3 * index : 3 * index + 3]
            paths, found = (each.path,), []
            if present == total:
                found.append(Promise("required", paths, "", False, remark))
            if distinct == total >= FEWEST_UNIQUE_ROWS:
                found.append(Promise("unique", paths, "", False, remark))
            if _family(each) in NUMERIC and present and not negative and may_show(each):
                zero = (("minimum", Decimal(0)),)
                found.append(Promise("range", paths, "", False, remark, bounds=zero))
            is_small = 1 < distinct <= min(MOST_VALUES, present // ROWS_PER_VALUE)
            if _family(each) is Family.TEXT and is_small and may_show(each):
                values = tuple(sorted(_values(each, rows, warehouse)))
                if max(map(len, values)) <= LONGEST_VALUE:
                    found.append(Promise("values", paths, "", False, remark, values))
            sketch.promises += [p for p in found if (p.kind, p.paths) not in promised]


def _family(each: Column) -> Family | None:
    return each.kind.family if each.kind else None


def _text(each: Column, dialect: Dialect) -> Expression:
    return dialect.call("exact", dialect.cast(column(each.path[0]), "VARCHAR"))


def _measures(each: Column, dialect: Dialect) -> Iterator[Expression]:
    """Present, distinct and negative values. Amounts and times are unique only by chance."""
    value, family = column(each.path[0]), _family(each)
    yield dialect.sql("count(:v)", v=value)
    key = _text(each, dialect) if family is Family.TEXT else value
    yield dialect.sql(
        "count(distinct :v)" if family in (Family.TEXT, Family.INTEGER) else "0", v=key
    )
    is_negative = dialect.sql(":v < 0", v=value)
    yield count_where(is_negative, dialect) if family in NUMERIC else dialect.sql("0")


def _values(each: Column, rows: Rows, warehouse: Warehouse) -> list[str]:
    dialect = warehouse.dialect
    present = dialect.sql(":v is not null", v=column(each.path[0]))
    query = select([aliased(_text(each, dialect), "guard_value")], rows.sql, present).distinct()
    return [value for (value,) in warehouse.read(dialect.render(query.limit(MOST_VALUES)))]
