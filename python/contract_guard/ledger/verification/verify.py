"""Walks a warehouse's ledger, a page at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from contract_guard.core.environment import pinned_ledger
from contract_guard.core.errors import GuardError
from contract_guard.ledger import chain, pages, seals
from contract_guard.ledger.archive.parts import Archive, Part
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import ARCHIVED, CHAIN, SIGNATURES, STATE, TRACES, Record
from contract_guard.ledger.verification import archives, texts
from contract_guard.ledger.verification.checker import Checker, Checkpoint, FaultError, Verified
from contract_guard.ledger.verification.structure import check_structure
from contract_guard.warehouse.engine import Reader


def verify(
    ledger: Ledger,
    read: Reader,
    earlier: Checkpoint | None,
    begin: Callable[[Checker], None] = lambda _: None,
    visit: Callable[[Record, seals.Contents], None] | None = None,
    archive: Archive | None = None,
) -> Verified:
    """Raises the first `FaultError`. `visit` gets each linked record once it is checked.

    An archived one comes with no rows, unless the archive is given.
    """
    check_structure(ledger, read)
    with ledger.engine.transaction(read, is_steady=True):
        identity, approvers = ledger.identity(read), texts.approvers_ever(ledger, read)
        lookups = partial(_position_of, ledger, read), partial(statement_of, ledger, read)
        checker = Checker(identity, approvers, *lookups, earlier)
        if pinned := pinned_ledger():
            checker.is_ledger(pinned)
        begin(checker)
        recorded = archives.recorded_parts(ledger, read)
        absences = archives.Absences(recorded[-1] if recorded else {})
        parts = _archived(ledger, read, archive, recorded) if archive else []
        spans = {table: pages.spans(ledger, read, table) for table in ledger.sealed_tables}
        for links in pages.of_links(ledger, read):
            records = list(_records(ledger, read, links, pages.within(ledger, spans, links)))
            absent = [link for link, rows, _ in records if not rows]
            moved = (
                archive.contents(parts, absent, ARCHIVED if visit else [TRACES]) if archive else {}
            )
            for link, rows, damage in records:
                checker.link(link)
                is_held = archive is None or link.get("trace_id") in moved
                if not rows and is_held and absences.may_include(link):
                    absences.add(link)
                else:
                    _check_record(checker, link, rows, damage)
                if visit:
                    visit(link, rows or moved.get(link["trace_id"], {}))
        for link in ledger.plain_rows(read, CHAIN, "coalesce(position, 0) < 1 limit 1"):
            checker.link(link)
        checkpoint = checker.end()
        absences.end()
        unlinked = _check_unlinked(ledger, read, checker)
        _check_for_orphans(ledger, read)
        texts.check_unnamed(ledger, read)
    try:
        chain.deployed_assets(ledger, read, identity)
    except GuardError as cause:
        raise FaultError("edited", "the deployed state is not what the chain sums up") from cause
    return Verified(checkpoint, checker.signatures, unlinked, absences.count)


def _archived(ledger: Ledger, read: Reader, archive: Archive, recorded: list[Record]) -> list[Part]:
    """The archive's parts, once they are shown to be sound, and of this chain."""
    parts = archives.matching_parts(archive, recorded)
    for folder in archive.part_folders()[len(parts) :]:
        archives.check_is_unmoved(ledger, read, archive, Part.read(folder))
    end = archives.check_parts(archive, parts).checkpoint if parts else None
    if end and _position_of(ledger, read, end.hash) != end.position:
        raise FaultError("rebuilt", "the chain up to here is not the archive's", end.position)
    return parts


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


def _records(
    ledger: Ledger, read: Reader, links: list[Record], within: dict[str, str] | None = None
) -> Iterator[tuple[Record, seals.Contents, FaultError | None]]:
    """Each with its rows, and with the fault of a text that they name."""
    trace_ids = [link.get("trace_id", "") for link in links]
    found = chain.contents(ledger, read, pages.trace_ids(ledger, links), within)
    records = [found.get(trace_id, {}) for trace_id in trace_ids]
    damage = texts.damage(ledger, read, [row for own in records for row in own.get(STATE, ())])
    return zip(links, records, map(damage.get, trace_ids), strict=True)


def _check_record(
    checker: Checker, link: Record, rows: seals.Contents, damage: FaultError | None
) -> None:
    checker.contents(link, rows)
    if damage:
        raise replace(damage, position=link.get("position"), trace_id=link.get("trace_id"))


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
