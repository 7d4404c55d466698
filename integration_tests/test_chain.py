"""The ledger shows tampering, to `verify` and to the next build."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import contract_guard
from contract_guard.checks.invocation import Invocation
from contract_guard.interfaces.project import ProjectPlace
from contract_guard.ledger import chain, seals, tables
from contract_guard.operations.audit import audit_live
from contract_guard.operations.write.targets import find_asset
from contract_guard.pipeline.load import deployed_context
from contract_guard.pipeline.runner import Runner
from contract_guard.policy.signature_store import SignatureStore
from harness import STATUS_CONTRACT, Project, approver

pytestmark = pytest.mark.slow

THIRD = "(select trace_id from contract_guard_chain where position = 3)"
PRICED = "properties: [{name: price}, {name: status, enum: [active]}]"
LEDGERS = Path(__file__).with_name("stored_ledgers")


def tell_the_story(project, keys):
    """Also that of the stored ledgers."""
    project.policy(approvers=[approver(keys["olga"])])
    project.raw("raw", "select 1 as id, 'active' as status")
    project.model("people", "from raw", STATUS_CONTRACT)
    project.model("report", "from {{ ref('people') }}")
    assert project.build().success
    project.replace(
        "contracts/people.odcs.yaml", "{value: churned}", "{value: churned}, {value: gone}"
    )
    project.approve(project.build().trace("people"), keys["olga"])
    assert project.build().success
    return project


@pytest.fixture(scope="module")
def told(shared_project, keys):
    tell_the_story(shared_project, keys)
    assert shared_project.cli("verify", "--save-checkpoint", "checkpoint.json").exit_code == 0
    return shared_project


@pytest.fixture
def project(told, tmp_path):
    return told.copy_to(tmp_path)


def fault(project, *options):
    result = project.cli("verify", "--format=json", *options)
    found = json.loads(result.stdout).get("fault")
    assert result.exit_code == (1 if found else 0), result.output
    return found and (found["kind"], found["position"])


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (f"update decision_traces set actor = 'nobody' where trace_id = {THIRD}", ("edited", 3)),
        ("update decision_findings set status = 'fail'", ("edited", 2)),
        ("delete from decision_impacts", ("edited", 2)),
        (f"delete from decision_traces where trace_id = {THIRD}", ("removed", 3)),
        (
            f"delete from decision_traces where trace_id = {THIRD}; delete "
            "from contract_guard_chain where position = 3",
            ("removed", 3),
        ),
        (
            f"insert into decision_traces from decision_traces where trace_id = {THIRD}",
            ("inserted", 3),
        ),
        (
            "insert into decision_traces select * replace ('x' as trace_id) "
            "from decision_traces limit 1",
            ("inserted", None),
        ),
        ("insert into decision_findings (trace_id) values ('x')", ("inserted", None)),
        (
            "update contract_guard_chain set position = 7 - position where position in (3, 4)",
            ("reordered", 3),
        ),
        (
            f"update decision_traces set decided_at = '2020-01-01' where trace_id = {THIRD}",
            ("reordered", 3),
        ),
        ("update contract_guard_ledger set target_name = 'dev'", ("edited", 1)),
        (
            "update contract_guard_texts set text = replace(text, 'paused', 'gone')",
            ("edited", 2),
        ),
        # The contract that the approved one replaced.
        (
            "delete from contract_guard_texts where text like '%paused%' "
            "and text not like '%gone%'",
            ("removed", 2),
        ),
        ("update contract_guard_texts set text = replace(text, 'olga', 'eve')", ("edited", 1)),
        ("insert into contract_guard_texts values (null, 'x')", ("inserted", None)),
        (
            f"delete from decision_traces where trace_id = {THIRD}; "
            "delete from contract_guard_chain where position = 3; "
            "update contract_guard_chain set position = position - 1 where position > 3",
            ("removed", 3),
        ),
        ("update contract_guard_chain set position = null where position = 3", ("reordered", 3)),
        ("update contract_guard_chain set position = 9 where position = 7", ("reordered", 7)),
        (
            "insert into contract_guard_chain select * replace (8 as position) "
            "from contract_guard_chain where position = 2",
            ("inserted", 8),
        ),
        (
            "alter table decision_traces alter rows_audited type double; "
            "update decision_traces set rows_audited = rows_audited + 0.4",
            ("edited", None),
        ),
        ("alter table decision_traces drop column reason", ("removed", None)),
        ("alter table decision_findings add column rowid int", ("inserted", None)),
        ("update decision_traces set decided_at = '12000-01-01'", ("edited", None)),
        ("drop table contract_guard_ledger", ("removed", None)),
        ("delete from contract_guard_ledger", ("removed", None)),
    ],
)
def test_verify_names_the_first_fault(project, statement, expected):
    project.sql(statement)
    assert fault(project) == expected


def test_a_page_finds_its_rows_wherever_they_are_stored(project, monkeypatch):
    monkeypatch.setattr(chain, "PAGE", 2)
    assert fault(project) is None
    project.sql(f"insert into decision_findings (trace_id) select {THIRD}")
    assert fault(project) == ("edited", 3)


def test_the_seal_covers_every_column_that_analysts_read():
    other = {"VARCHAR": "x", "TIMESTAMP": "2020-01-01"}
    for table in (tables.TRACES, tables.FINDINGS, tables.IMPACTS):
        columns = {name: kind for name, kind in tables.COLUMNS[table].items() if name != "seal"}
        rows = [seals.plain(table, {name: other.get(kind, 1)}) for name, kind in columns.items()]
        assert len({seals.seal_of({table: [row]}) for row in [{}, *rows]}) == len(columns) + 1


def test_a_forged_signature_shows_even_if_it_is_sealed(project, keys, monkeypatch):
    project.replace("contracts/people.odcs.yaml", "required: true", "required: false")
    request = project.build().trace("people")
    with monkeypatch.context() as patched:
        patched.setattr("contract_guard.policy.signatures.signer", lambda *given: given[2][0])
        project.approve(request, keys["stranger"])
    assert fault(project) == ("signature", 9)


def test_an_approval_without_a_signature_shows_even_if_it_is_sealed(project):
    project.sql("""
        insert into decision_traces select * replace ('x' as trace_id) from decision_traces
        where action = 'approve'""")
    names, rows = project.warehouse.query("from decision_traces where trace_id = 'x'")
    seal = seals.seal_of({tables.TRACES: seals.plain_rows(tables.TRACES, names, rows)})
    project.sql(f"update decision_traces set seal = '{seal}' where trace_id = 'x'")
    assert fault(project) == ("signature", None)


def test_a_checkpoint_or_a_pinned_id_shows_another_ledger_or_none(project, monkeypatch):
    saved = json.loads((project.path / "checkpoint.json").read_text())
    project.write("negative.json", json.dumps(saved | {"position": -1}))
    assert project.cli("verify", "--checkpoint=negative.json").exit_code == 2
    with monkeypatch.context() as patched:
        patched.setenv("CONTRACT_GUARD_REQUIRED", "another")
        assert fault(project) == ("rebuilt", None)
    (project.path / "warehouse.duckdb").unlink()
    assert fault(project, "--checkpoint=checkpoint.json") == ("removed", None)
    assert project.cli("verify").exit_code == 2


def test_a_checkpoint_shows_truncation_and_a_rebuilt_ledger(project):
    last = "trace_id = (select trace_id from contract_guard_chain order by position desc limit 1)"
    project.sql(
        "; ".join(f"delete from {table} where {last}" for table in (*seals.SEALED, tables.CHAIN))
    )
    assert (fault(project), fault(project, "--checkpoint", "checkpoint.json")) == (
        None,
        ("truncated", 7),
    )
    assert project.build().success
    assert fault(project, "--checkpoint", "checkpoint.json") == ("rebuilt", 7)


@pytest.mark.parametrize(
    "statement",
    [
        "delete from contract_guard_state",
        "delete from contract_guard_state where revision = 2",
        "update contract_guard_state set state = replace(state, '\"is_retired\":false', "
        "'\"is_retired\":true')",
        "insert into contract_guard_state select * replace (9 as revision) "
        "from contract_guard_state where revision = 1",
    ],
)
def test_deployed_state_that_does_not_verify_stops_the_build(project, statement):
    project.sql(f"{statement}; update raw set status = 'paused'")
    build = project.build()
    assert (build.success, "does not verify" in build.output) == (False, True)
    assert project.rows("people") == [(1, "active")]


def test_an_export_verifies_with_no_warehouse_and_can_hide_nothing(project, tmp_path_factory):
    elsewhere = Project(tmp_path_factory.mktemp("auditor"))
    file = elsewhere.path / "evidence.jsonl"
    assert (
        project.cli("export", "--asset=people", "--since=2020-01-01", "-o", str(file)).exit_code
        == 0
    )
    shutil.copy(project.path / "checkpoint.json", elsewhere.path)
    output = elsewhere.cli("verify", file.name, "--checkpoint=checkpoint.json").output
    assert ("7 records and 1 signature " in output, "in full 4 decisions" in output) == (
        True,
        True,
    ), output
    lines = file.read_text().splitlines()
    bare = json.dumps({"link": json.loads(lines[4])["link"]})
    for altered, expected in (
        ([line.replace("escalated", "allowed") for line in lines], ("edited", 4)),
        ([*lines[:4], bare, *lines[5:]], ("removed", 4)),
        (lines[:-2], ("truncated", 7)),
        ([*lines[:-2], lines[-2][:50]], ("truncated", 7)),
        ([*lines[:3], lines[4], lines[3], *lines[5:]], ("reordered", 3)),
        ([*lines, "{}", lines[1]], ("inserted", 8)),
        ([line.replace('"risk"', '"risk": "none", "risk"') for line in lines], ("edited", 2)),
        ([lines[0].replace('"olga"', '"eve"'), *lines[1:]], ("signature", 5)),
    ):
        file.write_text("\n".join(altered))
        assert fault(elsewhere, file.name) == expected


@pytest.mark.parametrize(
    "options", [["--since=2030-01-01", "--until=2020-01-01"], ["--asset="], ["-o", "no/such"]]
)
def test_an_export_that_could_hold_nothing_is_refused(told, options):
    assert told.cli("export", *options).exit_code == 2
    assert not [*told.path.glob("*evidence*")]


def test_an_audit_counts_staleness_and_a_lost_table_as_breaches(project):
    sla = "slaProperties: [{property: latency, value: 1, unit: d, element: old.day}]"
    project.model("old", "select date '2020-01-01' as day", "properties: [{name: day}]", sla)
    assert project.build("--select", "old").success
    assert project.cli("audit", "people").exit_code == 0
    project.sql("drop table people")
    result = project.cli("audit")
    assert (result.exit_code, "found a breach in old" in result.output) == (1, True)
    traced = "select asset, outcome from decision_traces where action = 'audit' order by decided_at"
    assert project.sql(traced) == [("people", "allowed"), ("old", "blocked"), ("people", "blocked")]


def test_a_change_that_is_published_during_an_audit_is_no_breach(project):
    project.model("grown", "select 1 as id", "properties: [{name: id}]")
    assert project.build("--select", "grown").success
    dbt = ProjectPlace.find(project.path).dbt()
    with dbt.connect() as (warehouse, ledger):
        begun = deployed_context(warehouse, ledger, Invocation(project_dir=project.path))
    project.model("grown", "select 1 as id, 2 as n", "properties: [{name: id}, {name: n}]")
    assert project.build("--select", "grown").success
    with dbt.connect(read_only=False) as (warehouse, _):
        # DuckDB let the build in only once the first connection had closed.
        runner = Runner(replace(begun, signatures=SignatureStore))
        assert audit_live(runner, warehouse, find_asset(begun, "grown")).outcome == "allowed"
    audits = "select outcome from decision_traces where action = 'audit' and asset = 'grown'"
    assert project.sql(audits) == [("allowed",)]


def test_a_damaged_ledger_is_not_taken_for_a_missing_one(project):
    project.sql("update decision_traces set outcome = 'fine'")
    ((trace_id,),) = project.sql("select min(trace_id) from decision_traces")
    assert "contract-guard verify" in project.cli("explain", trace_id).output
    project.sql(f"drop table {tables.IDENTITY}")
    assert f"has lost {tables.IDENTITY}" in project.cli("traces").output


def test_an_audit_sees_a_lost_scale_and_rows_in_a_table_that_was_built_empty(project):
    project.model("later", "select 2.50 as price, status from raw", PRICED)
    assert project.build("--select", "later", "--empty").success
    project.sql(
        "alter table later alter price type decimal(3, 0); insert into later values (1, '')"
    )
    (decision,) = json.loads(project.cli("audit", "later", "--format=json").stdout)["decisions"]
    assert [f["rule"] for f in decision["findings"] if f["status"] == "fail"] == [
        "enum",
        "shapeChanged",
    ]


@pytest.fixture(params=range(1, tables.FORMAT_VERSION + 1))
def stored(request, template, tmp_path):
    project = template.copy_to(tmp_path)
    shutil.copytree(LEDGERS / "project", tmp_path, dirs_exist_ok=True)
    project.sql((LEDGERS / f"format_{request.param}.sql").read_text())
    for policy in LEDGERS.glob(f"format_{request.param}_policy.yml"):
        project.write("contracts/policy.yml", policy.read_text())
    return project


def test_a_stored_ledger_of_each_format_opens_whole(stored):
    ((records,),) = stored.sql("select count(*) from decision_traces")
    build = stored.build()
    assert "new data only" in build.trace("people")["proposed_change"]
    assert f"OK: {records + len(build.traces)} records and " in stored.cli("verify").output
    stored.replace("contracts/people.odcs.yaml", "required: true", "required: false")
    assert contract_guard.check(project_dir=stored.path).outcome == "escalated"


def test_a_stored_ledger_is_read_as_it_is_until_a_build_upgrades_it(stored):
    versions = "select max(format_version) from contract_guard_ledger"
    before = stored.sql(versions)
    for command in (
        "verify",
        "traces",
        "status",
        "pending",
        "report",
        "check --read-only",
        "audit",
    ):
        assert stored.cli(*command.split()).exit_code == 0, command
    ((trace_id,),) = stored.sql("select min(trace_id) from decision_traces where not passed")
    for command in (f"explain {trace_id}", "export", "verify --save-checkpoint=checkpoint.json"):
        assert stored.cli(*command.split()).exit_code == 0, command
    assert stored.sql(versions) == before
    assert stored.build().success
    assert stored.sql(
        "select git_author, diff from decision_traces join decision_changes using (trace_id)"
    )
    for own in ([], ["evidence.jsonl"]):
        assert fault(stored, *own, "--checkpoint=checkpoint.json") is None
    assert stored.sql(versions) == [(tables.FORMAT_VERSION,)]
    assert stored.sql("select 1 from decision_metrics where asset = 'people'")


def test_a_later_format_is_migrated_to_and_an_older_plugin_refuses_it(stored, monkeypatch):
    later = tables.FORMAT_VERSION + 1
    with monkeypatch.context() as patched:
        patched.setattr(tables, "FORMAT_VERSION", later)
        patched.setitem(tables.COLUMNS, "contract_guard_notes", {"note": "VARCHAR"})
        patched.setattr(tables, "NAMES", tables.NAMES | {"contract_guard_notes"})
        patched.setitem(tables.ADDED_IN, "contract_guard_notes", later)
        assert stored.cli("traces").exit_code == 0
        assert stored.build().success
        assert fault(stored) is None
    assert f"The ledger has format {later}" in stored.build().output
