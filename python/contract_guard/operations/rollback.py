"""Puts back the relations, contracts and code that an approved change replaced."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from contract_guard.core.decisions import Decision, Outcome, Risk
from contract_guard.core.errors import WarehouseError, error
from contract_guard.dialects import ambient_dialect
from contract_guard.ledger.state import DeployedAsset
from contract_guard.ledger.state_diff import filled
from contract_guard.ledger.tables import KEPT, SIGNATURES, STATE, Record
from contract_guard.operations.build import constraints
from contract_guard.pipeline import backups
from contract_guard.pipeline.attempt import new_decision
from contract_guard.pipeline.runner import Run
from contract_guard.rules.model import Contract
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse

_BY_A_BUILD = "Undo it in the working tree, and have that approved."


@dataclass(frozen=True)
class _Restoration:
    decision: Decision
    state: DeployedAsset
    statements: Sequence[str]
    kept: Sequence[Record]
    table: tuple[str, ...]


def roll_back(run: Run, warehouse: Warehouse, trace_id: str) -> list[Decision]:
    """`trace_id` is that of the escalation, of its approval or of a build that it let land."""
    records = _records(run, warehouse, run.ledger.decision(warehouse.read, trace_id))
    # Tables first, since a view has to bind when it is created.
    records.sort(key=lambda record: record["view_query"] is not None)
    restorations = [_restoration(run, warehouse, record) for record in records]
    consumers = dict(_working_consumers(run, warehouse, {record["asset_id"] for record in records}))

    def apply() -> None:
        read = warehouse.read
        tables = [each.table for each in restorations if each.statements]
        with (
            engine().locked(read, [".".join(table) for table in tables]),
            engine().transaction(read),
        ):
            for each in restorations:
                views = (
                    engine().dependent_views(read, ambient_dialect().name_of(*each.table))
                    if each.statements
                    else None
                )
                _constrain(run, warehouse, run.baseline.states[each.state.asset_id], None)
                for statement in each.statements:
                    read(statement)
                _constrain(run, warehouse, each.state, run.baseline.contract_of(each.state))
                if views:
                    views.restore()
                for statement in run.entry(each.decision, [each.state], kept=each.kept):
                    read(statement)
            for (name, _), query in consumers.items() if engine().has_transactions else ():
                try:
                    engine().describe(read, as_rows(query))
                except WarehouseError as cause:
                    raise error(
                        f"Rolling back would break {name}: {gist(cause)}", _BY_A_BUILD
                    ) from cause

    warehouse.aside(apply)
    return [each.decision for each in restorations]


def _constrain(
    run: Run, warehouse: Warehouse, state: DeployedAsset, contract: Contract | None
) -> None:
    """The earlier rows need not meet the later contract's constraints."""
    if state.has_constraints and not state.is_retired:
        table = (run.ledger.database, *state.definition.stored_as[1:])
        rows = Rows(ambient_dialect().name_of(*table), state.shape or ())
        wanted = dict(constraints.checks(contract, rows, ())) if contract else {}
        engine().set_checks(warehouse.read, table, wanted)


def _records(run: Run, warehouse: Warehouse, trace: Decision) -> list[Record]:
    """One for each asset: its state before it changed, and its rows before anything did."""
    signed = run.ledger.rows(warehouse.read, SIGNATURES)
    requests = {
        trace.trace_id,
        *(r["request_id"] for r in signed if r["trace_id"] == trace.trace_id),
    }
    landings = {row["trace_id"] for row in signed if row["request_id"] in requests}
    rows = [row for row in run.ledger.rows(warehouse.read, KEPT) if row["trace_id"] in landings]
    name = f"trace {trace.trace_id[:8]}"
    if not rows:
        why = (
            trace.undo
            if trace.undo and "cannot" in trace.undo
            else "Only an approved change that has landed can be."
        )
        raise error(f"Nothing is kept for {name}, so it cannot be rolled back. {why}", _BY_A_BUILD)
    if not all(map(backups.is_current, rows)):
        raise error(f"The time in which {name} could be rolled back is over.", _BY_A_BUILD)
    records: dict[str, Record] = {}
    for row in sorted(rows, key=lambda row: row["is_approved"]):
        earlier = records.get(row["asset_id"], {})
        records[row["asset_id"]] = earlier | {
            k: v for k, v in row.items() if v is not None or k not in earlier
        }
    order = [row["asset_id"] for row in sorted(rows, key=lambda row: row["expires_at"])]
    return sorted(records.values(), key=lambda record: order.index(record["asset_id"]))


