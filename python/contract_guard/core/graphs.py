"""Connected parts of a graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable


def components(nodes: Iterable[str], edges: Iterable[tuple[str, str]]) -> list[set[str]]:
    """The part around each of these nodes, once, whichever way its edges point."""
    neighbours = defaultdict(list)
    for one, other in edges:
        neighbours[one].append(other)
        neighbours[other].append(one)
    found: list[set[str]] = []
    seen: set[str] = set()
    for start in (node for node in nodes if node not in seen):
        part, waiting = {start}, [start]
        while waiting:
            waiting += (fresh := set(neighbours[waiting.pop()]) - part)
            part |= fresh
        found.append(part)
        seen |= part
    return found
