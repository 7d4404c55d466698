"""Appends many sealed and linked copies of a real trace. `verify` proves that they are sound."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from random import Random

import rig
from contract_guard.core.digests import canonical
from contract_guard.ledger import seals
from contract_guard.ledger.tables import CHAIN, COLUMNS, FINDINGS, IDENTITY, STATE, TRACES, Record

_BETWEEN_TRACES = timedelta(seconds=10)


def _rows(query: rig.Query, table: str, where: str) -> list[Record]:
    names = ", ".join(f'"{name}"' for name in COLUMNS[table])
    rows = query(f"select {names} from {table} where {where}")
    return [seals.plain(table, dict(zip(COLUMNS[table], row, strict=True))) for row in rows]


def _links(query: rig.Query, trace: Record, last: Record, count: int) -> Iterator[Record]:
    # Filling in one text is many times faster than `seal_of`.
    blanks = {"trace_id": "<id>", "invocation_id": "<id>", "decided_at": "<time>"}
    findings = _rows(query, FINDINGS, f"trace_id = '{trace['trace_id']}'")
    sealed = canonical(
        {
            TRACES: [canonical({k: v for k, v in (trace | blanks).items() if k != "seal"})],
            FINDINGS: sorted(canonical(row | {"trace_id": "<id>"}) for row in findings),
        }
    )
    (identity,), random = _rows(query, IDENTITY, "true"), Random(last["position"])
    now = datetime.now(UTC).replace(tzinfo=None)
    for left in reversed(range(count)):
        trace_id = str(uuid.UUID(int=random.getrandbits(128), version=4))
        moment = (now - left * _BETWEEN_TRACES).isoformat(" ", "microseconds")
        text = sealed.replace("<id>", trace_id).replace("<time>", moment)
        last = last | {
            "position": last["position"] + 1,
            "trace_id": trace_id,
            "decided_at": moment,
            "asset": trace["asset"],
            "seal": hashlib.sha256(text.encode()).hexdigest(),
            "previous": last["hash"],
        }
        last["hash"] = seals.link_hash(identity, last)
        yield last


def fill(project: rig.Project, asset: str, total: int) -> None:
    """Up to `total` traces, like one in which the asset was built with no change to it."""
    file = project.path / "links.csv"
    with rig.connected(project) as query:
        plain = f"asset = '{asset}' and trace_id not in (select trace_id from {STATE})"
        (trace,) = _rows(query, TRACES, f"{plain} limit 1")
        (last,) = _rows(query, CHAIN, "true order by position desc limit 1")
        with file.open("w") as lines:
            for link in _links(query, trace, last, total - last["position"]):
                lines.write(",".join(str(link[name]) for name in COLUMNS[CHAIN]) + "\n")
        if project.warehouse.name == "duckdb":
            query(f"copy {CHAIN} from '{file}' (header false)")
        else:
            with project.warehouse.connect() as own, own.cursor() as cursor, file.open() as lines:
                cursor.copy_expert(f"copy {CHAIN} from stdin (format csv)", lines)
        file.unlink()
        linked = {name: f"c.{name}" for name in ("trace_id", "decided_at", "seal")}
        linked["invocation_id"] = "c.trace_id"
        for table in (TRACES, FINDINGS):
            values = ", ".join(linked.get(name, f't."{name}"') for name in COLUMNS[table])
            query(
                f"insert into {table} select {values} from {CHAIN} as c, {table} as t "
                f"where t.trace_id = '{trace['trace_id']}' and c.position > {last['position']} "
                "order by c.position"
            )
        # As the engine would have done by itself over the ledger's life.
        query("checkpoint" if project.warehouse.name == "duckdb" else "vacuum analyze")
