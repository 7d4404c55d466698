"""Settles the noise that two queries share, in the same way in both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from contract_guard.checks.data_diff.checksum import row_hash
from contract_guard.checks.data_diff.noise.arrival import arrival_at
from contract_guard.checks.data_diff.noise.columns import Column, Describer, shared
from contract_guard.checks.data_diff.noise.keys import Keys
from contract_guard.checks.data_diff.noise.pairing import paired
from contract_guard.checks.data_diff.noise.query import Query
from contract_guard.checks.data_diff.noise.sites import MAY_HAVE_NOISE, Reads, Site, sites_of
from contract_guard.checks.data_diff.noise.tokens import Text
from contract_guard.sql.parsing import UnreadableSqlError, parse_query
from contract_guard.warehouse.protocol import Warehouse


def steadied(old: str, new: str, warehouse: Warehouse) -> tuple[str, str]:
    """Each still gives one of the results that it could give. Call it outside a transaction."""
    dialect = warehouse.dialect
    if not (dialect.has("row_hash") and all(map(MAY_HAVE_NOISE.search, (old, new)))):
        return old, new
    try:
        for text in (old, new):
            parse_query(text, dialect)
        was, now = Text(old, dialect), Text(new, dialect)
        queries = Query(was, now), Query(now, was)
        sites = [sites_of(query, dialect) for query in queries]
    except (UnreadableSqlError, LookupError, RecursionError):  # sqlglot accepts some broken SQL.
        return old, new
    describer = Describer(warehouse)
    edits = [
        dict(zip(pair, keys, strict=True))
        for ordinal, pair in enumerate(paired(*sites))
        if (keys := _keys(pair, ordinal, queries, describer))
    ]

    def applied(chosen: Sequence[Mapping[Site, str]]) -> tuple[str, str] | None:
        keys = {site: key for edit in chosen for site, key in edit.items()}
        was.undo()
        now.undo()
        for site in (*sites[0], *sites[1]):
            if site in keys:
                site.settle(keys[site])
        texts = was.edited(was.nodes), now.edited(now.nodes)
        for before, after in zip((old, new), texts, strict=True):
            if (shape := describer.shape(after)) is None or shape != describer.shape(before):
                return None
        return texts

    if edits and (texts := applied(edits)):
        return texts
    # One construct that the engine will not take in this form need not leave the rest noisy.
    fitting = [edit for edit in edits if applied([edit])]
    return (applied(fitting) if fitting else None) or (old, new)


def _keys(
    pair: Sequence[Site], ordinal: int, queries: Sequence[Query], describer: Describer
) -> list[str] | None:
    """What settles the construct on each side. None if it has to be left as it is."""
    site, sides = pair[0], list(zip(pair, queries, strict=True))
    arrivals = [arrival_at(each.select, query) for each, query in sides]
    if not (site.is_random or arrivals[0].is_like(arrivals[1])):
        return None
    if site.is_random and not any("from" in each.select.clauses for each in pair):
        return [row_hash(describer.warehouse.dialect, [(str(ordinal), True)])] * 2
    if site.reads is Reads.ARGUMENTS:
        return ["", ""] if all(arrival.keys == () for arrival in arrivals) else None
    old, new = (describer.columns(query, each.select, each.reads) for each, query in sides)
    kept: list[tuple[Column, Column]] = []
    edited: list[tuple[Column, Column]] = []
    for a, b in shared(old, new, queries):
        is_kept = queries[0].definitions(a.name) == queries[1].definitions(b.name)
        (kept if is_kept and a.value.kind.family is b.value.kind.family else edited).append((a, b))
    found = []
    for side, (columns, arrival) in enumerate(zip((old, new), arrivals, strict=True)):
        keys = Keys(describer.warehouse.dialect, kept, edited, side)
        if site.is_random:
            found.append(keys.drawn(ordinal, can_number_rows=site.can_number_rows) or "")
            continue
        leading = _restoring(arrival.keys, columns)
        if leading is None and not site.is_sorted:
            return None
        rest = keys.positions() if site.reads is Reads.OUTPUT else keys.order()
        found.append(", ".join([*(leading or ()), *rest]) if rest else "")
    return found if all(found) else None


def _restoring(
    keys: Sequence[tuple[str, str]] | None, columns: Sequence[Column]
) -> list[str] | None:
    """The sort keys that keep the order in which the rows arrive, if they can be named here."""
    terms = []
    for name, direction in keys or ():
        named = [column for column in columns if column.name == name]
        if len(named) != 1:
            return None
        terms.append(f"{named[0].value.sql} {direction}")
    return None if keys is None else terms
