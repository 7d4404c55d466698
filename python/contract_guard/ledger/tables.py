"""The ledger's tables, and decisions as their rows."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from contract_guard.decisions import (
    Decision,
    Finding,
    Impact,
    ImpactStatus,
    Outcome,
    Risk,
    Sample,
    Status,
)
from contract_guard.errors import Location

FORMAT_VERSION = 1
TRACES = "decision_traces"
FINDINGS = "decision_findings"
IMPACTS = "decision_impacts"
IDENTITY = "contract_guard_ledger"
STATE = "contract_guard_state"
PATH_SEPARATOR = " -> "

Record = dict[str, Any]


def _columns(names: str, **other_types: str) -> dict[str, str]:
    return {name: other_types.get(name, "VARCHAR") for name in names.split()}


COLUMNS = {
    TRACES: _columns(
        "trace_id decided_at invocation_id actor action asset asset_id contract_id "
        "contract_version owner proposed_change reason next_step outcome passed enforced risk "
        "rows_audited impacted_models impacted_exposures approved_by",
        decided_at="TIMESTAMP",
        passed="BOOLEAN",
        enforced="BOOLEAN",
        rows_audited="BIGINT",
        impacted_models="INTEGER",
        impacted_exposures="INTEGER",
    ),
    FINDINGS: _columns(
        "trace_id finding_number asset rule rule_name column_name status severity expected "
        "observed failing_rows samples fix contract_file contract_line",
        finding_number="INTEGER",
        failing_rows="BIGINT",
        contract_line="INTEGER",
    ),
    IMPACTS: _columns(
        "trace_id asset consumer consumer_id consumer_type status reason path via distance "
        "owner sla criticality",
        distance="INTEGER",
    ),
    IDENTITY: _columns(
        "ledger_id format_version created_at target_name",
        format_version="INTEGER",
        created_at="TIMESTAMP",
    ),
    STATE: _columns(
        "asset_id revision trace_id known_as stored_as code contract_digest is_partial shape "
        "inputs queries",
        revision="INTEGER",
        is_partial="BOOLEAN",
    ),
}
_DERIVED = ("passed", "impacted_models", "impacted_exposures")


def trace_record(decision: Decision) -> Record:
    derived = {
        "decided_at": _timestamp(decision.decided_at),
        "passed": decision.outcome.passed,
        "impacted_models": len(decision.models),
        "impacted_exposures": len(decision.exposures),
    }
    return {
        name: derived[name] if name in derived else getattr(decision, name)
        for name in COLUMNS[TRACES]
    }


def trace_from_row(row: Record) -> Record:
    return row | {"decided_at": _timestamp(row["decided_at"].replace(tzinfo=UTC))}


def _timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def finding_record(finding: Finding) -> Record:
    return {
        "asset": finding.asset,
        "rule": finding.rule,
        "rule_name": finding.rule_name,
        "column_name": finding.column,
        "status": finding.status,
        "severity": "error" if finding.blocking else "warning",
        "expected": finding.expected,
        "observed": finding.observed,
        "failing_rows": finding.failing_rows,
        "samples": [asdict(sample) for sample in finding.samples],
        "fix": finding.fix,
        "contract_file": finding.location.file if finding.location else None,
        "contract_line": finding.location.line if finding.location else None,
    }


def impact_record(impact: Impact) -> Record:
    return {
        "consumer": impact.name,
        "consumer_id": impact.unique_id,
        "consumer_type": impact.kind,
        "status": impact.status,
        "reason": impact.reason,
        "path": PATH_SEPARATOR.join(impact.path),
        "via": impact.via,
        "distance": impact.distance,
        "owner": impact.owner,
        "sla": impact.sla,
        "criticality": impact.criticality,
    }


def to_rows(decision: Decision) -> dict[str, list[Record]]:
    key: Record = {"trace_id": decision.trace_id}
    findings = [
        key | record | {"finding_number": number, "samples": _encoded(record["samples"])}
        for number, record in enumerate(map(finding_record, decision.findings), start=1)
    ]
    impacts = [key | {"asset": decision.asset} | impact_record(i) for i in decision.impacts]
    return {TRACES: [trace_record(decision)], FINDINGS: findings, IMPACTS: impacts}


def _encoded(samples: list[Record]) -> str | None:
    return json.dumps(samples, ensure_ascii=False) if samples else None


def from_rows(
    trace: Mapping[str, Any], findings: Sequence[Record], impacts: Sequence[Record]
) -> Decision:
    fields = {name: value for name, value in trace.items() if name not in _DERIVED} | {
        "decided_at": trace["decided_at"].replace(tzinfo=UTC),
        "outcome": Outcome(trace["outcome"]),
        "risk": Risk(trace["risk"]),
    }
    return Decision(
        **fields, findings=tuple(map(_finding, findings)), impacts=tuple(map(_impact, impacts))
    )


def _finding(row: Record) -> Finding:
    return Finding(
        asset=row["asset"],
        rule=row["rule"],
        rule_name=row["rule_name"],
        column=row["column_name"],
        status=Status(row["status"]),
        blocking=row["severity"] == "error",
        expected=row["expected"],
        observed=row["observed"],
        failing_rows=row["failing_rows"],
        samples=tuple(Sample(**sample) for sample in json.loads(row["samples"] or "[]")),
        fix=row["fix"],
        location=row["contract_file"] and Location(row["contract_file"], row["contract_line"]),
    )


def _impact(row: Record) -> Impact:
    return Impact(
        name=row["consumer"],
        unique_id=row["consumer_id"],
        kind=row["consumer_type"],
        status=ImpactStatus(row["status"]),
        reason=row["reason"],
        path=tuple(row["path"].split(PATH_SEPARATOR)),
        via=row["via"],
        distance=row["distance"],
        owner=row["owner"],
        sla=row["sla"],
        criticality=row["criticality"],
    )
