"""An impact report as a tree or a Mermaid chart."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from contract_guard.core.decisions import Impact, ImpactStatus
from contract_guard.core.text import counted, printable
from contract_guard.operations.impact import ImpactReport

_DEEPEST_INDENT = 20
_FILLS = {"broken": "#f8d0d0", "affected": "#fdeec2", "possibly_affected": "#e4e4e4"}


def _children(report: ImpactReport) -> dict[str, list[Impact]]:
    """By the parent through which each is reached. A subject is keyed by its name."""
    ids = {impact.unique_id for impact in report.impacts}
    subjects = dict(zip(report.subject_ids, report.subjects, strict=True))
    children = defaultdict(list)
    for impact in report.impacts:
        children[impact.via if impact.via in ids else subjects[impact.via]].append(impact)
    return children


def as_tree(report: ImpactReport) -> str:
    if not report.subjects:
        return "No model differs from the state."
    children, lines = _children(report), []
    facts = [f"{label} {v}" for label, v in (("owner", report.owner), ("SLA", report.sla)) if v]
    for subject in report.subjects:
        lines.append(subject + (f"  ({'; '.join(facts)})" if facts else ""))
        waiting = _branches(children.get(subject, []), "")
        while waiting:
            impact, indent, is_last = waiting.pop()
            lines.append(f"{indent}{'└── ' if is_last else '├── '}{_line(impact, report)}")
            deeper = (indent + ("    " if is_last else "│   "))[: 4 * _DEEPEST_INDENT]
            waiting += _branches(children.get(impact.unique_id, []), deeper)
    return "\n".join(map(printable, [*lines, "", *_summary(report)]))


def _branches(impacts: list[Impact], indent: str) -> list[tuple[Impact, str, bool]]:
    return [(impact, indent, index == 0) for index, impact in enumerate(reversed(impacts))]


def _line(impact: Impact, report: ImpactReport) -> str:
    notes = [] if impact.is_model else [impact.kind.replace("_", " ")]
    if impact.unique_id in report.broken_if_dropped:
        notes.append("breaks if dropped")
    if impact.unique_id in report.unknown_if_dropped:
        notes.append("may break if dropped")
    facts = (("owner", impact.owner), ("SLA", impact.sla), ("criticality", impact.criticality))
    notes += [f"{label} {value}" for label, value in facts if value]
    return f"{impact.name}: {impact.status.spoken}, {impact.reason}" + (
        f"  ({'; '.join(notes)})" if notes else ""
    )


def _summary(report: ImpactReport) -> Iterator[str]:
    for status in ImpactStatus:
        kinds = Counter(
            "model" if i.is_model else i.kind for i in report.impacts if i.status is status
        )
        if kinds:
            amounts = (counted(n, kind.replace("_", " ")) for kind, n in kinds.most_common())
            yield f"{status.spoken.capitalize()}: {', '.join(amounts)}."
    if not report.impacts:
        yield "Nothing is affected."
    if report.broken_if_dropped:
        kinds = Counter(name.partition(".")[0] for name in report.broken_if_dropped)
        amounts = (counted(n, kind.replace("_", " ")) for kind, n in kinds.most_common())
        yield f"Dropping it would break or hold up {', '.join(amounts)}."
    for earlier in report.decisions:
        when = earlier.decided_at[:19].replace("T", " ")
        yield f"Earlier: {when} UTC, {earlier.outcome} for {earlier.actor} ({earlier.trace_id[:8]})"
    yield from (f"Warning: {warning}" for warning in report.warnings)


def as_mermaid(report: ImpactReport) -> str:
    keys = [*report.subjects, *(impact.unique_id for impact in report.impacts)]
    node = {key: f"n{index}" for index, key in enumerate(keys)}
    lines = [f'{node[subject]}["{_escaped(subject)}"]' for subject in report.subjects]
    for parent, impacts in _children(report).items():
        for impact in impacts:
            label = "<br/>".join(
                map(_escaped, filter(None, [impact.name, impact.owner, impact.sla]))
            )
            shape = f'["{label}"]' if impact.is_model else f'(["{label}"])'
            arrow = "-.->" if impact.status is ImpactStatus.POSSIBLY_AFFECTED else "-->"
            lines.append(
                f"{node[parent]} {arrow} {node[impact.unique_id]}{shape}:::{impact.status}"
            )
    lines += [f"classDef {status} fill:{fill},color:#000" for status, fill in _FILLS.items()]
    lines += [f"%% Warning: {_escaped(warning)}" for warning in report.warnings]
    return "\n  ".join(["flowchart LR", *lines])


def _escaped(text: str) -> str:
    return re.sub(r"[^\w .,:-]", lambda match: f"#{ord(match[0])};", printable(text))
