"""A check's result for a terminal, a program or a pull request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from contract_guard.core.decisions import Decision, Impact, ImpactStatus, Outcome, violations
from contract_guard.core.errors import GuardError
from contract_guard.core.text import counted, listed, printable
from contract_guard.interfaces import documents, wording
from contract_guard.interfaces.cli import check_github, check_junit
from contract_guard.interfaces.cli.check_files import RepositoryFiles
from contract_guard.interfaces.summary.proposal import Summary, proposed_sets
from contract_guard.ledger.proposals import RefusedSet, refused_sets, together
from contract_guard.operations.check import CheckReport

_FIRST_RUN = (
    "Nothing has been published on this target, so there is no baseline and any change would be "
    "adopted. Check against production."
)
_VERDICTS = {
    Outcome.BLOCKED: "it breaks a contract",
    Outcome.ERROR: "the guard could not decide",
    Outcome.ESCALATED: "it needs an owner's signature",
}
_MOST_ROWS = 60
_MOST_LINES = 150
_LONGEST_COMMENT = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""


def _notices(report: CheckReport) -> list[str]:
    return [_FIRST_RUN] * report.is_first_run + list(report.notices)


def as_format(name: str, report: CheckReport, project_dir: Path | None) -> str:
    if name == "junit":
        return check_junit.of_report(report, _notices(report), RepositoryFiles(project_dir))
    if name == "github":
        lines = check_github.of_report(report, _notices(report), RepositoryFiles(project_dir))
        return "\n".join([*lines, _last_line(report)])
    return as_markdown(report) if name == "markdown" else as_text(report)


def failure_as_format(name: str, failure: GuardError, project_dir: Path | None) -> str:
    if name == "markdown":
        return failure_as_markdown(failure)
    layout = check_junit.of_failure if name == "junit" else check_github.of_failure
    return layout(failure, RepositoryFiles(project_dir))


def as_document(report: CheckReport) -> dict[str, Any]:
    return {
        "format_version": documents.FORMAT_VERSION,
        "outcome": report.outcome,
        "passed": report.passed,
        "problems": [],
        "notices": _notices(report),
        "decisions": list(map(documents.decision_document, documents.in_order(report.decisions))),
    }


def as_text(report: CheckReport) -> str:
    parts, sets = list(map(printable, _notices(report))), proposed_sets(report.decisions)
    summed_up = _summed_up(sets)
    for decision in reversed(documents.in_order(report.decisions)):
        if decision.outcome.passed:
            lines = [
                printable(f"{decision.outcome}: {decision.proposed_change}"),
                *wording.remarks(decision),
            ]
            parts.append("\n  ".join(lines))
        elif decision.trace_id not in summed_up:
            parts.append(f"\n{wording.refusal(decision)}\n")
    parts += ["", *Summary(sets, report.reads).for_the_writer(), ""] if summed_up else []
    return "\n".join([*parts, _last_line(report)])


def _summed_up(sets: Sequence[RefusedSet]) -> set[str]:
    """The traces for which the summary stands. A blocked one that stands alone is shown too."""
    summed_up = (each for each in sets if each.traces[1:] or not each.is_blocked)
    return {trace.trace_id for each in summed_up for trace in each.traces}


def _last_line(report: CheckReport) -> str:
    return f"Verdict: {report.outcome}; {_verdict(report)}. Nothing was published."


def _verdict(report: CheckReport) -> str:
    if report.passed and not report.outcome.passed:
        return f"{_VERDICTS[report.outcome]}, but the policy's mode would let it be published"
    return _VERDICTS.get(
        report.outcome, "it would be published" if report.decisions else "nothing changed"
    )


def as_markdown(report: CheckReport) -> str:
    decisions = documents.in_order(report.decisions)
    refused = [decision for decision in decisions if not decision.outcome.passed]
    at_risk = {
        i.unique_id: i for decision in refused or decisions for i in decision.impacts
    }.values()
    owners = [decision.owner for decision in refused] + [impact.owner for impact in at_risk]
    slas = [f"{i.name}: {i.sla} ({i.status.spoken})" for i in at_risk if i.sla]
    own = (f for decision in refused for f in decision.findings if f.rule == "latency")
    slas += [f"{finding.asset}: {finding.expected} (not rebuilt)" for finding in own]
    sets = proposed_sets(decisions)
    summed_up = _summed_up(sets)
    blocks = [
        f"## contract_guard: {report.outcome}",
        f"**Verdict:** {report.outcome}; {_verdict(report)}.",
        _review_links(report, decisions),
        f"**Owners:** {_text(listed(dict.fromkeys(filter(None, owners)), 20) or 'none affected')}",
        f"**SLAs at risk:** {_text(listed(slas, 20, '; ') or 'none')}",
        *(f"> {_text(notice)}" for notice in _notices(report)[:_MOST_ROWS]),
        _fenced(Summary(sets, report.reads).for_the_writer()) if summed_up else "",
        _table(
            ("Asset", "Outcome", "Change", "Models reached", "Exposures reached"),
            [
                (d.asset, d.outcome, d.proposed_change, len(d.models), len(d.exposures))
                for d in decisions
            ],
        ),
    ]
    blocks += _consumers(together(sets).impacts) if summed_up else ()
    for decision in (d for d in decisions if d.trace_id not in summed_up):
        details = list(_details(decision))
        if sum(map(len, blocks + details)) > _LONGEST_COMMENT:
            blocks.append("The rest is left out for length: run `contract-guard check` to see it.")
            break
        blocks += details
    return "\n\n".join(filter(None, blocks))


def _review_links(report: CheckReport, decisions: Sequence[Decision]) -> str:
    """One for each page. The policy admits no markup in the address."""
    pages: dict[object, list[RefusedSet]] = {}
    for each in refused_sets(d for d in decisions if d.trace_id in report.links):
        pages.setdefault(each if each.is_blocked else each.is_policy, []).append(each)
    links = [
        f"[{_text(listed([name for each in sets for name in each.names], 3))}]"
        f"({report.links[sets[0].lead.trace_id]})"
        for sets in pages.values()
    ]
    return f"**Review:** {listed(links, 10, '; ')}" if links else ""


def failure_as_markdown(failure: GuardError) -> str:
    problems = [f"- {_text(str(problem))}" for problem in failure.problems[:_MOST_ROWS]]
    heading = ["## contract_guard: error", "", "**Verdict:** error; no build could start.", ""]
    return "\n".join([*heading, *problems])


def _details(decision: Decision) -> Iterator[str]:
    remarks = list(wording.remarks(decision))[:_MOST_ROWS]
    if decision.outcome.passed and not remarks and not decision.impacts:
        return
    yield f"### {_text(decision.asset)}: {decision.outcome}"
    yield _text(decision.reason) if decision.outcome is Outcome.ERROR else ""
    yield f"**Undo:** {_with_code(decision.undo)}" if decision.undo else ""
    if decision.next_step:
        yield f"**Next step:** {_with_code(decision.next_step)}"
    yield _table(
        ("Of", "Rule", "Expected", "Observed", "Where"),
        [
            (
                ".".join(filter(None, [f.asset, f.column])),
                f.rule,
                f.expected,
                f.observed,
                f.location,
            )
            for f in violations(decision.findings)
        ],
    )
    yield "\n".join(f"- {_text(remark[:500])}" for remark in remarks)
    yield from _consumers(decision.impacts)


def _consumers(impacts: Sequence[Impact]) -> Iterator[str]:
    if impacts:
        rows = [
            (i.name, i.kind, i.status.spoken, i.owner or "", " → ".join(i.path))
            for i in sorted(impacts, key=_urgency)
        ]
        yield f"<details><summary>{counted(len(rows), 'consumer')}</summary>"
        yield _table(("Consumer", "Kind", "Impact", "Owner", "Path"), rows)
        yield "</details>"


def _fenced(lines: Sequence[str]) -> str:
    """Nothing in the block is markup, and no text can end it."""
    if len(lines) > _MOST_LINES:
        left_out = f"... and {len(lines) - _MOST_LINES:,} more lines: run `contract-guard check`."
        lines = [*lines[: _MOST_LINES - 2], left_out, *lines[-2:]]
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _with_code(sentence: str) -> str:
    return re.sub(r"\\`([\w .:+=-]+)\\`", r"`\1`", _text(sentence))


def _urgency(impact: Impact) -> tuple[int, bool]:
    return list(ImpactStatus).index(impact.status), impact.kind != "exposure"


def _table(headings: Sequence[str], rows: Sequence[Iterable[object]]) -> str:
    if not rows:
        return ""
    cells = [headings, ["---"] * len(headings)]
    cells += [[_text(str(cell)[:300]) for cell in row] for row in rows[:_MOST_ROWS]]
    rest = [f"\nAnd {len(rows) - _MOST_ROWS:,} more."] * (len(rows) > _MOST_ROWS)
    return "\n".join([*(f"| {' | '.join(row)} |" for row in cells), *rest])


def _text(text: str) -> str:
    """No markup, link, image or mention. An underscore inside a word is none of those."""
    entities = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    escaped = re.sub(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", entities)
    return re.sub(r"(?<!\w)@|(?<=:)/(?=/)", "\\g<0>&#8203;", escaped)
