"""Sort keys and hashes that come out the same for the same row on both sides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from contract_guard.checks.data_diff.checksum import row_hash
from contract_guard.checks.data_diff.leaves import Leaf, leaves_of
from contract_guard.checks.data_diff.noise.columns import Column
from contract_guard.core.types import Family
from contract_guard.sql.dialect import Dialect

_SEPARATE_KEYS = 4
"""So many leading columns, which mostly hold the key, decide whatever the others hold."""
_UNSORTABLE = (Family.JSON, Family.MAP, Family.OTHER, Family.UNKNOWN)


@dataclass(frozen=True)
class Keys:
    dialect: Dialect
    kept: Sequence[tuple[Column, Column]]
    edited: Sequence[tuple[Column, Column]]
    """The shared columns that the two sides define differently, and so may disagree on."""
    side: int

    def order(self) -> list[str]:
        """By hashes: the columns' own order could be that of a tie-breaker that the edit lost."""
        kept, edited = self._exact(self.kept), self._exact(self.edited)
        groups = [[leaf] for leaf in kept[:_SEPARATE_KEYS]] + [kept[_SEPARATE_KEYS:], edited]
        hashes = [row_hash(self.dialect, group) for group in groups if group]
        # A float's last digits can vary from run to run, which seldom changes its rank.
        floats = [leaf for leaf in self._leaves([*self.kept, *self.edited]) if _is_float(leaf)]
        return hashes + [(leaf.old, leaf.new)[self.side] for leaf in floats]

    def positions(self) -> list[str]:
        """For the output of `distinct` or a set operation, which takes no other sort keys."""
        pairs = [p for p in (*self.kept, *self.edited) if p[0].value.kind.family not in _UNSORTABLE]
        pairs.sort(key=lambda pair: pair[0].value.kind.family is Family.FLOAT)
        return [f"{pair[self.side].value.sql} desc" for pair in pairs]

    def drawn(self, ordinal: int, *, can_number_rows: bool) -> str | None:
        """A hash in place of one random call."""
        if not can_number_rows:
            values = self._exact([*self.kept, *self.edited])
            return row_hash(self.dialect, [(str(ordinal), True), *values]) if values else None
        if not (order := self.order()):
            return None
        # Equal rows must still draw different numbers.
        values = self._exact(self.kept)
        partition = f"partition by {row_hash(self.dialect, values)} " if values else ""
        place = f"row_number() over ({partition}order by {', '.join(order)})"
        return row_hash(self.dialect, [(str(ordinal), True), *values, (place, True)])

    def _leaves(self, pairs: Sequence[tuple[Column, Column]]) -> list[Leaf]:
        return [leaf for a, b in pairs for leaf in leaves_of(self.dialect, a.value, b.value)]

    def _exact(self, pairs: Sequence[tuple[Column, Column]]) -> list[tuple[str, bool]]:
        exact = (leaf for leaf in self._leaves(pairs) if not _is_float(leaf))
        return [((leaf.old, leaf.new)[self.side], leaf.is_small) for leaf in exact]


def _is_float(leaf: Leaf) -> bool:
    return leaf.least_tolerance is not None
