"""Each part is written, checked and flushed to disk. Then one transaction deletes its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Outcome
from contract_guard.core.errors import error
from contract_guard.core.text import counted
from contract_guard.ledger import chain, formats, pages
from contract_guard.ledger.archive import writing
from contract_guard.ledger.archive.parts import Archive, Part, part_name
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import ARCHIVED, ARCHIVES, CHAIN, TRACES, Record
from contract_guard.ledger.verification import archives
from contract_guard.ledger.verification.structure import check_structure
from contract_guard.operations.archive import needed
from contract_guard.pipeline.entry import new_trace
from contract_guard.warehouse.engine import Reader
from contract_guard.warehouse.protocol import Warehouse

PART = 50_000
"""The most decisions in one part, which bounds the memory and the transaction."""


@dataclass
class Moved:
    decisions: int = 0
    parts: list[str] = field(default_factory=list)
    kept: Counter[str] = field(default_factory=Counter)
    """How many decisions are old enough and stay, by reason."""


def move(
    context: Context, warehouse: Warehouse, archive: Archive, before: datetime, *, is_dry_run: bool
) -> Moved:
    """Raises a `FaultError`, and deletes no more, if a decision or the archive was altered."""
    ledger, read, moved = context.ledger, warehouse.read, Moved()
    if not ledger.engine.has_transactions:
        raise error(
            f"Archiving needs transactions, and the guard has none on {ledger.engine.name}.",
            "Nothing was moved. `contract-guard export` can copy old decisions to a file.",
        )
    check_structure(ledger, read)
    if not is_dry_run:
        _prepare(ledger, warehouse)
    with warehouse.locked([ledger.relation(ARCHIVES)]):
        parts = _earlier_parts(ledger, read, archive, is_dry_run=is_dry_run)
        # The head comes first, so that the reasons cover every trace up to it.
        head = chain.head(ledger, read)["position"]
        reasons = needed.reasons(context, read, before)
        for links, is_last in _in_parts(_movable(ledger, read, before, head, reasons, moved.kept)):
            if not is_dry_run:
                up_to = head if is_last else links[-1]["position"]
                previous = parts[-1] if parts else None
                draft = writing.write_draft(ledger, read, archive, previous, links, up_to)
                archives.check_parts(archive, [*parts, draft], start=len(parts))
                parts.append(writing.finish(draft))
                warehouse.commit_aside(_replacing(context, links, parts[-1], before))
                moved.parts.append(parts[-1].folder.name)
            moved.decisions += len(links)
    return moved


def _prepare(ledger: Ledger, warehouse: Warehouse) -> None:
    if not ledger.engine.may_delete(warehouse.read, ledger.relation(TRACES)):
        raise error(
            "This target's role may not delete from the ledger, so it cannot archive.",
            "Use a target that connects as contract_guard_archiver.",
        )
    with warehouse.locked([ledger.place]):
        formats.upgrade(ledger, warehouse, ledger.identity(warehouse.read))
    if ledger.missing & {ARCHIVES, *ARCHIVED}:
        raise error("The ledger is not ready for archiving.", formats.ASK_AN_ADMINISTRATOR)
    archives.check_who_may_record(ledger, warehouse.read)


def _earlier_parts(
    ledger: Ledger, read: Reader, archive: Archive, *, is_dry_run: bool
) -> list[Part]:
    recorded = archives.recorded_parts(ledger, read)
    if recorded and not archive.part_folders():
        raise error(
            f"The ledger was archived before, and {archive.folder} does not hold that archive.",
            "Give --to the same folder each time.",
        )
    parts = archives.matching_parts(archive, recorded)
    if (left := archive.folder / part_name(len(parts) + 1)).exists():
        archives.check_is_unmoved(ledger, read, archive, Part.read(left))
        if not is_dry_run:
            # By way of the draft's name, so that a kill leaves no half of a part.
            writing.remove(archive.folder / writing.DRAFT)
            writing.remove(left.rename(archive.folder / writing.DRAFT))
    return parts


def _movable(
    ledger: Ledger,
    read: Reader,
    before: datetime,
    head: int,
    reasons: Mapping[str, str],
    kept: Counter[str],
) -> Iterator[Record]:
    """Their links, in the chain's order. It counts the others in `kept`."""
    old = f"decided_at < {ledger.engine.moment(before)}"
    present = f"select 1 from {ledger.relation(TRACES)} as d where d.trace_id = t.trace_id"
    for start in range(0, head, PART):
        window = f"position > {start} and position <= {min(start + PART, head)}"
        where = f"{window} and {old} and exists ({present}) order by position"
        for link in ledger.plain_rows(read, CHAIN, where, ("position", "trace_id", "hash")):
            if reason := reasons.get(link["trace_id"]):
                kept[reason] += 1
            else:
                yield link


def _in_parts(links: Iterator[Record]) -> Iterator[tuple[list[Record], bool]]:
    """Each with whether it is the last."""
    own: list[Record] = []
    for link in links:
        if len(own) == PART:
            yield own, False
            own = []
        own.append(link)
    if own:
        yield own, True


def _replacing(
    context: Context, links: Sequence[Record], part: Part, before: datetime
) -> list[str]:
    ledger, trace_ids = context.ledger, pages.trace_ids(context.ledger, links)
    decision = new_trace(
        context,
        Outcome.ALLOWED,
        action="archive",
        asset="ledger",
        proposed_change=f"Archive the decisions from before {before:%Y-%m-%d %H:%M} UTC.",
        reason=f"Moved {counted(len(links), 'decision')} to {part.folder.name} of the archive.",
    )
    row = part.as_row() | {"trace_id": decision.trace_id}
    return [
        *(f"delete from {ledger.relation(t)} where trace_id in ({trace_ids})" for t in ARCHIVED),
        *ledger.append(decision, further={ARCHIVES: [row]}),
    ]
