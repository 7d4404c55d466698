"""What counts as a change to a model's code, against the last published build."""

import pytest

FILES = {
    "macros/rate.sql": "{% macro rate() %}{{ base() }} * 2{% endmacro %}",
    "macros/base.sql": "{% macro base() %} 1 {% endmacro %}",
    "macros/tidy.sql": "{% macro tidy(x) %}trim({{ x }}){% endmacro %}",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select 1 as n",
    "models/sources.yml": "sources: [{name: app, schema: main, "
    "tables: [{name: t, identifier: one}]}]",
    "seeds/by_seed.csv": "n\n1\n",
    "models/by_sql.sql": "select 'a' as n",
    "models/by_macro.sql": "select {{ rate() }} as n",
    "models/by_ephemeral.sql": "select * from {{ ref('inlined') }}",
    "models/by_var.sql": "select {{ var('factor', 1) }} as n",
    "models/by_env.sql": "select '{{ env_var('SHOP_TOKEN') }}' as n",
    "models/by_source.sql": "select * from {{ source('app', 't') }}",
    "models/by_config.sql": "{{ config(materialized='incremental') }} select 1 as n",
    "models/reformatted.sql": "select {{ tidy(\"' a '\") }} as n, 1+1 as m",
    "models/tagged.sql": "select 1 as n",
    "models/timed.sql": "select '{{ run_started_at }} {{ invocation_id }} {{ target.name }}' "
    "as n, now() as t",
    "models/dated.sql": "select date '{{ var('day') }}' as n",
    "models/branching.sql": "{{ config(materialized='incremental') }} select 1 as n "
    "{{ 'where false' if is_incremental() }}",
}
EDITS = {
    "macros/base.sql": "{% macro base() %} 3 {% endmacro %}",
    "macros/tidy.sql": "{# Trims. #}\n{%- macro tidy( x ) -%}\n"
    "  TRIM( {{x}} ) {# here #}\n{%- endmacro %}",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select 2 as n",
    "models/sources.yml": FILES["models/sources.yml"].replace("one", "two"),
    "seeds/by_seed.csv": "n\n2\n",
    "models/by_sql.sql": "select 'A' as n",
    "models/by_config.sql": "{{ config(materialized='incremental', unique_key='n') }} "
    "select 1 as n",
    "models/reformatted.sql": "-- It's new\nSELECT\n  {{tidy( \"' a '\" )}} AS n, "
    "/* two */\n  1 + 1 as m\n",
    "models/tagged.sql": "{{ config(tags=['x'], meta={'a': 1}) }}\nselect 1 as n",
}
CHANGED = {
    "by_sql": "SQL",
    "by_macro": "macro shop.base",
    "by_ephemeral": "ephemeral inlined",
    "by_var": "var factor",
    "by_env": "env SHOP_TOKEN",
    "by_source": "source t",
    "by_config": "config",
    "by_seed": "content",
}


@pytest.fixture(scope="module")
def second(shared_project):
    project = shared_project
    project.sql("create table one as select 1 as n; create table two as select 2 as n")
    with pytest.MonkeyPatch.context() as patch:
        for files, token, arguments in (
            (FILES, "hunter-one", ["--vars", "{day: 2024-01-01}"]),
            (
                EDITS,
                "hunter-two",
                ["--vars", "{day: 2024-01-02, factor: 2}", "--target", "autocommit"],
            ),
        ):
            patch.setenv("SHOP_TOKEN", token)
            for name, text in files.items():
                project.write(name, text)
            build = project.build(*arguments)
            assert build.success, build.output
    return build


@pytest.mark.parametrize("name", CHANGED)
def test_it_is_a_change(second, name):
    assert second.trace(name)["proposed_change"].endswith(f": code changed ({CHANGED[name]}).")


@pytest.mark.parametrize("name", ["reformatted", "tagged", "timed", "dated", "branching"])
def test_it_is_no_change(second, name):
    assert second.trace(name)["proposed_change"].endswith(": new data only.")


def test_the_ledger_holds_no_secret(shared_project, second):
    assert "hunter" not in str(shared_project.rows("contract_guard_state") + second.traces)


def test_an_unchanged_model_costs_no_lineage_work(project, monkeypatch):
    project.model("parent", "select 1 as n")
    project.model("child", "select n from {{ ref('parent') }}")
    assert project.build().success
    monkeypatch.setattr("contract_guard.lineage.column_lineage.analyse", None)
    build = project.build()
    assert build.success, build.output
    assert not any("temporary view" in statement for statement in build.statements)
