"""Has dbt load a seed before whatever reads its table through `source()`.

dbt knows of no such dependency, and may build the reader first. The guard reviews the reader on the
seed's new rows, so those are the rows on which it has to be built.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any


def seeds_before_readers(manifest: Any, queued: Collection[str]) -> Iterator[tuple[str, str]]:
    """Pairs of queued nodes. A seed has no parents, so they make no cycle."""
    seeds = {_table(manifest.nodes[name]): name for name in queued if name.startswith("seed.")}
    tables = ((name, _table(source)) for name, source in manifest.sources.items() if seeds)
    loaded = {name: seeds[table] for name, table in tables if table in seeds}
    children = defaultdict(list)
    for name, node in manifest.nodes.items() if loaded else ():
        for parent in node.depends_on_nodes:
            children[parent].append(name)
    for source, seed in loaded.items():
        # A view that is not queued still shows the seed's rows to what is.
        seen, fresh = set[str](), {*children[source]}
        while fresh:
            seen |= fresh
            fresh = {each for name in fresh if name not in queued for each in children[name]} - seen
        yield from ((seed, name) for name in sorted(seen) if name in queued)


def _table(node: Any) -> tuple[str, ...]:
    return tuple((part or "").lower() for part in (node.database, node.schema, node.identifier))
