"""Reads the chain, and the rows that its links seal, a page at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from contract_guard.ledger import chain
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import CHAIN, Record
from contract_guard.warehouse.engine import Reader

Spans = dict[int, tuple[int, int]]
"""By page of the chain, the first and the last of a table's rows that belong to it."""
_NEEDS_NO_ESCAPE = re.compile("[0-9a-f-]+")


def of_links(
    ledger: Ledger, read: Reader, after: int = 0, where: str = "true"
) -> Iterator[list[Record]]:
    while links := ledger.plain_rows(
        read, CHAIN, f"position > {after} and {where} order by position limit {chain.PAGE + 1}"
    ):
        # The one beyond the page shows a position that is there twice.
        is_twice = len(links) > chain.PAGE and links[-1]["position"] == links[-2]["position"]
        links = links if is_twice else links[: chain.PAGE]
        yield links
        after = links[-1]["position"]


def split(links: Sequence[Record]) -> Iterator[Sequence[Record]]:
    return (links[start : start + chain.PAGE] for start in range(0, len(links), chain.PAGE))


def trace_ids(ledger: Ledger, links: Iterable[Record]) -> str:
    """As a list in SQL. Rendering a literal costs as much as hashing a record."""
    return ", ".join(
        f"'{each}'" if _NEEDS_NO_ESCAPE.fullmatch(each) else ledger.dialect.literal(each)
        for each in (link.get("trace_id", "") for link in links)
    )


def spans(ledger: Ledger, read: Reader, table: str, where: str = "true") -> Spans | None:
    """Without an index, each page would scan the whole table. None if the engine cannot tell."""
    number, relation = ledger.engine.row_number, ledger.relation(table)
    if not number:
        return None
    rows = read(
        f"select floor((c.position - 1) / {chain.PAGE}), min(t.{number}), max(t.{number}) "
        f"from {relation} as t join {ledger.relation(CHAIN)} as c on c.trace_id = t.trace_id "
        f"where c.position > 0 and {where} group by 1"
    )
    return {int(page): (first, last) for page, first, last in rows}


def within(
    ledger: Ledger, by_table: dict[str, Spans | None], links: Iterable[Record]
) -> dict[str, str]:
    """For each table that may have rows of these links, a condition that finds them quickly."""
    pages, found = {(link["position"] - 1) // chain.PAGE for link in links}, {}
    for table, own in by_table.items():
        if own is None:
            found[table] = "true"
        elif ends := [end for page in pages for end in own.get(page, ())]:
            found[table] = f"t.{ledger.engine.row_number} between {min(ends)} and {max(ends)}"
    return found
