"""Works out who a proposed model affects, before it is built."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from contract_guard.checks.context import Context
from contract_guard.checks.downstream.compile_check import (
    BREAKS_ITS_CONTRACT,
    Proposal,
    compile_consumers,
)
from contract_guard.checks.downstream.declared_columns import check_declarations
from contract_guard.checks.drift_resets import unpromised
from contract_guard.checks.relations import known_shape
from contract_guard.core.decisions import Finding, Impact, Status
from contract_guard.core.digests import digest
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape
from contract_guard.lineage import column_lineage, difference
from contract_guard.lineage.column_lineage import Lineage, Tables
from contract_guard.lineage.graph import ContextGraph
from contract_guard.lineage.radius import Radius, Touched, Verdict, blast_radius
from contract_guard.manifest.project import Asset, Project
from contract_guard.policy.facts import CONSUMER, CONSUMER_UNKNOWN
from contract_guard.rules.shape import IF_MEANT
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True)
class Downstream:
    findings: Sequence[Finding] = ()
    impacts: tuple[Impact, ...] | None = None
    """None where there is no change to follow."""
    columns: Touched = field(default_factory=Touched)
    """How its shape differs from the deployed one."""
    touched: Mapping[str, Touched] = field(default_factory=dict)
    """By asset id, the values that its edit may change, as far as lineage tells."""


def review_downstream(
    context: Context,
    warehouse: Warehouse,
    asset: Asset,
    shape: Shape,
    query: str | None,
    branch: str,
) -> Downstream:
    before, parts = context.deployed.shape(asset), context.diff.change(asset).code
    declared = list(_declared(context, warehouse, asset, shape))
    columns = difference.of_shapes(before, shape) if before else Touched()
    is_followed = context.guarded.has_consumers(asset) or (parts and unpromised(context, asset))
    if not ((parts or columns.columns) and is_followed):
        return Downstream(declared, () if parts else None, columns)
    project = context.guarded.graph
    graph = graph_of(context, warehouse, project)
    deployed = context.diff.deployed_queries(asset).get(branch)
    values = difference.of_code(graph, asset, parts, deployed, query)
    touched = Touched({*columns.columns, *values.columns}, columns.dropped, values.rows)
    verdicts: Mapping[str, Verdict] = {}
    if columns.columns:
        verdicts = compile_consumers(context, warehouse, project, Proposal(asset, shape, query))
    radius = blast_radius(graph, asset, touched, verdicts)
    # A semantic model often has the name of a model.
    named = {(finding.asset, finding.location) for finding in declared if finding.refuses}
    found = _findings(project, asset, radius, verdicts)
    findings = [finding for finding in found if (finding.asset, finding.location) not in named]
    return Downstream([*declared, *findings], radius.impacts, columns, radius.touched)


def _declaring(context: Context, asset: Asset) -> list[Asset]:
    """The exposures and semantic models that read the asset itself."""
    children = map(
        context.guarded.project.assets.__getitem__,
        context.guarded.project.children.get(asset.id, ()),
    )
    return [child for child in children if child.kind in ("exposure", "semantic_model")]


def _declared(
    context: Context, warehouse: Warehouse, asset: Asset, after: Shape
) -> Iterator[Finding]:
    for consumer in _declaring(context, asset):
        before = context.deployed.shape(asset) or known_shape(warehouse, asset)
        yield from check_declarations(context.guarded.project, asset, consumer, before, after)


def hides_its_shape(context: Context, asset: Asset) -> bool:
    """Whether a review is due that only a stage can serve, there being no query to probe."""
    may_differ = asset.is_python or (asset.kind == "seed" and context.diff.has_new_code(asset))
    is_relied_on = context.deployed.shape(asset) is not None and context.guarded.has_consumers(
        asset
    )
    return may_differ and (is_relied_on or bool(_declaring(context, asset)))


def graph_of(context: Context, warehouse: Warehouse, project: Project) -> ContextGraph:
    """From the ledger where it can be, which spares compiling and is not the writer's to edit."""

    def queries(asset: Asset) -> list[str]:
        if deployed := context.diff.deployed_queries(asset):
            return list(deployed.values())
        try:
            return [warehouse.aside(lambda: context.compiler.compile(asset.id))]
        except WarehouseError:
            return []

    def columns(asset: Asset) -> list[str] | None:
        shape = context.deployed.shape(asset) or known_shape(warehouse, asset)
        return (shape and [name for name, _ in shape]) or None

    def analysed(query: str, inputs: Mapping[str, Sequence[str] | None], tables: Tables) -> Lineage:
        if (key := digest([query, inputs])) not in context.cache.lineages:
            context.cache.lineages[key] = column_lineage.analyse(query, tables, warehouse.dialect)
        return context.cache.lineages[key]

    return ContextGraph(project, queries, columns, context.guarded.promise, analysed)


def _findings(
    project: Project, asset: Asset, radius: Radius, verdicts: Mapping[str, Verdict]
) -> Iterator[Finding]:
    def about(impact: Impact, rule: str, observed: str, fix: str) -> Finding:
        return Finding(
            asset=impact.name,
            rule=rule,
            status=Status.FAIL,
            escalates=True,
            expected=f"{impact.name} still works",
            observed=f"it {observed.rstrip('.!?')} ({' -> '.join(impact.path)})",
            fix=fix,
            location=project.assets[impact.unique_id].location,
        )

    for impact in radius.causes:
        fix = f"Keep what it reads, or change {impact.name} too and select it in the same run."
        fix += f" {IF_MEANT}" * (BREAKS_ITS_CONTRACT in impact.reason)
        yield about(impact, CONSUMER, impact.reason, fix)
    for impact in radius.unproven:
        fix = {
            "exposure": "Keep the column, or have its owner list its meta.referenced_columns."
        }.get(impact.kind, f"Keep the column, or change {impact.name} in the same run.")
        yield about(impact, CONSUMER_UNKNOWN, f"loses an input column, and {impact.reason}", fix)
    if verdicts and not (radius.causes or radius.unproven):
        yield Finding(
            asset=asset.name,
            rule=CONSUMER,
            status=Status.PASS,
            expected="its consumers bind to the new columns",
            observed=f"{len(verdicts):,} tried",
            location=asset.location,
        )
