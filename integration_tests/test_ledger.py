import duckdb
import pytest

from contract_guard.contracts.files import load_contracts
from contract_guard.core.bundled import package_root
from contract_guard.ledger.tables import COLUMNS
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from harness import STATUS_CONTRACT

pytestmark = pytest.mark.slow

GOOD = "select 1 as id, 'active' as status"
BAD = "select 1 as id, 'probably_churned' as status"
COUNT = "select count(*) from main.decision_traces"


def test_commands_that_build_nothing_leave_no_trace(project):
    project.model("people", GOOD, STATUS_CONTRACT)
    report = project.build().report
    project.model("people", BAD)
    state = project.rows("contract_guard_state")
    for command in (["compile"], ["docs", "generate"], ["ls"], ["test"], ["show", "-s", "people"]):
        build = project.dbt(*command)
        assert build.success, build.output
        assert build.report == report
    assert project.sql(COUNT) == [(1,)]
    assert project.rows("contract_guard_state") == state


def test_no_project_setting_moves_or_replaces_the_ledger(project):
    project.model("people", GOOD, STATUS_CONTRACT)
    assert project.build().success
    project.replace("dbt_project.yml", "  shop:", "  +materialized: table\n  shop:")
    assert project.build("--full-refresh").success
    assert project.sql(COUNT) == [(2,)]
    project.replace("dbt_project.yml", "  shop:", "  +schema: marts\n  shop:")
    project.model("people", "{{ config(schema=none) }} " + GOOD)
    project.model("refusals", "select * from {{ ref('decision_traces') }}", materialized="view")
    assert project.build().success
    assert project.sql(COUNT) == project.sql("select count(*) from main_marts.refusals") == [(4,)]


def test_nothing_is_published_without_its_trace(project):
    project.model("people", GOOD, STATUS_CONTRACT)
    project.model("other", "select 1 as n")
    assert project.build().success
    (statement,) = project.sql(
        "select sql from duckdb_tables() where table_name = 'decision_traces'"
    )[0]
    project.sql("drop table decision_traces; " + statement.replace(");", ", check (false));"))
    project.replace("models/people.sql", "active", "paused")
    project.replace("models/other.sql", "1", "2")
    build = project.build()
    assert not build.success
    assert "could not write its trace" in build.output
    assert (project.rows("people"), project.rows("other")) == ([(1, "active")], [(1,)])
    assert build.report["passed"] is False


def test_a_model_in_another_database_is_guarded_and_traced(project):
    project.model("people", GOOD, STATUS_CONTRACT, database="other")
    project.model("plain", GOOD, database="other")
    assert [t["outcome"] for t in project.build("--target", "attached").traces] == ["allowed"] * 2
    project.model("people", BAD, database="other")
    assert project.build("--target", "attached").outcome("people") == "blocked"
    with duckdb.connect(project.path / "other.duckdb") as other:
        assert other.sql("from people").fetchall() == [(1, "active")]


def test_the_guard_holds_however_dbt_is_called(project):
    project.model("people", BAD, STATUS_CONTRACT)
    project.writes_artifacts = True
    project.dbt("parse")
    manifest = project.result
    for arguments, options in [
        (["build", "--fail-fast"], {}),
        (["retry"], {}),
        (["run"], {"manifest": manifest}),
        (["run", "--no-populate-cache"], {}),
    ]:
        assert project.dbt(*arguments, **options).outcome("people") == "blocked"
    assert project.relations() == set()


@pytest.mark.parametrize(
    ("statement", "hint"),
    [
        ("create table decision_traces (mine int)", "is not the guard's table"),
        (
            "create table contract_guard_ledger as select 'id' as ledger_id, "
            "99 as format_version, now()::timestamp as created_at, 'prod' as target_name",
            "Upgrade",
        ),
    ],
)
def test_a_table_that_is_not_ours_to_write_is_left_alone(project, statement, hint):
    project.sql(statement)
    project.model("people", GOOD)
    build = project.build()
    assert hint in build.output
    assert len(project.sql("show tables")) == 1


def test_the_traces_keep_their_own_published_contract(project):
    path = package_root() / "contracts/decision_traces.odcs.yaml"
    (contract,), _ = load_contracts([path], package_root(), DUCKDB)
    assert [field.name for field in contract.fields] == list(COLUMNS["decision_traces"])
    project.model("people", BAD, STATUS_CONTRACT)
    project.model("other", "select 1 as n")
    project.build()
    project.model("copy", "select * from {{ ref('decision_traces') }}")
    project.write(
        "contracts/copy.odcs.yaml",
        path.read_text().replace("- name: decision_traces", "- name: copy"),
    )
    assert project.build("--select", "copy").trace("copy")["outcome"] == "allowed"
    assert len(project.rows("copy")) == 2


def test_reading_before_the_first_build_says_what_to_do(project):
    result = project.cli("traces")
    assert result.exit_code == 2
    assert "Run `dbt build`" in result.output
    assert not (project.path / "warehouse.duckdb").exists()
    assert "--target" in project.cli("traces", "--target", "nope").output
