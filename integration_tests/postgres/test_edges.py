"""Where Postgres differs from DuckDB: its types, names, locks and errors."""

import json
import time

import pytest

from contract_guard import Writer
from harness import STATUS_CONTRACT, approver

PLAIN = "select id, status from raw"
KEYED = {"materialized": "incremental", "unique_key": "id"}
SPOIL = "update {{ this }} set status = 'gone'"
HOOKS = {
    "hooked": {"post_hook": SPOIL},
    "nulled": {"post_hook": "update {{ this }} set status = null"},
    "committed": {"post_hook": f"{SPOIL}; commit"},
    "prepared": {"pre_hook": f"{{% if is_incremental() %}}{SPOIL}{{% endif %}}", **KEYED},
}
TYPED = """
  - {name: flag}
  - {name: token}
  - {name: docs}
  - {name: code, logicalType: string, logicalTypeOptions: {pattern: "^ab$"}}
  - {name: author, logicalType: string}
  - {name: email, logicalType: string, unique: true}
  - {name: moods, logicalType: array, items: {logicalType: string, enum: [good]}}
"""
TYPES = """
select id, status, true as flag, md5('a')::uuid as token, array['{}'::json] as docs,
  'A@b.c'::citext as email, array['good'::mood] as moods,
  'ab'::char(4) as code, current_user as author from raw
"""


@pytest.fixture
def project(new_project):
    project = new_project()
    project.raw("raw", "select 1 as id, 'active' as status")
    return project


def test_types_names_and_widths(project):
    project.sql("create type mood as enum ('good', 'bad'); create extension citext")
    project.model("typed", TYPES, STATUS_CONTRACT + TYPED.lstrip("\n"), **KEYED)
    project.model("grown", "select id, status::varchar(8) from raw", STATUS_CONTRACT, **KEYED)
    project.model("twins", 'select 1 as "ID", null::int as id', "properties: [{name: id}]")
    project.model("garbled", "select from from", STATUS_CONTRACT)
    rules = {"required": True, "logicalTypeOptions": {"minimum": 0, "maximum": 598}}
    columns = [{"name": f"c{n}", "logicalType": "integer", **rules} for n in range(600)]
    wide = f"select {', '.join(f'{n} as c{n}' for n in range(600))}"
    project.model("wide", wide, f"properties: {json.dumps(columns)}")
    first = project.build()
    assert (first.outcome("typed"), first.findings_of("typed", "not_evaluated")) == ("allowed", [])
    assert first.failures("twins") == {("extraColumn", "id")}
    assert "syntax error" in first.trace("garbled")["reason"]
    assert first.failures("wide") == {("maximum", "c599")}

    project.replace("models/typed.sql", "select id,", "select id + 0 as id,")
    project.replace("models/grown.sql", "(8)", "(40)")
    assert (second := project.build("--select", "typed grown")).success, second.output
    with pytest.raises(Exception, match="contract_guard: status enum"):
        project.sql("update grown set status = 'gone'")


@pytest.mark.parametrize("target", ["prod", "autocommit"])
def test_a_hook_that_a_constraint_stops_is_blocked(project, target):
    for name, config in HOOKS.items():
        project.model(name, PLAIN, STATUS_CONTRACT, **config)
    first, second = project.build("--target", target), project.build("--select", "prepared")
    for name in HOOKS:
        trace = (second if name == "prepared" else first).traces_of(name)[-1]
        assert (trace["outcome"], trace["enforced"]) == ("blocked", True), trace["reason"]
    assert project.rows("committed") == project.rows("prepared") == [(1, "active")]


def test_a_refresh_that_no_rollback_reaches_is_recorded_as_not_enforced(project):
    project.model("kept", PLAIN, materialized="materialized_view")
    project.model("shown", "select * from {{ ref('kept') }}", STATUS_CONTRACT, materialized="view")
    assert project.build().success
    project.sql("update raw set status = 'gone'")
    for target, enforced, status in (("prod", True, "active"), ("autocommit", False, "gone")):
        trace = project.build("--select", "kept", "--target", target).trace("kept")
        assert (trace["outcome"], trace["enforced"]) == ("blocked", enforced)
        assert project.rows("shown") == [(1, status)]


