"""A view has no rows of its own, so its parents are checked for it."""

import pytest

from harness import STATUS_CONTRACT

GOOD = "select 1 as id, 'active' as status"
BAD = f"{GOOD} union all select 2, 'probably_churned'"
PARENTS = {
    "table": {},
    "incremental": {"materialized": "incremental", "unique_key": "id"},
    "merge": {
        "materialized": "incremental",
        "unique_key": "id",
        "incremental_predicates": ["true"],
    },
    "view": {"materialized": "view"},
    "external": {"materialized": "external", "location": "out.parquet"},
}


def view(project, name, sql, contract=None):
    project.model(name, sql, contract, materialized="view")


@pytest.fixture(scope="module")
def bad_parents(shared_project):
    project = shared_project
    for kind, config in PARENTS.items():
        project.model(f"p_{kind}", GOOD, **config)
    project.model("p_hook", GOOD)
    project.write("seeds/p_seed.csv", "id,status\n1,active\n")
    for kind in [*PARENTS, "seed", "hook"]:
        name = f"p_{kind}"
        view(project, f"mid_{kind}", f"with {name} as (from {{{{ ref('{name}') }}}}) from {name}")
        view(project, f"v_{kind}", f"from {{{{ ref('mid_{kind}') }}}}", STATUS_CONTRACT)
    assert project.build().success
    for kind, config in PARENTS.items():
        project.model(f"p_{kind}", BAD, **config)
    project.model("p_hook", GOOD, post_hook="update {{ this }} set status = 'probably_churned'")
    project.write("seeds/p_seed.csv", "id,status\n2,probably_churned\n")
    # What counts is the view that is live, not an edit that is left unbuilt.
    view(project, "v_table", GOOD)
    return project.build("--select", "p_*")


@pytest.mark.parametrize("kind", [*PARENTS, "seed", "hook"])
def test_rows_that_a_contracted_view_would_show_are_refused(shared_project, bad_parents, kind):
    assert bad_parents.outcome(f"p_{kind}") == "blocked", bad_parents.trace(f"p_{kind}")["reason"]
    (finding,) = bad_parents.findings_of(f"p_{kind}")
    assert (finding["asset"], finding["rule"]) == (f"v_{kind}", "enum")
    assert shared_project.rows(f"v_{kind}") == [(1, "active")]


def test_a_views_unknown_rules_and_warnings_are_no_pass_for_its_parent(project):
    unsure = """
    quality: [{type: text, description: Looks right}]
    properties:
      - {name: id}
      - {name: status, enum: [paused], customProperties: [{property: onViolation, value: warn}]}
    """
    project.model("parent", GOOD)
    view(project, "shown", "select * from {{ ref('parent') }}", unsure)
    assert project.build().success
    build = project.build("--select", "parent")
    assert (build.outcome("parent"), build.findings_of("parent", "pass")) == ("allowed", [])
    assert [found["asset"] for found in build.findings_of("parent", "not_evaluated")] == ["shown"]
    assert build.failures("parent") == {("enum", "status")}


def test_honest_changes_under_a_view_are_published(project):
    def parent(name, sql, child):
        project.model(name, sql)
        view(
            project,
            f"v_{name}",
            child.replace("PARENT", f"{{{{ ref('{name}') }}}}"),
            STATUS_CONTRACT,
        )

    project.sandbox()
    parent("filtered", GOOD, "from PARENT where id = 1")
    parent("renamed", GOOD, "select id, status from PARENT")
    parent("mended", GOOD, "from PARENT")
    parent(
        "orders",
        "select 1 as id",
        "select id, status from PARENT left join {{ ref('states') }} using (id)",
    )
    project.write("seeds/states.csv", "id,status\n1,active\n")
    assert project.build().success

    parent("filtered", BAD, "from PARENT where id = 1")
    parent("renamed", "select 1 as id, 'paused' as state", "select id, state as status from PARENT")
    parent("mended", BAD, "from PARENT where status = 'active'")
    project.model("orders", "select unnest([2, 3]) as id")
    project.write("seeds/states.csv", "id,status\n2,paused\n3,churned\n")
    build = project.build()
    assert build.success, build.output
    assert project.rows("v_filtered") == project.rows("v_mended") == [(1, "active")]
    assert project.rows("v_renamed") == [(1, "paused")]
    assert project.rows("v_orders") == [(2, "paused"), (3, "churned")]


def test_a_parent_that_would_break_a_view_is_escalated(project):
    project.model("parent", GOOD)
    view(project, "shown", "select id, status from {{ ref('parent') }}", STATUS_CONTRACT)
    assert project.build().success
    project.model("parent", "select 1 as id")
    assert project.build("--select", "parent").failures("parent") == {("consumer", None)}
    assert project.rows("shown") == [(1, "active")]


def test_a_views_own_fault_is_not_blamed_on_its_parent(project):
    project.model("parent", BAD)
    view(project, "shown", "from {{ ref('parent') }}")
    assert project.build().success
    project.contract("shown", STATUS_CONTRACT)
    build = project.build()
    assert (build.outcome("parent"), build.outcome("shown")) == ("allowed", "blocked")
    assert [f["severity"] for f in build.findings_of("parent")] == ["warning"]
