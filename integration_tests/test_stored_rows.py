"""A stricter promise meets the stored rows before it is deployed, in a build and in `check`."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from harness import approver
from warehouses import ENGINE

pytestmark = pytest.mark.slow

STORED = "(1, 'aa'), (2, 'bb'), (3, 'c')"
TODAY = datetime.now(UTC).date()
MICROBATCH = {
    "incremental_strategy": "microbatch",
    "event_time": "at_time",
    "batch_size": "year",
    "begin": f"{TODAY.year - 2}-01-01",
    "lookback": 0,
    **({"unique_key": "id"} if ENGINE == "postgres" else {}),
}
MERGE = {"incremental_strategy": "merge", "unique_key": "id"}


def contract(code="", more=""):
    return f"properties: [{{name: id}}, {{name: at_time}}, {{name: code, {code}}}]\n{more}"


def at_most(length, action="block"):
    setting = f"customProperties: [{{property: onViolation, value: {action}}}]"
    return contract(f"logicalType: string, logicalTypeOptions: {{maxLength: {length}}}, {setting}")


def case(now, fails=None, *, was=contract(), stored=STORED, batch=None, **config):  # noqa: B008
    """`fails` is the rule that refuses it, with the count of stored rows."""
    return SimpleNamespace(now=now, fails=fails, was=was, stored=stored, batch=batch, config=config)


ONE = at_most(1)
FEW_NULLS = contract("quality: [{metric: nullValues, mustBeLessThan: 40, unit: percent}]")
CASES = {
    "added": case(ONE, ("maxLength", 2)),
    "tightened": case(ONE, ("maxLength", 2), was=at_most(2)),
    "met": case(at_most(2)),
    "first_contract": case(ONE, ("maxLength", 2), was=None),
    "starts_to_block": case(ONE, ("maxLength", 2), was=at_most(1, "warn")),
    "warns": case(at_most(1, "warn"), was=at_most(2, "warn")),
    "quarantines": case(at_most(1, "quarantine"), was=at_most(2, "quarantine")),
    "replaced": case(ONE, batch="(1, 'a'), (2, 'b')", **MERGE),
    "partly_replaced": case(ONE, ("maxLength", 1), batch="(1, 'a')", **MERGE),
    "unpredictable": case(
        ONE, ("maxLength", 1), batch="(1, 'a')", merge_update_columns=["code"], **MERGE
    ),
    "shorter_type": case(contract("physicalType: varchar(1)"), ("physicalType", 2)),
    "parsed": case(contract("logicalType: integer, physicalType: text"), ("logicalType", 3)),
    "key": case(contract("unique: true"), ("unique", 1), stored="(1, 'a'), (2, 'a')"),
    "share": case(FEW_NULLS, ("nullValues", 1), stored="(1, 'a'), (2, null)"),
    "share_with_batch": case(FEW_NULLS, stored="(1, 'a'), (2, null)", batch="(3, 'c')"),
    "related": case(contract("relationships: [{to: codes.code}]"), ("relationship", 2)),
    "dbt_test": case(None, ("accepted_values", 2), was=None, tags=["tested"]),
    "old_batches": case(ONE, ("maxLength", 1), batch="(1, 'a')", **MICROBATCH),
    "own_batch": case(ONE, stored="(1, 'aa'), (2, 'b')", batch="(1, 'a')", **MICROBATCH),
}
TESTS = """
models:
  - name: dbt_test
    columns: [{name: code, data_tests: [{accepted_values: {arguments: {values: [c]}}}]}]
"""
SNAPSHOT = """
snapshots:
  - name: history
    relation: ref('current')
    config: {unique_key: id, strategy: check, check_cols: all}
