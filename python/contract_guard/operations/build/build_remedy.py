"""What a remedy means for each way in which dbt stores rows."""

from __future__ import annotations

from collections.abc import Sequence

from contract_guard.checks.candidate import Candidate
from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.watches import key_of
from contract_guard.checks.merge import Merge
from contract_guard.core.decisions import Decision
from contract_guard.core.types import Shape
from contract_guard.ledger.tables import QUARANTINE, RESOLVED
from contract_guard.manifest import config_uses, hooks
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.plan import Request
from contract_guard.pipeline.remedies import Remedy, as_json, has_remedies, json_member
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import ROWS
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse


def remedy_for(
    context: Context, warehouse: Warehouse, merge: Merge, stage: Rows, candidate: Candidate
) -> Remedy | None:
    """A view has no rows of its own to fix."""
    asset, contract, live = candidate.asset, candidate.contract, candidate.stored
    if contract is None or asset.materialized == "view" or not has_remedies(contract):
        return None
    return Remedy(
        context,
        warehouse,
        asset,
        contract,
        stage,
        stored_values=_replaced_row(merge, stage, live) if live else None,
        only=warehouse.dialect.render(merge.in_window()) if merge.window and live else "true",
        obstacle=lambda held: (
            _obstacle(context, warehouse, merge, live)
            or (_split_group(warehouse, merge, stage, live, held) if live else None)
        ),
        key=_key(stage.shape, key_of(context, asset), warehouse.dialect),
    )


def statements(
    context: Context, decision: Decision, asset: Asset, remedy: Remedy | None, request: Request
) -> list[str]:
    """That hold this build's rows, in place of earlier builds' that it has proposed anew."""
    is_replaced = not request.adds_rows
    deployed = context.diff.deployed_contract(asset.id)
    if not (remedy or (is_replaced and deployed and has_remedies(deployed))):
        return []
    dialect = context.ledger.dialect
    earlier = (
        f"select held_id, {dialect.literal(decision.trace_id)} "
        f"from {context.ledger.relation(QUARANTINE)} "
        f"where asset_id = {dialect.literal(asset.id)} and action = 'build' "
        f"and held_id not in (select held_id from {context.ledger.relation(RESOLVED)})"
        + (f" and row_key in ({remedy.keys})" if remedy and not is_replaced else "")
    )
    return [
        context.ledger.inserting(RESOLVED, earlier),
        *(remedy.statements(decision) if remedy else ()),
    ]


def _key(shape: Shape, names: Sequence[str], dialect: Dialect) -> str | None:
    own = tuple(part for part in shape if part[0].lower() in map(str.lower, names))
    return as_json(own, lambda name: f"{ROWS}.{dialect.name_of(name)}", dialect) if own else None


def _split_group(
    warehouse: Warehouse, merge: Merge, stage: Rows, live: Rows, held: Sequence[str]
) -> str | None:
    """Where a `unique_key` names a group of rows, any one of them replaces all that are stored."""
    dialect = warehouse.dialect
    key, stored = (_key(rows.shape, merge.key, dialect) for rows in (stage, live))
    if not (key and stored):
        return None
    own = [name for name, _ in stage.shape if name.lower() in map(str.lower, merge.key)]
    values = [
        f"{dialect.literal(name)}, {json_member('row_values', name, dialect)}" for name in own
    ]
    for table in held:
        if warehouse.read(
            f"select {dialect.call_text('json_object', *values)} from {table} "
            f"intersect select {key} from {stage.sql} as {ROWS} "
            f"intersect select {stored} from {live.sql} as {ROWS} limit 1"
        ):
            return "other rows with the same unique_key would replace a held row's good version"
    return None


def _replaced_row(merge: Merge, stage: Rows, live: Rows) -> str | None:
    if not merge.key or not merge.has_plain_key(live.shape, stage.shape):
        return None
    dialect = merge.engine.dialect
    same = dialect.render(merge.same_key(live.shape, "guard_stored", stage.shape, ROWS))
    row = as_json(live.shape, lambda name: f"guard_stored.{dialect.name_of(name)}", dialect)
    return f"(select min({row}) from {live.sql} as guard_stored where {same} having count(*) = 1)"


def _obstacle(
    context: Context, warehouse: Warehouse, merge: Merge, live: Rows | None
) -> str | None:
    asset = merge.asset
    if not context.ledger.shares_database(asset.table_name):
        return "the model is in another database than the ledger, so no transaction covers both"
    if live and _closes_absent_rows(asset):
        return "the snapshot would take a held row for deleted"
    if live and merge.window and warehouse.has_rows(merge.written(live).sql):
        return "the batch replaces stored rows, so a held row's good version would be lost"
    pre_hooks = [h for h in asset.config.get("pre-hook") or () if _names_its_table(asset, h["sql"])]
    if live and hooks.may_change_rows(pre_hooks):
        return "a pre-hook may have deleted a held row's good version"
    return None


def _names_its_table(asset: Asset, text: str) -> bool:
    return bool({"this", asset.table_name[-1]} & config_uses.words(text))


def _closes_absent_rows(asset: Asset) -> bool:
    config = asset.config
    return bool(config.get("invalidate_hard_deletes")) or config.get("hard_deletes") not in (
        None,
        "ignore",
    )
