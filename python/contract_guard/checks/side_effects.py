"""What edited hooks, function nodes and templates can do to other assets' promised values."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.watches import promised
from contract_guard.checks.revision import Revision, runs_statements
from contract_guard.core.decisions import Finding, Impact, Status
from contract_guard.core.errors import WarehouseError
from contract_guard.core.text import listed
from contract_guard.lineage.radius import all_downstream
from contract_guard.manifest import hooks
from contract_guard.manifest.config_uses import words
from contract_guard.manifest.project import Asset
from contract_guard.manifest.setup import FUNCTION, is_setup
from contract_guard.policy.facts import VALUES_UNKNOWN
from contract_guard.sql.effects import effect_of
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse

_MOST_FINDINGS = 20


@dataclass(frozen=True)
class SideEffects:
    findings: Sequence[Finding] = ()
    impacts: tuple[Impact, ...] = ()


@dataclass(frozen=True)
class _Reach:
    why: str = ""
    names: frozenset[str] | None = frozenset()
    """The tables and functions that may change. None stands for anything."""


def may_have_side_effects(context: Context, asset: Asset) -> bool:
    if not (context.guarded.has_promises and context.diff.has_new_code(asset)):
        return False
    has_hooks = is_setup(asset.id) or hooks.altering(asset)
    return bool(has_hooks) or runs_statements(context.proposed.snapshot(asset))


def writes_as_it_compiles(context: Context, warehouse: Warehouse, asset: Asset) -> bool:
    """dbt compiles a model before the guard has a say in its build."""
    if not (
        may_have_side_effects(context, asset) and runs_statements(context.proposed.snapshot(asset))
    ):
        return False
    revision = Revision(context, warehouse, asset)
    return bool(warehouse.aside(lambda: revision.template_writes(revision.new)))


def side_effects(context: Context, warehouse: Warehouse, asset: Asset) -> SideEffects:
    """Only a build runs such statements, so nothing can compare their results beforehand."""
    if not may_have_side_effects(context, asset):
        return SideEffects()
    reach = warehouse.aside(lambda: _reach(Revision(context, warehouse, asset)))
    graph = context.guarded.history
    touched = (_touched(context, reach.names) - {asset.id}) if reach.names != frozenset() else set()
    reached = touched.union(*map(graph.descendants, touched if reach.names else ()))
    at_stake = [each for each in promised(context) if each.id in reached]
    if not at_stake:
        return SideEffects()
    findings = [
        Finding(
            asset=each.name,
            rule=VALUES_UNKNOWN,
            status=Status.FAIL,
            escalates=True,
            expected=f"the same values after the change to {asset.name}",
            observed=f"unknown, because {reach.why}",
            location=asset.location,
        )
        for each in at_stake[:_MOST_FINDINGS]
    ]
    graph = graph.with_assets([asset]).with_parents({each.id: [asset.id] for each in at_stake})
    return SideEffects(findings, all_downstream(graph, asset, context.guarded.promise))


def _reach(revision: Revision) -> _Reach:
    asset, dialect = revision.asset, revision.warehouse.dialect
    if asset.kind == FUNCTION:
        return _of_function(revision)
    try:
        edited, every = revision.side_statements()
    except WarehouseError as cause:
        if not is_setup(asset.id):
            return _of_templates(asset)
        return _Reach(f"its hooks cannot be read before they run: {gist(cause, masked=True)}", None)
    names: set[str] = set()
    for statement in edited:
        effect = effect_of(statement, dialect)
        # A model's connection ends with its build, and its data diff answers for its own rows.
        if effect.is_global or (effect.is_unbounded and is_setup(asset.id)):
            start = " ".join(statement.split()[:3]).partition("'")[0]
            return _Reach(f"a statement of its hooks could change any result ({start} ...)", None)
        names |= effect.names
    names -= {asset.table_name[-1]} if asset.is_stored else set()
    why = f"it would change {listed(sorted(names), 5)} by a hook or a statement of its own"
    while further := {
        name for text in every if words(text) & names for name in effect_of(text, dialect).names
    } - {*names, asset.table_name[-1]}:
        names |= further
    return _Reach(why, frozenset(names))


def _of_templates(asset: Asset) -> _Reach:
    """A hook that cannot be rendered before its model is built may write whatever it names."""
    names = words(" ".join(hooks.altering(asset))) - {asset.table_name[-1]}
    return _Reach("its hooks cannot be read before they run", frozenset(names))


def _of_function(revision: Revision) -> _Reach:
    asset, functions = revision.asset, revision.context.proposed.setup.values()
    try:
        is_alike = not (revision.is_new or "config" in revision.parts)
        if is_alike and revision.has_same_queries():
            return _Reach()
    except WarehouseError:
        pass  # Then it counts as edited.
    callers = {asset.id: asset}
    while further := {f.id: f for f in functions if callers.keys() & {*f.parents}}.keys() - callers:
        callers |= {f.id: f for f in functions if f.id in further}
    names = frozenset(f.table_name[-1] for f in callers.values() if f.kind == FUNCTION)
    return _Reach(f"the function {asset.name} changed, and only a build creates it", names)


def _touched(context: Context, names: Collection[str] | None) -> set[str]:
    """The assets that are among these names, or whose deployed SQL mentions one."""
    assets = context.guarded.history.assets
    if names is None:
        return {*assets}
    tables = (asset for asset in assets.values() if asset.is_stored)
    found = {a.id for a in tables if a.table_name[0] in names or a.table_name[-1] in names}
    for state in context.guarded.deployed.assets.values():
        if any(words(query) & {*names} for query in state.queries.values()):
            found.add(state.asset_id)
    return found
