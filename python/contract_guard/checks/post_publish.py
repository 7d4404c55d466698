"""Breaches that staged rows cannot show: those of merges, file formats and hooks.

Each check notes what fails now, and its follow-up reports what fails more once the rows are live.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from contract_guard.checks.audit import all_rules
from contract_guard.checks.candidate import Candidate, FollowUp, Phase, Result
from contract_guard.checks.context import Context
from contract_guard.checks.regressions import blamed, unaccounted, worsened
from contract_guard.checks.rows import audit_of
from contract_guard.checks.views import ViewCheck
from contract_guard.core.decisions import Finding
from contract_guard.rules.compile import is_about_table
from contract_guard.sql.parsing import UnreadableSqlError
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse


def watch_stored_rows(context: Context, warehouse: Warehouse, candidate: Candidate) -> Result:
    """A pre-hook, or a merge strategy of the project's own, can write values of its own."""
    merge = candidate.merge
    if merge is None or not (candidate.has_rewriting_hook or merge.may_write_other_values):
        return Result()

    def row_by_row(rows: Rows) -> Sequence[Finding]:
        audit = audit_of(context, warehouse, candidate, rows)
        rules = all_rules(audit.contract, rows.shape, warehouse.dialect)
        return audit.run([rule for rule in rules if not is_about_table(rule)]).findings

    before = row_by_row(warehouse.rows(candidate.asset.relation))

    def compare(live: Rows, known: Sequence[Finding]) -> Result:
        extra = unaccounted(row_by_row(live), before, _unremedied(known))
        return Result(blamed(extra, "the merge or a pre-hook"))

    return Result(follow_ups=[FollowUp(Phase.PUBLISHED, compare)])


def watch_file(context: Context, warehouse: Warehouse, candidate: Candidate) -> Result:
    """A CSV file turns '' into null, and a partitioned folder may keep old files."""
    if candidate.asset.materialized != "external" or candidate.partial:
        return Result()

    def read_back(live: Rows, known: Sequence[Finding]) -> Result:
        # The row rules alone, as a file format need not keep the types.
        audit = audit_of(context, warehouse, candidate, live)
        extra = worsened(audit.run(audit.contract.rules).findings, _unremedied(known))
        return Result(blamed(extra, "the file's format or options"))

    return Result(follow_ups=[FollowUp(Phase.PUBLISHED, read_back)])


def watch_hooks(context: Context, warehouse: Warehouse, candidate: Candidate) -> Result:
    before = _everything(context, warehouse, candidate, candidate.table)

    def compare(live: Rows, _: Sequence[Finding]) -> Result:
        after = _everything(context, warehouse, candidate, live)
        return Result(blamed(worsened(after, before), "a post-hook"))

    return Result(follow_ups=[FollowUp(Phase.AFTER_HOOKS, compare)])


def watch_overrides(context: Context, warehouse: Warehouse, candidate: Candidate) -> Result:
    """The project's own macros run while dbt stores the rows, and can write to the table too."""
    if candidate.partial or not candidate.table.sql:
        return Result()
    try:
        before = _everything(context, warehouse, candidate, candidate.table, is_published=False)
    except UnreadableSqlError:
        before = _everything(context, warehouse, replace(candidate, views=()), candidate.table)

    def compare(live: Rows, known: Sequence[Finding]) -> Result:
        after = _everything(context, warehouse, candidate, live)
        extra = worsened(worsened(after, before), _unremedied(known))
        cause = "a macro of the project that dbt's materialization calls"
        return Result(blamed(extra, cause), follow_ups=[again])

    again = FollowUp(Phase.COMMIT, compare)
    return Result(follow_ups=[again])


def _everything(
    context: Context,
    warehouse: Warehouse,
    candidate: Candidate,
    rows: Rows,
    *,
    is_published: bool = True,
) -> list[Finding]:
    findings: list[Finding] = []
    if candidate.contract:
        findings += audit_of(context, warehouse, candidate, rows).everything().findings
    for view in candidate.views:
        check = ViewCheck(context, warehouse, candidate.asset, view)
        findings += check.audit(rows, is_published=is_published)
    return findings


def _unremedied(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if not finding.remedy]