def test_a_build_never_waits_for_its_own_locks(project, keys):
    project.policy(approvers=[approver(keys["olga"])])
    emptied = {"pre_hook": "{% if is_incremental() %}truncate {{ this }}{% endif %}", **KEYED}
    project.model("changed", PLAIN, STATUS_CONTRACT, **emptied)
    project.raw("more", PLAIN)
    project.model("parent", "select * from more", **emptied)
    project.model(
        "shown", "select * from {{ ref('parent') }}", STATUS_CONTRACT, materialized="view"
    )
    project.model("altered", PLAIN)
    project.model("reader", "select status from {{ ref('altered') }}")
    assert project.build().success
    project.replace("models/changed.sql", "select id,", "select id * 100 as id,")
    project.model("altered", PLAIN, post_hook="alter table {{ this }} drop column status")
    project.sql("update more set status = 'gone'")
    began, build = time.monotonic(), project.build()
    outcomes = [build.outcome(name) for name in ("changed", "parent", "altered")]
    assert outcomes == ["escalated", "blocked", "escalated"], build.output
    project.approve(build.trace("changed"), keys["olga"])
    assert (published := project.build("--select", "changed")).success, published.output
    assert time.monotonic() - began < 50
    assert project.cli("rollback", build.trace("changed")["trace_id"]).exit_code == 0
    assert project.rows("changed") == [(1, "active")]


def test_a_retyped_key_is_escalated_published_and_rolled_back(project, keys):
    project.policy(approvers=[approver(keys["olga"])])
    models = {
        "keyed": {"post_hook": "alter table {{ this }} add primary key (id)"},
        "synced": {"on_schema_change": "sync_all_columns", **KEYED},
        "shown": {"materialized": "view"},
    }
    for name, config in models.items():
        project.model(name, PLAIN, STATUS_CONTRACT, grants={"select": ["public"]}, **config)
    assert project.build().success
    for name in models:
        project.replace(f"models/{name}.sql", "select id,", "select id::text,")
        project.replace(f"contracts/{name}.odcs.yaml", "integer", "string")
    asked = project.build()
    for name in models:
        assert asked.outcome(name) == "escalated", asked.trace(name)["reason"]
        project.approve(asked.trace(name), keys["olga"])
    assert (published := project.build()).success, published.output
    for name in models:
        assert project.rows(name, "id, status") == [("1", "active")]
        assert (undone := project.cli("rollback", asked.trace(name)["trace_id"])).exit_code == 0, (
            undone.output
        )
        assert project.rows(name) == [(1, "active")]
        assert project.sql(f"select has_table_privilege('public', '{name}', 'select')") == [(True,)]


@pytest.fixture(scope="module")
def notes(new_project):
    project = new_project()
    project.sql("""
        create type mood as enum ('good', 'bad');
        create extension citext;
        create function random(text) returns text language sql as 'select $1';
        create schema app;
        create table app.notes (
            id int, note text, moods mood[], price money, flags bit(3), at time(0), took interval(0)
        );
        insert into app.notes (id) values (1);
    """)
    project.write("models/sources.yml", "sources: [{name: app, tables: [{name: notes}]}]")
    project.contract("notes", "quality: [{metric: rowCount, mustBeGreaterThan: 0}]")
    with Writer(project_dir=project.path) as writer:
        yield project, writer


@pytest.mark.parametrize(
    ("sql", "outcome"),
    [
        ("UPDATE NOTES SET NOTE = 'a' WHERE NOTES.ID = 1", "allowed"),
        (
            "merge into notes N using (select 2 id) S on n.id = s.id when matched then delete",
            "allowed",
        ),
        ("insert into notes (id) select max(id) + 1 from notes", "allowed"),
        ("update notes set note = replace('a', 'a', 'b')", "allowed"),
        ("update notes set note = random('a')", "error"),
        ("update notes set moods = '[\"bad\"]', price = '1.25', flags = '101'", "allowed"),
        ("update notes set at = '10:00:01', took = '2 seconds'", "allowed"),
        ("update notes set price = '1.234'", "blocked"),
        ("update notes set flags = '10101'", "blocked"),
        ("update notes set at = '10:00:00.5'", "blocked"),
        ("update notes set took = '1.5 seconds'", "blocked"),
    ],
)
def test_a_statement(notes, sql, outcome):
    decision = notes[1].write("notes", sql=sql, dry_run=True).decision
    assert decision.outcome == outcome, decision.reason


def test_no_value_in_a_file_ends_its_rows_early(notes):
    project, writer = notes
    project.write("rows.csv", "note\n\\.\nlast\n")
    assert writer.write("notes", file=project.path / "rows.csv").is_written
    assert project.rows("app.notes", "note") == [("\\.",), ("last",), (None,)]


def test_a_view_that_goes_with_its_parent_is_reported(project):
    project.sandbox()
    project.model(
        "parent", "select id, status, 1 as spare from raw", STATUS_CONTRACT + "  - {name: spare}"
    )
    assert project.build().success
    project.sql("create view by_hand as select spare from parent")
    project.model("parent", PLAIN, STATUS_CONTRACT)
    build = project.build()
    (finding,) = [each for each in build.findings if each["rule"] == "dependentView"]
    assert finding["expected"] == "the view main.by_hand is put back"
    assert "by_hand" in build.output
    assert "by_hand" not in project.relations()
