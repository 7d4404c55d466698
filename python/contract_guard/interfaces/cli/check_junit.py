"""A check's result as JUnit XML, with a test case for each decision.

All text goes through `printable`: XML has no way to write most control characters.
"""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from contract_guard.core.decisions import Decision, Outcome, violations
from contract_guard.core.errors import GuardError, Location
from contract_guard.core.text import printable
from contract_guard.interfaces import documents, wording
from contract_guard.interfaces.cli.check_files import RepositoryFiles
from contract_guard.operations.check import CheckReport

_SUITE = "contract_guard"


def of_report(report: CheckReport, notices: Sequence[str], files: RepositoryFiles) -> str:
    cases = [_decided(report, decision, files) for decision in documents.in_order(report.decisions)]
    # Some services take a report with no test for a failure.
    return _document(cases or [_case("nothing changed", _SUITE, None)], notices)


def of_failure(failure: GuardError, files: RepositoryFiles) -> str:
    cases = []
    for number, problem in enumerate(failure.problems, start=1):
        cases.append(_case(f"problem {number}", _SUITE, files.of_problem(problem)))
        result = SubElement(cases[-1], "error", type="error", message=printable(problem.cause))
        result.text = printable(str(problem))
    return _document(cases, ())


def _decided(report: CheckReport, decision: Decision, files: RepositoryFiles) -> Element:
    first = next(iter(violations(decision.findings)), None)
    package = ".".join((decision.asset_id or _SUITE).split(".")[:2])
    case = _case(decision.asset, package, files.of_decision(report, decision, first))
    if decision.is_publishable:
        lines = [f"{decision.outcome}: {decision.proposed_change}", decision.reason]
        lines += wording.remarks(decision)
        SubElement(case, "system-out").text = "\n".join(map(printable, lines))
    else:
        kind = "error" if decision.outcome is Outcome.ERROR else "failure"
        result = SubElement(case, kind, type=decision.outcome, message=printable(decision.reason))
        result.text = wording.refusal(decision)
    return case


def _case(name: str, group: str, place: Location | None) -> Element:
    where = {"file": printable(place.file), "line": str(place.line)} if place else {}
    return Element("testcase", {"classname": printable(group), "name": printable(name), **where})


def _document(cases: Sequence[Element], notices: Sequence[str]) -> str:
    totals = {"name": _SUITE, "tests": str(len(cases))} | {
        f"{kind}s": str(sum(case.find(kind) is not None for case in cases))
        for kind in ("failure", "error")
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    suite.extend(cases)
    if notices:
        SubElement(suite, "system-out").text = "\n".join(map(printable, notices))
    indent(root)
    # As ASCII, it is the UTF-8 that it claims to be, whatever the encoding of stdout.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}'
