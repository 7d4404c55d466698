"""Walks a warehouse's ledger, a page at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from contract_guard.digests import digest
from contract_guard.engines import engine
from contract_guard.engines.warehouse import Reader
from contract_guard.errors import GuardError
from contract_guard.ledger import chain, seals
from contract_guard.ledger.state import POLICY, Accepted
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import CHAIN, COLUMNS, STATE, TEXTS, TRACES, Record
from contract_guard.policy.model import Approver
from contract_guard.sql import literal
from contract_guard.workflows.evidence.checker import Checker, Checkpoint, FaultError

Visitor = Callable[[Record, seals.Contents], None]
Spans = dict[int, tuple[int, int]]
"""By page of the chain, the first and the last of a table's rows that belong to it."""
_NEEDS_NO_ESCAPE = re.compile("[0-9a-f-]+")


@dataclass(frozen=True)
class Verified:
    checkpoint: Checkpoint
    signatures: int
    unlinked: int = 0
    """Sealed traces of a run that is going on, or was killed."""


def approvers_ever(ledger: Ledger, read: Reader) -> list[Approver]:
    found: dict[str, Approver] = {}
    for row in ledger.plain_rows(read, STATE, f"asset_id = '{POLICY}'"):
        try:
            (text,) = ledger.texts(read, [Accepted.from_row(row).promises or ""]).values()
            own = map(Approver.model_validate, json.loads(text)["terms"].get("approvers", ()))
            found |= {approver.key: approver for approver in own}
        except (GuardError, LookupError, TypeError, ValueError) as cause:
            raise FaultError(
                "edited", "a policy was altered or is missing", None, row.get("trace_id")
            ) from cause
    return list(found.values())


def verify(
    ledger: Ledger, read: Reader, earlier: Checkpoint | None, visit: Visitor = lambda *_: None
) -> Verified:
    """Raises the first `FaultError`."""
    if lost := sorted({*COLUMNS} - engine().tables_in(read, ledger.database, ledger.schema)):
        raise FaultError("removed", f"the table {lost[0]} is gone")
    with engine().transaction(read, is_steady=True):
        checker = Checker(ledger.identity(read), approvers_ever(ledger, read), earlier)
        for link, rows in _records(ledger, read):
            checker.link(link)
            checker.contents(link, rows)
            visit(link, rows)
        checkpoint = checker.end()
        unlinked = _check_the_rest(ledger, read, checker)
        _check_texts(ledger, read)
    return Verified(checkpoint, checker.signatures, unlinked)


def _records(ledger: Ledger, read: Reader) -> Iterator[tuple[Record, seals.Contents]]:
    yield from (
        (link, {}) for link in ledger.plain_rows(read, CHAIN, "coalesce(position, 0) < 1 limit 1")
    )
    last, spans = 0, {table: _spans(ledger, read, table) for table in seals.SEALED}
    while links := ledger.plain_rows(
        read, CHAIN, f"position > {last} order by position limit {chain.PAGE + 1}"
    ):
        # The one beyond the page shows a position that is there twice.
        is_twice = len(links) > chain.PAGE and links[-1]["position"] == links[-2]["position"]
        links = links if is_twice else links[: chain.PAGE]
        trace_ids = ", ".join(_listed(link.get("trace_id", "")) for link in links)
        found = chain.contents(ledger, read, trace_ids, dict(_within(spans, links)))
        yield from ((link, found.get(link.get("trace_id", ""), {})) for link in links)
        last = links[-1]["position"]


def _listed(trace_id: str) -> str:
    """Rendering a literal costs as much as hashing a record."""
    return f"'{trace_id}'" if _NEEDS_NO_ESCAPE.fullmatch(trace_id) else literal(trace_id)


def _spans(ledger: Ledger, read: Reader, table: str) -> Spans | None:
    """Without an index, each page would scan the whole table. None if the engine cannot tell."""
    number, relation = engine().row_number, ledger.relation(table)
    # A real column of that name would hide the engine's, and could hide rows with it.
    if not number or number in (name.lower() for name, _ in engine().describe(read, relation)):
        return None
    rows = read(
        f"select floor((c.position - 1) / {chain.PAGE}), min(t.{number}), max(t.{number}) "
        f"from {relation} as t join {ledger.relation(CHAIN)} as c on c.trace_id = t.trace_id "
        "where c.position > 0 group by 1"
    )
    return {int(page): (first, last) for page, first, last in rows}


def _within(spans: dict[str, Spans | None], links: list[Record]) -> Iterator[tuple[str, str]]:
    pages = {(link["position"] - 1) // chain.PAGE for link in links}
    for table, own in spans.items():
        if own is None:
            yield table, "true"
        elif ends := [end for page in pages for end in own.get(page, ())]:
            yield table, f"t.{engine().row_number} between {min(ends)} and {max(ends)}"


def _check_the_rest(ledger: Ledger, read: Reader, checker: Checker) -> int:
    """What the chain does not name. Returns the number of traces that only wait for a link."""
    waiting = 0
    for trace, states in chain.unlinked(ledger, read, chain.head(ledger, read)):
        if states is None:
            raise FaultError(
                "inserted", "it is in no chain, and its seal is wrong", None, trace.get("trace_id")
            )
        rows = chain.contents(ledger, read, literal(trace["trace_id"]))[trace["trace_id"]]
        checker.contents(trace, rows)
        waiting += 1
    traced = f"select 1 from {ledger.relation(TRACES)} as d where d.trace_id = t.trace_id"
    for table in seals.SEALED[1:]:
        for row in ledger.plain_rows(read, table, f"not exists ({traced}) limit 1", ["trace_id"]):
            raise FaultError(
                "inserted",
                f"{table} has a row for it, but there is no such trace",
                None,
                row.get("trace_id"),
            )
    return waiting


def _check_texts(ledger: Ledger, read: Reader) -> None:
    last = ""
    while keys := read(
        f"select distinct digest from {ledger.relation(TEXTS)} where digest > {literal(last)} "
        f"order by 1 limit {chain.PAGE // 10}"
    ):
        for row in ledger.plain_rows(
            read, TEXTS, f"digest in ({', '.join(literal(key) for (key,) in keys)})"
        ):
            if digest(row.get("text")) != row["digest"]:
                raise FaultError(
                    "edited", f"the contract or code {row['digest']} in {TEXTS} was altered"
                )
        last = keys[-1][0]
    states = map(Accepted.from_row, ledger.latest_states(read))
    needed = {
        key: state.trace_id for state in states for key in (state.promises, state.recipe) if key
    }
    wanted = ", ".join(map(literal, ["", *needed]))
    present = {
        key
        for (key,) in read(
            f"select digest from {ledger.relation(TEXTS)} where digest in ({wanted})"
        )
    }
    for key in sorted(needed.keys() - present):
        raise FaultError(
            "removed", f"its contract or code is missing from {TEXTS}", None, needed[key]
        )
