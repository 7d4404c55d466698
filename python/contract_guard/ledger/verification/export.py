"""Evidence as a file of JSON lines, which can be verified with no warehouse.

It has every link, so that a reader can tell that no selected record was left out, and the
contents of the selected ones. A signed statement that several records share is beside the first.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from contract_guard.core.errors import error
from contract_guard.core.stored import Stored
from contract_guard.ledger import seals, tables
from contract_guard.ledger.archive.parts import Archive
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import Record
from contract_guard.ledger.verification.checker import (
    UNREADABLE,
    Checker,
    Checkpoint,
    FaultError,
    Verified,
    bare_signatures,
)
from contract_guard.ledger.verification.verify import statement_of, verify
from contract_guard.policy.model import Approver
from contract_guard.warehouse.engine import Reader

_SELECTION = Stored("asset since before")
_SIGNER = {"name", "key", "passkeys"}
_LONGEST_LINE = 200_000_000


@dataclass(frozen=True)
class Selection:
    asset: str | None = None
    since: str | None = None
    before: str | None = None
    """Both in UTC, as the ledger spells them."""

    def has(self, link: Record) -> bool:
        is_named = self.asset is None or self.asset.lower() == link["asset"].lower()
        return is_named and bool((self.since or "") <= link["decided_at"] < (self.before or "~"))


@dataclass(frozen=True)
class Export:
    verified: Verified
    selection: Selection
    selected: int
    approvers: list[Approver]


def export(
    ledger: Ledger,
    read: Reader,
    selection: Selection,
    file: IO[str],
    archive: Archive | None = None,
) -> Export:
    """Raises a `FaultError`, with the file unfinished, unless the whole ledger verifies."""
    approvers: list[Approver] = []
    selected, given = 0, set[str]()

    def write(**line: object) -> None:
        file.write(json.dumps(line) + "\n")

    def begin(checker: Checker) -> None:
        approvers.extend(checker.approvers)
        write(
            format_version=tables.FORMAT_VERSION,
            identity={name: checker.identity[name] for name in ("ledger_id", "target_name")},
            selection=_SELECTION.write(selection),
            approvers=[a.model_dump(include=_SIGNER, exclude_defaults=True) for a in approvers],
        )

    def visit(link: Record, rows: seals.Contents) -> None:
        nonlocal selected
        if not selection.has(link):
            write(link=link)
            return
        if not rows:
            raise error(
                f"The selection has an archived decision, of {link['decided_at'][:10]}.",
                "Name the archive's folder with --archive, or choose a later --since.",
            )
        selected += 1
        missing = sorted(bare_signatures(rows.get(tables.SIGNATURES, ())) - given)
        given.update(missing)
        statements = {signature: statement_of(ledger, read, signature) for signature in missing}
        write(link=link, rows=rows, **({"statements": statements} if statements else {}))

    verified = verify(ledger, read, None, begin, visit, archive)
    write(checkpoint=verified.checkpoint.stored())
    return Export(verified, selection, selected, approvers)


def verify_export(path: Path, earlier: Checkpoint | None) -> Export:
    lines = _lines(path)
    try:
        header = _parsed(next(lines, b""))
        if (version := header["format_version"]) > tables.FORMAT_VERSION:
            raise error(f"The export has format {version}.", "Upgrade dbt-contract-guard.")
        selection, selected = Selection(**_SELECTION.read(header["selection"])), 0
        approvers = list(map(Approver.model_validate, header["approvers"]))
        identity = {name: header["identity"][name] for name in ("ledger_id", "target_name")}
    except UNREADABLE as cause:
        why = f"{path.name} is no evidence export."
        raise error(why, "Make one with `contract-guard export`.") from cause
    statements: dict[str, str] = {}
    checker = Checker(identity, approvers, partial(_position_of, path), statements.get, earlier)
    for text in lines:
        due = checker.position + 1
        try:
            if (line := _parsed(text)).keys() != {"checkpoint"}:
                selected += _check_line(checker, selection, line, statements)
                continue
            last = Checkpoint.from_stored(line["checkpoint"])
        except UNREADABLE as cause:
            if not text.endswith(b"\n"):
                break
            raise FaultError("edited", "its line is not as an export writes it", due) from cause
        if next(lines, None):
            raise FaultError("inserted", "the file goes on after its last line", due)
        if last != Checkpoint(identity["ledger_id"], checker.position, checker.hash):
            break
        if earlier and earlier.position > last.position:
            detail = "the checkpoint goes on, so the file was cut, or exported before it was saved"
            raise FaultError("truncated", detail, due)
        return Export(Verified(last, checker.signatures), selection, selected, approvers)
    raise FaultError("truncated", "the file does not end as it was written", checker.position + 1)


def _check_line(
    checker: Checker, selection: Selection, line: Record, statements: dict[str, str]
) -> bool:
    """Whether it has a record in full. It adds to the `statements` seen so far."""
    link, rows = line["link"], line.get("rows", {})
    checker.link(link)
    known = (
        (line, ("link", "rows", "statements")),
        (link, tables.COLUMNS[tables.CHAIN]),
        (rows, seals.SEALED),
    )
    if unknown := [name for part, names in known for name in part if name not in names]:
        raise FaultError("inserted", f"no hash covers its {unknown[0]}", checker.position)
    given = line.get("statements", {})
    if given.keys() - (bare_signatures(rows.get(tables.SIGNATURES, ())) - statements.keys()):
        raise FaultError("inserted", "no signature covers its statement", checker.position)
    statements |= given
    if is_in_full := selection.has(link) or "rows" in line:
        checker.contents(link, rows)
    return is_in_full


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from filter(bytes.strip, iter(lambda: file.readline(_LONGEST_LINE), b""))


def _parsed(text: bytes) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    """Of a key that is there twice, a reader could see one value and the hash the other."""
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _position_of(path: Path, link_hash: str) -> int | None:
    for text in _lines(path):
        with suppress(*UNREADABLE):
            if (link := json.loads(text)["link"])["hash"] == link_hash:
                return int(link["position"])
    return None
