"""A change is reviewed whole, signed once, and published whole or not at all."""

import json
from types import SimpleNamespace

import pytest
from edits import OPEN

from harness import approver

AMOUNTS = "properties: [{name: id, primaryKey: true}, {name: amount}]\n"
POSITIVE = "properties: [{name: id}, {name: amount, logicalTypeOptions: {minimum: 1}}]\n"
WITH_NOTE = "properties: [{name: id}, {name: amount}, {name: note}]\n"
REQUIRED = "properties: [{name: id}, {name: note, required: true}]\n"
KEYED = "properties: [{name: id, logicalType: %s, primaryKey: true%s}]\n"
RAW = "(values (1, 10, 'a'), (2, 20, 'b')%s) as given (id, amount, note)"
OLD = [(1, 10), (2, 20)]
ENTITIES = ("customers", "orders", "items")


def ref(name):
    return f"{{{{ ref('{name}') }}}}"


def keyed(project, kind, sql_type):
    """Three seeds and their staging models, each of which refers to the one before."""
    types = {
        "seeds": [
            {"name": f"raw_{n}", "config": {"column_types": {"id": sql_type}}} for n in ENTITIES
        ]
    }
    project.write("seeds/types.yml", json.dumps(types))
    for earlier, name in zip((None, *ENTITIES), ENTITIES, strict=False):
        link = f", relationships: [{{to: stg_{earlier}.id}}]" if earlier else ""
        project.write(f"seeds/raw_{name}.csv", "id\n1\n2\n")
        project.contract(f"raw_{name}", KEYED % (kind, ""))
        project.model(f"stg_{name}", f"select id from {ref(f'raw_{name}')}", KEYED % (kind, link))


def deploy(project, keys):
    project.policy(approvers=[approver(keys["olga"])])
    project.raw("raw", f"select * from {RAW % ''}")
    project.raw("notes", f"select * from {RAW % ''}")
    keyed(project, "integer", "integer")
    project.model("a", "select id, amount, note from raw")
    project.model("b", f"select * from {ref('a')}", WITH_NOTE)
    project.model("c", f"select id, amount from {ref('b')}", AMOUNTS)
    project.model("parent", "select id, note from notes")
    project.model("shown", f"select id, note from {ref('parent')}", REQUIRED, materialized="view")
    for name in ("bug", "late"):
        project.model(f"{name}_top", "select id, amount from raw")
        project.model(f"{name}_mid", f"select * from {ref(f'{name}_top')}")
        project.model(name, f"select id, amount from {ref(f'{name}_mid')}", POSITIVE)
    project.model("crash_top", "select id, note from raw")
    project.model("crash", f"select id from {ref('crash_top')}")
    project.model("far_top", "select id, amount from raw")
    project.model("far", f"select id, amount from {ref('far_top')}", POSITIVE)
    project.model("hooked_top", "select id, amount from raw")
    project.model("hooked", f"select id, amount from {ref('hooked_top')}", AMOUNTS)
    project.model("tidy_top", "select id, amount from raw", AMOUNTS)
    project.model("tidy", f"select id, amount from {ref('tidy_top')}", AMOUNTS)
    project.model("gone", "select id, amount from raw", AMOUNTS)
    project.model("moved", f"select id, amount from {ref('gone')}", AMOUNTS)
    first = project.build()
    assert first.success, first.output


def propose(project):
    keyed(project, "string", "varchar")
    project.model("a", "select id, amount from raw")
    project.model("c", f"select id, amount * 2 as amount from {ref('b')}")
    project.raw("notes", f"select * from {RAW % ', (3, 30, null)'}")
    filled = f"select id, coalesce(note, 'none') as note from {ref('parent')}"
    project.model("shown", filled, materialized="view")
    project.model("bug_top", "select id, amount as cents from raw")
    project.model("bug", f"select id, cents - 10 as amount from {ref('bug_mid')}")
    project.model("crash_top", "select id, note, 1 as one from raw")
    project.model("crash", f"select id, cast(note as integer) as n from {ref('crash_top')}")
    project.model("far_top", "select id, -amount as amount from raw")
    # Only its build can run this query, so the review must not take that for a failure.
    made = "create temporary table if not exists made as select 1 as one"
    project.model("hooked_top", "select id, amount, one from raw, made", pre_hook=made)
    project.model("hooked", f"select id, amount * one as amount from {ref('hooked_top')}")
    project.model("tidy_top", "select id, amount + 0 as amount from raw")
    project.model("tidy", f"select id, 0 + amount as amount from {ref('tidy_top')}")
    for path in ("models/gone.sql", "contracts/gone.odcs.yaml"):
        (project.path / path).unlink()
    project.model("renamed", "select id, amount from raw", AMOUNTS)
    project.model("moved", f"select id, amount from {ref('renamed')}")


