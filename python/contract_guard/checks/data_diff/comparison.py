"""Compares two tables' rows in the warehouse, in any order, and floats within a tolerance."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from sqlglot import exp

from contract_guard.core.text import quoted
from contract_guard.core.types import NUMERIC, ColumnType, Family, row_type
from contract_guard.rules.subject import SAMPLE_LENGTH
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import Expression, aliased, column, select
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.scratch import Scratch

_SINGLE_PRECISION = 1e-6
_NEAR_ZERO = 1e-3
"""Times the tolerance. What is left of a sum that cancels out has no relative size."""
_MOST_FIGURES = 10


@dataclass(frozen=True)
class Figures:
    rows: int
    """In which the column differs."""
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class Comparison:
    added: int = 0
    removed: int = 0
    changed: int = 0
    columns: Mapping[str, Figures] = field(default_factory=dict)
    """Those that differ in the changed rows."""

    @property
    def is_equal(self) -> bool:
        return not (self.added or self.removed or self.changed)


@dataclass(frozen=True)
class _Leaf:
    """A column, or a field of one, as both sides can be compared."""

    column: str
    old: Expression
    new: Expression
    is_number: bool = False
    tolerance: float | None = None
    is_list: bool = False


def compare(
    scratch: Scratch,
    old: Rows,
    new: Rows,
    names: Collection[str],
    key: Collection[str],
    tolerance: float,
) -> Comparison:
    """`names` are columns of both, in lower case. `key` pairs the rows if it is among them."""
    dialect = scratch.warehouse.dialect
    leaves = [
        leaf
        for name, kind in old.shape
        if name.lower() in names and (other := row_type(new.shape).member(name))
        for leaf in _leaves(dialect, name.lower(), column(name), kind, other, tolerance)
    ] or [_Leaf("", exp.true(), exp.true())]
    before, after = (
        dialect.subquery(
            select(
                [aliased(getattr(leaf, side), f"c{n}") for n, leaf in enumerate(leaves)], rows.sql
            )
        )
        for side, rows in (("old", old), ("new", new))
    )
    gone, came = (
        scratch.table(f"(select * from {a} as a except all select * from {b} as b)")
        for a, b in ((before, after), (after, before))
    )
    removed, added = scratch.count(gone), scratch.count(came)
    if not (removed and added):
        return Comparison(added, removed)
    exact = [n for n, leaf in enumerate(leaves) if leaf.tolerance is None]
    keys = [n for n in exact if leaves[n].column in key] if {*key} <= {*names} else []
    if not keys and removed == added:
        keys = _unaltered(scratch, gone, came, exact)
    elif not keys:
        keys = _unique(scratch, before, after, exact)[:1] or exact
    pairs = _pairs(
        dialect, gone, came, keys, [*exact, *(n for n in range(len(leaves)) if n not in exact)]
    )
    differs = [_differs(dialect, n, leaf) for n, leaf in enumerate(leaves)]
    tests = ["true", " or ".join(differs), *differs]
    counts = ", ".join(f"count(case when {test} then 1 end)" for test in tests)
    ((paired, changed, *by_leaf),) = scratch.warehouse.read(f"select {counts} from {pairs}")
    columns: dict[str, Figures] = {}
    for n, leaf in enumerate(leaves):
        if by_leaf[n] and leaf.column not in columns:
            shown: Sequence[str] = ()
            if len(columns) < _MOST_FIGURES and leaf.is_number:
                shown = [_totals(scratch, rows, n) for rows in (before, after)]
            elif len(columns) < _MOST_FIGURES:
                shown = _commonest_pair(scratch, pairs, n, differs[n])
            columns[leaf.column] = Figures(by_leaf[n], *shown)
    return Comparison(added - paired, removed - paired, changed, columns)


def _leaves(
    dialect: Dialect,
    name: str,
    value: Expression,
    old: ColumnType,
    new: ColumnType,
    tolerance: float,
) -> Iterator[_Leaf]:
    families = {old.family, new.family}
    if families == {Family.STRUCT}:
        is_null = dialect.sql(":v is null", v=value)
        yield _Leaf(name, is_null, is_null)
        for member, kind in old.members:
            if other := new.member(member):
                inner = dialect.call("field", value, dialect.string(member))
                yield from _leaves(dialect, name, inner, kind, other, tolerance)
    elif Family.FLOAT in families and families <= {*NUMERIC}:
        floor = _SINGLE_PRECISION if "FLOAT" in (old.name, new.name) else 0
        double = dialect.cast(value, "DOUBLE")
        yield _Leaf(name, double, double, is_number=True, tolerance=max(tolerance, floor))
    elif families == {Family.ARRAY} and all(
        k.members[0][1].family is Family.FLOAT for k in (old, new)
    ):
        (item,) = _leaves(dialect, name, value, old.members[0][1], new.members[0][1], tolerance)
        doubles = dialect.cast(value, "DOUBLE[]")
        yield _Leaf(name, doubles, doubles, tolerance=item.tolerance, is_list=True)
    elif families <= {*NUMERIC}:
        yield _Leaf(name, value, value, is_number=True)
    elif families == {Family.TEXT}:
        # A column's own collation could make 'ACTIVE' equal 'active'.
        text = dialect.call("exact", dialect.cast(value, "VARCHAR"))
        yield _Leaf(name, text, text)
    elif len(families) == 1 and _is_opaque(old):
        # Not every engine can compare them as they are.
        yield _Leaf(name, dialect.cast(value, "VARCHAR"), dialect.cast(value, "VARCHAR"))
    elif len(families) == 1 and old.has_time_zone == new.has_time_zone:
        yield _Leaf(name, value, value)
    else:
        text = dialect.cast(value, "VARCHAR")
        was, now = (
            dialect.sql(":v || :kind", v=text, kind=dialect.string(f" as {k.text}"))
            for k in (old, new)
        )
        yield _Leaf(name, was, now)


def _is_opaque(kind: ColumnType) -> bool:
    if kind.family is Family.ARRAY:
        return any(_is_opaque(item) for _, item in kind.members)
    return kind.family in (Family.JSON, Family.MAP, Family.OTHER, Family.UNKNOWN)


def _unaltered(scratch: Scratch, gone: Rows, came: Rows, among: Sequence[int]) -> list[int]:
    """The columns that hold the same values on both sides. Hashes only guide the pairing."""
    dialect = scratch.warehouse.dialect
    sums = ", ".join(["0", *(f"sum({dialect.call_text('hash', f'c{n}')})" for n in among)])
    (_, *was), (_, *now) = (
        scratch.warehouse.read(f"select {sums} from {r.sql}")[0] for r in (gone, came)
    )
    return [n for n, a, b in zip(among, was, now, strict=True) if a == b]


def _unique(scratch: Scratch, before: str, after: str, among: Sequence[int]) -> list[int]:
    among = among[:3]
    tests = ", ".join(["0", *(f"count(distinct c{n}) = count(*)" for n in among)])
    (_, *was), (_, *now) = (
        scratch.warehouse.read(f"select {tests} from {r} as r")[0] for r in (before, after)
    )
    return [n for n, a, b in zip(among, was, now, strict=True) if a and b]


def _pairs(
    dialect: Dialect, gone: Rows, came: Rows, keys: Sequence[int], order: Sequence[int]
) -> str:
    partition = f"partition by {', '.join(f'c{n}' for n in keys)}" if keys else ""
    rank = f"row_number() over ({partition} order by {', '.join(f'c{n}' for n in order)}) as place"
    old, new = (f"(select *, {rank} from {rows.sql} as r)" for rows in (gone, came))
    same = [
        "o.place = n.place",
        *(dialect.call_text("same", f"o.c{n}", f"n.c{n}") for n in keys),
    ]
    return f"{old} as o join {new} as n on {' and '.join(same)}"


def _differs(dialect: Dialect, n: int, leaf: _Leaf) -> str:
    old, new = f"o.c{n}", f"n.c{n}"
    if leaf.tolerance is None:
        return f"({old} is distinct from {new})"
    if not leaf.is_list:
        return _is_far(dialect, old, new, leaf.tolerance)
    far = dialect.call_text("count_pairs", old, new, _is_far(dialect, "p.a", "p.b", leaf.tolerance))
    sizes = " is distinct from ".join(dialect.call_text("size", side) for side in (old, new))
    return f"({sizes} or coalesce({far}, 0) > 0)"


def _is_far(dialect: Dialect, old: str, new: str, tolerance: float) -> str:
    margin = f"{tolerance!r} * greatest(abs({old}), abs({new}), {_NEAR_ZERO})"
    are_finite = " and ".join(dialect.call_text("is_finite", value) for value in (old, new))
    is_close = f"{are_finite} and abs({old} - {new}) <= {margin}"
    return f"({old} is distinct from {new} and ({is_close}) is not true)"


def _totals(scratch: Scratch, rows: str, n: int) -> str:
    dialect = scratch.warehouse.dialect
    figures = (
        f"sum({dialect.cast_text(f'c{n}', 'DOUBLE')}), min(c{n}), max(c{n}), count(*) - count(c{n})"
    )
    ((total, low, high, nulls),) = scratch.warehouse.read(f"select {figures} from {rows} as r")
    parts = [f"sum {_number(total)}, from {_number(low)} to {_number(high)}"] * (total is not None)
    return ", ".join(parts + [f"{nulls:,} null"] * (nulls > 0))


def _number(value: float | Decimal | None) -> str:
    return f"{value:.14g}" if isinstance(value, float) else str(value)


def _commonest_pair(scratch: Scratch, pairs: str, n: int, differs: str) -> list[str]:
    dialect = scratch.warehouse.dialect
    shown = ", ".join(
        f"left({dialect.cast_text(f'{side}.c{n}', 'VARCHAR')}, {SAMPLE_LENGTH})" for side in "on"
    )
    query = (
        f"select {shown} from {pairs} where {differs} group by 1, 2 order by count(*) desc, 1, 2"
    )
    return [f"such as {quoted(value)}" for value in scratch.warehouse.read(f"{query} limit 1")[0]]
