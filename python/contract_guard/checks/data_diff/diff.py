"""Takes changes through the steps that can show whether they keep the promised values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from contract_guard.checks import sla
from contract_guard.checks.context import Context
from contract_guard.checks.data_diff import probing
from contract_guard.checks.data_diff.branch_diff import BranchDiff
from contract_guard.checks.data_diff.findings import DataDiff
from contract_guard.checks.data_diff.meanings import names_in
from contract_guard.checks.data_diff.probes import probes_for
from contract_guard.checks.data_diff.proof import Proof
from contract_guard.checks.data_diff.results import FailedError, Result, UnknownError
from contract_guard.checks.data_diff.row_estimate import beyond_limit
from contract_guard.checks.data_diff.scope import Scope, lagging, meeting, scope_of
from contract_guard.checks.data_diff.side import Branch
from contract_guard.checks.data_diff.watches import is_watched, watch_on
from contract_guard.core.errors import WarehouseError
from contract_guard.ledger import history
from contract_guard.policy.facts import OBSERVED, PROVEN
from contract_guard.policy.schedule import Timing
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch


def run_data_diffs(
    context: Context, warehouse: Warehouse, changes: Collection[str]
) -> dict[str, DataDiff]:
    """For each change that reaches a promise. Its scratch tables are on the caller's connection."""
    groups = meeting(context, changes)
    return {each.subject.id: each for group in groups for each in _of(context, warehouse, group)}


def _of(context: Context, warehouse: Warehouse, changes: set[str]) -> list[DataDiff]:
    """It stops at the first step that answers."""
    scope, assets = scope_of(context, changes, context.pending), context.guarded.history.assets
    proof = Proof(context, warehouse, changes, scope)
    is_proven = proof.holds()
    found = [DataDiff(assets[name], frozenset([name]), proof.steps[name]) for name in proof.idle]
    if not (rest := frozenset(changes - proof.idle)):
        return found
    scope = scope_of(context, rest, context.pending) if found else scope
    subjects = [asset for asset in scope.order if asset.id in rest]
    observation = _Observation(context, warehouse, rest, scope)
    try:
        if not is_proven:
            observation.compare()
        elif proof.adds_work and sla.has_deadline(context, rest):
            observation.time()
    finally:
        observation.scratch.clear()
    timings = _timings(observation.diffs)
    timing = list(sla.findings(context, warehouse.read, subjects[0], rest, timings))
    altered = proof.altered.union(*(each.altered for each in observation.diffs))
    entangled = context.guarded.history.downstream(altered & rest)
    results = defaultdict(list)
    for result in () if is_proven else observation.results:
        for name in result.origins:
            results[name].append(result)
    return found + [
        DataDiff(
            subject,
            rest,
            PROVEN if is_proven else OBSERVED,
            results[subject.id],
            timing if subject is subjects[0] else (),
            observation.probes,
            is_alone=len(rest) == 1 or subject.id not in entangled,
        )
        for subject in subjects
    ]


class _Observation:
    """Runs both versions in one way after another, until each change has shown a difference."""

    def __init__(
        self, context: Context, warehouse: Warehouse, changes: frozenset[str], scope: Scope
    ) -> None:
        self.scratch = Scratch(warehouse, "diff")
        self.diffs: list[BranchDiff] = []
        self.results: list[Result] = []
        self.probes = 0
        self._shared = context, warehouse, self.scratch, changes, scope
        self._whole = BranchDiff(*self._shared, Branch.FULL)
        self._unshown = {asset.id for asset in scope.order} & changes

    def compare(self) -> None:
        whole = self._whole
        if why := beyond_limit(whole.context, whole.warehouse, whole.changes, whole.scope.order):
            self._add(_unknown_below(whole.context, whole.changes, UnknownError(why)))
            return
        self._run_branches()
        if self._unshown:
            self._add(_unproven_batches(self.diffs))
        if self._unshown:
            self._add(_once_rebuilt(whole))
        if self._unshown:
            self._probe()

    def time(self) -> None:
        whole = self._whole
        if not beyond_limit(whole.context, whole.warehouse, whole.changes, whole.scope.order):
            self._run_branches()

    def _run_branches(self) -> None:
        self.diffs.append(self._whole.run())
        self._add(self._whole.results)
        for branch in (Branch.STORED, Branch.EARLY) if self._whole.incrementals else ():
            if self._unshown:
                self.diffs.append(BranchDiff(*self._shared, branch, self._whole).run())
                self._add(self.diffs[-1].results)

    def _probe(self) -> None:
        whole = self._whole
        try:
            try:
                probes = probes_for(whole, self.diffs[-1] if self.diffs[1:] else None)
                self.probes = len(probes)
                while self._unshown and (shown := probing.results_of(whole, probes, self._unshown)):
                    self._add(shown)
            except WarehouseError as cause:
                raise FailedError(whole.context, "its probe rows cannot be made", cause) from cause
        except UnknownError as cause:
            self._add(_unknown_below(whole.context, self._unshown, cause))

    def _add(self, results: Iterable[Result]) -> None:
        """Only what tells something of a change that has not shown a difference yet."""
        new = [replace(r, origins=own) for r in results if (own := r.origins & self._unshown)]
        self.results += new
        self._unshown = self._unshown.difference(*(result.origins for result in new))