def fix(project):
    project.contract("b", AMOUNTS)
    project.model("bug", f"select id, cents as amount from {ref('bug_mid')}")
    project.model("crash", f"select id, one from {ref('crash_top')}")
    project.model("far_top", "select id, amount from raw")


def tables(project):
    return {name: project.rows(name) for name in project.relations()}


def waiting(project):
    return json.loads(project.cli("pending", "--format=json").stdout)


@pytest.fixture(scope="module")
def story(new_project, keys):
    project = new_project()
    deploy(project, keys)
    told = SimpleNamespace(project=project, deployed=tables(project))
    propose(project)
    told.check, told.first = project.check(), project.build()
    told.after_first, told.waiting_first = tables(project), waiting(project)
    fix(project)
    told.second = project.build()
    told.after_second, told.waiting_second = tables(project), waiting(project)
    told.evidence = project.approve(told.waiting_second[0], keys["olga"])
    told.third = project.build()
    return told


def outcomes(build, *names):
    return [build.outcome(name) for name in names]


def test_a_retyped_key_is_refused_once_and_then_published_whole(story):
    names = [f"{layer}_{name}" for layer in ("raw", "stg") for name in ENTITIES]
    for build in (story.first, story.second):
        assert outcomes(build, *names) == ["escalated"] * 6
    assert all(story.after_second[name] == [(1,), (2,)] for name in names)
    assert all(story.project.rows(name) == [("1",), ("2",)] for name in names)


def test_the_first_attempt_reports_everything_and_asks_for_the_fix_first(story):
    first = story.first
    assert outcomes(first, "a", "b", "c") == ["blocked"] * 3
    assert ("column", "note") in first.failures("b")
    (doubled,) = (f for f in first.findings_of("c") if f["rule"] == "values")
    assert (doubled["value_before"][:6], doubled["value_after"][:6]) == ("sum 30", "sum 60")
    assert not any("approve" in first.trace(name)["next_step"] for name in "abc")
    assert "contract-guard approve" not in first.output
    (entry,) = story.waiting_first
    assert "b" in entry["blocked_by"]
    assert {change["asset"] for change in entry["changes"]}.isdisjoint("abc")


def test_a_parent_waits_for_the_change_that_its_view_needs(story):
    assert outcomes(story.first, "parent", "shown") == ["escalated"] * 2
    assert story.after_second["shown"] == [(1, "a"), (2, "b")]
    assert story.project.rows("shown") == [(1, "a"), (2, "b"), (3, "none")]


def test_a_bug_at_any_depth_holds_the_whole_set_back(story):
    first = story.first
    assert outcomes(first, "bug_top", "bug") == ["blocked"] * 2
    assert ("minimum", "amount") in first.failures("bug")
    assert outcomes(first, "crash_top", "crash") == ["blocked", "error"]
    assert outcomes(first, "far_top", "far") == ["blocked"] * 2


def test_a_removal_is_part_of_its_set(story):
    assert outcomes(story.first, "gone", "renamed", "moved") == ["escalated"] * 3
    assert outcomes(story.third, "gone", "renamed", "moved") == ["allowed"] * 3


def test_a_refused_set_leaves_nothing_behind_and_the_others_go_on(story):
    assert story.after_first | {"notes": []} == story.deployed | {"notes": []}
    assert outcomes(story.first, "tidy_top", "tidy", "late") == ["allowed"] * 3
    assert outcomes(story.second, "bug_top", "bug", "crash_top", "crash") == ["allowed"] * 4


def test_check_foretells_each_refusal(story):
    foretold = {d["asset"]: d["outcome"] for d in story.check["decisions"] if not d["passed"]}
    assert foretold == {t["asset"]: t["outcome"] for t in story.first.traces if not t["passed"]}


def test_one_signature_publishes_every_set(story):
    (entry,) = story.waiting_second
    assert {"a", "c", "shown", "stg_items", "gone"} <= {c["asset"] for c in entry["changes"]}
    assert len(story.evidence.splitlines()) <= 40
    assert story.third.success, story.third.output
    assert story.project.rows("c") == [(1, 20), (2, 40)]
    assert story.project.rows("hooked") == OLD
    assert story.third.trace("c")["approved_by"] == "olga"
    assert waiting(story.project) == []
    assert story.project.cli("verify").exit_code == 0
    assert not [name for name in story.project.relations() if "reviewed" in name]


def test_what_was_signed_is_not_compared_again(story):
    def compares(build):
        return any("scratch_diff" in sql and "amount * 2" in sql for sql in build.statements)

    assert (compares(story.second), compares(story.third)) == (True, False)


def test_the_rows_that_the_review_computed_are_the_ones_published(story):
    computing = [s for s in story.first.statements if "amount + 0" in s and "create table" in s]
    assert len(computing) == 1
    assert "contract_guard_reviewed_" in computing[0]


