"""Which of a model's columns an edit touches."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from contract_guard.core.types import Family, Shape, row_type
from contract_guard.lineage.column_lineage import Lineage
from contract_guard.lineage.graph import ContextGraph
from contract_guard.lineage.radius import ColumnPath, Touched
from contract_guard.manifest.project import Asset

_SHOWS_IN_SQL = ("SQL", "macro ", "var ", "env ", "inputs", "meta", "letter case", "dispatch")


def of_shapes(before: Shape, after: Shape) -> Touched:
    changes = list(_shape_changes(before, after, ()))
    changes += [
        (path, False) for path in _reordered(*([n.lower() for n, _ in s] for s in (before, after)))
    ]
    return Touched([path for path, _ in changes], [path for path, is_gone in changes if is_gone])


def _reordered(before: Collection[str], after: Collection[str]) -> list[ColumnPath]:
    """A UNION or a list of aliases takes columns by position."""
    kept = zip([n for n in before if n in after], [n for n in after if n in before], strict=False)
    return [(old,) for old, new in kept if old != new]


def _shape_changes(
    before: Shape, after: Shape, above: ColumnPath
) -> Iterator[tuple[ColumnPath, bool]]:
    old, new = row_type(before), row_type(after)
    for name, kind in before:
        path, now = (*above, name.lower()), new.member(name)
        if now is None:
            yield path, True
        elif kind.family is now.family is Family.STRUCT:
            yield from _shape_changes(kind.members, now.members, path)
        elif not (kind.admits(now) and now.admits(kind)):
            yield path, False
    yield from (((*above, name.lower()), False) for name, _ in after if old.member(name) is None)


def of_code(
    graph: ContextGraph, asset: Asset, parts: Collection[str], before: str | None, after: str | None
) -> Touched:
    """`parts` are those of its code that differ, and `before` and `after` its compiled SQL."""
    if not parts:
        return Touched()
    if not (before and after and all(part.startswith(_SHOWS_IN_SQL) for part in parts)):
        return Touched(rows=True)
    old, new = (graph.lineage_of(asset, [query]) for query in (before, after))
    if not (isinstance(old, Lineage) and isinstance(new, Lineage)):
        return Touched(rows=True)
    is_comparable = old.is_complete and new.is_complete
    return Touched(
        _reordered(old.outputs, new.outputs)
        + [
            (name,)
            for name, value in new.outputs.items()
            if name not in old.outputs or old.outputs[name].definition != value.definition
        ],
        [(name,) for name in old.outputs if name not in new.outputs and new.is_complete],
        rows=old.rows.definition != new.rows.definition or not is_comparable,
    )
