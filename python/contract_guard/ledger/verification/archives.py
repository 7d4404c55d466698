"""Checks an archive by itself, and that the ledger lacks only what was moved to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from contract_guard.core.errors import WarehouseError, error
from contract_guard.core.text import counted, listed
from contract_guard.core.types import parse_type
from contract_guard.ledger import chain, pages, seals, tables
from contract_guard.ledger.archive.parts import (
    FILES,
    MANIFEST,
    Archive,
    Part,
    file_digest,
    part_name,
)
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import ARCHIVED, ARCHIVES, CHAIN, COLUMNS, TRACES, Record
from contract_guard.ledger.verification.checker import Checker, Checkpoint, FaultError, Verified
from contract_guard.warehouse.engine import Reader


def parts_of(archive: Archive) -> list[Part]:
    """Raises unless each continues the last, and has its files as they were written."""
    parts: list[Part] = []
    for number, folder in enumerate(archive.part_folders(), start=1):
        if folder.name != (name := part_name(number)):
            raise FaultError("removed", f"the archive lacks {name}")
        try:
            part = Part.read(folder)
        except FileNotFoundError as cause:
            raise FaultError("removed", f"{name}/{MANIFEST} is gone") from cause
        except ValueError as cause:
            raise FaultError("edited", f"{name}/{MANIFEST} cannot be read") from cause
        if (version := part.manifest.format_version) > tables.FORMAT_VERSION:
            raise error(f"The archive has format {version}.", "Upgrade dbt-contract-guard.")
        if part.manifest.previous != (parts[-1].digest if parts else seals.NOTHING):
            raise FaultError("edited", f"{name} does not continue the part before it")
        for file in FILES.values():
            if not (folder / file).exists():
                raise FaultError("removed", f"{name}/{file} is gone")
            if file_digest(folder / file) != part.manifest.files.get(file):
                raise FaultError("edited", f"{name}/{file} is not as it was written")
        parts.append(part)
    return parts


def verify_archive(archive: Archive, earlier: Checkpoint | None) -> Verified:
    """With no warehouse."""
    if not (parts := parts_of(archive)):
        raise error(f"{archive.folder} holds no archive.", "Name the folder of `archive --to`.")
    return check_parts(archive, parts, earlier)


def check_parts(
    archive: Archive, parts: Sequence[Part], earlier: Checkpoint | None = None, start: int = 0
) -> Verified:
    """The first `start` of them are taken as sound."""
    identity = parts[0].manifest.model_dump(include={"ledger_id", "target_name"})
    # A decision with a signature is never moved, so there is no need of approvers.
    checker = Checker(identity, (), lambda _: None, lambda _: None, earlier)
    if start:
        last = parts[start - 1].manifest
        checker.position, checker.hash = last.last_position, last.last_hash
    for number in range(start, len(parts)):
        with _reading(parts[number]):
            _check_links(archive, parts[number], checker)
            _check_decisions(archive, parts[: number + 1], checker)
    if not start:
        archive.as_ledger(parts, [TRACES])
        if archive.files.read(f"select 1 from {TRACES} having count(*) > count(distinct trace_id)"):
            raise FaultError("inserted", "the archive has a decision twice")
    return Verified(checker.end(), 0, archived=parts[-1].manifest.decisions)


@contextmanager
def _reading(part: Part) -> Iterator[None]:
    try:
        yield
    except WarehouseError as cause:
        raise FaultError("edited", f"{part.folder.name} cannot be read") from cause


def _check_links(archive: Archive, part: Part, checker: Checker) -> None:
    ledger, read, first = archive.as_ledger([part]), archive.files.read, checker.position
    for table, name in FILES.items():
        found = [(n, kind.family) for n, kind in ledger.engine.describe(read, table)]
        if found != [(n, parse_type(kind).family) for n, kind in COLUMNS[table].items()]:
            raise FaultError("edited", f"{part.folder.name}/{name} has other columns")
    for links in pages.of_links(ledger, read):
        for link in links:
            checker.link(link)
    end = part.manifest.last_position, part.manifest.last_hash
    if (checker.position, checker.hash) != end or _rows_in(archive, CHAIN) != end[0] - first:
        raise FaultError("edited", f"the links of {part.folder.name} are not those that it names")


def _check_decisions(archive: Archive, parts: Sequence[Part], checker: Checker) -> None:
    """Those of the last part, whose tables are shown. Their links may be in any."""
    *earlier, part = parts
    ledger, read, seen = archive.as_ledger(parts, [CHAIN]), archive.files.read, Counter[str]()
    own = "position between {} and {}".format(*part.manifest.positions)
    own += f" and trace_id in (select trace_id from {TRACES}) order by position"
    links = ledger.plain_rows(read, CHAIN, own)
    for page in pages.split(links):
        found = chain.contents(ledger, read, pages.trace_ids(ledger, page))
        for link in page:
            checker.contents(link, rows := found[link["trace_id"]])
            seen.update({table: len(each) for table, each in rows.items()})
    for table in ARCHIVED:
        if _rows_in(archive, table) != seen[table]:
            raise FaultError("inserted", f"{part.folder.name}/{FILES[table]} has unsealed rows")
    before = earlier[-1].manifest if earlier else None
    count, total = (before.decisions, before.link_sum) if before else (0, seals.NOTHING)
    sums = count + len(links), seals.link_sum_after(total, links)
    if sums != (part.manifest.decisions, part.manifest.link_sum):
        raise FaultError("removed", f"{part.folder.name} lacks a decision that was moved to it")


def _rows_in(archive: Archive, table: str) -> int:
    return int(archive.files.read(f"select count(*) from {table}")[0][0])


def recorded_parts(ledger: Ledger, read: Reader) -> list[Record]:
    """Raises if they could have been recorded by someone who could not have moved the rows."""
    rows = ledger.plain_rows(read, ARCHIVES, "true order by part")
    if [row.get("part") for row in rows] != list(range(1, len(rows) + 1)):
        raise FaultError("edited", f"{ARCHIVES} does not list its parts one by one")
    if rows:
        check_who_may_record(ledger, read)
    return rows


def check_who_may_record(ledger: Ledger, read: Reader) -> None:
    relations = ledger.relation(ARCHIVES), ledger.relation(TRACES)
    if roles := listed(ledger.engine.writers_that_cannot_delete(read, *relations)):
        detail = f"{roles} may write to {ARCHIVES} without the right to archive"
        raise FaultError("inserted", detail)


def matching_parts(archive: Archive, recorded: Sequence[Record]) -> list[Part]:
    """Those that the ledger has recorded. A killed `archive` may have left one more."""
    parts = parts_of(archive)
    for part, row in zip(parts, recorded, strict=False):
        if not part.as_row().items() <= row.items():
            raise FaultError("edited", f"{part.folder.name} is not the part that the ledger names")
    if len(parts) < len(recorded):
        raise FaultError("removed", f"the archive lacks {part_name(len(parts) + 1)}")
    if len(parts) > len(recorded) + 1:
        raise FaultError("truncated", f"the ledger has no record of {parts[-2].folder.name}")
    return parts[: len(recorded)]


def check_is_unmoved(ledger: Ledger, read: Reader, archive: Archive, part: Part) -> None:
    """Of a part that is not recorded. A ledger that was restored may lack what it holds."""
    with _reading(part):
        held = archive.as_ledger([part]).plain_rows(
            archive.files.read, TRACES, "true", ["trace_id", "seal"]
        )
    for page in pages.split(held):
        where = f"trace_id in ({pages.trace_ids(ledger, page)})"
        live = {row.get("seal") for row in ledger.plain_rows(read, TRACES, where, ["seal"])}
        if {row.get("seal") for row in page} - live:
            detail = f"the ledger has no record of {part.folder.name}, and lacks its decisions"
            raise FaultError("truncated", detail)


@dataclass
class Absences:
    """Adds up the links whose rows are gone. They must be the very ones that were moved."""

    recorded: Record
    """The ledger's row for the latest part, or nothing."""
    count: int = 0
    link_sum: str = seals.NOTHING

    def may_include(self, link: Record) -> bool:
        return bool(link["position"] <= self.recorded.get("last_position", 0))

    def add(self, link: Record) -> None:
        self.count += 1
        self.link_sum = seals.link_sum_after(self.link_sum, [link])

    def end(self) -> None:
        moved = self.recorded.get("decisions", 0)
        if (self.count, self.link_sum) == (moved, self.recorded.get("link_sum", seals.NOTHING)):
            return
        if self.count < moved:
            raise FaultError("inserted", "a decision that was archived is in the ledger again")
        gone = counted(max(self.count - moved, 1), "decision")
        raise FaultError("removed", f"no archive accounts for {gone}; --archive names the first")
