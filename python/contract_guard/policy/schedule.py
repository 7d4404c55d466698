"""When assets are ready, going by the graph and their build times."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from graphlib import TopologicalSorter
from statistics import median_low

from contract_guard.core.decisions import Finding, Status
from contract_guard.core.text import spell
from contract_guard.core.times import Deadline

_NOISE_SHARE = 0.25


@dataclass(frozen=True)
class Timing:
    before: float
    after: float

    def is_noise(self, noise_seconds: float) -> bool:
        return abs(self.after - self.before) <= max(noise_seconds, _NOISE_SHARE * self.before)

    def is_slower(self, noise_seconds: float) -> bool:
        return self.after > self.before and not self.is_noise(noise_seconds)


def ready_after(
    asset_id: str, parents: Callable[[str], Iterable[str]], seconds: Mapping[str, float]
) -> float:
    """The longest chain of builds that leads to it: no number of threads does better."""
    graph: dict[str, list[str]] = {}
    waiting = [asset_id]
    while waiting:
        if (name := waiting.pop()) not in graph:
            graph[name] = list(parents(name))
            waiting += graph[name]
    ready: dict[str, float] = {}
    for name in TopologicalSorter(graph).static_order():
        ready[name] = max((ready[p] for p in graph[name]), default=0) + seconds.get(name, 0)
    return ready[asset_id]


def judge(
    name: str, deadline: Deadline, starts: Sequence[datetime], ready: Timing, noise_seconds: float
) -> Finding:
    """`starts` are those of recent runs. One odd run must not set the budget."""
    budget = median_low(map(deadline.budget, starts))
    is_late = ready.after > budget.total_seconds() and ready.after - ready.before > noise_seconds
    before, after = (spell(timedelta(seconds=s)) for s in (ready.before, ready.after))
    return Finding(
        asset=name,
        rule="deadline",
        status=Status.FAIL if is_late else Status.PASS,
        escalates=True,
        expected=f"ready {deadline}, which leaves a run {spell(budget)}",
        observed=f"ready after {after}, where it was {before}",
        before=before,
        after=after,
        fix="Make the change faster." if is_late else None,
    )


def speed_finding(asset: str, timing: Timing, noise_seconds: float) -> Finding:
    before, after = (f"{seconds:,.2f} s" for seconds in (timing.before, timing.after))
    change = timing.after / max(timing.before, 1e-6) - 1
    gain = f"{abs(change):.0%} {'more' if change > 0 else 'less'} time"
    return Finding(
        asset=asset,
        rule="speed",
        status=Status.PASS,
        escalates=True,
        expected=f"{before}, as the deployed code takes",
        observed=f"{after}: {'within noise' if timing.is_noise(noise_seconds) else gain}",
        before=before,
        after=after,
    )
