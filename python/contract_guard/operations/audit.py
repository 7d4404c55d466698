"""Checks the live tables against what is in force, for whatever went around the guard."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from contract_guard.checks.audit import Audit, Audited, all_rules, skipped
from contract_guard.checks.merge import Merge
from contract_guard.checks.row_resolver import RowResolver
from contract_guard.checks.rows import needs_all_rows
from contract_guard.core.decisions import Decision, Finding, Mode, Status, violations
from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.core.types import Shape, row_type
from contract_guard.dialects import ambient_dialect
from contract_guard.manifest.project import BUILT_KINDS, Asset
from contract_guard.operations.write.standing import standing_run
from contract_guard.pipeline.attempt import decide, decide_error
from contract_guard.pipeline.runner import Run
from contract_guard.policy.reasons import reason_for
from contract_guard.rules import findings as wording
from contract_guard.rules.model import Contract, Latency
from contract_guard.rules.shape import check_shape
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse

_NEXT_STEP = "Find what wrote around the guard or failed to run, then mend the rows or rebuild."


def patrol(run: Run, warehouse: Warehouse, asset: Asset) -> Decision:
    """Traces the result. It takes no lock, so that no writer waits for it."""
    decision = _decide(run, warehouse, asset)
    if not decision.outcome.passed and _has_moved_on(run, warehouse, asset):
        now = standing_run(warehouse, run.ledger, run.invocation.project_dir)
        if asset.id in now.contracts:
            return patrol(now, warehouse, now.project.assets[asset.id])
    warehouse.commit_aside(run.entry(decision))
    return decision


def _has_moved_on(run: Run, warehouse: Warehouse, asset: Asset) -> bool:
    """Whether another process has landed a change to it meanwhile."""
    known = run.baseline.accepted[asset.id].revision
    return any(s["revision"] != known for s in run.ledger.latest_states(warehouse.read, asset.id))


def _decide(run: Run, warehouse: Warehouse, asset: Asset) -> Decision:
    """Nothing is kept from landing here, so no mode softens a breach."""
    try:
        audited = _audit(run, warehouse, asset, run.contracts[asset.id])
        findings = run.grants.waived(asset.id, audited.findings)
        decision = replace(
            decide(run, asset, "Audit", findings),
            rows_audited=audited.rows,
            reason=reason_for(findings),
        )
        decision = replace(decision, next_step=_NEXT_STEP if violations(findings) else None)
    except (GuardError, WarehouseError) as cause:
        decision = replace(
            decide_error(run, asset, "Audit", cause), next_step="Mend the cause, then audit again."
        )
    return replace(
        decision,
        action="audit",
        proposed_change=f"Audit the live {asset.name}.",
        mode=Mode.ENFORCE,
        enforced=decision.outcome.passed,
    )


def _audit(run: Run, warehouse: Warehouse, asset: Asset, contract: Contract) -> Audited:
    state = run.baseline.accepted[asset.id]
    try:
        rows = Rows(asset.relation, engine().describe(warehouse.read_aside, asset.relation))
    except WarehouseError as cause:
        if "permission denied" in str(cause):
            raise
        return Audited([_failure(contract, "relation", "a table that can be read", gist(cause))])
    # A view's columns follow its parents'.
    was = state.shape if asset.kind in BUILT_KINDS and not state.is_view else None
    drift = list(_drift(contract, was or rows.shape, rows.shape))
    if asset.kind == "snapshot":
        rows = _current_rows(run.baseline.stored_snapshot(asset.id).asset, contract, rows)
    audit = Audit(
        contract, RowResolver(run, warehouse, asset, rows, ()).subject(rows, rows), warehouse
    )
    audited = _of_some_rows(audit, rows.shape) if state.is_partial else audit.everything()
    # A build lets late rows land, for want of better ones. Here lateness is the breach.
    strict = {
        wording.not_evaluated(contract, r, "").key
        for r in contract.rules
        if isinstance(r, Latency) and r.blocking
    }
    findings = [
        replace(f, blocking=True, observed=f.observed.partition(": late")[0])
        if f.key in strict
        else f
        for f in audited.findings
    ]
    known = {
        f.column.lower()
        for f in violations(findings)
        if f.column and f.rule in ("column", "type", "extraColumn")
    }
    return Audited(
        [*findings, *(f for f in drift if str(f.column).lower() not in known)], audited.rows
    )


def _of_some_rows(audit: Audit, shape: Shape) -> Audited:
    """After --empty or --sample. Rows may have been written to the table since."""
    contract, rules = audit.contract, all_rules(audit.contract, shape)
    findings = check_shape(contract, shape)
    audited = audit.run([rule for rule in rules if not needs_all_rows(rule)], findings)
    unknown = skipped(contract, filter(needs_all_rows, rules), "it holds only some of the rows")
    return Audited([*findings, *audited.findings, *unknown], audited.rows)


def _current_rows(snapshot: Asset, contract: Contract, rows: Rows) -> Rows:
    """History repeats a key by design, and dbt's own columns need not be declared."""
    merge, declared = Merge(snapshot), {str(field.path[0]).lower() for field in contract.fields}
    shape = tuple(p for p in rows.shape if not merge.adds(p[0]) or p[0].lower() in declared)
    renamed = snapshot.config.get("snapshot_meta_column_names") or {}
    ends = renamed.get("dbt_valid_to") or "dbt_valid_to"
    open_end = snapshot.config.get("dbt_valid_to_current") or "null"
    columns = ", ".join(ambient_dialect().name_of(name) for name, _ in shape)
    return Rows(
        as_rows(f"select {columns} from {rows.sql} where {ends} is null or {ends} = {open_end}"),
        shape,
    )


def _drift(contract: Contract, built: Shape, live: Shape) -> Iterator[Finding]:
    # Where dbt casts, the query's precision need not be the table's.
    cast = {str(field.path[0]).lower() for field in contract.fields if field.is_cast}
    for name in dict.fromkeys(name.lower() for name, _ in (*built, *live)):
        was, now = (row_type(shape).member(name) for shape in (built, live))
        if not (was and now and (was.name == now.name if name in cast else was.admits(now))):
            expected = f"{was.text if was else 'no such column'}, as its last build left it"
            found = _failure(contract, "shapeChanged", expected, now.text if now else "missing")
            yield replace(found, column=name, blocking=contract.blocking)


def _failure(contract: Contract, rule: str, expected: str, observed: str) -> Finding:
    return Finding(
        asset=contract.asset,
        rule=rule,
        status=Status.FAIL,
        expected=expected,
        observed=observed,
        location=contract.location,
    )