def _restoration(run: Run, warehouse: Warehouse, record: Record) -> _Restoration:
    now = run.baseline.states[record["asset_id"]]
    revisions = run.ledger.rows(warehouse.read, STATE, asset_id=now.asset_id)
    kept = [
        DeployedAsset.from_row(row) for row in revisions if row["revision"] == record["revision"]
    ]
    before = kept[0] if kept else replace(now, is_retired=True)
    if now.since != (record["trace_id"] if record["is_approved"] else before.since):
        cause = f"{now.definition.name} has changed again since, or was already rolled back."
        raise error(cause, _BY_A_BUILD)
    landed = run.ledger.decision(warehouse.read, record["trace_id"])
    proposal = f"Roll back {now.definition.name} to before trace {landed.trace_id}."
    decision = new_decision(run, now.definition.name, proposal, Outcome.ALLOWED, "")
    copy = backups.copy_name(decision.trace_id)
    statements = list(_restoring(run, warehouse, record, copy))
    has_copy = any(copy in statement for statement in statements)
    what = "contract, code and relation are" if statements else "contract and code are"
    reason = f"Its earlier {what} in force again."
    reason += (
        f" The rows that this replaced are in {copy} until {record['expires_at']:%Y-%m-%d}."
        * has_copy
    )
    contract = run.baseline.contract_of(before)
    decision = replace(
        decision,
        action="rollback",
        asset_id=now.asset_id,
        contract_id=contract.id if contract else None,
        contract_version=contract.version if contract else None,
        owner=before.definition.owner,
        reason=reason,
        risk=Risk.HIGH,
        next_step="Undo the change in the working tree too, then build what lies downstream.",
        impacts=landed.impacts if record["is_approved"] else (),
    )
    own = [{"asset_id": now.asset_id, "copy": copy, "expires_at": record["expires_at"]}] * has_copy
    table = (run.ledger.database, *json.loads(record["stored_as"] or "[]"))
    return _Restoration(
        decision, now.succeeded_by(before, decision.trace_id), statements, own, table
    )


def _restoring(run: Run, warehouse: Warehouse, record: Record, copy: str) -> Iterator[str]:
    if not record["stored_as"]:
        return
    ledger, read = run.ledger, warehouse.read
    schema, table = json.loads(record["stored_as"])
    relation = ambient_dialect().name_of(ledger.database, schema, table)
    is_view = (ledger.database.lower(), schema.lower(), table.lower()) in run.read_views(warehouse)
    is_table = not is_view and table.lower() in engine().tables_in(read, ledger.database, schema)
    previous = record["copy"] and ledger.relation(record["copy"])
    if is_table:
        yield from engine().copying(relation, ledger.relation(copy))
    if (
        is_table
        and previous
        and engine().describe(read, relation) == engine().describe(read, previous)
    ):
        yield from engine().refilling(relation, previous)
        return
    yield engine().dropping("view" if is_view else "table", relation)
    if previous:
        yield f"create table {relation} as select * from {previous}"
    else:
        yield f"create view {relation} as {record['view_query']}"
    yield from engine().regranting(read, relation)


def _working_consumers(
    run: Run, warehouse: Warehouse, restored: set[str]
) -> Iterator[tuple[tuple[str, str], str]]:
    """The queries that read what is restored, and that bind now."""
    baseline = run.baseline

    def relation(asset_id: str) -> str | None:
        return baseline.as_deployed(asset_id).relation if asset_id in baseline.accepted else None

    for state in baseline.accepted.values():
        if state.asset_id not in restored and restored & {*state.inputs} and state.snapshot:
            nodes = baseline.stored_snapshot(state.asset_id).nodes
            relations = {
                name: relation(name) or node.get("relation_name") for name, node in nodes.items()
            }
            for branch, stored in state.queries.items():
                query = filled(stored, relations.get, {})
                with suppress(WarehouseError):
                    engine().describe(warehouse.read, as_rows(query))
                    yield (state.definition.name, branch), query
