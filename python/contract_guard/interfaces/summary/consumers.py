"""The consumers that a proposal breaks, each named once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from contract_guard.checks.downstream.compile_check import BREAKS_ITS_CONTRACT
from contract_guard.core.decisions import Finding, Impact, ImpactStatus
from contract_guard.core.text import counted, listed
from contract_guard.interfaces.summary.figures import with_owner
from contract_guard.policy.facts import CONSUMER_COLUMN, OF_CONSUMERS


def broken_consumers(
    findings: Sequence[Finding], impacts: Sequence[Impact], stale: Collection[str]
) -> list[str]:
    """Leaves out what fails only on a contract in `stale`, which is listed as one to fix."""
    by_name = defaultdict(list)
    for impact in impacts:
        by_name[impact.name].append(impact)
    own = [finding for finding in findings if finding.rule in OF_CONSUMERS]
    needs = {(f.asset, _what(f)) for f in own if f.rule == CONSUMER_COLUMN}
    lines: dict[str, None] = {}
    named, left_out = set[str](), set[str]()
    for finding in own:
        consumer = _consumer(finding, by_name[finding.asset])
        is_stale = finding.asset in stale and BREAKS_ITS_CONTRACT in finding.observed
        (left_out if is_stale else named).update([consumer.unique_id] if consumer else [])
        # A model above the one that it reads reports the same need, with a path.
        what, _, path = finding.observed.rpartition(" (")
        if not (is_stale or (path and (finding.asset, what) in needs)):
            lines[f"{_label(consumer) if consumer else finding.asset}: {_what(finding)}"] = None
    below = _further_down(impacts, named, left_out - named)
    rest = f"{counted(len(below), 'consumer')} further down: {listed(map(with_owner, below), 500)}"
    return [*list(lines)[:1], *[rest] * bool(below), *list(lines)[1:]]


def _what(finding: Finding) -> str:
    if finding.rule == CONSUMER_COLUMN:
        return f"it expects that {finding.expected}, but it is {finding.observed}"
    return finding.observed


def _consumer(finding: Finding, namesakes: Sequence[Impact]) -> Impact | None:
    """A finding has only its name, and a semantic model often has that of a model."""
    is_declared = _what(finding).startswith("it expects that ")
    return max(
        namesakes,
        key=lambda each: (each.is_model != is_declared, each.status is ImpactStatus.BROKEN),
        default=None,
    )


def _label(consumer: Impact) -> str:
    is_plain = consumer.is_model or consumer.kind == "exposure"
    return f"{consumer.kind.replace('_', ' ')} " * (not is_plain) + with_owner(consumer)


def _further_down(impacts: Sequence[Impact], named: set[str], left_out: set[str]) -> list[Impact]:
    """The exposures first."""
    broken = [i for i in impacts if i.status is ImpactStatus.BROKEN and i.unique_id not in named]
    while more := {i.unique_id for i in broken if i.via in left_out} - left_out:
        left_out = left_out | more
    below = (i for i in broken if i.unique_id not in left_out and i.kind != "test")
    return sorted(below, key=lambda impact: impact.kind != "exposure")