"""


def load(project, name, values, *, is_empty=False):
    """The first row is of today, and the others of last year."""
    moment = f"case when id = 1 then date '{TODAY}' else date '{TODAY - timedelta(366)}' end"
    project.raw(
        f"raw_{name}",
        f"select id, cast(code as text) as code, cast({moment} as timestamp) as at_time "
        f"from (values {values}) as t (id, code) where {not is_empty}",
    )


def verdicts(report):
    return {decision["asset"]: decision["outcome"] for decision in report["decisions"]}


@pytest.fixture(scope="module")
def story(new_project):
    project = new_project()
    project.policy(dbt_contracts={"tags": ["tested"]}, constraints=False)
    project.model("codes", "select 'c' as code")
    project.model("current", "select * from raw_history")
    project.write("snapshots/history.yml", SNAPSHOT)
    project.contract("history", contract())
    load(project, "history", "(1, 'aa')")
    for name, each in CASES.items():
        load(project, name, each.stored)
        window = "at_time >= '{{ model.batch.event_time_start }}' and "
        window += "at_time < '{{ model.batch.event_time_end }}'"
        sql = f"select * from raw_{name} {{% if model.batch %}} where {window} {{% endif %}}"
        project.model(name, sql, each.was, materialized="incremental", **each.config)
    first = project.build()
    assert first.success, first.output
    stored = {name: project.rows(name) for name in (*CASES, "history")}

    for name, each in CASES.items():
        load(project, name, each.batch or each.stored, is_empty=not each.batch)
        if each.now:
            project.contract(name, each.now)
    project.write("models/tests.yml", TESTS)
    load(project, "history", "(1, 'a')")
    project.contract("history", ONE)
    checked, build = verdicts(project.check()), project.build()
    after = {name: project.rows(name) for name in stored}
    return SimpleNamespace(
        project=project, stored=stored, after=after, checked=checked, build=build
    )


@pytest.mark.parametrize("name", CASES)
def test_a_rule_is_tried_on_the_rows_that_would_remain(story, name):
    build, fails = story.build, CASES[name].fails
    assert build.outcome(name) == ("blocked" if fails else "allowed"), build.trace(name)["reason"]
    assert story.checked[name] == build.outcome(name)
    if fails:
        (finding,) = build.findings_of(name)
        assert (finding["rule"], finding["failing_rows"]) == fails
        assert "stored row" in build.trace(name)["reason"]
        assert f"`dbt build --full-refresh --select {name}+`" in build.output
        assert story.after[name] == story.stored[name]


@pytest.mark.parametrize("name", ["warns", "quarantines"])
def test_a_rule_that_does_not_block_reports_the_stored_rows(story, name):
    (finding,) = story.build.findings_of(name)
    assert finding["observed"].startswith("2 of 3 stored rows fail")
    assert story.after[name] == story.stored[name]


def test_a_snapshots_history_counts(story):
    assert story.build.outcome("history") == story.checked["history"] == "blocked"
    assert "--full-refresh does not rebuild a snapshot" in story.build.output
    assert story.after["history"] == story.stored["history"]


def test_a_refused_rule_is_taken_back_or_met_without_a_signature(story):
    project = story.project
    project.contract("added", contract())
    load(project, "added", "(4, 'dddd')")
    assert project.build("--select", "added").outcome("added") == "allowed"
    assert len(project.rows("added")) == 4

    load(project, "tightened", "(1, 'a')")
    rebuilt = ("--full-refresh", "--select", "tightened+ old_batches+")
    assert set(verdicts(project.check(*rebuilt)).values()) == {"allowed"}
    assert project.build(*rebuilt).success
    assert project.rows("tightened", "code") == project.rows("old_batches", "code") == [("a",)]


def test_a_deployed_rule_that_stored_rows_break_does_not_start_to_block(story):
    project = story.project
    keyed = at_most(2).replace("{name: id}", "{name: id, unique: true}")
    project.contract("met", keyed)
    assert project.build("--select", "met").success
    project.sql("update met set code = 'long', id = 1")
    project.contract("met", keyed.replace("{name: at_time}", "{name: at_time, required: true}"))
    build = project.build("--select", "met")
    assert (build.outcome("met"), build.failures("met")) == ("allowed", set())


def test_a_sources_contract_is_deployed_only_by_an_audit_of_its_rows(new_project):
    project = new_project()
    project.write(
        "models/sources.yml",
        "sources: [{name: app, schema: main, tables: [{name: raw_read}, {name: raw_unread}]}]",
    )
    project.model("reader", "select * from {{ source('app', 'raw_read') }}")
    project.model("other", "select 1 as id")
    sources = ("raw_read", "raw_unread")
    for name in sources:
        load(project, name.removeprefix("raw_"), STORED)
    project.contract("raw_read", contract())
    assert project.build().success

    for name in sources:
        project.contract(name, ONE)
    checked = verdicts(project.check("--changed-only"))
    assert [checked[name] for name in sources] == ["blocked"] * 2
    unrelated = project.dbt("run", "--select", "other")
    assert unrelated.success
    assert "The contract of raw_read is not deployed" in unrelated.output
    assert project.build("--empty").success
    build = project.build()
    assert [build.outcome(name) for name in (*sources, "reader")] == ["blocked"] * 3

    for name in sources:
        project.contract(name, at_most(2))
    assert project.dbt("run", "--select", "other").outcome("raw_unread") == "allowed"
    project.contract("raw_unread", contract())
    build = project.build()
    assert (build.outcome("reader"), build.outcome("raw_unread")) == ("allowed", "escalated")


def test_a_partial_build_deploys_no_untried_rule(new_project):
    project = new_project()
    project.write(
        "models/sources.yml", "sources: [{name: app, schema: main, tables: [{name: raw_all}]}]"
    )
    load(project, "all", STORED)
    raw = "select * from {{ source('app', 'raw_all') }}"
    project.model("emptied", raw)
    project.model("appended", raw, materialized="incremental", unique_key="id")
    project.model("parent", raw)
    project.model("shown", "select * from {{ ref('parent') }}", materialized="view")
    assert project.build().success
    assert project.build("--empty").success

    for name in ("emptied", "appended", "shown"):
        project.contract(name, ONE)
    build = project.build("--empty", "--select", "emptied appended")
    assert build.failures("emptied") == {("partialBuild", None)}
    assert build.failures("appended") == {("maxLength", "code")}
    assert project.build("--select", "shown").failures("shown") == {("partialBuild", None)}

    for name in ("emptied", "appended", "shown"):
        (project.path / f"contracts/{name}.odcs.yaml").unlink()
    assert project.build().success
    assert len(project.rows("shown")) == 3


def test_an_exposures_unmet_need_is_not_deployed(new_project):
    project = new_project()
    project.model("orders", "select 1 as id")
    project.exposure("board", "orders", ["id"])
    assert project.build().success
    project.exposure("board", "orders", ["id", "total"])
    build = project.build()
    assert build.success
    assert "The edit to board is not deployed" in build.output
    project.exposure("board", "orders", ["id"])
    assert project.build().success

    project.model("orders", "select 1 as id, 2 as total")
    project.exposure("board", "orders", ["id", "total"])
    assert project.build().success
    project.exposure("board", "orders", ["id"])
    assert project.build().outcome("board") == "escalated"


PLAIN = "properties: [{name: id}, {name: total}]"
READERS = {
    "changed": ("append_new_columns", PLAIN, "escalated"),
    "required": ("append_new_columns", PLAIN.replace("total", "total, required: true"), "blocked"),
    "ignored": ("ignore", PLAIN, "error"),
}


def test_the_reader_of_a_new_column_is_told_of_the_backfill(new_project):
    project = new_project()
    project.raw("raw", "select * from (values (1, 10), (2, 20)) as t (id, amount)")

    def write(added, read):
        for name, (on_change, promise, _) in READERS.items():
            sql = f"select id, amount{added} from raw"
            sql += (
                " {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
            )
            project.model(f"{name}_in", sql, materialized="incremental", on_schema_change=on_change)
            project.model(
                name, f"select id, {read} as total from {{{{ ref('{name}_in') }}}}", promise
            )

    write("", "amount")
    assert project.build().success
    write(", amount as net", "net")
    checked = {decision["asset"]: decision for decision in project.check()["decisions"]}
    # By the second build, the incrementals may be deployed with their new column.
    for build in (project.build(), project.build()):
        for name, (*_, outcome) in READERS.items():
            assert project.rows(name) == [(1, 10), (2, 20)]
            for decision in (build.trace(name), checked[name]):
                assert decision["outcome"] == outcome, decision["reason"]
                assert f"`dbt build --full-refresh --select {name}_in+`" in decision["next_step"]

    rebuilt = ("--full-refresh", "--select", " ".join(f"{name}_in+" for name in READERS))
    report = project.check(*rebuilt)
    assert report["passed"], [decision["reason"] for decision in report["decisions"]]
    build = project.build(*rebuilt)
    assert build.success, build.output
    assert all(project.rows(name) == [(1, 10), (2, 20)] for name in READERS)

    project.model("changed", "select id, net * 2 as total from {{ ref('changed_in') }}")
    assert "--full-refresh" not in project.build("--select", "changed").output


def test_a_removed_column_leaves_the_table_with_its_signature(new_project, keys):
    project = new_project()
    project.policy(approvers=[approver(keys["olga"])])
    config = {"materialized": "incremental", "on_schema_change": "append_new_columns"}
    project.model("orders", "select 1 as id, 2 as total", PLAIN, unique_key="id", **config)
    assert project.build().success
    project.model("orders", "select 1 as id", "properties: [{name: id}]", unique_key="id", **config)
    assert verdicts(project.check()) == {"orders": "blocked"}
    build = project.build()
    assert (build.outcome("orders"), project.rows("orders")) == ("blocked", [(1, 2)])
    assert ("storedColumn", "total") in build.failures("orders")
    assert "`dbt build --full-refresh --select orders+`" in build.output

    assert verdicts(project.check("--full-refresh")) == {"orders": "escalated"}
    project.approve(project.build("--full-refresh").trace("orders"), keys["olga"])
    assert project.build().outcome("orders") == "blocked"
    assert project.build("--full-refresh").success
    assert project.rows("orders") == [(1,)]
    assert project.cli("audit").exit_code == 0
