"""The facts of a build's decisions, without their wording, to compare with a stored recording."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent / "recorded_decisions"
_TRACE = ("action", "outcome", "enforced", "risk", "rows_audited", "rows_held", "approved_by")
_FINDING = ("asset", "rule", "column_name", "status", "severity", "escalates", "failing_rows")


def facts_of(build):
    def rows(table, trace, names):
        own = (row for row in table if row["trace_id"] == trace["trace_id"])
        return sorted(" | ".join(str(row[name]) for name in names) for row in own)

    return {
        f"{trace['asset']} ({trace['action']})": {name: trace[name] for name in _TRACE}
        | {
            "findings": rows(build.findings, trace, _FINDING),
            "impacts": rows(build.impacts, trace, ("consumer", "status")),
        }
        for trace in build.traces
    }


def recording(name):
    return json.loads((FOLDER / f"{name}.json").read_text())
