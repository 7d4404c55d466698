"""What running a model's query does not show."""

from __future__ import annotations

from collections.abc import Collection

from contract_guard.checks.context import Context
from contract_guard.checks.merge import Merge
from contract_guard.checks.revision import Revision, runs_statements
from contract_guard.core.errors import WarehouseError
from contract_guard.core.text import listed
from contract_guard.ledger.state_diff import STATEMENTS
from contract_guard.manifest import config_uses, hooks
from contract_guard.manifest.code import BATCHES, HOOKS, PLACE
from contract_guard.manifest.project import Asset
from contract_guard.manifest.reach import LETTER_CASE, MATERIALIZATION
from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.sql.effects import effect_of
from contract_guard.sql.parsing import UnreadableSqlError, tables_read
from contract_guard.warehouse.stand_ins import full_name

_PLAIN = ("table", "view", "incremental")


def of_change(revision: Revision) -> str | None:
    """Why equal queries would not mean equal rows."""
    old, new, parts = revision.old.asset, revision.new.asset, revision.parts
    engine = revision.warehouse.engine
    if macros := [p.split(" ", 1)[1] for p in parts if p.startswith(f"{MATERIALIZATION} ")]:
        return f"dbt stores {new.name} by way of {listed(macros, 3)}, which changed"
    if not revision.is_new and parts and not _has_same_hooks(revision):
        return f"a hook or the sql_header of {new.name} changed, and only a build runs those"
    if BATCHES in parts:
        return f"the event_time by which the batches of {new.name} are read has changed"
    if PLACE in parts and new.kind == "snapshot":
        return f"the snapshot {new.name} would start anew in another table"
    if "config" not in parts or new.kind == "seed":
        return None
    if old.materialized not in _PLAIN or new.materialized not in _PLAIN:
        return f"the config of {new.name} changed how it is stored"
    merges = [Merge(asset, engine) for asset in (old, new) if asset.materialized == "incremental"]
    is_same = merges[0].method == merges[-1].method if merges else True
    if not is_same or (len(merges) == 1 and not merges[0].is_plain):
        return f"the config of {new.name} changed how its batches are merged"
    return None


def _has_same_hooks(revision: Revision) -> bool:
    edited = [part for part in revision.parts if part.startswith(HOOKS)]
    if any(part.startswith(f"{HOOKS} function ") for part in edited):
        return False
    if not (edited or STATEMENTS in revision.parts or LETTER_CASE in revision.parts):
        return not runs_statements(revision.new) or not _edits_own_rows(revision)
    return not (edited and revision.old.hooks is None) and not _edits_own_rows(revision)


def _edits_own_rows(revision: Revision) -> bool:
    try:
        edited, every = revision.side_statements()
        effects = [effect_of(text, revision.warehouse.dialect) for text in edited]
        queries = [r.query for each in revision.branches for r in revision.rendered(each)]
    except WarehouseError:
        return True
    used = config_uses.words(" ".join([*queries, revision.asset.table_name[-1]]))
    # A table that one hook writes may be read by the next.
    own = (text for text in every if revision.asset.table_name[-1] in config_uses.words(text))
    used |= config_uses.words(" ".join(own))
    return any(effect.is_unbounded or effect.names & used for effect in effects)


def of_differing_rows(asset: Asset) -> str | None:
    """Why columns that differ could reach others once the query has run."""
    for hook in asset.config.get("post-hook") or ():
        if hooks.may_change_rows([hook]) and "this" in config_uses.words(hook["sql"]):
            return f"a post-hook of {asset.name} may carry its changed columns into others"
    return None


def of_differing_inputs(asset: Asset, names: Collection[str]) -> str | None:
    for hook in (h for key in ("pre-hook", "post-hook") for h in asset.config.get(key) or ()):
        is_run = hook["sql"] in hooks.session_setup(asset)
        read = config_uses.words(hook["sql"]) & {name.lower() for name in names}
        if read and not is_run and hooks.may_change_rows([hook]):
            return f"a hook of {asset.name} reads {min(read)}, whose rows change"
    return None


def newly_hidden(revision: Revision, old: str, new: str) -> set[str]:
    """What only the proposed query reads where dbt's graph does not show it."""
    if not revision.asset.has_sql or (old == new and "inputs" not in revision.parts):
        return set()
    hidden = read_without_ref(revision.context, revision.new, new)
    return hidden and hidden - read_without_ref(revision.context, revision.old, old)


def read_without_ref(context: Context, snapshot: SourceSnapshot, query: str) -> set[str]:
    """The models and contracted sources that it reads where dbt's graph does not show it."""
    try:
        written = tables_read(query, context.ledger.dialect)
    except UnreadableSqlError:
        # Any word of it could be a table's name.
        words = config_uses.words(query)
        written = {name for name in context.guarded.project.by_table_name if name[-1] in words}
    names = {full_name(name, context.ledger.home) for name in written}
    names -= {table.table_name for table in snapshot.tables}
    found = filter(None, map(context.guarded.project.by_table_name.get, names))
    return {
        a.name
        for a in found
        if a.id not in snapshot.nodes and (a.kind != "source" or a.id in context.guarded.contracts)
    }
