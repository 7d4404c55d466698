"""A backstop in the engine: the contract's rules on single values, as CHECK constraints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from contract_guard.contracts.model import NONE_ALLOWED, Contract, ForeignKey, Step, label
from contract_guard.contracts.types import Shape, row_type
from contract_guard.decisions import Finding, Mode, Status
from contract_guard.digests import digest
from contract_guard.engines import duckdb_constraints
from contract_guard.engines.warehouse import Warehouse
from contract_guard.graph.project import Asset
from contract_guard.rules import findings as wording
from contract_guard.rules.check import Rows, Subject
from contract_guard.rules.compile import compile_rule, is_about_table
from contract_guard.rules.values import InapplicableError, UnsupportedError
from contract_guard.sql import render
from contract_guard.workflows.audit import all_rules
from contract_guard.workflows.run import Run


def constrain(
    run: Run,
    warehouse: Warehouse,
    asset: Asset,
    table: tuple[str, ...],
    rows: Rows,
    shape_after: Shape,
    findings: Sequence[Finding],
) -> bool:
    """Gives the table the constraints that it should have, and says whether there are any.

    `table` is the stage that will replace the asset, or the asset's table before a batch joins it.
    """
    contract, accepted = run.baseline.contracts.get(asset.id), run.baseline.accepted.get(asset.id)
    is_wanted = run.policy.constraints and run.mode(asset.id) is not Mode.OBSERVE
    if not (contract and is_wanted) and not (accepted and accepted.has_constraints):
        return False
    # The engine cannot change the type of a column that a constraint reads.
    steady = tuple(part for part in rows.shape if row_type(shape_after).member(part[0]) == part[1])
    wanted = (
        dict(_checks(contract, Rows(rows.sql, steady), findings)) if contract and is_wanted else {}
    )
    return duckdb_constraints.set_checks(warehouse.read, table, wanted)


def _checks(
    contract: Contract, rows: Rows, findings: Sequence[Finding]
) -> Iterator[tuple[str, str]]:
    """A name, and the condition that breaks it."""
    admitted = {f.key for f in findings if f.status is Status.FAIL and not f.remedy}
    subject = Subject(rows, rows, lambda _: rows, lambda _: None)
    for rule in all_rules(contract, rows.shape):
        is_on_one_value = not (is_about_table(rule) or isinstance(rule, ForeignKey)) and not any(
            isinstance(step, Step) for path in rule.paths for step in path
        )
        is_absolute = rule.blocking and rule.limit == NONE_ALLOWED
        if (
            is_on_one_value
            and is_absolute
            and wording.not_evaluated(contract, rule, "").key not in admitted
        ):
            try:
                offends = compile_rule(rule, contract, subject).offends
            except (InapplicableError, UnsupportedError):
                continue
            if offends and (condition := render(offends())):
                yield f"{label(rule.paths[0])} {rule.id} {digest(condition)[:8]}", condition
