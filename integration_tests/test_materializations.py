"""Every materialization: a good day, a bad day and a fixed day, with and without transactions."""

from types import SimpleNamespace

import duckdb
import pytest

from harness import STATUS_CONTRACT

pytestmark = pytest.mark.slow

QUERY = "select id, status from raw"
NEW_ROWS = (
    QUERY + " {% if is_incremental() %} where id not in (select id from {{ this }}) {% endif %}"
)
INCREMENTAL = {"materialized": "incremental", "unique_key": "id"}
SQL_MODELS = {
    "as_table": (QUERY, {"indexes": [{"columns": ["id"]}]}),
    "as_append": (NEW_ROWS, {"materialized": "incremental", "incremental_strategy": "append"}),
    "as_default": (QUERY, INCREMENTAL),
    "as_delete_insert": (QUERY, INCREMENTAL | {"incremental_strategy": "delete+insert"}),
    "as_merge": (QUERY, INCREMENTAL | {"incremental_strategy": "merge"}),
    "as_partial_merge": (
        QUERY,
        INCREMENTAL | {"incremental_strategy": "merge", "merge_update_columns": ["status"]},
    ),
    "as_own_strategy": (QUERY, INCREMENTAL | {"incremental_strategy": "overwrite"}),
    "as_always_full": (QUERY, INCREMENTAL | {"full_refresh": True}),
    "as_parquet": (QUERY, {"materialized": "external", "location": "out.parquet"}),
    "as_csv": (QUERY, {"materialized": "external", "location": "out.csv"}),
    "with_dbt_contract": (QUERY, {}),
    "with_header": (
        "select id, same(status) as status from raw",
        INCREMENTAL
        | {"incremental_strategy": "merge", "sql_header": "create temp macro same(x) as x;"},
    ),
    "with_pre_hook": (
        "select * from scratch",
        {"pre_hook": f"create temp table scratch as {QUERY}"},
    ),
}
PYTHON_MODELS = {
    "py_table": ("materialized='table'", ""),
    "py_pandas": ("materialized='table'", ".df()"),
    "py_incremental": ("materialized='incremental', unique_key='id'", ""),
    "py_pandas_incremental": ("materialized='incremental', unique_key='id'", ".df()"),
}
NAMES = [*SQL_MODELS, *PYTHON_MODELS, "as_view", "as_seed", "as_snapshot"]
GOOD = [(1, "active"), (2, "paused")]
BAD = [*GOOD, (3, "probably_churned")]
FIXED = [*GOOD, (3, "churned")]


def load(project, rows):
    values = ", ".join(map(str, rows))
    project.sql(f"create or replace table raw as from (values {values}) as t (id, status)")
    project.write("seeds/as_seed.csv", "id,status\n" + "".join(f"{i},{s}\n" for i, s in rows))
    project.model("as_view", f"from (values {values}) as t (id, status)", materialized="view")


def write_models(project):
    project.sandbox()
    for name, (sql, config) in SQL_MODELS.items():
        project.model(name, sql, **config)
    for name, (config, conversion) in PYTHON_MODELS.items():
        project.write(
            f"models/{name}.py",
            f"""
            def model(dbt, session):
                dbt.config({config})
                return session.sql("{QUERY}"){conversion}
            """,
        )
    project.write(
        "models/unguarded_python.py",
        f"def model(dbt, session):\n    return session.sql('{QUERY}').df()\n",
    )
    project.write(
        "snapshots/as_snapshot.sql",
        f"""
        {{% snapshot as_snapshot %}}
        {{{{ config(unique_key='id', strategy='check', check_cols='all',
            hard_deletes='invalidate') }}}}
        {QUERY}
        {{% endsnapshot %}}
        """,
    )
    project.write(
        "macros/overwrite.sql",
        """
        {% macro get_incremental_overwrite_sql(args) %}
          delete from {{ args.target_relation }};
          insert into {{ args.target_relation }} select * from {{ args.temp_relation }}
        {% endmacro %}
        """,
    )
    project.write(
        "models/schema.yml",
        """
        models:
          - name: with_dbt_contract
            config: {contract: {enforced: true}, persist_docs: {relation: true}}
            description: Kept docs
            columns:
              - {name: id, data_type: integer, constraints: [{type: primary_key}]}
              - {name: status, data_type: varchar}
        """,
    )
    for name in NAMES:
        project.contract(name, STATUS_CONTRACT)


@pytest.fixture(scope="module", params=["prod", "autocommit"])
def days(template, tmp_path_factory, request):
    project = template.copy_to(tmp_path_factory.mktemp("shop"))
    write_models(project)

    def day(rows, *arguments):
        load(project, rows)
        build = project.build("--target", request.param, *arguments)
        # While it is open, the file need not be opened again for each table.
        with duckdb.connect(project.path / "warehouse.duckdb"):
            relations = project.relations()
            live = {name: project.rows(name, "id, status") for name in NAMES if name in relations}
        return SimpleNamespace(build=build, live=live, relations=relations)

    return SimpleNamespace(
        project=project,
        bad_start=day(BAD),
        good=day(GOOD),
        bad=day(BAD),
        bad_refresh=day(BAD, "--full-refresh"),
        fixed=day(FIXED),
    )


@pytest.mark.parametrize("name", NAMES)
def test_good_rows_are_published(days, name):
    for day, rows in ((days.good, GOOD), (days.fixed, FIXED)):
        assert day.build.published(name), day.build.trace(name)["reason"]
        assert day.build.findings_of(name, "not_evaluated") == []
        assert day.live[name] == rows


@pytest.mark.parametrize("name", NAMES)
def test_bad_rows_are_never_published(days, name):
    for day, rows in ((days.bad_start, None), (days.bad, GOOD), (days.bad_refresh, GOOD)):
        assert day.build.outcome(name) == "blocked", day.build.trace(name)["reason"]
        assert day.build.failures(name) == {("enum", "status")}
        assert day.live.get(name) == rows


def test_nothing_is_left_behind(days):
    assert days.bad_start.relations == {"raw", "unguarded_python"}
    for day in (days.good, days.bad, days.bad_refresh, days.fixed):
        assert day.relations == {*NAMES, "raw", "unguarded_python"}


def test_indexes_constraints_and_docs_are_as_dbt_makes_them(days):
    sql = days.project.sql
    assert sql("select table_name from duckdb_indexes()") == [("as_table",)]
    assert sql(
        "select table_name from duckdb_constraints() where constraint_type = 'PRIMARY KEY'"
    ) == [("with_dbt_contract",)]
    assert sql("select comment from duckdb_tables() where comment is not null") == [("Kept docs",)]


def test_a_full_refresh_keeps_the_ledger(days):
    assert days.project.sql("select count(distinct invocation_id) from decision_traces") == [(5,)]


def test_the_run_file_shows_the_models_own_sql(days):
    assert QUERY in (days.project.path / "target/run/shop/models/as_table.sql").read_text()
