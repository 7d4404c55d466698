"""Checks that storing audited rows will not change them or lose a contracted column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from contract_guard.core.decisions import Finding, Status
from contract_guard.core.types import Family, Shape, parse_type, row_type
from contract_guard.manifest.project import Asset
from contract_guard.rules.model import Contract, Rule
from contract_guard.rules.shape import check_shape
from contract_guard.rules.types import Lossless
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import aliased, column, select
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.engine import Engine

_EXACT_NUMBER = parse_type("DECIMAL(38, 18)")


def cast_rules(contract: Contract, shape: Shape, stored: Shape) -> Iterator[Rule]:
    """An insert casts after the audit, and would turn 0.4 into 0."""
    for name, kind in shape:
        stored_type = row_type(stored).member(name)
        # dbt lengthens a stored text column to fit, and json and jsonb hold the same documents.
        if (
            stored_type
            and stored_type != kind
            and {stored_type.name, kind.name} not in ({"TEXT"}, {"JSON"})
        ):
            field = contract.field_of(name)
            yield Lossless(
                id="storedType",
                location=field.location if field else contract.location,
                paths=(field.path if field else (name,),),
                on_violation=(field or contract).on_violation,
                stored_type=stored_type,
            )


def full_refresh_of(model: Asset) -> str:
    """The command, with what it takes for dbt to obey it."""
    version = model.node.get("version")
    name = model.name if version is None else f"{model.name}.v{version}"
    command = f"`dbt build --full-refresh --select {name}+`"
    is_ignored = model.config.get("full_refresh") is False
    return f"{command} without its config `full_refresh: false`" if is_ignored else command


def fix_for_stored_rows(asset: Asset) -> str:
    if asset.kind == "snapshot":
        return (
            "--full-refresh does not rebuild a snapshot. Correct its history, give the rule "
            "`onViolation: warn`, or have an owner waive this."
        )
    return f"Take the rule back, or rebuild the stored rows: run {full_refresh_of(asset)}."


def fix_for_leftover_column(asset: Asset) -> str:
    if asset.kind == "snapshot":
        return "Drop the column from the snapshot's table, or set `extraColumns: allow`."
    return f"Set `on_schema_change: sync_all_columns`, or run {full_refresh_of(asset)}."


def stored_shape_violations(
    asset: Asset, contract: Contract, stored: Shape, dialect: Dialect
) -> Iterator[Finding]:
    """An incremental model keeps its table's columns, whatever the batch has."""
    for finding in check_shape(contract, stored, dialect):
        if finding.status is Status.FAIL and finding.rule != "extraColumn":
            yield replace(
                finding,
                rule="storedColumn",
                observed=f"{finding.observed} in the stored table",
                fix=f"Set on_schema_change, or rebuild the table: run {full_refresh_of(asset)}."
                if asset.kind != "snapshot"
                else "Alter the snapshot's table: dbt does not change its columns' types.",
            )


def seed_numbers(seed: Asset, stored: Shape, engine: Engine) -> Rows | None:
    """The file's own digits for the columns that `column_types` could round."""
    declared = {name.lower() for name in seed.config.get("column_types") or ()}
    names = [
        name
        for name, kind in stored
        if name.lower() in declared and kind.family in (Family.INTEGER, Family.DECIMAL)
    ]
    # Without trim(), an engine may move the cast into its CSV reader, which is not lenient.
    columns = [
        aliased(
            engine.dialect.cast(
                engine.dialect.call("trim", column(n)), _EXACT_NUMBER.text, lenient=True
            ),
            n,
        )
        for n in names
    ]
    if not names:
        return None
    rows = engine.dialect.subquery(
        select(columns, engine.csv_rows(str(seed.seed_path), seed.config.get("delimiter")))
    )
    return Rows(rows, tuple((name, _EXACT_NUMBER) for name in names))
