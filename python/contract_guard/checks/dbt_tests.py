"""Runs the dbt tests other than the four built-in ones against rows that are not published yet."""

from __future__ import annotations

from collections.abc import Callable

from contract_guard.checks.context import Context
from contract_guard.checks.preview import Preview
from contract_guard.core.decisions import Direction
from contract_guard.core.errors import UnsupportedError
from contract_guard.core.types import Shape
from contract_guard.ledger.differences import differences_of
from contract_guard.manifest import data_tests
from contract_guard.manifest.project import Asset
from contract_guard.rules.queries import DbtTest
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName, UnreadableSqlError, redirect
from contract_guard.warehouse.engine import SCRATCH_PREFIX
from contract_guard.warehouse.protocol import Warehouse


def superseded_test(context: Context, asset: Asset) -> str | None:
    """The name of a test that binds the asset, and that the working tree no longer has as it was.

    The ledger keeps no test's SQL, so only the working tree's can be run.
    """
    rules = [
        r
        for r in context.guarded.contracts[asset.id].rules
        if isinstance(r, DbtTest) and r.blocking
    ]
    if not rules:
        return None
    edits = [] if context.is_authorised(asset.id) else differences_of(context.diff, asset.id)
    weakened = [edit for edit in edits if edit.direction is not Direction.TIGHTENED]
    for rule in rules:
        is_weakened = any(data_tests.concerns(edit, rule) for edit in weakened)
        if is_weakened or rule.test_id not in context.guarded.project.assets:
            return rule.name
    return None


def verdict_query(
    context: Context,
    warehouse: Warehouse,
    asset: Asset,
    shape: Shape,
    test_id: str,
    rows_for: Callable[[TableName], str | None],
) -> str:
    """For its failures, and whether dbt would warn of them and fail for them."""
    if (test := context.guarded.project.assets.get(test_id)) is None:
        raise UnsupportedError("only a build or a check of its model can compile it")

    def compiled() -> str:
        # A macro may look at the model's columns, which are not the live table's yet.
        preview = Preview(context.guarded.project, warehouse, context.compiler)
        preview.put(asset, shape)
        return preview.as_written(preview.compile(test)).rstrip().removesuffix(";")

    query = warehouse.aside(compiled)
    if SCRATCH_PREFIX in query and asset.relation not in query:
        raise UnsupportedError("it looks the table up by its name, which the new rows lack")
    try:
        query = redirect(query, rows_for, warehouse.dialect)
    except UnreadableSqlError:
        for parent in context.guarded.project.inputs(test):
            query = query.replace(parent.relation, rows_for(parent.table_name) or parent.relation)
    config = test.config
    if config.get("limit") is not None:
        query = f"select * from {as_rows(query)} as limited limit {int(config['limit'])}"
    failures = config.get("fail_calc") or "count(*)"
    warns, fails = (f"{failures} {config.get(key) or '!= 0'}" for key in ("warn_if", "error_if"))
    return f"select {failures}, {warns}, {fails} from {as_rows(query)} as dbt_internal_test"
