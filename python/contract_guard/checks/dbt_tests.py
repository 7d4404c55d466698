"""Runs the dbt tests other than the four built-in ones against rows that are not published yet."""

from __future__ import annotations

from collections.abc import Callable

from contract_guard.checks.context import Context
from contract_guard.checks.preview import Preview
from contract_guard.core.decisions import Direction
from contract_guard.core.errors import UnsupportedError, WarehouseError
from contract_guard.core.types import Shape
from contract_guard.ledger.differences import differences_of
from contract_guard.manifest import data_tests
from contract_guard.manifest.compiler import Calls
from contract_guard.manifest.project import Asset
from contract_guard.rules.queries import DbtTest
from contract_guard.sql import statements
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName, UnreadableSqlError, redirect
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch
from contract_guard.warehouse.stand_ins import read_by_text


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

    query = _compiled(context, warehouse, test, asset, shape, rows_for).rstrip().removesuffix(";")
    dialect = warehouse.dialect
    try:
        in_strings = read_by_text(query, dialect)
        if "information_schema" in query.lower():
            in_strings = statements.words_in_strings(query, dialect)
        if asset.table_name[-1] in in_strings:
            raise UnsupportedError("it looks the table up by its name, which the new rows lack")
        try:
            query = redirect(query, rows_for, dialect)
        except UnreadableSqlError:
            query = statements.redirect_names(query, rows_for, dialect)
    except UnreadableSqlError as cause:
        raise WarehouseError(f"it cannot be pointed at the new rows, as {cause}") from cause
    config = test.config
    if config.get("limit") is not None:
        query = f"select * from {as_rows(query)} as limited limit {int(config['limit'])}"
    failures = config.get("fail_calc") or "count(*)"
    warns, fails = (f"{failures} {config.get(key) or '!= 0'}" for key in ("warn_if", "error_if"))
    return f"select {failures}, {warns}, {fails} from {as_rows(query)} as dbt_internal_test"


def _compiled(
    context: Context,
    warehouse: Warehouse,
    test: Asset,
    asset: Asset,
    shape: Shape,
    rows_for: Callable[[TableName], str | None],
) -> str:
    """A macro may look at the model's columns or rows, which are not the live table's yet."""
    calls = Calls()

    def on_its_columns() -> str | None:
        """None if its SQL depends on the rows."""
        preview = Preview(context, warehouse, "tested")
        preview.put(asset, shape)
        try:
            query = preview.compile(test, calls=calls)
        except WarehouseError:
            if not calls.queries:
                raise
            # The template may have failed for want of rows, unless its query is at fault.
            preview.shape_of(preview.redirected(calls.queries[-1]))
        return None if calls.queries else query

    if (query := warehouse.aside(on_its_columns)) is not None:
        return query
    # Only this connection sees the rows, and a failure here may end its transaction.
    scratch, inputs = Scratch(warehouse, "tested_rows"), context.guarded.project.inputs(test)
    tables = {p.table_name: rows_for(p.table_name) for p in inputs if p.is_stored and p.is_table}
    stand_ins = {name: scratch.view(rows) for name, rows in tables.items() if rows}
    query = context.compiler.compile(test.id, context.stand_ins(stand_ins), in_transaction=True)
    scratch.clear()
    return query
