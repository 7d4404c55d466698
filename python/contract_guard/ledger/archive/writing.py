"""Copies decisions from the ledger to the files of a new part, a page at a time."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from contract_guard.ledger import chain, pages, seals, tables
from contract_guard.ledger.archive.parts import (
    FILES,
    MANIFEST,
    Archive,
    Manifest,
    Part,
    file_digest,
    part_name,
)
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import ARCHIVED, CHAIN, COLUMNS, Record
from contract_guard.warehouse.engine import Reader

DRAFT = "unfinished"
"""The folder of a part until it has been checked."""


def write_draft(
    ledger: Ledger,
    read: Reader,
    archive: Archive,
    previous: Part | None,
    moved: Sequence[Record],
    up_to: int,
) -> Part:
    """Of the decisions with the `moved` links, and of the chain up to that position."""
    folder, before = archive.folder / DRAFT, previous and previous.manifest
    remove(folder)
    folder.mkdir(parents=True)
    start = before.last_position if before else 0
    up_to = max(up_to, start)
    with ledger.engine.transaction(read, is_steady=True):
        identity = ledger.identity(read)
        ends = ledger.plain_rows(read, CHAIN, f"position = {up_to}", ["hash"])
        longest = _write_lines(folder, _rows(ledger, read, moved, start, up_to))
    for table, name in FILES.items():
        lines = folder / f"{table}.jsonl"
        archive.files.convert(lines, longest[table], COLUMNS[table], folder / name)
        lines.unlink()
    manifest = Manifest(
        format_version=tables.FORMAT_VERSION,
        ledger_id=identity["ledger_id"],
        target_name=identity["target_name"],
        part=before.part + 1 if before else 1,
        previous=previous.digest if previous else seals.NOTHING,
        last_position=up_to,
        last_hash=ends[0].get("hash", "") if ends else "",
        positions=(moved[0]["position"], moved[-1]["position"]),
        decisions=len(moved) + (before.decisions if before else 0),
        link_sum=seals.link_sum_after(before.link_sum if before else seals.NOTHING, moved),
        files={name: file_digest(folder / name) for name in FILES.values()},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
    return Part.read(folder)


def _rows(
    ledger: Ledger, read: Reader, moved: Sequence[Record], after: int, up_to: int
) -> Iterator[tuple[str, Sequence[Record]]]:
    for links in pages.of_links(ledger, read, after, f"position <= {up_to}"):
        yield CHAIN, links
    own = f"c.position between {moved[0]['position']} and {moved[-1]['position']}"
    spans = {table: pages.spans(ledger, read, table, own) for table in ARCHIVED}
    for page in pages.split(moved):
        trace_ids, within = pages.trace_ids(ledger, page), pages.within(ledger, spans, page)
        found = chain.contents(ledger, read, trace_ids, within)
        for link in page:
            yield from found.get(link["trace_id"], {}).items()


def _write_lines(folder: Path, rows: Iterator[tuple[str, Sequence[Record]]]) -> Counter[str]:
    """Returns the length of each table's longest line."""
    longest = Counter[str]()
    with ExitStack() as stack:
        files = {
            table: stack.enter_context((folder / f"{table}.jsonl").open("w")) for table in FILES
        }
        for table, own in rows:
            lines = [json.dumps(row) + "\n" for row in own]
            files[table].writelines(lines)
            longest[table] = max(longest[table], *map(len, lines))
    return longest


def finish(draft: Part) -> Part:
    """Gives it its name. Once this returns, a power cut cannot lose it."""
    for path in (*draft.folder.iterdir(), draft.folder):
        _flush(path)
    folder = draft.folder.rename(draft.folder.with_name(part_name(draft.manifest.part)))
    for path in folder.absolute().parents[:2]:
        _flush(path)
    return Part.read(folder)


def _flush(path: Path) -> None:
    is_windows = os.name == "nt"  # It flushes only what is open for writing, and no folder.
    if not (is_windows and path.is_dir()):
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove(folder: Path) -> None:
    """Only a part's own files. With any other in it, the folder stays and this raises."""
    if folder.exists():
        for name in (MANIFEST, *FILES.values(), *(f"{table}.jsonl" for table in FILES)):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()