@pytest.fixture
def chain(new_project, keys):
    project = new_project()
    project.policy(approvers=[approver(keys["olga"])])
    project.raw("raw", f"select * from {RAW % ''}")
    project.model("top", "select id, amount from raw")
    project.model("bottom", f"select id, amount from {ref('top')}", POSITIVE)
    return project


def test_the_trace_says_if_a_later_member_fails_after_an_earlier_one_is_published(chain):
    chain.model(
        "top", "select id, amount from raw", post_hook="delete from {{ this }} where id > 5"
    )
    chain.model("bottom", f"select id, amount from {ref('top')}")
    assert chain.build().success
    chain.sql("update raw set amount = 0 where id = 2")
    chain.replace("models/top.sql", "id, amount", "id, amount as cents")
    chain.model("bottom", f"select id, cents as amount from {ref('top')}")
    build = chain.build()
    assert outcomes(build, "top", "bottom") == ["allowed", "blocked"]
    assert "this run has published top" in build.trace("bottom")["reason"]
    assert chain.rows("bottom") == OLD


def test_a_member_is_not_built_on_a_table_that_lacks_the_change_above_it(chain):
    chain.model("between", f"select * from {ref('top')}")
    chain.model("bottom", f"select id, amount from {ref('between')}")
    assert chain.build().success
    chain.model("top", "select id, amount * 2 as amount from raw")
    chain.model("bottom", f"select id, cast(amount / 2 as int) as amount from {ref('between')}")
    assert "Build between first" in chain.build("--select", "top", "bottom").output
    assert chain.rows("bottom") == OLD
    assert "Still to build: bottom" in chain.cli("status").output
    assert chain.build("--select", "between+").success
    assert chain.rows("bottom") == OLD


def test_a_stale_contract_does_not_hide_a_changed_value_of_the_same_model(chain):
    assert chain.build().success
    chain.model("bottom", f"select id, amount * 2 as amount, 1 as one from {ref('top')}")
    build = chain.build()
    assert build.outcome("bottom") == "blocked"
    assert build.failures("bottom") == {("extraColumn", "one"), ("values", "amount")}
    (values,) = (f for f in build.findings_of("bottom") if f["rule"] == "values")
    assert [row["value"] for row in json.loads(values["samples"])] == [
        "id = 1: 10 -> 20",
        "id = 2: 20 -> 40",
    ]


def test_large_tables_show_the_same_differences_and_mask_the_same_columns(chain):
    secret = (
        "properties: [{name: id, primaryKey: true, classification: restricted}, {name: amount}]"
    )
    chain.raw("raw", "select i as id, 10 as amount from generate_series(1, 120000) as g (i)")
    chain.model("bottom", f"select id, amount, id % 7 as day from {ref('top')}", secret)
    chain.model("filtered", f"select id, day from {ref('bottom')} where amount < 15", OPEN)
    chain.model("untouched", f"select id, day from {ref('bottom')}", OPEN)
    chain.contract("bottom", secret.replace("}]", "}, {name: day}]"))
    assert chain.build().success
    chain.model("top", "select id, case when id <= 5 then 20 else amount end as amount from raw")
    found = {f["asset"]: f for f in chain.build().findings_of("top")}
    assert {name: (f["rows_changed"], f["rows_removed"]) for name, f in found.items()} == {
        "bottom": (5, 0),
        "filtered": (0, 5),
    }
    assert json.loads(found["bottom"]["samples"])[0]["value"] == "id = ***: 10 -> 20"
    assert found["filtered"]["rule_name"] == "from bottom"


def test_a_review_beyond_the_row_limit_escalates_with_the_estimate(chain, keys):
    chain.policy(approvers=[approver(keys["olga"])], validation={"max_rows": 3})
    chain.sql("analyze")
    assert chain.build().success
    chain.sql("analyze")
    chain.model("bottom", f"with t as (select * from {ref('top')}) select id, amount from t")
    assert "proven" in chain.build().trace("bottom")["reason"]
    chain.raw("raw", f"select * from {RAW % ', (3, 30, null), (4, 40, null)'}")
    assert chain.build().success
    chain.sql("analyze")
    chain.model("bottom", f"select id, amount + 0 as amount from {ref('top')}")
    build = chain.build("--select", "bottom")
    assert build.outcome("bottom") == "escalated"
    assert "not compared: that would read about 4 rows" in build.trace("bottom")["reason"]
    assert not [sql for sql in build.statements if "amount + 0" in sql and "sum(" in sql]


def test_a_run_fails_only_for_what_it_selects(chain):
    chain.model("unrelated", "select 1 as id")
    chain.exposure("board", "bottom")
    assert chain.build().success
    chain.replace("models/exposure_board.yml", "board team", "another team")
    unrelated = chain.dbt("run", "--select", "unrelated")
    assert unrelated.success
    assert "Warning: the change to board is not deployed" in unrelated.output
    assert unrelated.outcome("board") == "escalated"
    assert not chain.dbt("run", "--select", "bottom").success
    assert not chain.dbt("run").success
