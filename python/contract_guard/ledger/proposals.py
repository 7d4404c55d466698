"""Groups the refusals of one run into its proposal's change sets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from contract_guard.core.decisions import (
    Decision,
    Finding,
    Impact,
    ImpactStatus,
    Outcome,
    ProposedChange,
    violations,
)
from contract_guard.policy.facts import CONNECTED
from contract_guard.policy.model import POLICY

_PROPOSING = ("build", "check")
_UNEDITED = ("new data only", "columns changed")


def is_edit(summary: str) -> bool:
    """Of a change's summary, or of a trace's `proposed_change`, which ends in one."""
    return summary.rstrip(".").rpartition(": ")[2] not in _UNEDITED


def is_held(trace: Decision) -> bool:
    """Whether only the other members of its set keep it from being published."""
    return {finding.rule for finding in violations(trace.findings)} == {CONNECTED}


@dataclass(frozen=True, eq=False)
class RefusedSet:
    traces: Sequence[Decision]
    """The lead first: the earliest of those that list the most changes."""

    @property
    def lead(self) -> Decision:
        return self.traces[0]

    @cached_property
    def whole(self) -> Decision:
        """The lead trace, with the changes, findings and impacts of all."""
        findings = dict.fromkeys(f for trace in self.traces for f in trace.findings)
        return replace(
            self.lead,
            outcome=Outcome.worst(trace.outcome for trace in self.traces),
            changes=self._changes(),
            findings=tuple(findings),
            impacts=worst_impacts(i for trace in self.traces for i in trace.impacts),
        )

    @property
    def is_blocked(self) -> bool:
        """Also by an error. No signature helps then."""
        return self.whole.outcome is not Outcome.ESCALATED

    @cached_property
    def is_edited(self) -> bool:
        """Otherwise it was refused for its new data alone."""
        summaries = [trace.proposed_change for trace in self.traces]
        return any(map(is_edit, summaries + [change.summary for change in self.whole.changes[1:]]))

    @property
    def is_policy(self) -> bool:
        return any(change.asset_id == POLICY for change in self.whole.changes)

    @property
    def names(self) -> list[str]:
        return [change.asset for change in self.whole.changes] or [self.lead.asset]

    @property
    def breaches(self) -> list[Finding]:
        found = violations(self.whole.findings)
        return [finding for finding in found if not finding.escalates and finding.rule != CONNECTED]

    @property
    def errors(self) -> list[Decision]:
        return [trace for trace in self.traces if trace.outcome is Outcome.ERROR]

    @property
    def to_fix(self) -> list[str]:
        """The names of the assets that block it."""
        names = [each.asset for each in self.errors] + [each.asset for each in self.breaches]
        return list(dict.fromkeys(names or [self.lead.asset])) if self.is_blocked else []

    def _changes(self) -> tuple[ProposedChange, ...]:
        found: dict[str, ProposedChange] = {}
        for trace in self.traces:
            for change in trace.changes:
                first = found.setdefault(change.asset_id, change)
                if change.needs_signature and not first.needs_signature and not is_held(trace):
                    first = found[change.asset_id] = replace(first, needs_signature=True)
                if change.diff and not first.diff:
                    found[change.asset_id] = replace(first, diff=change.diff)
        return tuple(found.values())


def is_proposed(trace: Decision) -> bool:
    """A direct write has a digest of its request, also as a dry run, and stands alone."""
    return trace.action in _PROPOSING and not trace.request_digest and trace.asset_id is not None


def refused_sets(decisions: Iterable[Decision]) -> list[RefusedSet]:
    """Of one run. They come in the order of their leads."""
    refused = sorted(
        (decision for decision in decisions if not decision.is_publishable),
        key=lambda trace: (-len(trace.changes), trace.decided_at, trace.trace_id),
    )
    groups = [[trace] for trace in refused if not is_proposed(trace)]
    groups += _joined(list(filter(is_proposed, refused)))
    return sorted(map(RefusedSet, groups), key=lambda each: each.lead.decided_at)


def _joined(traces: Sequence[Decision]) -> Iterator[list[Decision]]:
    """Those that name an asset in common, directly or through others, in their given order."""
    named = [{trace.asset_id, *(c.asset_id for c in trace.changes)} for trace in traces]
    naming = defaultdict(list)
    for number, asset_ids in enumerate(named):
        for asset_id in asset_ids:
            naming[asset_id].append(number)
    seen: set[int] = set()
    for first in range(len(traces)):
        group, fresh = list[int](), {first} - seen
        while fresh:
            seen |= fresh
            group += fresh
            fresh = {n for each in fresh for a in named[each] for n in naming.pop(a, ())} - seen
        if group:
            yield [traces[number] for number in sorted(group)]


def to_fix(sets: Iterable[RefusedSet]) -> list[str]:
    """What has to be fixed before anyone is asked to sign. Bad new data elsewhere need not be."""
    return list(dict.fromkeys(name for each in sets if each.is_edited for name in each.to_fix))


def together(sets: Sequence[RefusedSet]) -> Decision:
    """The first one's lead trace, with the changes, findings and impacts of all the sets."""
    return replace(
        sets[0].whole,
        changes=tuple(change for each in sets for change in each.whole.changes),
        findings=tuple(dict.fromkeys(f for each in sets for f in each.whole.findings)),
        impacts=worst_impacts(impact for each in sets for impact in each.whole.impacts),
    )


def worst_impacts(impacts: Iterable[Impact]) -> tuple[Impact, ...]:
    """One for each consumer."""
    order, found = list(ImpactStatus), dict[str, Impact]()
    for impact in impacts:
        earlier = found.setdefault(impact.unique_id, impact)
        if order.index(impact.status) < order.index(earlier.status):
            found[impact.unique_id] = impact
    return tuple(found.values())
