"""A build or a write drops a key that another table refers to."""

import pytest

from contract_guard import Writer

KEYED = "properties: [{name: id, primaryKey: true}]"
# Its batch moves the row with id 1 to another key.
MOVED = "select 1 as id, {% if is_incremental() %}9{% else %}2{% endif %} as code"


def refers_to(column):
    return f"properties: [{{name: parent, relationships: [{{to: {column}}}]}}]"


def orphans(build, asset):
    return [each for each in build.findings_of(asset) if each["rule"] == "relationship"]


@pytest.fixture(scope="module", params=["warn", "block"])
def dropped(request, template, tmp_path_factory):
    """Each parent loses key 2. Only the reader of `followed` is rebuilt in the same run."""
    project = template.copy_to(tmp_path_factory.mktemp("keys"))
    if request.param == "block":
        project.policy(referenced_keys="block")
    project.raw("raw", "select 1 as id union all select 2")
    project.raw("hidden", "select 2 as parent")
    for name in ("plain", "unused", "followed", "unseen"):
        project.model(name, "select id from raw", KEYED)
    project.model("bare", "select id from raw")
    project.model("merged", MOVED, materialized="incremental", unique_key="id")
    for name, column, key in [
        ("plain", "id", 2),
        ("bare", "id", 2),
        ("merged", "code", 2),
        ("unused", "id", 1),
    ]:
        sql = f"select {column} as parent from {{{{ ref('{name}') }}}} where {column} = {key}"
        project.model(f"{name}_child", sql, refers_to(f"{name}.{column}"))
    sql = "select id as parent from {{ ref('followed') }}"
    project.model("followed_child", sql, refers_to("followed.id"))
    sql = "select parent from hidden"
    project.model("unseen_child", sql, refers_to("unseen.id"), materialized="view")
    assert (first := project.build()).success, first.output
    project.sql("delete from raw where id = 2; drop table hidden")
    build = project.build("--select", "plain bare merged unused unseen followed+")
    return project, build, request.param


@pytest.mark.parametrize(
    ("name", "column", "before", "after"),
    [("plain", "id", [1, 2], [1]), ("bare", "id", [1, 2], [1]), ("merged", "code", [2], [9])],
)
def test_a_build_that_drops_a_referenced_key_warns_or_is_blocked(
    dropped, name, column, before, after
):
    project, build, setting = dropped
    (finding,) = orphans(build, name)
    assert (finding["asset"], "2" in finding["observed"]) == (f"{name}_child", True)
    assert f"{name}_child" in build.output
    outcome, keys = ("allowed", after) if setting == "warn" else ("blocked", before)
    assert build.outcome(name) == outcome
    assert project.rows(name, column) == [(key,) for key in keys]


@pytest.mark.parametrize("name", ["unused", "followed"])
def test_a_key_that_nothing_refers_to_after_the_run_is_dropped_quietly(dropped, name):
    project, build, _ = dropped
    assert (build.outcome(name), orphans(build, name)) == ("allowed", [])
    assert project.rows(name) == [(1,)]


def test_a_build_says_when_the_referring_view_cannot_be_read(dropped):
    project, build, setting = dropped
    (finding,) = orphans(build, "unseen")
    assert "unseen_child cannot be read" in finding["observed"]
    assert project.rows("unseen") == ([(1,)] if setting == "warn" else [(1,), (2,)])


def test_a_write_cannot_delete_a_key_while_the_referring_view_cannot_be_read(desk):
    desk.raw("hidden", "select 7 as parent")
    sql = "select parent from hidden -- {{ source('app', 'customers') }}"
    desk.model("visits", sql, refers_to("customers.id"), materialized="view")
    assert (build := desk.build("--select", "visits")).success, build.output
    desk.sql("drop table hidden")
    with Writer(project_dir=desk.path) as writer:
        deleted = writer.write("customers", sql="delete from customers where id = 7")
        updated = writer.write(
            "customers", sql="update customers set status = 'paused' where id = 7"
        )
    assert (deleted.outcome, updated.outcome) == ("blocked", "allowed")
    assert "visits cannot be read" in deleted.decision.reason
    assert desk.sql("select status from app.customers where id = 7") == [("paused",)]
    traced = "select outcome from decision_traces where action = 'write' order by decided_at"
    assert desk.sql(traced) == [("blocked",), ("allowed",)]
