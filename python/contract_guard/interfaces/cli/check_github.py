"""A check's result as workflow commands, which GitHub Actions shows beside the diff."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from contract_guard.core.decisions import Decision, Finding, Status, violations
from contract_guard.core.errors import GuardError, Location
from contract_guard.core.text import printable
from contract_guard.interfaces import documents
from contract_guard.interfaces.cli.check_files import RepositoryFiles
from contract_guard.interfaces.wording import remarks
from contract_guard.operations.check import CheckReport


def of_report(report: CheckReport, notices: Sequence[str], files: RepositoryFiles) -> Iterator[str]:
    for notice in notices:
        yield _command("warning", "contract_guard", [notice], None)
    for decision in documents.in_order(report.decisions):
        level = "warning" if decision.is_publishable else "error"
        title = f"contract_guard: {decision.asset}, {decision.outcome}"
        own_file = files.of_decision(report, decision)
        broken = violations(decision.findings)
        link = report.links.get(decision.trace_id)
        ending = [*_next_steps(decision), *[f"Review: {link}"] * bool(link)]
        for finding in broken:
            lines = [*_facts(finding), *ending]
            yield _command(level, title, lines, files.of_decision(report, decision, finding))
        if not (broken or decision.outcome.passed):
            yield _command(level, title, [decision.reason, *ending], own_file)
        if notes := list(remarks(decision)):
            has_failed = any(f.status is Status.FAIL and not f.refuses for f in decision.findings)
            yield _command("warning" if has_failed else "notice", title, notes, own_file)


def of_failure(failure: GuardError, files: RepositoryFiles) -> str:
    return "\n".join(
        _command("error", "contract_guard: error", [str(problem)], files.of_problem(problem))
        for problem in failure.problems
    )


def _facts(finding: Finding) -> list[str]:
    subject = ".".join(filter(None, [finding.asset, finding.column]))
    labels = ("deployed", "proposed") if finding.direction else ("expected", "observed")
    return [
        f"{subject} ({finding.rule})",
        f"{labels[0]}: {finding.expected}",
        f"{labels[1]}: {finding.observed}",
        *[f"fix: {finding.fix}"] * bool(finding.fix),
    ]


def _next_steps(decision: Decision) -> list[str]:
    if decision.is_publishable:
        return [f"The policy's mode, {decision.mode}, would let it be published."]
    return [f"Next step: {decision.next_step}"] * bool(decision.next_step)


def _command(level: str, title: str, lines: Sequence[str], place: Location | None) -> str:
    properties = {"file": place.file, "line": str(place.line)} if place else {}
    settings = ",".join(
        f"{name}={_data(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in (properties | {"title": title}).items()
    )
    return f"::{level} {settings}::{'%0A'.join(map(_data, lines))}"


def _data(text: str) -> str:
    """`printable` spells out line breaks, after which a text could begin a command of its own."""
    return printable(text).replace("%", "%25")
