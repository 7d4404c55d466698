"""Audits contracted sources, once a run, before the first model reads them."""

from __future__ import annotations

from collections.abc import Iterator

from contract_guard.checks.audit import Audit, Audited
from contract_guard.checks.row_resolver import RowResolver
from contract_guard.core.decisions import Decision, Finding, Outcome, Status, violations
from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.attempt import decide_error
from contract_guard.pipeline.review import Case
from contract_guard.pipeline.runner import Run
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.protocol import Warehouse


def source_violations(run: Run, warehouse: Warehouse, reader: Asset) -> Iterator[Finding]:
    """What is wrong with the sources whose rows this asset would read."""
    for source in run.project.inputs(reader, through=("ephemeral", "view")):
        if source.kind == "source" and (source.id in run.contracts or source.id in run.held):
            decision = audit_source(run, warehouse, source)
            # Those of the changes that are connected to it are not the reader's to answer for.
            yield from (
                f
                for f in violations(decision.findings)
                if f.asset == source.name and not decision.lands
            )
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
            run.source_decisions[source.id] = _settle(run, warehouse, source)
        return run.source_decisions[source.id]


def _settle(run: Run, warehouse: Warehouse, source: Asset) -> Decision:
    proposal, audited = "Read source", Audited([])
    try:
        if contract := run.baseline.contracts.get(source.id):
            rows = Rows(source.relation, engine().describe(warehouse.read, source.relation))
            subject = RowResolver(run, warehouse, source, rows, run.pending()).subject(rows, rows)
            audit = Audit(contract, subject, warehouse)
            audited = (
                audit.shape_only("--empty reads no rows") if run.is_empty else audit.everything()
            )
    except (GuardError, WarehouseError) as cause:
        decision = decide_error(run, source, proposal, cause)
        run.record(warehouse, decision)
        return decision
    return Case(run, warehouse, source).settle(proposal, audited.findings, audited.rows)
