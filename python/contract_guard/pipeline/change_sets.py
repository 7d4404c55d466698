"""Which of a run's changes belong together, to be reviewed, approved and published as one."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from contract_guard.checks.context import Context
from contract_guard.core.graphs import components
from contract_guard.manifest.project import BUILT_KINDS, Asset

_SHARED_PARTS = ("macro ", "var ", "env ", "ephemeral ", "source ", "hooks ", "materialization ")


@dataclass(frozen=True, eq=False)
class ChangeSet:
    """Changes that lie above or below each other, share an edit or a key, or meet downstream."""

    members: Sequence[Asset]
    """Each after those above it."""
    reach: frozenset[str]
    """The members, and everything downstream of them."""

    @cached_property
    def ids(self) -> frozenset[str]:
        return frozenset(member.id for member in self.members)

    @cached_property
    def built(self) -> list[Asset]:
        """The members that dbt builds. The others are declarations, such as a removal."""
        return [member for member in self.members if is_built(member)]


def is_built(asset: Asset) -> bool:
    """A removed model has only an outline, with no config."""
    is_table = asset.kind in BUILT_KINDS and asset.is_stored and not asset.is_ledger
    return is_table and bool(asset.materialized)


def is_declaration(context: Context, member: Asset) -> bool:
    """An exposure or a removal. A source's contract is judged with its rows instead."""
    return member.kind == "exposure" or not context.proposed.is_present(member.id)


def changed_among(context: Context, asset_ids: Collection[str]) -> set[str]:
    assets = filter(None, map(context.guarded.project.assets.get, asset_ids))
    return {a.id for a in assets if is_built(a) and not context.diff.change(a).is_data_only}


def change_sets(context: Context, declarations: Collection[str]) -> list[ChangeSet]:
    """`declarations` are the exposures, sources and removals whose change is not deployed."""
    graph = context.guarded.history
    built = set() if context.invocation.is_clone else changed_among(context, context.scope)
    changed = built | graph.assets.keys() & declarations
    edits = {name: context.diff.change(graph.assets[name]).code for name in built}
    below_code = graph.downstream(name for name in built if edits[name])
    below, above = graph.downstream(changed), graph.upstream(changed)
    edges = [
        (parent, name)
        for name in below
        for parent in graph.assets[name].parents
        if parent in below_code or (parent in below and name in above)
    ]
    referrers = context.guarded.referrers if changed else {}
    edges += [(name, r) for name in changed for r in referrers.get(name, ()) if r in changed]
    on = context.guarded.project.sources_on if changed else {}
    edges += [(name, s.id) for name in on.keys() & below for s in on[name] if s.id in changed]
    edges += [(name, p) for name in built for p in edits[name] if p.startswith(_SHARED_PARTS)]
    ordered = graph.upstream_first(changed, lambda asset: asset.id in below)
    place = {asset.id: number for number, asset in enumerate(ordered)}
    groups = (part & changed for part in components(sorted(changed, key=place.__getitem__), edges))
    return [
        ChangeSet(
            [graph.assets[name] for name in sorted(group, key=place.__getitem__)],
            frozenset(graph.downstream(group)),
        )
        for group in groups
    ]
