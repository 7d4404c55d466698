"""The data diff of some changes, and its results as findings."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from contract_guard.checks import sla
from contract_guard.checks.context import Context
from contract_guard.checks.data_diff import probing
from contract_guard.checks.data_diff.branch_diff import BranchDiff
from contract_guard.checks.data_diff.comparison import Comparison, Figures
from contract_guard.checks.data_diff.meanings import names_in
from contract_guard.checks.data_diff.probes import probes_for
from contract_guard.checks.data_diff.proof import Proof
from contract_guard.checks.data_diff.results import FailedError, Result, UnknownError
from contract_guard.checks.data_diff.scope import lagging, scope_of
from contract_guard.checks.data_diff.side import Branch
from contract_guard.checks.data_diff.watches import is_watched, watch_on
from contract_guard.checks.revision import has_branches
from contract_guard.core.decisions import Finding, Impact, ImpactStatus, Status, violations
from contract_guard.core.errors import WarehouseError
from contract_guard.core.text import MASK, counted, listed
from contract_guard.ledger import history
from contract_guard.manifest.project import Asset
from contract_guard.policy.facts import OBSERVED, PROVEN, SAME_STATEMENTS, VALUES, VALUES_UNKNOWN
from contract_guard.policy.schedule import Timing
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch

_MOST_COLUMNS = 10


@dataclass(frozen=True)
class DataDiff:
    subject: Asset
    changes: frozenset[str]
    """Those that were compared together."""
    step: str
    """The one that answered: `SAME_STATEMENTS`, `PROVEN` or `OBSERVED`."""
    results: Sequence[Result] = ()
    timing: Sequence[Finding] = ()
    probes: int = 0

    @property
    def is_clean(self) -> bool:
        return not (self.results or violations(self.timing))

    def findings(self, context: Context, impacts: Sequence[Impact]) -> list[Finding]:
        broken = {i.unique_id for i in impacts if i.status is ImpactStatus.BROKEN}
        found: list[Finding] = []
        for result in self.results:
            if isinstance(result.found, Comparison):
                found += _changed(context, result, result.found)
                if result.watch.asset.id != self.subject.id:
                    found += [replace(f, blocking=False) for f in result.breaches]
            elif not (self._spares(context, result, impacts) or result.watch.asset.id in broken):
                found.append(
                    _finding(context, result, VALUES_UNKNOWN, f"unknown, because {result.found}")
                )
        return [*(found if self.results else [same_values(self.subject, self.how)]), *self.timing]

    @property
    def how(self) -> str:
        probes = f" and {counted(self.probes, 'probe value')}" if self.probes else ""
        return {
            SAME_STATEMENTS: f"{SAME_STATEMENTS} as deployed",
            PROVEN: f"{PROVEN} for all rows",
            OBSERVED: f"{OBSERVED} on today's rows{probes}",
        }[self.step]

    def _spares(self, context: Context, result: Result, impacts: Sequence[Impact]) -> bool:
        """Where the rows could not tell, lineage may still show that no promise is reached."""
        guarded, subject = context.guarded, self.subject
        below = {subject.id, *guarded.history.descendants(subject.id)}
        # It knows only the branch that was built, and only what is read by ref() or source().
        if has_branches(subject) or any(table in below for _, table in guarded.hard_coded):
            return False
        reached = {impact.unique_id for impact in impacts} | {subject.id}
        return result.origins == {subject.id} and not result.watch.holders & reached


def same_values(asset: Asset, observed: str) -> Finding:
    expected = "the values that reach contracts and exposures are the same"
    return Finding(
        asset=asset.name,
        rule=VALUES,
        status=Status.PASS,
        escalates=True,
        expected=expected,
        observed=observed,
        location=asset.location,
    )


def run_data_diff(
    context: Context, warehouse: Warehouse, subject: Asset, changes: Collection[str]
) -> DataDiff:
    """It stops at the first step that answers."""

    def compare() -> DataDiff:
        scope, scratch = scope_of(context, changes, context.pending), Scratch(warehouse, "diff")
        whole = BranchDiff(context, warehouse, scratch, changes, scope, Branch.FULL)
        proof = Proof(context, warehouse, changes, scope)
        found = DataDiff(subject, frozenset(changes), OBSERVED)
        try:
            if proof.holds():
                found = replace(
                    found, step=SAME_STATEMENTS if proof.has_same_statements else PROVEN
                )
                is_timed = proof.adds_work and sla.has_deadline(context, changes)
                diffs = _diffs(whole) if is_timed else []
            else:
                diffs = _diffs(whole)
                results = (
                    diffs[-1].results or list(_unproven_batches(diffs)) or _once_rebuilt(whole)
                )
                found = replace(found, results=results) if results else _probed(found, diffs)
        finally:
            scratch.clear()
        timing = sla.findings(context, warehouse.read, subject, changes, _timings(diffs))
        return replace(found, timing=list(timing))

    # A check's previews are on its own connection.
    return compare() if context.invocation.is_check else warehouse.aside(compare)


def _diffs(whole: BranchDiff) -> list[BranchDiff]:
    """One for each branch, up to the first that shows something."""
    diffs = [whole.run()]
    shared = whole.context, whole.warehouse, whole.scratch, whole.changes, whole.scope
    for branch in (Branch.STORED, Branch.EARLY) if whole.incrementals else ():
        if not diffs[-1].results:
            diffs.append(BranchDiff(*shared, branch, whole).run())
    return diffs


def _timings(diffs: Sequence[BranchDiff]) -> dict[str, Timing]:
    """What an incremental usually costs is its batch."""
    pairs = {**diffs[0].pairs} if diffs else {}
    pairs |= {asset.id: each.pairs[asset.id] for each in diffs[1:2] for asset in each.incrementals}
    models = {name: pair for name, pair in pairs.items() if pair.revision.asset.kind != "seed"}
    return {name: pair.timing for name, pair in models.items() if pair.timing}


def _probed(found: DataDiff, diffs: Sequence[BranchDiff]) -> DataDiff:
    whole = diffs[0]
    try:
        try:
            probes = probes_for(whole, diffs[-1] if diffs[1:] else None)
            return replace(found, results=probing.results_of(whole, probes), probes=len(probes))
        except WarehouseError as cause:
            raise FailedError(whole.context, "its probe rows cannot be made", cause) from cause
    except UnknownError as cause:
        return replace(found, results=list(_unknown_below(whole.context, whole.changes, cause)))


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
    graph = context.guarded.history
    for name in sorted({*changes}.union(*map(graph.descendants, changes))):
        if is_watched(context, asset := graph.assets[name]):
            yield Result(watch_on(context, asset), frozenset(changes), cause, Branch.FULL)


def _changed(context: Context, result: Result, found: Comparison) -> Iterator[Finding]:
    rows = (
        f"{counted(found.changed, 'row')} changed, {found.added:,} added, {found.removed:,} removed"
    )
    rows += f" {result.branch.value}".rstrip()
    rows += f" on probe rows, that is with {result.probe}" if result.probe else ""
    shared = replace(
        _finding(context, result, VALUES, rows),
        rows_added=found.added,
        rows_removed=found.removed,
        rows_changed=found.changed,
        failing_rows=found.added + found.removed + found.changed,
    )
    if not found.columns:
        yield shared
    shown = list(found.columns.items())[:_MOST_COLUMNS]
    for name, figures in shown:
        if name in context.guarded.classified_columns:
            figures = Figures(figures.rows, MASK, MASK)
        observed = f"{rows}; before: {figures.before}; after: {figures.after}"
        yield replace(
            shared, column=name, observed=observed, before=figures.before, after=figures.after
        )
    if rest := list(found.columns)[len(shown) :]:
        yield replace(shared, observed=f"{rows}; also in {listed(rest)}")


def _finding(context: Context, result: Result, rule: str, observed: str) -> Finding:
    origins = sorted(
        (context.guarded.history.assets[name] for name in result.origins), key=lambda a: a.name
    )
    return Finding(
        asset=result.watch.asset.name,
        rule=rule,
        status=Status.FAIL,
        escalates=True,
        expected=f"the same values after the change to {listed((a.name for a in origins), 5)}",
        observed=observed,
        location=origins[0].location,
    )
