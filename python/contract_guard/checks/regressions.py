"""Tells violations that a write caused from those that were there before it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from contract_guard.core.decisions import Finding, violations


def worsened(after: Sequence[Finding], before: Sequence[Finding]) -> list[Finding]:
    earlier = {finding.key: finding for finding in violations(before)}
    return [
        finding
        for finding in violations(after)
        if (old := earlier.get(finding.key)) is None
        or (finding.failing_rows or 0) > (old.failing_rows or 0)
    ]


def unaccounted(after: Sequence[Finding], *parts: Sequence[Finding]) -> list[Finding]:
    """Violations with more failing rows than the parts that made up the table had together."""
    accounted: dict[object, int] = {}
    for finding in (finding for part in parts for finding in part):
        accounted[finding.key] = accounted.get(finding.key, 0) + (finding.failing_rows or 0)
    return [f for f in violations(after) if (f.failing_rows or 0) > accounted.get(f.key, 0)]


def blamed(findings: Sequence[Finding], culprit: str) -> list[Finding]:
    return [
        replace(
            finding,
            observed=f"after {culprit}, {finding.observed}",
            fix=f"Change {culprit} so that it keeps the contract.",
        )
        for finding in findings
    ]
