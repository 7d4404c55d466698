"""Whether a slower chain still meets its consumers' deadlines."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Finding
from contract_guard.core.times import Deadline
from contract_guard.ledger import history
from contract_guard.manifest import declarations
from contract_guard.manifest.project import Asset
from contract_guard.policy import schedule
from contract_guard.policy.schedule import Timing
from contract_guard.rules.freshness import Latency
from contract_guard.rules.unenforced import Unenforced
from contract_guard.warehouse.engine import Reader


def findings(
    context: Context,
    read: Reader,
    subject: Asset,
    changes: Collection[str],
    timings: Mapping[str, Timing],
) -> Iterator[Finding]:
    noise, graph = context.policy.validation.noise_seconds, context.guarded.history
    if timings:
        total = Timing(
            *(sum(getattr(t, side) for t in timings.values()) for side in ("before", "after"))
        )
        yield schedule.speed_finding(subject.name, total, noise)
    is_rewired = any("inputs" in context.diff.change(graph.assets[name]).code for name in changes)
    if not (is_rewired or any(timing.is_slower(noise) for timing in timings.values())):
        return
    measured = {name: timing.before for name, timing in timings.items()}
    before = {**measured, **context.preview_seconds} | history.build_seconds(context.ledger, read)
    after = before | {
        name: max(0, before[name] + timing.after - timing.before)
        for name, timing in timings.items()
        if not timing.is_noise(noise)
    }

    def old_parents(name: str) -> Collection[str]:
        return (
            context.diff.inputs(graph.assets[name], with_proposed=False)
            if name in graph.assets
            else ()
        )

    def new_parents(name: str) -> Collection[str]:
        return (
            context.guarded.project.assets[name].parents if name in changes else old_parents(name)
        )

    starts = history.run_starts(context.ledger, read, subject.id) or [datetime.now(UTC)]
    for name in sorted({*changes}.union(*map(graph.descendants, changes))):
        for deadline in _deadlines(context, graph.assets[name]):
            ready = Timing(
                schedule.ready_after(name, old_parents, before),
                schedule.ready_after(name, new_parents, after),
            )
            yield schedule.judge(graph.assets[name].name, deadline, starts, ready, noise)


def has_deadline(context: Context, changes: Collection[str]) -> bool:
    graph = context.guarded.history
    reached = {*changes}.union(*map(graph.descendants, changes))
    return any(_deadlines(context, graph.assets[name]) for name in reached)


def _deadlines(context: Context, consumer: Asset) -> list[Deadline]:
    if consumer.kind == "exposure":
        return list(filter(None, [declarations.deadline_of(consumer)]))
    contract = context.diff.deployed_contract(consumer.id)
    rules = contract.rules if contract else ()
    # Rows cannot be fresher than the time that it takes to build them.
    found = [Deadline(rule.within) for rule in rules if isinstance(rule, Latency)]
    return found + [d for rule in rules if isinstance(rule, Unenforced) and (d := rule.deadline)]
