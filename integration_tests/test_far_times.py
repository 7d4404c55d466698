"""A warehouse can hold years that Python cannot. No command may fail on one."""

import pytest

from contract_guard.ledger.tables import COLUMNS
from harness import approver

pytestmark = pytest.mark.slow

FAR = "timestamp '12000-01-01 00:00:00'"
FRESH = "slaProperties: [{property: latency, value: 1, unit: d, element: events.at}]"


def runs_cleanly(project, command, exit_codes=(0,)):
    result = project.cli(*command.split())
    assert result.exit_code in exit_codes, (command, result.output)
    assert "Traceback" not in result.output, result.output
    return result.output


@pytest.mark.parametrize("moment", [FAR, "timestamp 'infinity'", "timestamp '-infinity'"])
def test_such_a_time_in_the_ledger_is_read_and_verify_names_it(new_project, keys, moment):
    project = new_project()
    project.policy(approvers=[approver(keys["olga"])])
    project.model("people", "select 1 as id", "properties: [{name: id, required: true}]")
    assert project.build().success
    project.contract("people", "properties: [{name: id}]")
    trace_id = project.build().trace("people")["trace_id"]
    for table in ("decision_traces", "decision_metrics"):
        for name in (name for name, kind in COLUMNS[table].items() if kind == "TIMESTAMP"):
            project.sql(f"update {table} set {name} = {moment} where {name} is not null")
    for command in ("traces", "traces --format=json", f"explain {trace_id}", "impact people"):
        runs_cleanly(project, command)
    for command in ("status", "pending", "report", "audit"):
        runs_cleanly(project, command)
    runs_cleanly(project, "check", [3])
    assert project.build().outcome("people") == "escalated"
    for command in ("verify", "export", "archive --before=1d --to=old"):
        assert "decided_at was altered" in runs_cleanly(project, command, [1])


def test_such_a_time_in_a_table_or_an_option(new_project):
    project = new_project()
    project.model(
        "events", f"select 1 as id, {FAR} as at", "properties: [{name: id}, {name: at}]", FRESH
    )
    project.model("plain", f"select {FAR} as at, date '12000-01-01' as day")
    assert (build := project.build()).success, build.output
    for command in (
        "audit",
        "draft plain",
        "export --until=9999-12-31",
        "export --since=0001-01-01T00:00+12:00",
    ):
        runs_cleanly(project, command)
    assert "no ISO date" in runs_cleanly(project, "export --since=12000-01-01", [2])
    project.replace("models/events.sql", "12000", "13000")
    assert project.check()["outcome"] == "escalated"
