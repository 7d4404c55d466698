"""Runs the dbt tests that are no built-in ones against rows that have not landed."""

from __future__ import annotations

from collections.abc import Callable

from contract_guard.contracts.types import Shape
from contract_guard.engines.warehouse import Warehouse
from contract_guard.errors import UnsupportedError
from contract_guard.graph.project import Asset
from contract_guard.sql import TableName, UnreadableSqlError, as_rows, redirect
from contract_guard.workflows.run import Run
from contract_guard.workflows.sandbox import Sandbox

_STAND_IN = "contract_guard_scratch_"


def verdict_query(
    run: Run,
    warehouse: Warehouse,
    asset: Asset,
    shape: Shape,
    test_id: str,
    rows_for: Callable[[TableName], str | None],
) -> str:
    """For its failures, and whether dbt would warn of them and fail for them."""
    if (test := run.project.assets.get(test_id)) is None:
        raise UnsupportedError("only a build or a check of its model can compile it")

    def compiled() -> str:
        # A macro may look at the model's columns, which are not the live table's yet.
        sandbox = Sandbox(run.project, warehouse)
        sandbox.put(asset, shape)
        return sandbox.as_written(sandbox.compile(test)).rstrip().removesuffix(";")

    query = warehouse.aside(compiled)
    if _STAND_IN in query and asset.relation not in query:
        raise UnsupportedError("it looks the table up by its name, which the new rows lack")
    try:
        query = redirect(query, rows_for)
    except UnreadableSqlError:
        for parent in run.project.inputs(test):
            query = query.replace(parent.relation, rows_for(parent.table_name) or parent.relation)
    config = test.config
    if config.get("limit") is not None:
        query = f"select * from {as_rows(query)} as limited limit {int(config['limit'])}"
    failures = config.get("fail_calc") or "count(*)"
    warns, fails = (f"{failures} {config.get(key) or '!= 0'}" for key in ("warn_if", "error_if"))
    return f"select {failures}, {warns}, {fails} from {as_rows(query)} as dbt_internal_test"
