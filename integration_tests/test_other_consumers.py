"""The blast radius of, and on, what is no SQL model."""

FULL = "select 1 as id, 'north' as region, 10 as total, {'zip': '1', 'city': 'a'} as address"
DROPPED = FULL.replace(" 'north' as region,", "")
BROKEN, POSSIBLY = "broken", "possibly_affected"


def test_seeds_python_models_tests_snapshots_and_metrics(project):
    python = "def model(dbt, session):\n    return dbt.ref('{}'){}\n"
    project.write("seeds/codes.csv", "id,label\n1,a\n")
    project.model("from_seed", "select label from {{ ref('codes') }}")
    for name in ("under_python", "tested", "snapped", "measured", "stable"):
        project.model(name, FULL + ", current_date as sold_on")
    project.write("models/python_reader.py", python.format("under_python", ""))
    project.write("models/python_parent.py", python.format("stable", ""))
    project.model("from_python", "select region from {{ ref('python_parent') }}")
    project.model("spine", "select current_date as sold_on")
    project.write(
        "snapshots/history.yml",
        "snapshots: [{name: history, relation: ref('snapped'),\n"
        "  config: {unique_key: id, strategy: check, check_cols: [region]}}]",
    )
    project.write(
        "models/schema.yml",
        """
        models:
          - {name: tested, columns: [{name: region, data_tests: [not_null]}]}
          - name: spine
            time_spine: {standard_granularity_column: sold_on}
            columns: [{name: sold_on, granularity: day}]
        semantic_models:
          - name: sales
            model: ref('measured')
            defaults: {agg_time_dimension: sold_on}
            entities: [{name: sale, type: primary, expr: id}]
            dimensions: [{name: sold_on, type: time, type_params: {time_granularity: day}}]
            measures:
              - {name: regions, agg: count_distinct, expr: upper(region)}
              - {name: total, agg: sum}
        metrics:
          - {name: coverage, label: c, type: simple, type_params: {measure: regions}}
          - {name: revenue, label: r, type: simple, type_params: {measure: total}}
        """,
    )
    first = project.build()
    assert first.success, first.output
    assert [m["name"] for m in project.impact("measured.total")["metrics"]] == ["revenue"]

    project.write("seeds/codes.csv", "id\n1\n")
    for name in ("under_python", "tested", "snapped", "measured"):
        project.model(name, DROPPED + ", current_date as sold_on")
    project.write("models/python_parent.py", python.format("stable", ".select('id')"))
    build = project.build("--full-refresh")
    expected = {
        "codes": {"from_seed": BROKEN},
        "python_parent": {"from_python": BROKEN},
        "under_python": {"python_reader": POSSIBLY},
        "tested": {"not_null_tested_region": BROKEN},
        "snapped": {"history": BROKEN},
        "measured": {"sales": BROKEN, "coverage": BROKEN, "revenue": BROKEN},
    }
    assert {name: build.reached(name) for name in expected} == expected
    assert {build.outcome(name) for name in expected} == {"escalated"}
    assert project.rows("codes") == [(1, "a")]
    assert project.rows("python_parent", "region") == [("north",)]


def test_an_exposure_binds_a_first_build_and_a_consumers_macros_write_nothing(project):
    project.model("lacking", DROPPED)
    project.exposure("board", "lacking", ["region"])
    project.model("parent", FULL)
    wipe = (
        "{% if execute and is_incremental() %}{% do run_query('delete from ' ~ this) %}{% endif %}"
    )
    project.model("child", wipe + "select id from {{ ref('parent') }}", materialized="incremental")
    assert project.build().failures("lacking") == {("consumerColumn", "region")}
    assert project.relations() == {"parent", "child"}
    project.model("parent", DROPPED)
    assert project.build("--select", "parent").success
    assert project.rows("child") == [(1,)]
