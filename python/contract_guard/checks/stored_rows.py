"""Tries a stricter contract on the rows and columns that a merge leaves in the table.

A batch alone may be empty. Once the contract is deployed, taking it back needs a signature.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from contract_guard.checks import storage
from contract_guard.checks.audit import Audit
from contract_guard.checks.candidate import Candidate, FollowUp, Phase, Result
from contract_guard.checks.context import Context
from contract_guard.checks.merge import added_by_dbt
from contract_guard.checks.microbatch import as_first_batch
from contract_guard.checks.new_rules import new_rules
from contract_guard.checks.row_resolver import RowResolver
from contract_guard.checks.rows import needs_all_rows, stored_shape_findings
from contract_guard.core.decisions import Finding, Status
from contract_guard.core.types import row_type
from contract_guard.rules.keys import Distinct
from contract_guard.rules.limits import NONE_ALLOWED
from contract_guard.rules.model import Contract, OnViolation, Rule
from contract_guard.rules.shape import check_shape
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse


def check(context: Context, warehouse: Warehouse, staged: Candidate) -> Result:
    candidate = as_first_batch(context, warehouse, staged)
    contract, merge, stored = candidate.contract, candidate.merge, candidate.stored
    if not (contract and merge and stored):
        return Result()
    findings = [] if candidate is staged else stored_shape_findings(context, candidate)
    findings += _leftover_columns(context, candidate, contract, stored)
    rules = new_rules(context, candidate.asset, candidate.table.shape)
    if not (rules := [rule for rule in rules if _is_due(context, candidate, rule)]):
        return Result(findings)

    def tried(rows: Rows, table: Rows) -> list[Finding]:
        return list(_tried(context, warehouse, candidate, contract, rules, rows, table))

    findings += tried(merge.kept(stored, candidate.batch), candidate.table)
    if candidate.is_exact or candidate.asset.kind == "snapshot":
        return Result(findings)
    # The merge may keep rows that the batch seemed to replace.
    again = FollowUp(Phase.PUBLISHED, lambda live, _: Result(tried(live, live)), "the stored rows")
    return Result(findings, follow_ups=[again])


def _is_due(context: Context, candidate: Candidate, rule: Rule) -> bool:
    """Not the rules that the batch's own audit measures on the whole table."""
    asset = candidate.asset
    if asset.kind == "snapshot" and isinstance(rule, Distinct):
        # History repeats the query's keys by design.
        return any(added_by_dbt(asset, str(path[0])) for path in rule.paths)
    if candidate.partial and needs_all_rows(rule):
        state = context.deployed.assets.get(asset.id)
        return not (state and state.incomplete)
    return not rule.is_about_table or _is_on_each_row(rule)


def _is_on_each_row(rule: Rule) -> bool:
    return rule.limit == NONE_ALLOWED and (isinstance(rule, Distinct) or not rule.is_about_table)


def _tried(
    context: Context,
    warehouse: Warehouse,
    candidate: Candidate,
    contract: Contract,
    rules: Sequence[Rule],
    kept: Rows,
    table: Rows,
) -> Iterator[Finding]:
    resolver = RowResolver(context, warehouse, candidate.asset, table, context.pending)
    shape_findings = check_shape(contract, table.shape, warehouse.dialect)
    # A count or a share that a rule tolerates is one of the whole table.
    strict = [rule for rule in rules if _is_on_each_row(rule)]
    for own, rows in ((strict, kept), ([rule for rule in rules if rule not in strict], table)):
        audit = Audit(contract, resolver.subject(rows, rows), warehouse)
        findings = audit.run(own, shape_findings).findings if own else ()
        for rule, finding in zip(own, findings, strict=True):
            # The batch's audit says why a rule cannot be evaluated.
            if finding.status is not Status.NOT_EVALUATED:
                yield _of_stored_rows(candidate, rule, finding)


def _of_stored_rows(candidate: Candidate, rule: Rule, finding: Finding) -> Finding:
    """It expects something else than the rule, so that a waiver for it admits no new row."""
    return replace(
        finding,
        expected=f"{finding.expected}, in the stored rows too",
        observed=finding.observed.replace(" row", " stored row", 1),
        # Only a batch's rows can be quarantined.
        blocking=finding.blocking and rule.on_violation is OnViolation.BLOCK,
        fix=storage.fix_for_stored_rows(candidate.asset) if finding.status is Status.FAIL else None,
    )


def _leftover_columns(
    context: Context, candidate: Candidate, contract: Contract, stored: Rows
) -> Iterator[Finding]:
    """The columns that the query no longer has, and that dbt would not drop."""
    asset, dialect = candidate.asset, context.ledger.dialect
    deployed = context.diff.deployed_contract(asset.id)
    was_extra = {
        finding.column
        for finding in (check_shape(deployed, stored.shape, dialect) if deployed else ())
        if finding.rule == "extraColumn"
    }
    selected = row_type(candidate.batch.shape)
    left = tuple(part for part in candidate.table.shape if not selected.member(part[0]))
    for finding in check_shape(contract, left, dialect):
        is_new = finding.column not in was_extra and not added_by_dbt(asset, finding.column)
        if finding.rule == "extraColumn" and is_new:
            yield replace(
                finding,
                rule="storedColumn",
                observed=f"{finding.observed} would stay in the stored table",
                fix=storage.fix_for_leftover_column(asset),
            )
