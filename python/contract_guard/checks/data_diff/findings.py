"""What a data diff means for each of its changes, as findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from contract_guard.checks.context import Context
from contract_guard.checks.data_diff.comparison import Comparison, Example, Figures
from contract_guard.checks.data_diff.results import Result
from contract_guard.checks.revision import has_branches
from contract_guard.core.decisions import Finding, Impact, ImpactStatus, Sample, Status
from contract_guard.core.text import MASK, as_value, counted, listed
from contract_guard.manifest.project import Asset
from contract_guard.policy.facts import OBSERVED, PROVEN, SAME_STATEMENTS, VALUES, VALUES_UNKNOWN

_MOST_COLUMNS = 10
TOGETHER = ", together with "
"""In a passed finding: the model's own values change, and other changes make up for that."""


@dataclass(frozen=True)
class DataDiff:
    """Of one change."""

    subject: Asset
    changes: frozenset[str]
    """Those that were compared together."""
    step: str
    """The one that answered: `SAME_STATEMENTS`, `PROVEN` or `OBSERVED`."""
    results: Sequence[Result] = ()
    timing: Sequence[Finding] = ()
    probes: int = 0
    is_alone: bool = True
    """Whether it would keep the values without the other changes."""

    def findings(self, context: Context, impacts: Sequence[Impact]) -> list[Finding]:
        if not self.results:
            return [same_values(self.subject, self._how(context)), *self.timing]
        broken = {i.unique_id for i in impacts if i.status is ImpactStatus.BROKEN}
        found: list[Finding] = []
        for result in self.results:
            if isinstance(result.found, Comparison):
                found += _changed(context, result, result.found)
                found += [replace(finding, blocking=False) for finding in result.breaches]
            elif not (self._spares(context, result, impacts) or result.watch.asset.id in broken):
                found.append(
                    _finding(context, result, VALUES_UNKNOWN, f"unknown, because {result.found}")
                )
        return [*found, *self.timing]

    def _how(self, context: Context) -> str:
        probes = f" and {counted(self.probes, 'probe value')}" if self.probes else ""
        how = {
            SAME_STATEMENTS: f"{SAME_STATEMENTS} as deployed",
            PROVEN: f"{PROVEN} for all rows",
            OBSERVED: f"{OBSERVED} on today's rows{probes}",
        }[self.step]
        if self.is_alone:
            return how
        assets = context.guarded.history.assets
        others = sorted(assets[name].name for name in self.changes - {self.subject.id})
        return f"{how}{TOGETHER}{listed(others, 5)}"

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
        examples = () if result.probe else figures.examples
        if name in context.guarded.classified_columns:
            figures = Figures(figures.rows, MASK, MASK)
        observed = f"{rows}; before: {figures.before}; after: {figures.after}"
        yield replace(
            shared,
            column=name,
            observed=observed,
            before=figures.before,
            after=figures.after,
            samples=tuple(_sample(context, name, example) for example in examples),
        )
    if rest := list(found.columns)[len(shown) :]:
        yield replace(shared, observed=f"{rows}; also in {listed(rest)}")


def _sample(context: Context, column: str, example: Example) -> Sample:
    def shown(name: str, value: str | None) -> str:
        if name in context.guarded.classified_columns:
            return MASK
        return as_value(value)

    key = ", ".join(f"{name} = {shown(name, value)}" for name, value in example.key.items())
    return Sample(f"{key}: {shown(column, example.before)} -> {shown(column, example.after)}", 1)


def _finding(context: Context, result: Result, rule: str, observed: str) -> Finding:
    origins = sorted(
        (context.guarded.history.assets[name] for name in result.origins), key=lambda a: a.name
    )
    return Finding(
        asset=result.watch.asset.name,
        rule=rule,
        rule_name=result.follows and f"from {result.follows}",
        status=Status.FAIL,
        escalates=True,
        expected=f"the same values after the change to {listed((a.name for a in origins), 5)}",
        observed=observed,
        location=origins[0].location,
    )
