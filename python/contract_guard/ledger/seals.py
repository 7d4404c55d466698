"""The canonical form of a record, and the hashes over it. Stored ledgers depend on every detail."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from contract_guard.core.digests import canonical
from contract_guard.ledger.tables import (
    ARCHIVES,
    CHAIN,
    CHANGES,
    COLUMNS,
    FINDINGS,
    IMPACTS,
    KEPT,
    METRICS,
    RESETS,
    SIGNATURES,
    STATE,
    TRACES,
    Record,
)

SEALED = (TRACES, FINDINGS, IMPACTS, CHANGES, STATE, SIGNATURES, KEPT, METRICS, RESETS, ARCHIVES)
"""The tables whose rows for one trace make a record."""
Contents = Mapping[str, Sequence[Record]]
"""A record's rows by table, as `plain` gives them."""
NOTHING = "0" * 64
_MODULUS = 16**64


def _text(value: object) -> str:
    text = str(value)
    # Not every engine can store NUL, and none can store half of a surrogate pair.
    text = text if text.isascii() else text.encode(errors="backslashreplace").decode()
    return text.replace("\0", "\\x00")


def _moment(value: datetime | str) -> str:
    moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return moment.isoformat(" ", "microseconds")


_FORMS: dict[str, Callable[[Any], object]] = {
    "VARCHAR": _text,
    "TIMESTAMP": _moment,
    "BOOLEAN": bool,
    "DOUBLE": float,
    "INTEGER": int,
    "BIGINT": int,
}


def plain(table: str, row: Mapping[str, Any]) -> Record:
    """As it is stored. Nulls are left out, so that a column added later alters no hash."""
    return {
        name: _FORMS[kind](value)
        for name, kind in COLUMNS[table].items()
        if (value := row.get(name)) is not None
    }


def plain_rows(table: str, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Record]:
    """As `plain`, for what a query returned. `verify` spends much of its time here."""
    forms = [(place, name, _FORMS[COLUMNS[table][name]]) for place, name in enumerate(names)]
    return [
        {name: form(value) for place, name, form in forms if (value := row[place]) is not None}
        for row in rows
    ]


def _hash(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def seal_of(contents: Contents) -> str:
    traces = [{k: v for k, v in row.items() if k != "seal"} for row in contents.get(TRACES, ())]
    rows = {table: contents.get(table, ()) for table in SEALED} | {TRACES: traces}
    return _hash({table: sorted(map(canonical, own)) for table, own in rows.items() if own})


def link_hash(identity: Record, link: Record) -> str:
    """Without the position, so that a link which was moved can be told from an edited one."""
    own = {name: link.get(name) for name in COLUMNS[CHAIN] if name not in ("position", "hash")}
    return _hash([identity["ledger_id"], identity["target_name"], own])


def link_sum_after(before: str, links: Iterable[Record]) -> str:
    """Stands for a set of links, in whichever order they were added to it."""
    return f"{(int(before, 16) + sum(int(link['hash'], 16) for link in links)) % _MODULUS:064x}"


def deployed_sum_after(
    before: str, added: Iterable[Record], replaced: Iterable[Record] = ()
) -> str:
    """A sum over the deployed state's rows, which a link can update without reading them all."""
    plus, minus = (sum(int(_hash(row), 16) for row in rows) for rows in (added, replaced))
    return f"{(int(before, 16) + plus - minus) % _MODULUS:064x}"
