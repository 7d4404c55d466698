"""Ways for rows to reach readers other than through the model's own query."""

import pytest

from harness import STATUS_CONTRACT

GOOD = "select 1 as id, 'active' as status"
BAD = "select 2 as id, 'probably_churned' as status"
VIEWS = {
    "by_function": "from {{ ref('function') }}()",
    "by_name": "from query_table('{{ ref('by_name_parent') }}')",
    "by_rowid": "select id + 0 * rowid as id, status from {{ ref('by_rowid_parent') }}",
}
EMPTYING = "{% if is_incremental() %} delete from {{ this }}; commit; begin {% endif %}"
REFERS = "properties: [{name: id, relationships: [{to: z_target.id}]}]"


@pytest.fixture(scope="module")
def build(shared_project):
    project = shared_project
    project.sandbox()
    for name, sql in VIEWS.items():
        project.model(f"{name}_parent", GOOD)
        project.model(name, sql, STATUS_CONTRACT, materialized="view")
    project.model("function", "from {{ ref('by_function_parent') }}", materialized="table_function")
    project.model("header", GOOD, STATUS_CONTRACT, materialized="incremental")
    project.model(
        "committing", GOOD, STATUS_CONTRACT, materialized="incremental", pre_hook=EMPTYING
    )
    project.model("tested", GOOD)
    project.write(
        "models/tests.yml", "models: [{name: tested, columns: [{name: id, data_tests: [unique]}]}]"
    )
    project.model("mended", "from {{ ref('tested') }}", STATUS_CONTRACT, materialized="view")
    project.model("a_referrer", "select 1 as id", REFERS)
    project.model("z_target", GOOD, STATUS_CONTRACT)
    project.write("seeds/prices.csv", "amount\n1.50\nnull\n")
    project.write(
        "seeds/seeds.yml",
        "seeds: [{name: prices, config: {column_types: {amount: 'decimal(9,2)'}}}]",
    )
    project.contract("prices", "properties: [{name: amount}]")
    first = project.build()
    assert first.success, first.output

    for name in VIEWS:
        project.model(f"{name}_parent", BAD)
    header = "update header set status = 'probably_churned';"
    project.model("header", GOOD.replace("1", "2"), materialized="incremental", sql_header=header)
    project.model("committing", BAD, materialized="incremental", pre_hook=EMPTYING)
    project.model("tested", f"{BAD} union all {BAD}")
    project.model("mended", "from {{ ref('tested') }} where status = 'active'", materialized="view")
    project.model("a_referrer", "select 2 as id")
    project.model("z_target", BAD)
    required = "properties: [{name: s, required: true}]"
    project.model(
        "as_csv",
        "select 1 as n, '' as s",
        required.replace("[", "[{name: n}, "),
        materialized="external",
        location="o.csv",
    )
    return project.build("--threads", "1")


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_guarded_however_it_reads_its_parent(shared_project, build, name):
    assert build.failures(f"{name}_parent") == {("enum", "status")}
    assert shared_project.rows(name) == [(1, "active")]


def test_a_header_cannot_corrupt_stored_rows(shared_project, build):
    assert build.outcome("header") == "blocked"
    assert shared_project.rows("header") == [(1, "active")]


@pytest.mark.parametrize("name", ["committing", "mended", "a_referrer", "as_csv"])
def test_what_could_not_be_stopped_is_recorded_as_not_enforced(build, name):
    last = build.traces_of(name)[-1]
    assert (last["outcome"], last["enforced"]) == ("blocked", False), last["reason"]


def test_a_partial_build_elsewhere_does_not_vouch_for_the_real_table(project):
    project.sandbox()
    project.model("parent", GOOD)
    moving = "{{ config(schema=var('place', 'real')) }} from {{ ref('parent') }}"
    project.model("moving", moving, STATUS_CONTRACT)
    assert project.build().success
    assert project.build("--select", "moving", "--empty", "--vars", "{place: pr}").success
    assert project.build("--select", "moving", "--empty").outcome("moving") == "blocked"
    assert project.rows("main_real.moving") == [(1, "active")]
