"""An archive's folder. It has a part for each move, and each part continues the one before."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from contract_guard.ledger import chain, pages, seals, tables
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import ARCHIVED, CHAIN, Record
from contract_guard.warehouse.protocol import ParquetFiles
from contract_guard.warehouse.registry import parquet_files

MANIFEST = "manifest.json"
FILES = {table: f"{table}.parquet" for table in (*ARCHIVED, CHAIN)} | {
    tables.CHANGES: f"{tables.PUBLIC_CHANGES}.parquet"
}


class Manifest(BaseModel):
    """Its names are stored, and can never change."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    format_version: int
    ledger_id: str
    target_name: str
    part: int
    previous: str
    """The digest of the manifest before."""
    last_position: int
    last_hash: str
    """The parts so far have every link up to this one, also of decisions that were not moved."""
    positions: tuple[int, int]
    """Of the first and the last decision in this part."""
    decisions: int
    link_sum: str
    """These two are of the decisions in this part and in all before it."""
    files: dict[str, str]
    """The SHA-256 of each."""


@dataclass(frozen=True)
class Part:
    folder: Path
    manifest: Manifest
    digest: str

    @classmethod
    def read(cls, folder: Path) -> Part:
        text = (folder / MANIFEST).read_bytes()
        return cls(folder, Manifest.model_validate_json(text), hashlib.sha256(text).hexdigest())

    def as_row(self) -> Record:
        """What the ledger keeps of it."""
        own = self.manifest.model_dump(include={"part", "last_position", "decisions", "link_sum"})
        return own | {"digest": self.digest}


def part_name(number: int) -> str:
    return f"part-{number:06d}"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Archive:
    """Shows parts as the tables of a ledger, so that they are read as the ledger is."""

    folder: Path
    files: ParquetFiles

    def part_folders(self) -> list[Path]:
        return sorted(self.folder.glob("part-*"))

    def as_ledger(self, parts: Sequence[Part], shown: Iterable[str] = FILES) -> Ledger:
        """It holds until the next call that shows the same tables."""
        for table in shown:
            self.files.show(table, (part.folder / FILES[table] for part in parts))
        return Ledger(self.files.engine, *self.files.home, missing={*seals.SEALED} - {*ARCHIVED})

    def contents(
        self, parts: Sequence[Part], links: Sequence[Record], wanted: Sequence[str] = ARCHIVED
    ) -> dict[str, dict[str, list[Record]]]:
        """By trace, the rows in these tables of those links whose decisions the parts hold."""
        positions = [link["position"] for link in links]
        first, last = min(positions, default=0), max(positions, default=0)
        near = [
            p for p in parts if p.manifest.positions[0] <= last and first <= p.manifest.positions[1]
        ]
        if not near:
            return {}
        ledger = self.as_ledger(near, wanted)
        trace_ids = pages.trace_ids(ledger, links)
        return chain.contents(ledger, self.files.read, trace_ids, dict.fromkeys(wanted, "true"))


@contextmanager
def opened(folder: Path) -> Iterator[Archive]:
    with closing(parquet_files()) as files:
        yield Archive(folder, files)
