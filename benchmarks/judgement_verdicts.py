"""Reads what the guard decided, from its public tables alone."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import duckdb

REFUSALS = ("blocked", "error", "escalated")
STEPS = ("same inputs", "same statements", "proven", "observed")


@dataclass(frozen=True)
class Verdict:
    outcome: str
    reason: str = ""
    rules: tuple[str, ...] = ()
    step: str | None = None
    """For a pass, the last step that any of its models needed."""


class Decisions:
    """The traces that were added after those in `earlier`."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, earlier: Collection[str]) -> None:
        schema = ledger_schema(connection)
        self.traces = connection.execute(
            f"select trace_id, asset_id, outcome, reason from {schema}.decision_traces"
            " where trace_id not in (select unnest(?::text[])) order by decided_at",
            [list(earlier)],
        ).fetchall()
        self.findings = connection.execute(
            f"select trace_id, rule, status, observed from {schema}.decision_findings"
            " where status = 'fail' and severity = 'error' or status = 'pass' and rule = 'values'"
        ).fetchall()

    def verdict(self, assets: Collection[str] | None) -> Verdict:
        """On these assets, or on the whole run."""
        traces = [trace for trace in self.traces if assets is None or trace[1] in assets]
        ids = {trace[0] for trace in traces}
        findings = [finding[1:] for finding in self.findings if finding[0] in ids]
        for refusal in REFUSALS:
            if reasons := [reason for _, _, outcome, reason in traces if outcome == refusal]:
                rules = {rule for rule, status, _ in findings if status == "fail"}
                return Verdict(refusal, reasons[0], tuple(sorted(rules)))
        texts = [(observed or "").lower() for _, status, observed in findings if status == "pass"]
        # A comparison that names no step has at least looked at today's rows.
        steps = [next(filter(text.startswith, STEPS), "observed") for text in texts]
        return Verdict("allowed", step=max(steps, key=STEPS.index, default=STEPS[0]))


def ledger_schema(connection: duckdb.DuckDBPyConnection) -> str:
    query = "select schema_name from duckdb_tables() where table_name = 'decision_traces'"
    return f'"{connection.execute(query).fetchall()[0][0]}"'


def trace_ids(connection: duckdb.DuckDBPyConnection) -> list[str]:
    return [trace[0] for trace in Decisions(connection, ()).traces]
