"""Old decisions move to Parquet, and nothing that was true of the ledger stops being so."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import duckdb
import pytest
import time_machine

from contract_guard.checks.profiles.learning.schedule import wanted
from contract_guard.ledger import chain, tables
from contract_guard.ledger.archive import writing
from contract_guard.ledger.archive.parts import Part, file_digest
from contract_guard.operations.archive import move, needed
from harness import STATUS_CONTRACT, Project, approver

pytestmark = pytest.mark.slow

FOLDER = "old [1]'s"
TO = ("--to", FOLDER)
AUDITS = "select trace_id from decision_traces where action = 'audit' order by decided_at"


def ago(**amount):
    return time_machine.travel(datetime.now(UTC) - timedelta(**amount))


def archive(project, before="1d", *options):
    result = project.cli("archive", "--before", before, *TO, "--format=json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def fault(project, *options):
    result = project.cli("verify", "--format=json", *options)
    found = json.loads(result.stdout).get("fault")
    assert result.exit_code == (1 if found else 0), result.output
    return found and found["kind"]


def faults(project, *options):
    """Of the ledger, of the archive, and of both."""
    return [fault(project, *own, *options) for own in ([], [FOLDER], ["--archive", FOLDER])]


def everything(project):
    """Each row of the ledger and of the archive, under the names that analysts know."""
    found = {}
    for table in tables.PUBLIC:
        names, rows = project.warehouse.query(f"select * from {table}")
        for file in (project.path / FOLDER).glob(f"part-*/{table}.parquet"):
            copy = shutil.copy(file, project.path / "copy.parquet")
            listed = ", ".join(f'"{name}"' for name in names)
            rows += duckdb.sql(f"select {listed} from '{copy}'").fetchall()
        found[table] = sorted(map(repr, (row for row in rows if "archive" not in row)))
    return found


def forget(project, trace_id):
    for table in tables.ARCHIVED:
        project.sql(f"delete from {table} where trace_id = '{trace_id}'")


@pytest.fixture(scope="module")
def aged(shared_project, keys):
    project = shared_project
    project.policy(approvers=[approver(keys["olga"])])
    project.raw("raw", "select 1 as id, 'active' as status")
    project.model("people", "select * from raw", STATUS_CONTRACT)
    project.model("report", "select * from {{ ref('people') }}")
    with ago(days=200):
        assert project.build().success
        assert project.build().success
        project.raw("raw", "select 1 as id, 'it''s \"ö\"\n' as status")
        for _ in range(3):
            assert not project.build().success
        project.raw("raw", "select 1 as id, 'active' as status")
    for days in (150, 150, 100, 100, 0):
        with ago(days=days):
            assert project.cli("audit").exit_code == 0
    assert project.cli("verify", "--save-checkpoint", "checkpoint.json").exit_code == 0
    return project


@pytest.fixture
def project(aged, tmp_path):
    return aged.copy_to(tmp_path / "shop")


@pytest.fixture(scope="module")
def twice_archived(aged, tmp_path_factory):
    project = aged.copy_to(tmp_path_factory.mktemp("archived"))
    assert [archive(project, age)["decisions"] for age in ("120d", "1d", "1d")] == [4, 2, 0]
    return project


@pytest.fixture
def archived(twice_archived, tmp_path):
    return twice_archived.copy_to(tmp_path / "shop")


def test_no_row_is_lost_and_both_verify_with_an_earlier_checkpoint(aged, archived):
    assert everything(archived) == everything(aged)
    assert len(archived.sql(AUDITS)) == 1
    assert faults(archived, "--checkpoint=checkpoint.json") == [None] * 3
    assert "Archived: 6 decisions, not checked" in archived.cli("verify").output
    assert "no longer in the ledger" in archived.cli("explain", aged.sql(AUDITS)[0][0]).output
    assert archived.build().success
    assert all(archived.cli(name).exit_code == 0 for name in ("status", "pending", "report"))
    assert faults(archived) == [None] * 3


def test_the_archive_verifies_with_no_project(archived, tmp_path):
    shutil.copytree(archived.path / FOLDER, tmp_path / "auditor/a=b")
    assert fault(Project(tmp_path / "auditor"), "a=b") is None


def test_a_dry_run_counts_and_changes_nothing(project):
    before = project.rows(tables.CHAIN), project.rows(tables.TRACES)
    assert archive(project, "1d", "--dry-run")["decisions"] == 6
    assert (project.rows(tables.CHAIN), project.rows(tables.TRACES)) == before
    assert not (project.path / FOLDER).exists()


def test_a_long_move_is_made_in_parts_and_pages(aged, project, monkeypatch):
    monkeypatch.setattr(move, "PART", 3)
    monkeypatch.setattr(chain, "PAGE", 2)
    assert archive(project)["parts"] == ["part-000001", "part-000002"]
    assert everything(project) == everything(aged)
    assert faults(project, "--checkpoint=checkpoint.json") == [None] * 3


def test_a_later_archive_takes_what_an_earlier_one_had_to_leave(archived):
    archived.raw("raw", "select 1 as id, 'gone' as status")
    assert not archived.build().success
    assert archive(archived)["decisions"] == 1
    assert faults(archived) == [None] * 3


@pytest.mark.parametrize(
    ("module", "step"),
    [(writing, "file_digest"), (writing, "finish"), (move, "_replacing"), (chain, "link")],
)
def test_an_interruption_loses_nothing_and_the_next_run_goes_on(aged, project, module, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(module, step, interrupt)
        assert project.cli("archive", "--before=1d", *TO).exit_code == 130
    assert (fault(project), fault(project, "--archive", FOLDER)) == (None, None)
    assert archive(project)["decisions"] == (0 if step == "link" else 6)
    assert everything(project) == everything(aged)
    assert faults(project) == [None] * 3


def test_a_deletion_still_shows_among_the_archived_and_after_them(archived, tmp_path):
    later = archived.copy_to(tmp_path / "later")
    ((kept,),) = archived.sql("select trace_id from decision_traces where outcome = 'blocked'")
    forget(archived, kept)
    assert faults(archived) == ["removed", None, "removed"]
    assert kept in archived.cli("verify", "--archive", FOLDER).output
    later.sql(f"delete from {tables.ARCHIVES}")
    assert fault(later) == "removed"


def test_an_altered_decision_is_not_archived(project):
    ((trace_id,), *_) = project.sql(AUDITS)
    project.sql(f"delete from decision_findings where trace_id = '{trace_id}'")
    result = project.cli("archive", "--before=1d", *TO)
    assert (result.exit_code, trace_id in result.output) == (1, True)
    assert len(project.sql(AUDITS)) == 5


@pytest.mark.parametrize(
    ("table", "query", "kind"),
    [
        ("decision_traces", "select * replace ('eve' as actor) from own", "edited"),
        ("decision_traces", "select *, 1 as more from own", "edited"),
        ("decision_findings", "from own offset 1", "edited"),
        ("decision_findings", "from own union all by name select 'x' as trace_id", "inserted"),
        ("contract_guard_chain", "from own limit 0", "edited"),
    ],
)
def test_an_altered_file_shows_even_with_a_new_digest(archived, table, query, kind):
    folder = archived.path / FOLDER / "part-000002"
    file, copy = folder / f"{table}.parquet", archived.path / "copy.parquet"
    before = file_digest(file)
    duckdb.sql(
        f"copy (with own as (from '{file.rename(copy)}') {query}) to '{copy}.new' (format parquet)"
    )
    shutil.move(f"{copy}.new", file)
    assert faults(archived) == [None, "edited", "edited"]
    archived.replace(folder / "manifest.json", before, file_digest(file))
    assert Part.read(folder).manifest.files[file.name] != before
    assert faults(archived) == [None, kind, "edited"]


def test_a_lost_part_shows_and_stops_the_next_archive(archived):
    shutil.rmtree(archived.path / FOLDER / "part-000002")
    assert faults(archived, "--checkpoint=checkpoint.json")[2] == "removed"
    assert archived.cli("archive", "--before=1s", *TO).exit_code == 1
    assert "same folder" in archived.cli("archive", "--before=1s", "--to=other").output


def test_another_ledgers_archive_is_left_as_it_is(archived, template, tmp_path):
    shutil.rmtree(archived.path / FOLDER / "part-000002")
    other = template.copy_to(tmp_path / "other")
    other.model("one", "select 1 as n")
    assert other.build().success
    assert other.cli("archive", "--before=1s", f"--to={archived.path / FOLDER}").exit_code == 1
    assert fault(archived, FOLDER) is None


def test_an_export_reads_the_archive_or_says_that_it_must(aged, archived):
    assert "--archive" in archived.cli("export").output
    assert archived.cli("export", f"--since={datetime.now(UTC).date()}").exit_code == 0
    assert fault(archived, "evidence.jsonl") is None
    assert archived.cli("export", "--archive", FOLDER).exit_code == 0
    assert fault(archived, "evidence.jsonl", "--checkpoint=checkpoint.json") is None
    assert aged.sql(AUDITS)[0][0] in (archived.path / "evidence.jsonl").read_text()


@pytest.mark.parametrize("before", ["soon", "9999-12-31T23:59-12:00", "10000-01-01", "99999y", ""])
def test_a_cutoff_that_is_no_past_time_is_refused(aged, before):
    result = aged.cli("archive", f"--before={before}", *TO)
    assert (result.exit_code, "--before is" in result.output) == (2, True)


def test_proposals_approvals_and_rollbacks_go_on_as_before(project, keys):
    project.replace(
        "contracts/people.odcs.yaml", "{value: churned}", "{value: churned}, {value: a}"
    )
    superseded = project.check()
    project.replace("contracts/people.odcs.yaml", "{value: a}", "{value: b}")
    assert project.check()["outcome"] == superseded["outcome"] == "escalated"
    waiting = project.cli("pending", "--format=json").stdout
    assert archive(project, "0.001s")["decisions"] > 0
    assert project.cli("pending", "--format=json").stdout == waiting
    (request,) = json.loads(waiting)
    project.approve(request, keys["olga"])
    archive(project, "0.001s")
    assert project.build().trace("people")["approved_by"] == "olga"
    archive(project, "0.001s")
    assert project.cli("rollback", request["trace_id"]).exit_code == 0
    archive(project, "0.001s")
    assert project.build().outcome("people") == "escalated"
    assert faults(project) == [None] * 3


def test_keys_limits_held_rows_and_notices_keep_their_traces(desk):
    def write(table, sql, *options):
        return json.loads(desk.cli("write", table, "--sql", sql, "--format=json", *options).stdout)

    keyed = (
        "customers",
        "insert into customers (id, status) values (90, 'active')",
        "--idempotency-key=k",
    )
    with ago(days=3):
        write(*keyed)
        write("calls", "insert into calls values (2, 'good', 999)")
        write("customers", "insert into customers (id, status) values (91, 'active')")
        unsent = write("customers", "insert into customers (id, status) values (92, 'active')")
        desk.sql(
            f"insert into {tables.OUTBOX} (notice_id, trace_id) select 'n', '{unsent['trace_id']}'"
        )
    write("customers", "update customers set status = 'paused' where id <= 8")
    moved = archive(desk, "0.001s")
    reasons = ("idempotency keys", "quarantined rows", "undelivered notices", "write limits")
    assert [moved["decisions"], *map(moved["kept"].get, reasons)] == [1] * 5
    assert write(*keyed)["is_replay"]
    over = write("customers", "update customers set status = 'churned' where id <= 8")
    assert over["outcome"] == "escalated"


def test_drift_keeps_its_period_and_its_last_builds(project, monkeypatch):
    monkeypatch.setattr(needed, "DRIFT_BUILDS", 2)
    monkeypatch.setattr("contract_guard.ledger.history._RECENT", 1)
    profiles = "select count(*) from decision_metrics where is_published and column_name is null"
    for days, left in (((90, 80), 3), ((50, 40, 30), 4)):
        for each in days:
            with ago(days=each):
                assert project.build().success
        archive(project)
        # With the first build, which deployed it.
        assert project.sql(profiles) == [(left,)]


@pytest.mark.parametrize("hours", [1, 24, 24 * 30])
def test_what_is_kept_is_all_that_drift_learns_from(hours):
    now = datetime.now(UTC)
    moments = [now - timedelta(hours=hours * n) for n in range(2000, 0, -1)]
    oldest = min(now - needed.DRIFT_PERIOD, moments[-needed.DRIFT_BUILDS])
    assert moments[wanted(moments, now)[0]] >= oldest
