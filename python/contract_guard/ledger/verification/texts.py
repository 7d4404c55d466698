"""The contracts, policies and code that rows of state name by their digests."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from contract_guard.core.digests import digest
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import STATE, TEXTS, Record
from contract_guard.ledger.verification.checker import UNREADABLE, FaultError
from contract_guard.policy.model import POLICY, Approver
from contract_guard.warehouse.engine import Reader

_PAGE = 200


def approvers_ever(ledger: Ledger, read: Reader) -> list[Approver]:
    """A damaged policy has none. The walk names its record before any signature that needs it."""
    states = ledger.plain_rows(read, STATE, f"asset_id = '{POLICY}' order by revision")
    found: dict[tuple[str, ...], Approver] = {}
    for _, text in _stored(ledger, read, [key for row in states for key in _keys_of(row)]):
        with suppress(*UNREADABLE):
            own = map(Approver.model_validate, json.loads(text or "")["terms"]["approvers"])
            found |= {(approver.name, *approver.all_keys): approver for approver in own}
    return [found[name] for name in sorted(found)]


def damage(ledger: Ledger, read: Reader, states: Sequence[Record]) -> dict[object, FaultError]:
    """By trace, the fault of a text that its rows of state name."""
    faults: dict[object, FaultError] = {}
    named = {key: row.get("trace_id") for row in reversed(states) for key in _keys_of(row)}
    order = {row.get("trace_id"): place for place, row in enumerate(states)}
    while named:
        missing, macros = {*named}, dict[str, Any]()
        for key, text in _stored(ledger, read, named):
            missing.discard(key)
            if text is None:
                faults[named[key]] = FaultError("edited", f"its text {key} in {TEXTS} was altered")
            for macro in _members(text, lambda snapshot: snapshot["macros"].values()):
                macros[macro] = min(
                    named[key], macros.get(macro, named[key]), key=order.__getitem__
                )
        for key in sorted(missing):
            faults[named[key]] = FaultError("removed", f"its text {key} is missing from {TEXTS}")
        named = macros
    return faults


def check_unnamed(ledger: Ledger, read: Reader) -> None:
    """After `damage` has seen all that a record names."""
    stray, last = FaultError("inserted", f"{TEXTS} has a text that is not its digest's"), ""
    relation = ledger.relation(TEXTS)
    if read(f"select 1 from {relation} where coalesce(digest, '') = '' limit 1"):
        raise stray
    while page := read(
        f"select distinct digest from {relation} where digest > {ledger.dialect.literal(last)} "
        f"order by 1 limit {_PAGE}"
    ):
        if any(text is None for _, text in _stored(ledger, read, [key for (key,) in page])):
            raise stray
        last = page[-1][0]


def _stored(
    ledger: Ledger, read: Reader, keys: Collection[str]
) -> Iterator[tuple[str, str | None]]:
    """None for a text that has another digest."""
    wanted = sorted({*keys})
    for start in range(0, len(wanted), _PAGE):
        listed = ", ".join(map(ledger.dialect.literal, wanted[start : start + _PAGE]))
        for row in ledger.plain_rows(read, TEXTS, f"digest in ({listed})"):
            yield row["digest"], row["text"] if digest(row.get("text")) == row["digest"] else None


def _keys_of(row: Record) -> list[str]:
    return _members(
        row.get("state"),
        lambda state: (state["promises"], state["recipe"], state.get("project_code")),
    )


def _members(text: str | None, pick: Callable[[Any], Any]) -> list[str]:
    """Nothing if the JSON lacks them. Where that is a fault, a seal or a digest shows it."""
    try:
        return [key for key in pick(json.loads(text or "")) if isinstance(key, str)]
    except UNREADABLE:
        return []
