"""The data diff of some changes, and its results as findings."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from contract_guard.checks import sla
from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.branch_diff import BranchDiff, Result
from contract_guard.checks.data_diff.comparison import Comparison, Figures
from contract_guard.checks.data_diff.scope import Scope, lagging, scope_of
from contract_guard.checks.data_diff.side import Branch
from contract_guard.checks.data_diff.watches import is_watched, watch_on
from contract_guard.core.decisions import Finding, Impact, ImpactStatus, Status, violations
from contract_guard.core.text import MASK, counted, listed
from contract_guard.ledger import history
from contract_guard.manifest.project import Asset
from contract_guard.policy.facts import VALUES
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch

VALUES_UNKNOWN = "valuesUnknown"
_MOST_COLUMNS = 10


@dataclass(frozen=True)
class DataDiff:
    subject: Asset
    changes: frozenset[str]
    """Those that were compared together."""
    results: Sequence[Result] = ()
    timing: Sequence[Finding] = ()

    @property
    def is_clean(self) -> bool:
        return not (self.results or violations(self.timing))

    def findings(self, context: Context, impacts: Sequence[Impact]) -> list[Finding]:
        """Where the rows could not tell, lineage may still show that no promise is reached."""
        reached = {i.unique_id for i in impacts} | {self.subject.id}
        broken = {i.unique_id for i in impacts if i.status is ImpactStatus.BROKEN}
        found: list[Finding] = []
        for result in self.results:
            is_spared = result.origins == {self.subject.id} and not result.watch.holders & reached
            if isinstance(result.found, Comparison):
                found += _changed(context, result, result.found)
                if result.watch.asset.id != self.subject.id:
                    found += [replace(f, blocking=False) for f in result.breaches]
            elif not is_spared and result.watch.asset.id not in broken:
                found.append(
                    _finding(context, result, VALUES_UNKNOWN, f"unknown, because {result.found}")
                )
        return [*(found if self.results else [same_values(self.subject, "they are")]), *self.timing]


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
    context: Context,
    warehouse: Warehouse,
    subject: Asset,
    changes: Collection[str],
) -> DataDiff:
    def compare() -> DataDiff:
        scratch = Scratch(warehouse, "diff")
        try:
            diffs = _diffs(
                context, warehouse, scratch, changes, scope_of(context, changes, context.pending)
            )
            results = (
                diffs[-1].results
                or list(_unproven_batches(context, diffs))
                or _once_rebuilt(diffs[0])
            )
        finally:
            scratch.clear()
        # What an incremental usually costs is its batch.
        timings = diffs[0].timings | {
            asset.id: each.timings[asset.id]
            for each in diffs[1:2]
            for asset in each.incrementals
            if asset.id in each.timings
        }
        timing = sla.findings(context, warehouse.read, subject, changes, timings)
        return DataDiff(subject, frozenset(changes), results, list(timing))

    # A check's previews are on its own connection.
    return compare() if context.invocation.is_check else warehouse.aside(compare)


def _diffs(
    context: Context, warehouse: Warehouse, scratch: Scratch, changes: Collection[str], scope: Scope
) -> list[BranchDiff]:
    """One for each branch, up to the first that shows something."""
    diffs = [BranchDiff(context, warehouse, scratch, changes, scope, Branch.FULL).run()]
    for branch in (Branch.STORED, Branch.EARLY) if diffs[0].incrementals else ():
        if not diffs[-1].results:
            diffs.append(
                BranchDiff(context, warehouse, scratch, changes, scope, branch, diffs[0]).run()
            )
    return diffs


def _once_rebuilt(whole: BranchDiff) -> list[Result]:
    """A column that nobody read could change freely, and the stored rows may not show that yet."""
    context, scope, pairs = whole.context, whole.scope, whole.pairs
    if not any(
        state and state.edited_at for state in map(context.diff.last, (a.id for a in scope.order))
    ):
        return []
    above = context.guarded.history.upstream_first(whole.changes, lambda _: True)
    built = history.last_built(context.ledger, whole.scratch.warehouse.read)
    behind = lagging(context, scope, built) & {asset.id for asset in above} - {*whole.changes}
    if not (behind and any(pairs[name].reads_more() for name in whole.changes if name in pairs)):
        return []
    wider = replace(scope, refreshed=scope.refreshed | behind)
    return (
        BranchDiff(context, whole.warehouse, whole.scratch, whole.changes, wider, Branch.REBUILT)
        .run()
        .results
    )


def _unproven_batches(context: Context, diffs: Sequence[BranchDiff]) -> Iterator[Result]:
    """Where every batch was empty, the incremental branch has to be what the full one proved."""
    whole, *others = diffs
    for asset in (asset for asset in whole.incrementals if asset.id in whole.changes):
        pairs = [each.pairs[asset.id] for each in others if asset.id in each.pairs]
        if not pairs or any(pair.old.count or pair.new.count for pair in pairs):
            continue
        proven: set[str] = set()
        if (full := whole.pairs[asset.id].expressions) and (batch := pairs[0].expressions):
            proven = full[0].shared_with(batch[0]) & full[1].shared_with(batch[1])
        if not pairs[0].is_defined_alike(unless=proven):
            why = f"the incremental branch of {asset.name} changed, and no batch of it has rows"
            for name in (asset.id, *context.guarded.history.descendants(asset.id)):
                if is_watched(context, promised := context.guarded.history.assets[name]):
                    yield Result(
                        watch_on(context, promised), frozenset([asset.id]), why, Branch.FULL
                    )


def _changed(context: Context, result: Result, found: Comparison) -> Iterator[Finding]:
    rows = (
        f"{counted(found.changed, 'row')} changed, {found.added:,} added, {found.removed:,} removed"
    )
    rows += f" {result.branch.value}".rstrip()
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
