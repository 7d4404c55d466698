"""--empty, --sample and clone put stand-ins where rows should be."""

import shutil

import pytest

pytestmark = pytest.mark.slow

CONTRACT = """
properties: [{name: id, primaryKey: true}, {name: at_time}]
quality: [{metric: rowCount, mustBeGreaterThan: 1}]
"""
CONTRACTED = ["as_table", "as_incremental", "as_view", "shown"]
SAMPLE = ("--sample", "{'start': '2024-01-01', 'end': '2024-01-02'}")


@pytest.fixture(scope="module")
def filled(shared_project):
    project = shared_project
    project.writes_artifacts = True
    project.sql(
        "create table raw as select n as id, timestamp '2024-01-01' + to_days(n::int) as at_time "
        "from range(3) as t (n)"
    )
    project.write(
        "models/sources.yml",
        "sources: [{name: app, schema: main, config: {event_time: at_time}, "
        "tables: [{name: raw}]}]",
    )
    raw = "select * from {{ source('app', 'raw') }}"
    for kind in ("table", "incremental", "view"):
        project.model(f"as_{kind}", raw, CONTRACT, materialized=kind, unique_key="id")
    project.model("under_view", raw)
    project.model("shown", "select * from {{ ref('under_view') }}", CONTRACT, materialized="view")
    project.write("seeds/codes.csv", "id,at_time\n1,x\n2,y\n")
    project.contract("codes", CONTRACT)
    assert project.build().success
    shutil.copytree(project.path / "target", project.path / "state")
    return project


@pytest.mark.parametrize("flags", [("--empty",), ("--empty", "--full-refresh"), SAMPLE])
def test_a_filled_table_is_not_replaced(filled, flags):
    build = filled.build(*flags)
    for name in ("as_table", "as_incremental", "as_view", "under_view"):
        assert build.failures(name) == {("partialBuild", None)}
    assert all(filled.rows(name) == filled.rows("raw") for name in CONTRACTED)
    assert filled.rows("codes", "id") == [(1,), (2,)]


def test_they_work_in_a_fresh_schema_until_it_holds_a_real_build(filled, tmp_path):
    project = filled.copy_to(tmp_path)
    for flags, rows in (
        (("--empty",), 0),
        (SAMPLE, 1),
        (("--empty", "--full-refresh", "--exclude=codes"), 0),
    ):
        build = project.build("--target", "dev", *flags, schema="dev")
        assert build.success, build.output
        assert [len(project.rows(f"dev.{name}")) for name in CONTRACTED] == [rows] * 4
        assert [f["rule"] for f in build.findings_of("as_table", "not_evaluated")] == ["rowCount"]
    assert project.build("--target", "dev").success
    assert not project.build("--target", "dev", "--empty").success
    assert len(project.rows("dev.as_table")) == 3


def test_clone_fills_a_fresh_schema_and_cannot_replace_production(filled, tmp_path):
    project = filled.copy_to(tmp_path)
    clone = project.dbt("clone", "--state", "state", "--target", "dev", schema="dev")
    assert clone.success, clone.output
    assert clone.outcome("as_table") == "allowed"
    assert project.rows("dev.as_table") == project.rows("raw")

    assert project.build("--target", "dev", "--full-refresh", "--exclude", "codes").success
    shutil.copytree(project.path / "target", project.path / "dev_state")
    traces = project.sql("select count(*) from decision_traces")[0][0]
    back = project.dbt("clone", "--state", "dev_state", "--full-refresh")
    for name in [*CONTRACTED, "codes"]:
        assert back.failures(name) == {("partialBuild", None)}
    assert project.sql(
        "select count(*) from duckdb_tables() "
        "where schema_name = 'main' and table_name in ('as_table', 'codes')"
    ) == [(2,)]
    assert project.sql("select count(*) from decision_traces") == [(traces + len(back.traces),)]
    assert back.report["outcome"] == "blocked"
