"""Walks a warehouse's ledger, a page at a time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from contract_guard.core.environment import pinned_ledger
from contract_guard.core.errors import GuardError
from contract_guard.ledger import chain, seals
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import CHAIN, SIGNATURES, STATE, TRACES, Record
from contract_guard.ledger.verification import texts
from contract_guard.ledger.verification.checker import Checker, Checkpoint, FaultError, Verified
from contract_guard.ledger.verification.structure import check_structure
from contract_guard.warehouse.engine import Reader

Spans = dict[int, tuple[int, int]]
"""By page of the chain, the first and the last of a table's rows that belong to it."""
_NEEDS_NO_ESCAPE = re.compile("[0-9a-f-]+")


def verify(
    ledger: Ledger,
    read: Reader,
    earlier: Checkpoint | None,
    begin: Callable[[Checker], None] = lambda _: None,
    visit: Callable[[Record, seals.Contents], None] = lambda *_: None,
) -> Verified:
    """Raises the first `FaultError`. `visit` gets each linked record once it is checked."""
    check_structure(ledger, read)
    with ledger.engine.transaction(read, is_steady=True):
        identity, approvers = ledger.identity(read), texts.approvers_ever(ledger, read)
        lookups = partial(_position_of, ledger, read), partial(statement_of, ledger, read)
        checker = Checker(identity, approvers, *lookups, earlier)
        if pinned := pinned_ledger():
            checker.is_ledger(pinned)
        begin(checker)
        spans = {table: _spans(ledger, read, table) for table in ledger.sealed_tables}
        for links in _pages(ledger, read):
            for link, rows, damage in _records(
                ledger, read, links, dict(_within(ledger, spans, links))
            ):
                checker.link(link)
                _check_record(checker, link, rows, damage)
                visit(link, rows)
        for link in ledger.plain_rows(read, CHAIN, "coalesce(position, 0) < 1 limit 1"):
            checker.link(link)
        checkpoint = checker.end()
        unlinked = _check_unlinked(ledger, read, checker)
        _check_for_orphans(ledger, read)
        texts.check_unnamed(ledger, read)
    try:
        chain.deployed_assets(ledger, read, identity)
    except GuardError as cause:
        raise FaultError("edited", "the deployed state is not what the chain sums up") from cause
    return Verified(checkpoint, checker.signatures, unlinked)


def statement_of(ledger: Ledger, read: Reader, signature: str) -> str | None:
    where = f"signature = {ledger.dialect.literal(signature)} and statement is not null limit 1"
    rows = ledger.plain_rows(read, SIGNATURES, where, ["statement"])
    return rows[0]["statement"] if rows else None


def _position_of(ledger: Ledger, read: Reader, link_hash: str) -> int | None:
    ((position,),) = read(
        f"select min(case when position > 0 then position else -1 end) "
        f"from {ledger.relation(CHAIN)} where hash = {ledger.dialect.literal(link_hash)}"
    )
    return None if position is None else int(position)


def _pages(ledger: Ledger, read: Reader) -> Iterator[list[Record]]:
    last = 0
    while links := ledger.plain_rows(
        read, CHAIN, f"position > {last} order by position limit {chain.PAGE + 1}"
    ):
        # The one beyond the page shows a position that is there twice.
        is_twice = len(links) > chain.PAGE and links[-1]["position"] == links[-2]["position"]
        links = links if is_twice else links[: chain.PAGE]
        yield links
        last = links[-1]["position"]


def _records(
    ledger: Ledger, read: Reader, links: list[Record], within: dict[str, str] | None = None
) -> Iterator[tuple[Record, seals.Contents, FaultError | None]]:
    """Each with its rows, and with the fault of a text that they name."""
    trace_ids = [link.get("trace_id", "") for link in links]
    found = chain.contents(
        ledger, read, ", ".join(_listed(ledger, each) for each in trace_ids), within
    )
    records = [found.get(trace_id, {}) for trace_id in trace_ids]
    damage = texts.damage(ledger, read, [row for own in records for row in own.get(STATE, ())])
    return zip(links, records, map(damage.get, trace_ids), strict=True)


def _check_record(
    checker: Checker, link: Record, rows: seals.Contents, damage: FaultError | None
) -> None:
    checker.contents(link, rows)
    if damage:
        raise replace(damage, position=link.get("position"), trace_id=link.get("trace_id"))


def _listed(ledger: Ledger, trace_id: str) -> str:
    """Rendering a literal costs as much as hashing a record."""
    return (
        f"'{trace_id}'"
        if _NEEDS_NO_ESCAPE.fullmatch(trace_id)
        else ledger.dialect.literal(trace_id)
    )


def _spans(ledger: Ledger, read: Reader, table: str) -> Spans | None:
    """Without an index, each page would scan the whole table. None if the engine cannot tell."""
    number, relation = ledger.engine.row_number, ledger.relation(table)
    if not number:
        return None
    rows = read(
        f"select floor((c.position - 1) / {chain.PAGE}), min(t.{number}), max(t.{number}) "
        f"from {relation} as t join {ledger.relation(CHAIN)} as c on c.trace_id = t.trace_id "
        "where c.position > 0 group by 1"
    )
    return {int(page): (first, last) for page, first, last in rows}


def _within(
    ledger: Ledger, spans: dict[str, Spans | None], links: list[Record]
) -> Iterator[tuple[str, str]]:
    pages = {(link["position"] - 1) // chain.PAGE for link in links}
    for table, own in spans.items():
        if own is None:
            yield table, "true"
        elif ends := [end for page in pages for end in own.get(page, ())]:
            yield table, f"t.{ledger.engine.row_number} between {min(ends)} and {max(ends)}"


def _check_unlinked(ledger: Ledger, read: Reader, checker: Checker) -> int:
    """Returns the number of traces that only wait for a link."""
    traces = chain.unlinked_traces(ledger, read, chain.head(ledger, read))
    for start in range(0, len(traces), chain.PAGE):
        for trace, rows, damage in _records(ledger, read, traces[start : start + chain.PAGE]):
            if not rows or seals.seal_of(rows) != trace.get("seal"):
                detail = "it is in no chain, and its seal is wrong"
                raise FaultError("inserted", detail, None, trace.get("trace_id"))
            _check_record(checker, trace, rows, damage)
    return len(traces)


def _check_for_orphans(ledger: Ledger, read: Reader) -> None:
    traced = f"select 1 from {ledger.relation(TRACES)} as d where d.trace_id = t.trace_id"
    for table in seals.SEALED[1:]:
        for row in ledger.plain_rows(read, table, f"not exists ({traced}) limit 1", ["trace_id"]):
            detail = f"{table} has a row for it, but there is no such trace"
            raise FaultError("inserted", detail, None, row.get("trace_id"))
