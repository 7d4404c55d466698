"""One number for a table's rows in any order, so that equal tables need not be stored."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from contract_guard.checks.data_diff.leaves import leaves_of, shared_columns
from contract_guard.core.types import Shape
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Checksum:
    """Equal ones mean equal rows. Unequal ones mean nothing until `compare` has looked."""

    count: int
    total: object
    seconds: float = field(compare=False)


def checksums_agree(
    warehouse: Warehouse, old: Rows, new: Rows, names: Collection[str]
) -> tuple[bool, Checksum, Checksum]:
    was = checksum(warehouse, old, new.shape, names)
    now = checksum(warehouse, new, old.shape, names)
    return was == now, was, now


def checksum(
    warehouse: Warehouse, rows: Rows, other_shape: Shape, names: Collection[str]
) -> Checksum:
    """Of either side, in one query. `names` are columns of both, in lower case."""
    dialect = warehouse.dialect
    values = list(_values(dialect, rows.shape, other_shape, names))
    can_hash = dialect.has("row_hash")
    total = "0"
    if values and can_hash:
        total = f"sum({dialect.cast_text(row_hash(dialect, values), 'HUGEINT')})"
    started = time.perf_counter()
    ((count, found),) = warehouse.read(f"select count(*), {total} from {rows.sql} as summed")
    # Without a hash to trust, it equals no other checksum.
    return Checksum(int(count), found if can_hash else object(), time.perf_counter() - started)


def row_hash(dialect: Dialect, values: Iterable[tuple[str, bool]]) -> str:
    """SQL for a 64-bit hash of leaves, each with whether it is small."""
    parts = (
        dialect.call_text("hash_input" if is_small else "long_hash_input", value)
        for value, is_small in values
    )
    return dialect.call_text("row_hash", *parts)


def _values(
    dialect: Dialect, shape: Shape, other_shape: Shape, names: Collection[str]
) -> Iterator[tuple[str, bool]]:
    columns = shared_columns(dialect, shape, other_shape, names)
    for _, own, other in sorted(columns, key=lambda column: (column[0], column[1].sql)):
        as_old = [(leaf.old, leaf.is_small) for leaf in leaves_of(dialect, own, other)]
        if own.kind == other.kind:
            yield from as_old
            continue
        # Either side may be the deployed one, so both readings are hashed, in an agreed order.
        as_new = [(leaf.new, leaf.is_small) for leaf in leaves_of(dialect, other, own)]
        yield from as_old + as_new if own.kind.text < other.kind.text else as_new + as_old
