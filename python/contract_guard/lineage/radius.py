"""Follows a change downstream, column by column."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from contract_guard.core.decisions import Impact, ImpactStatus
from contract_guard.lineage.column_lineage import Lineage
from contract_guard.lineage.graph import ContextGraph, Promise
from contract_guard.lineage.scopes import Input
from contract_guard.manifest import config_uses, declarations
from contract_guard.manifest.project import Asset, Project

ColumnPath = tuple[str, ...]


class Step(NamedTuple):
    asset_id: str
    label: str
    """Such as `orders.total`."""

    def __str__(self) -> str:
        return self.label


Trail = tuple[Step, ...]
"""The steps from the change to here."""
_LONGEST_TRAIL = 16
_QUERIES_AS_IT_COMPILES = re.compile(r"run_query|statement\s*\(|get_\w*(value|results)")


@dataclass(frozen=True)
class Touched:
    """What a change does to one asset."""

    columns: Collection[ColumnPath] = ()
    dropped: Collection[ColumnPath] = ()
    rows: bool = False
    """Which rows it has may change, and so every column."""


@dataclass(frozen=True)
class Verdict:
    """The result of the downstream compile check for one consumer. It overrules lineage."""

    failure: str | None = None
    dropped: frozenset[ColumnPath] | None = None
    is_fixed: bool = False


@dataclass
class _Reach:
    status: ImpactStatus
    reason: str
    trail: Trail
    columns: dict[ColumnPath, Trail] = field(default_factory=dict)
    dropped: set[ColumnPath] = field(default_factory=set)
    rows: bool = False
    may_break: bool = False


@dataclass(frozen=True)
class Radius:
    impacts: tuple[Impact, ...]
    causes: tuple[Impact, ...] = ()
    """The consumers that break themselves, not just by way of a broken parent."""
    unproven: tuple[Impact, ...] = ()
    """The consumers that lose an input column, and are not known to do without it."""
    touched: Mapping[str, Touched] = field(default_factory=dict)
    """What the change does to each asset that it reaches, by id, its own included."""


def blast_radius(
    graph: ContextGraph,
    root: Asset,
    touched: Touched,
    verdicts: Mapping[str, Verdict] | None = None,
) -> Radius:
    paths = {*touched.columns, *touched.dropped}
    trails: dict[ColumnPath, Trail] = {path: (_step(root, path),) for path in sorted(paths)}
    start = _Reach(
        ImpactStatus.AFFECTED, "", (_step(root),), trails, set(touched.dropped), touched.rows
    )
    graph.also_has(root, {path[0] for path in paths})
    walk = _Walk(graph, {root.id: start}, verdicts or {})
    distances = graph.project.descendants(root.id)
    impacts, causes, unproven = [], [], []
    for consumer in graph.project.upstream_first(distances, lambda asset: asset.id in distances):
        parents = [p for p in graph.project.parents_of(consumer) if p.id in walk.reached]
        if consumer.id != root.id and parents and (reach := walk.visit(consumer, parents)):
            reach.trail = _shortened(reach.trail)
            reach.columns = {path: _shortened(trail) for path, trail in reach.columns.items()}
            walk.reached[consumer.id] = reach
            graph.also_has(consumer, {path[0] for path in reach.columns})
            impact = graph.impact(
                consumer,
                reach.status,
                reach.reason,
                [step.label for step in reach.trail],
                _via(reach.trail, parents),
                distances[consumer.id],
            )
            impacts.append(impact)
            has_broken_parent = any(
                walk.reached[p.id].status is ImpactStatus.BROKEN for p in parents
            )
            if reach.status is ImpactStatus.BROKEN and not has_broken_parent:
                causes.append(impact)
            if reach.may_break:
                unproven.append(impact)
    impacts.sort(key=lambda impact: (impact.distance, impact.unique_id))
    reached = {name: Touched(r.columns, r.dropped, r.rows) for name, r in walk.reached.items()}
    return Radius(tuple(impacts), tuple(causes), tuple(unproven), reached)


def all_downstream(
    project: Project, root: Asset, promise: Callable[[str], Promise | None]
) -> tuple[Impact, ...]:
    """Everything downstream but tests, for a change to every row. No SQL is read."""
    graph = ContextGraph(project, lambda _: (), lambda _: None, promise)
    impacts = blast_radius(graph, root, Touched(rows=True)).impacts
    return tuple(impact for impact in impacts if impact.kind != "test")


def _step(asset: Asset, path: ColumnPath = ()) -> Step:
    return Step(asset.id, ".".join([asset.name, *path]))


def _shortened(trail: Trail) -> Trail:
    """Down a long chain of models, whole paths would grow with the square of its length."""
    if len(trail) <= _LONGEST_TRAIL:
        return trail
    return (trail[0], Step("", "..."), *trail[2 - _LONGEST_TRAIL :])


def _via(trail: Trail, parents: list[Asset]) -> str:
    return next((p.id for p in parents if p.id == trail[-2].asset_id), parents[0].id)


def _overlap(a: ColumnPath, b: ColumnPath) -> bool:
    return a[: len(b)] == b[: len(a)]


@dataclass
class _Walk:
    graph: ContextGraph
    reached: dict[str, _Reach]
    verdicts: Mapping[str, Verdict]

    def visit(self, consumer: Asset, parents: list[Asset]) -> _Reach | None:
        for parent in parents:
            if self.reached[parent.id].status is ImpactStatus.BROKEN:
                reason = f"depends on {parent.name}, which is broken"
                return _Reach(ImpactStatus.BROKEN, reason, self.after(parent, consumer), rows=True)
        reach = self.analyse(consumer, parents)
        if (verdict := self.verdicts.get(consumer.id)) is None:
            return reach
        if verdict.failure:
            trail = reach.trail if reach else self.after(parents[0], consumer)
            return _Reach(ImpactStatus.BROKEN, verdict.failure, trail, rows=True)
        if reach is None:
            return None
        if reach.status is ImpactStatus.BROKEN:
            why = "is changed to match in the same run" if verdict.is_fixed else "adapts to it"
            reach = replace(reach, status=ImpactStatus.AFFECTED, reason=why)
        if verdict.dropped is not None or verdict.is_fixed:
            reach.dropped = set(verdict.dropped or ())
            reach.columns |= dict.fromkeys(reach.dropped - {*reach.columns}, reach.trail)
        return replace(reach, may_break=False)

    def after(self, parent: Asset, consumer: Asset) -> Trail:
        reach = self.reached[parent.id]
        trail = reach.trail if reach.rows else next(iter(reach.columns.values()), reach.trail)
        return (*trail, _step(consumer))

    def analyse(self, consumer: Asset, parents: list[Asset]) -> _Reach | None:
        if consumer.kind == "metric":
            return self.metric(consumer, parents)
        by_column = [p for p in parents if self.reached[p.id].columns]
        reach = None
        if by_column and consumer.kind in ("exposure", "semantic_model"):
            reach = self.declared(consumer, by_column)
        elif by_column:
            reach = self.through_sql(consumer, by_column)
        # If a parent's rows change, the consumer is affected whichever columns it reads.
        whole = [p for p in parents if self.reached[p.id].rows]
        if parent := min(
            whole,
            key=lambda p: self.reached[p.id].status is not ImpactStatus.AFFECTED,
            default=None,
        ):
            status = self.reached[parent.id].status
            inherited = _Reach(status, f"reads {parent.name}", self.after(parent, consumer))
            return replace(reach or inherited, rows=True)
        return reach

    def hits(self, inputs: Iterable[Input]) -> Iterator[tuple[ColumnPath, Trail, bool]]:
        """The touched columns among these inputs, their trails, and whether they are gone."""
        for asset_id, *rest in sorted(inputs):
            reach, used = self.reached.get(asset_id), tuple(rest)
            for path, trail in reach.columns.items() if reach else ():
                if reach and _overlap(path, used):
                    yield path, trail, path in reach.dropped and len(path) <= len(used)

    def unknown(self, consumer: Asset, parents: list[Asset], reason: str) -> _Reach:
        losing = [parent for parent in parents if self.reached[parent.id].dropped]
        trail = self.after((losing or parents)[0], consumer)
        return _Reach(
            ImpactStatus.POSSIBLY_AFFECTED, reason, trail, rows=True, may_break=bool(losing)
        )

    def through_sql(self, consumer: Asset, parents: list[Asset]) -> _Reach | None:
        lineage = self.graph.lineage(consumer)
        if isinstance(lineage, str):
            return self.unknown(consumer, parents, lineage)
        if hidden := [parent for parent in parents if parent.id in lineage.unexpanded]:
            return self.unknown(
                consumer, hidden, f"has a star over {hidden[0].name} that cannot be expanded"
            )
        reach = self.outputs(consumer, lineage)
        keys = _config_inputs(consumer, lineage, parents)
        named = list(self.hits(lineage.named | keys))
        deciding = next(self.hits(lineage.rows.inputs | keys), None)
        reach.rows = deciding is not None
        gone = next((trail for _, trail, is_gone in named if is_gone), None)
        if gone and config_uses.adapts_to_its_input(self.graph.project, consumer):
            # It will compile to other SQL, which keeps only the columns that its template spells.
            spelled = config_uses.words(consumer.node["raw_code"])
            reach.dropped = {path for path in reach.dropped if path[0] not in spelled}
            reach.may_break = any(path[0] in spelled for path, _, is_gone in named if is_gone)
            reach.reason, trail = f"has a macro that may adapt to {gone[-1]}", gone
        elif gone:
            reach.status, reach.reason, trail = ImpactStatus.BROKEN, f"names {gone[-1]}", gone
        elif deciding:
            trail = deciding[1]
            reach.reason = f"uses {trail[-1]} to filter, join, group or order"
        elif reach.columns:
            trail = next(iter(reach.columns.values()))[:-1]
            reach.reason = (
                f"takes {', '.join(sorted({p[0] for p in reach.columns}))} from {trail[-1]}"
            )
        elif named:
            trail = named[0][1]
            reach.reason = f"names {trail[-1]}"
        else:
            return self.outside_the_sql(consumer, parents)
        return replace(reach, trail=(*trail, _step(consumer)))

    def outputs(self, consumer: Asset, lineage: Lineage) -> _Reach:
        reach = _Reach(ImpactStatus.AFFECTED, "", ())
        for name, value in lineage.outputs.items():
            for path, trail, _ in self.hits(value.inputs):
                # A copy of a struct has the same fields.
                own = (name, *(path[len(value.copy_of) - 1 :] if value.copy_of else ()))
                reach.columns.setdefault(own, (*trail, _step(consumer, own)))
                if value.copy_of and path in self.reached[value.copy_of[0]].dropped:
                    reach.dropped.add(own)
        return reach

    def outside_the_sql(self, consumer: Asset, parents: list[Asset]) -> _Reach | None:
        """Compiled SQL shows neither the template's own queries nor a branch that was not taken."""
        source = (consumer.node.get("raw_code") or "").lower()
        if _QUERIES_AS_IT_COMPILES.search(source):
            reason = "may read it in a query that runs as it compiles"
        elif "is_incremental" in source and len(self.graph.queries(consumer)) == 1:
            reason = "may read it in the branch of is_incremental() that is not compiled"
        else:
            return None
        words = config_uses.words(source)
        named = [p for p in parents if any(c[0] in words for c in self.reached[p.id].columns)]
        return self.unknown(consumer, named, reason) if named else None

    def declared(self, consumer: Asset, parents: list[Asset]) -> _Reach | None:
        needs = declarations.needs_of(consumer, self.graph.project.dialect)
        if needs is None:
            return self.unknown(consumer, parents, "does not say which columns it reads")
        found = [
            (need, hit)
            for need in needs
            for hit in self.hits(
                (parent.id, *path)
                for parent in parents
                if need.concerns(parent)
                for path in {need.path, tuple(need.path[0].split("."))}
            )
        ]
        if not found:
            return None
        _, (_, trail, is_gone) = max(found, key=lambda each: each[1][2])
        status = ImpactStatus.BROKEN if is_gone else ImpactStatus.AFFECTED
        # A semantic model passes on its measures. A key or dimension concerns every metric.
        measures: dict[ColumnPath, Trail] = {
            (n.measure,): (*hit[1], _step(consumer)) for n, hit in found if n.measure
        }
        is_shared = any(need.measure is None for need, _ in found)
        reason = f"declares {trail[-1]}"
        return _Reach(status, reason, (*trail, _step(consumer)), measures, rows=is_shared)

    def metric(self, metric: Asset, parents: list[Asset]) -> _Reach | None:
        measures = declarations.measures_of(metric)
        for parent in parents:
            reach = self.reached[parent.id]
            if reach.rows or not measures or any(path[0] in measures for path in reach.columns):
                return _Reach(
                    reach.status,
                    f"is defined on {parent.name}",
                    self.after(parent, metric),
                    rows=True,
                )
        return None


def _config_inputs(consumer: Asset, lineage: Lineage, parents: list[Asset]) -> set[Input]:
    keys = config_uses.words(" ".join(config_uses.key_columns(consumer)))
    inputs = {each for word in keys & {*lineage.outputs} for each in lineage.outputs[word].inputs}
    return inputs | {
        (p.id, word) for p in parents for word in config_uses.words_on_parent(consumer, p)
    }