def _timings(diffs: Sequence[BranchDiff]) -> dict[str, Timing]:
    """What an incremental usually costs is its batch."""
    pairs = {**diffs[0].pairs} if diffs else {}
    pairs |= {asset.id: each.pairs[asset.id] for each in diffs[1:2] for asset in each.incrementals}
    models = {name: pair for name, pair in pairs.items() if pair.revision.asset.kind != "seed"}
    return {name: pair.timing for name, pair in models.items() if pair.timing}


def _once_rebuilt(whole: BranchDiff) -> list[Result]:
    """A column that nobody read could change freely, and the stored rows may not show that yet."""
    context, scope = whole.context, whole.scope
    states = map(context.diff.last, (asset.id for asset in scope.order))
    if not any(state and state.edited_at for state in states):
        return []
    above = context.guarded.history.upstream_first(whole.changes, lambda _: True)
    built = history.last_built(context.ledger, whole.warehouse.read)
    behind = lagging(context, scope, built) & {asset.id for asset in above} - {*whole.changes}
    edited = (pair for name, pair in whole.pairs.items() if name in whole.changes)
    if not (behind and any(whole.meanings.reads_more(*(s.query for s in p.steps)) for p in edited)):
        return []
    wider = replace(scope, refreshed=scope.refreshed | behind)
    shared = context, whole.warehouse, whole.scratch, whole.changes
    return BranchDiff(*shared, wider, Branch.REBUILT).run().results


def _unproven_batches(diffs: Sequence[BranchDiff]) -> Iterator[Result]:
    """Where every batch was empty, the incremental branch has to be what the full one showed."""
    whole, *others = diffs
    for asset in (asset for asset in whole.incrementals if asset.id in whole.changes):
        own = [each for each in others if asset.id in each.computed]
        if not own or any(side.count for each in own for side in each.computed[asset.id]):
            continue
        queries = [[step.query for step in each.pairs[asset.id].steps] for each in (whole, own[0])]
        full, batch = (own[0].meanings.of(*pair) for pair in queries)
        if queries[1][0] == queries[1][1]:
            continue
        if full and batch:
            old, new = ({*a.columns} & {*b.columns} for a, b in zip(full, batch, strict=True))
            shown = {name for name, _ in old} & {name for name, _ in new}
            if batch[1].keeps(batch[0], {*names_in(batch[0])} & {*names_in(batch[1])} - shown):
                continue
        why = f"the incremental branch of {asset.name} changed, and no batch of it has rows"
        yield from _unknown_below(whole.context, [asset.id], UnknownError(why))


def _unknown_below(
    context: Context, changes: Collection[str], cause: UnknownError
) -> Iterator[Result]:
    graph, origins = context.guarded.history, dict[str, frozenset[str]]()
    reached = graph.downstream(changes)
    for asset in graph.upstream_first(reached, lambda asset: asset.id in reached):
        own = frozenset([asset.id] if asset.id in changes else ())
        origins[asset.id] = own.union(*(origins.get(name, ()) for name in asset.parents))
        if is_watched(context, asset):
            yield Result(watch_on(context, asset), origins[asset.id], cause, Branch.FULL)
            origins[asset.id] = own or origins[asset.id]
