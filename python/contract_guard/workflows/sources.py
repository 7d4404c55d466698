"""Audits contracted sources, once a run, before the first model reads them."""

from __future__ import annotations

from collections.abc import Iterator

from contract_guard.decisions import Decision, Finding, Outcome, Status, violations
from contract_guard.engines import duckdb
from contract_guard.engines.warehouse import Warehouse
from contract_guard.errors import GuardError, WarehouseError
from contract_guard.graph.project import Asset
from contract_guard.rules.check import Rows
from contract_guard.workflows.audit import Audit
from contract_guard.workflows.baseline import Landing
from contract_guard.workflows.outlook import Outlook
from contract_guard.workflows.run import Run


def source_violations(run: Run, warehouse: Warehouse, reader: Asset) -> Iterator[Finding]:
    """What is wrong with the sources whose rows this asset would read."""
    for source in run.project.inputs(reader, through=("ephemeral", "view")):
        if source.kind == "source" and source.id in run.contracts:
            decision = audit_source(run, warehouse, source)
            yield from violations(decision.findings)
            if decision.outcome is Outcome.ERROR:
                yield Finding(
                    asset=source.name,
                    rule="source",
                    status=Status.FAIL,
                    expected="a source that can be checked against its contract",
                    observed=decision.reason,
                    location=run.contracts[source.id].location,
                )


def audit_source(run: Run, warehouse: Warehouse, source: Asset) -> Decision:
    with run.lock(source.id):
        if source.id not in run.source_decisions:
            decision = _decide(run, warehouse, source)
            run.record(warehouse, decision, run.acceptance(source, decision, Landing()))
            run.source_decisions[source.id] = decision
        return run.source_decisions[source.id]


def _decide(run: Run, warehouse: Warehouse, source: Asset) -> Decision:
    contract, proposal = run.contracts[source.id], "Read source"
    pending = run.pending()
    try:
        rows = Rows(source.relation, duckdb.describe(warehouse.read, source.relation))
        subject = Outlook(run, warehouse, source, rows, pending).subject(rows, rows)
        audit = Audit(contract, subject, warehouse)
        audited = audit.shape_only("--empty reads no rows") if run.is_empty else audit.everything()
    except (GuardError, WarehouseError) as cause:
        return run.decide_error(source, proposal, cause)
    return run.decide(source, proposal, audited.findings, rows_audited=audited.rows)
