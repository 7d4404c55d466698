"""Answers who depends on a model or a column, or on the changes between two manifests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from contract_guard.core.decisions import Impact, ImpactStatus
from contract_guard.core.errors import error, suggest
from contract_guard.core.text import quoted
from contract_guard.lineage import difference
from contract_guard.lineage.graph import ContextGraph
from contract_guard.lineage.radius import ColumnPath, Radius, Touched, blast_radius
from contract_guard.manifest.code import Settings, code_of, differing_parts
from contract_guard.manifest.naming import Names, qualified_name
from contract_guard.manifest.project import BUILT_KINDS, Asset


@dataclass(frozen=True)
class EarlierDecision:
    trace_id: str
    decided_at: str
    actor: str
    outcome: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class ImpactReport:
    subjects: tuple[str, ...]
    """The model or column asked about, or the models that differ from `state`."""
    impacts: tuple[Impact, ...]
    """Every consumer that is reached, the nearest first. The others are untouched."""
    broken_if_dropped: frozenset[str] = frozenset()
    """The unique ids of the consumers that could not be built without the column."""
    unknown_if_dropped: frozenset[str] = frozenset()
    """The unique ids of the consumers for which lineage cannot tell."""
    owner: str | None = None
    sla: str | None = None
    contract_id: str | None = None
    decisions: tuple[EarlierDecision, ...] = ()
    subject_ids: tuple[str, ...] = ()
    """The unique id of each subject's asset."""
    warnings: tuple[str, ...] = ()
    """What could not be read from the warehouse, so that the answer may be less exact."""

    @property
    def models(self) -> list[Impact]:
        return [impact for impact in self.impacts if impact.is_model]

    @property
    def exposures(self) -> list[Impact]:
        return [impact for impact in self.impacts if impact.kind == "exposure"]


def impact_of(
    name: str,
    graph: ContextGraph,
    before: ContextGraph | None,
    history: Mapping[str, Sequence[EarlierDecision]],
) -> ImpactReport:
    if before and not _candidates(graph, name):
        graph, before = before, None
    asset, column = _find(graph, name)
    change = _change(graph, before, asset) if before else None
    dropping = Radius(())
    if column:
        _check_column(asset, column, [g for g in (graph, before) if g])
        dropping = blast_radius(graph, asset, Touched(dropped=[column]))
        is_gone = change is not None and column in change.dropped
        change = Touched([column], [column] if is_gone else [])
    promise = graph.promise(asset.id)
    broken = frozenset(i.unique_id for i in dropping.impacts if i.status is ImpactStatus.BROKEN)
    unknown: set[str] = set()
    for unproven in dropping.unproven:
        if unproven.unique_id not in unknown:
            unknown |= {unproven.unique_id, *graph.project.descendants(unproven.unique_id)}
    return ImpactReport(
        subjects=(".".join([asset.name, *column]),),
        subject_ids=(asset.id,),
        impacts=blast_radius(graph, asset, change or Touched(rows=True)).impacts,
        broken_if_dropped=broken,
        unknown_if_dropped=frozenset(unknown - broken),
        owner=(promise.owner if promise else None) or asset.owner,
        sla=promise.sla if promise else None,
        contract_id=promise.contract_id if promise else None,
        decisions=tuple(history.get(asset.id, ())),
    )


def impact_of_changes(graph: ContextGraph, before: ContextGraph) -> ImpactReport:
    assets = (a for a in graph.project.assets.values() if a.kind in BUILT_KINDS and a.is_stored)
    changes = [(asset, change) for asset in assets if (change := _change(graph, before, asset))]
    found = [i for asset, change in changes for i in blast_radius(graph, asset, change).impacts]
    mildest_first = sorted(found, key=lambda i: (-list(ImpactStatus).index(i.status), -i.distance))
    worst = {impact.unique_id: impact for impact in mildest_first}
    changed = sorted((asset for asset, _ in changes), key=lambda asset: asset.name)
    return ImpactReport(
        subjects=tuple(asset.name for asset in changed),
        subject_ids=tuple(asset.id for asset in changed),
        impacts=tuple(sorted(worst.values(), key=lambda i: (i.distance, i.unique_id))),
    )


def _change(graph: ContextGraph, before: ContextGraph, asset: Asset) -> Touched | None:
    old = before.project.assets.get(asset.id)
    if old is None or asset.kind not in BUILT_KINDS:
        return None
    parts = differing_parts(
        code_of(before.project, old, Settings()), code_of(graph.project, asset, Settings())
    )
    if not parts:
        return None
    queries = [
        next(iter(g.queries(a)), None) if a.has_sql else None
        for g, a in ((before, old), (graph, asset))
    ]
    touched = difference.of_code(graph, asset, parts, *queries)
    was, now = before.proposed_columns(old), graph.proposed_columns(asset)
    dropped = [(name,) for name in was if name not in now] if was and now else []
    # Where a star hides the columns, the old SQL may still have named the one that is gone.
    graph.also_has(asset, was or ())
    return Touched(touched.columns, {*touched.dropped, *dropped}, touched.rows)


def _candidates(graph: ContextGraph, name: str) -> tuple[list[Asset], ColumnPath] | None:
    names, parts = Names(graph.project.assets.values(), graph.project.name), name.split(".")
    for size in range(len(parts), 0, -1):
        prefix = ".".join(parts[:size])
        exact = graph.project.assets.get(prefix)
        if assets := [exact] if exact else names.best(prefix):
            return assets, tuple(part.lower() for part in parts[size:])
    return None


def _find(graph: ContextGraph, name: str) -> tuple[Asset, ColumnPath]:
    if (found := _candidates(graph, name)) is None:
        wanted = name.partition(".")[0]
        known = Names(graph.project.assets.values(), graph.project.name).spellings()
        raise error(
            f"The project has no model, seed, snapshot or source table {quoted(wanted)}.",
            suggest(wanted, known, "List them with `dbt ls`."),
        )
    (asset, *others), column = found
    if others:
        choices = ", ".join(sorted(map(qualified_name, found[0])))
        raise error(f"{quoted(name)} is ambiguous.", f"Write one of: {choices}.")
    whole = ".".join(column)
    return asset, (whole,) if column[1:] and whole in (graph.columns(asset) or ()) else column


def _check_column(asset: Asset, column: ColumnPath, graphs: Sequence[ContextGraph]) -> None:
    known: list[str] = []
    for graph in graphs:
        if (own := graph.project.assets.get(asset.id)) is None:
            continue
        if (stored := graph.columns(own)) is None or column[0] in stored:
            return
        known += [*stored, *(graph.proposed_columns(own) or ())]
    if column[0] not in known:
        cause = f"{asset.name} has no column {quoted(column[0])}."
        raise error(cause, suggest(column[0], dict.fromkeys(known)))
