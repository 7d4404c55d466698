"""Evidence as a file of JSON lines, which can be verified with no warehouse.

It has every link, so that a reader can tell that no selected record was left out, and the
contents of the selected ones.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from contract_guard.engines.warehouse import Reader
from contract_guard.errors import error
from contract_guard.ledger import seals, tables
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import Record
from contract_guard.policy.model import Approver
from contract_guard.workflows.evidence.checker import Checker, Checkpoint, FaultError
from contract_guard.workflows.evidence.verify import Verified, approvers_ever, verify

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


def export(ledger: Ledger, read: Reader, selection: Selection, path: Path) -> Export:
    """Writes nothing unless the whole ledger verifies."""
    identity, approvers, selected = ledger.identity(read), approvers_ever(ledger, read), 0
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("w", encoding="utf-8") as file:

            def write(**line: object) -> None:
                file.write(json.dumps(line) + "\n")

            def visit(link: Record, rows: seals.Contents) -> None:
                nonlocal selected
                selected += selection.has(link)
                write(link=link, **({"rows": rows} if selection.has(link) else {}))

            write(
                format_version=tables.FORMAT_VERSION,
                identity={name: identity[name] for name in ("ledger_id", "target_name")},
                selection=asdict(selection),
                approvers=[{"name": each.name, "key": each.key} for each in approvers],
            )
            verified = verify(ledger, read, None, visit)
            write(checkpoint=asdict(verified.checkpoint))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return Export(verified, selection, selected, approvers)


def verify_export(path: Path, earlier: Checkpoint | None) -> Export:
    try:
        with path.open(encoding="utf-8") as file:
            return _verified(_lines(file), earlier)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        StopIteration,
    ) as cause:
        why = f"{path.name} is no evidence export, or is damaged."
        raise error(why, "Make it again with `contract-guard export`.") from cause


def _lines(file: IO[str]) -> Iterator[Any]:
    return map(json.loads, filter(str.strip, iter(lambda: file.readline(_LONGEST_LINE), "")))


def _verified(lines: Iterator[Any], earlier: Checkpoint | None) -> Export:
    header = next(lines)
    if header["format_version"] > tables.FORMAT_VERSION:
        raise error(
            f"The export has format {header['format_version']}.", "Upgrade dbt-contract-guard."
        )
    selection, selected = Selection(**header["selection"]), 0
    approvers = list(map(Approver.model_validate, header["approvers"]))
    checker = Checker(header["identity"], approvers, earlier)
    for line in lines:
        if "checkpoint" in line:
            if Checkpoint(**line["checkpoint"]) != checker.end() or next(lines, None):
                break
            return Export(
                Verified(checker.end(), checker.signatures), selection, selected, approvers
            )
        checker.link(line["link"])
        if selection.has(line["link"]) or "rows" in line:
            rows = line.get("rows", {})
            if unknown := rows.keys() - {*seals.SEALED}:
                raise FaultError("inserted", f"it has rows of {min(unknown)}", checker.position)
            checker.contents(line["link"], rows)
            selected += 1
    raise FaultError("truncated", "the file does not end as it was written", checker.position + 1)
