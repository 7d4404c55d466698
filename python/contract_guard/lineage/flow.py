"""Whether one column's values flow into another, for places that are known only by name."""

from __future__ import annotations

from collections.abc import Iterator

from contract_guard.lineage.graph import ContextGraph
from contract_guard.lineage.radius import Touched, blast_radius

Place = tuple[str, str | None]
"""An asset's name, and a column or None for its rows."""


def ways(graph: ContextGraph, start: Place, end: Place) -> Iterator[set[str]]:
    """For each pair of assets with those names that it holds for, the ids after the first."""
    project, (origin, column), (name, target) = graph.project, start, end
    for first in (asset for asset in project.assets.values() if asset.name == origin):
        touched = Touched([(column.lower(),)]) if column else Touched(rows=True)
        reached = blast_radius(graph, first, touched).touched
        for last in (n for n in reached if n != first.id and project.assets[n].name == name):
            reach = reached[last]
            # Where the SQL cannot be analysed, only a column of the same name is taken for it.
            if (reach.rows and target == column) or (target and (target.lower(),) in reach.columns):
                yield project.upstream([last]) & reached.keys() - {first.id}
