"""`migrate` on each kind of model and contract, and all that it refuses."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from test_migrate import files, run

from harness import approver
from warehouses import ENGINE

pytestmark = pytest.mark.slow

OLD = "select 1 as id, 20 as amount, 'placed' as status"
NEW = "select 1 as id, 'placed' as status, 2000 as cents"
OLD_ROWS, NEW_ROWS = [(1, 20, "placed")], [(1, "placed", 2000)]
CONTRACT = """
properties:
  - {name: id, logicalType: integer, primaryKey: true}
  - {name: amount, logicalType: integer, classification: secret, logicalTypeOptions: {minimum: 0}}
  - {name: status, logicalType: string, enum: [{value: placed}]}
quality:
  - {id: small, type: sql, query: "select max(amount) from {object}", mustBeLessThan: 99}
"""
EDITED = """
properties:
  - {name: id, logicalType: integer, description: Kept as written.}
  - {name: status, logicalType: string, enum: [{value: placed}, {value: lost}]}
  - {name: cents, logicalType: integer, required: true}
"""
ENFORCED = """
models:
  - name: {name}
    config: {{contract: {{enforced: true}}}}
    constraints: [{{type: check, expression: amount > 0}}]
    columns:
      - {{name: id, data_type: integer, constraints: [{{type: not_null}}]}}
      - name: amount
        data_type: integer
        data_tests: [not_null, {{unique: {{config: {{where: id > 0}}}}}}]
      - name: status
        data_type: text
        data_tests: [{{accepted_values: {{name: {name}_known, arguments: {{values: [placed]}}}}}}]
"""
ENFORCED_EDITED = """
models:
  - name: enforced_edited
    config: {contract: {enforced: true}}
    columns:
      - {name: id, data_type: integer, constraints: [{type: not_null}]}
      - name: status
        data_type: text
        data_tests: [{accepted_values: {arguments: {values: [placed, lost]}}}]
      - {name: cents, data_type: integer, data_tests: [not_null]}
"""
VERSIONED = """
models:
  - name: versioned
    columns: [{name: amount, data_tests: [not_null]}]
    versions:
      - {v: 1}
      - {v: 2, defined_in: second, config: {alias: current}}
"""
UNIT_TEST = """
unit_tests:
  - {name: adds_up, model: bare, given: [], expect: {rows: [{amount: 20}]}}
"""
HISTORY = "select * from {{ source('raw', 'events') }}"
BATCHES = {
    "materialized": "incremental",
    "incremental_strategy": "microbatch",
    "event_time": "day",
    "batch_size": "year",
    "begin": str(datetime.now(UTC).date() - timedelta(days=2)),
    **({} if ENGINE == "duckdb" else {"unique_key": "id"}),
}
PYTHON = "def model(dbt, session):\n    return session.sql({!r})\n"
PLAIN = ("bare", "stale", "edited", "deleted", "enforced", "enforced_edited", "configured")


@pytest.fixture(scope="module")
def migrated(new_project):
    project, results = new_project(), {}
    project.sql("create schema if not exists raw")
    project.raw("raw.events", "select 1 as id, 20 as amount, current_date as day")
    project.write("models/raw.yml", "sources: [{name: raw, tables: [{name: events}]}]")
    for name in PLAIN:
        project.model(name, OLD, CONTRACT if name in ("stale", "edited", "deleted") else None)
        project.model(f"of_{name}", f"select amount from {{{{ ref('{name}') }}}}")
    for name in ("enforced", "enforced_edited"):
        project.write(f"models/{name}.yml", ENFORCED.format(name=name))
    project.write("models/configured.yml", "models: [{name: configured, config: {tags: [a]}}]")
    project.write("models/unit.yml", UNIT_TEST)
    project.model("aliased", OLD, CONTRACT, alias="all_orders", schema="marts")
    project.model("history", HISTORY, materialized="incremental", event_time="day")
    project.contract("history", "properties: [{name: id}, {name: amount}, {name: day}]")
    project.model("batches", "select * from {{ ref('history') }}", **BATCHES)
    project.exposure("board", "history", ["amount"])
    project.exposure("daily", "batches")
    project.model("versioned_v1", OLD)
    project.model("second", OLD)
    project.write("models/versioned.yml", VERSIONED)
    project.contract("versioned", CONTRACT)
    project.model("staged", "select 1 as id, 20 as amount")
    project.model("fed", "select id, amount, 'placed' as status from {{ ref('staged') }}", CONTRACT)
    if ENGINE == "duckdb":
        project.write("models/scripted.py", PYTHON.format(OLD))
        project.contract("scripted", CONTRACT)
    first = project.build()
    assert first.success, first.output
    project.raw("raw.events", "select 2 as id, 30 as amount, current_date as day")

    def migrate(name, sql=NEW, file=None, **config):
        if sql:
            project.model(file or name, sql, **config)
        results[name] = run(project, "migrate", name)
        assert results[name]["exit"] == 0, results[name]

    for name in ("bare", "stale", "enforced"):
        migrate(name)
    project.contract("edited", EDITED, "team: {name: Others}")
    migrate("edited")
    (project.path / "contracts/deleted.odcs.yaml").unlink()
    migrate("deleted")
    project.write("models/enforced_edited.yml", ENFORCED_EDITED)
    migrate("enforced_edited")
    project.replace("models/configured.yml", "tags: [a]", "tags: [a], materialized: view")
    migrate("configured")
    migrate("aliased", alias="all_orders", schema="marts")
    migrate("history", HISTORY.replace("*", "id, day"), materialized="incremental")
    migrate("versioned", file="second")
    project.model("staged", "select 1 as id, 20 as amount, 2000 as cents")
    migrate("fed", "select id, 'placed' as status, cents from {{ ref('staged') }}")
    if ENGINE == "duckdb":
        project.write("models/scripted.py", PYTHON.format(NEW))
        migrate("scripted", None)
    return SimpleNamespace(project=project, results=results, build=project.build())


def test_all_of_them_are_published_with_no_signature(migrated):
    assert migrated.build.success, migrated.build.output
    assert {trace["outcome"] for trace in migrated.build.traces} == {"allowed"}
    assert [r["would_refuse"] for r in migrated.results.values() if r["would_refuse"]] == []


def test_the_old_version_keeps_its_table_and_the_new_one_gets_its_own(migrated):
    project, tables = migrated.project, {name: f"{name}_v2" for name in (*PLAIN, "fed")}
    tables |= {"main_marts.all_orders": "main_marts.all_orders_v2", "current": "current_v3"}
    tables |= {"scripted": "scripted_v2"} if ENGINE == "duckdb" else {}
    for old, new in tables.items():
        assert (project.rows(old), project.rows(new)) == (OLD_ROWS, NEW_ROWS), old
    assert [project.rows(f"of_{name}") for name in PLAIN] == [[(20,)]] * len(PLAIN)


def test_an_incremental_keeps_its_stored_rows(migrated):
    assert migrated.project.rows("history", "id, amount") == [(1, 20), (2, 30)]
    assert migrated.project.rows("history_v2", "id") == [(2,)]


def test_the_old_version_promises_exactly_what_was_deployed(migrated):
    old = {t["trace_id"] for t in migrated.build.traces if t["action"] == "build"}
    edits = {f["rule"] for f in migrated.build.findings if f["trace_id"] in old and f["direction"]}
    assert edits == set()
    restored = (migrated.project.path / "contracts/edited.odcs.yaml").read_text()
    assert "Kept as written." in restored
    assert "Others" not in restored


def test_the_new_contract_fits_and_says_what_it_leaves_out(migrated):
    text = (migrated.project.path / "contracts/stale_v2.odcs.yaml").read_text()
    (table,) = yaml.safe_load(text)["schema"]
    assert [(p["name"], p.get("classification")) for p in table["properties"]] == [
        ("id", None),
        ("status", None),
        ("cents", "secret"),
    ]
    assert "those on amount, small" in " ".join(migrated.results["stale"]["notes"])
    assert "lost" in (migrated.project.path / "contracts/edited_v2.odcs.yaml").read_text()


@pytest.mark.skipif(ENGINE != "duckdb", reason="It copies the warehouse.")
def test_each_kind_can_be_finished(migrated, tmp_path):
    project, names = migrated.project.copy_to(tmp_path), ("bare", "enforced_edited")
    for name in names:
        sql = f"select (cents / 100)::integer as amount from {{{{ ref('{name}', v=2) }}}}"
        project.model(f"of_{name}", sql)
    assert project.build("-s", *(f"of_{name}" for name in names)).success
    assert run(project, "migrate", "bare", "--finish")["removed"] == ["model.shop.bare.v1"]
    # Its v2 allows another status.
    assert "promises less" in str(run(project, "migrate", "enforced_edited", "--finish"))
    assert "adds_up" not in (project.path / "models/unit.yml").read_text()
    assert project.build("-s", "bare+").success
    assert run(project, "migrate", "bare", "--drop-table")["dropped"] == ["main.bare"]
    assert project.rows("of_bare") == [(20,)]


@pytest.fixture(scope="module")
def deployed(template, keys, tmp_path_factory):
    project = template.copy_to(tmp_path_factory.mktemp("deployed"))
    project.policy(approvers=[approver(keys["olga"])])
    project.write("macros/rate.sql", "{% macro rate() %}1{% endmacro %}")
    project.write("seeds/raw.csv", "id,amount\n1,20\n")
    project.model("staged", "select * from {{ ref('raw') }}")
    sql = "select id, amount * {{ rate() }} as amount, 'placed' as status from {{ ref('staged') }}"
    project.model("orders", sql, CONTRACT)
    project.model("report", "select id from {{ ref('orders') }}")
    project.model("leaf", OLD, CONTRACT)
    assert project.build().success
    return project


@pytest.fixture
def shop(deployed, tmp_path):
    return deployed.copy_to(tmp_path / "shop")


MACRO = {"macros/rate.sql": "{% macro rate() %}2{% endmacro %}"}
UPSTREAM = {"models/staged.sql": "select id from {{ ref('raw') }}"}
OWN = {"models/orders.sql": NEW}
SCHEMA = {"models/o.yml": "models: [{name: orders, config: {schema: other}}]"}


@pytest.mark.parametrize(
    ("edits", "arguments", "cause"),
    [
        (MACRO, ["orders"], "the edit is in macro shop.rate"),
        (MACRO | OWN, ["orders"], "it would run with the edit in macro shop.rate"),
        (UPSTREAM, ["orders"], "the edit is in staged"),
        (UPSTREAM | OWN, ["orders"], "it would run with the edit in staged"),
        (SCHEMA | OWN, ["orders"], "its consumers read main.orders"),
        ({"models/orders.sql": "select nothing"}, ["orders"], "does not run as proposed"),
        (OWN | {"models/orders_v2.sql": NEW}, ["orders"], "orders_v2.sql is in the way"),
        (OWN, ["orders", "--deprecation-date=2020-01-01"], "gives nobody notice"),
        ({"models/fresh.sql": NEW}, ["fresh"], "not deployed on the target prod"),
        ({}, ["raw"], "raw is a seed"),
        ({}, ["order"], "no model 'order'"),
        ({}, ["orders", "--finish"], "no old version"),
    ],
)
def test_a_refusal_gives_its_reason_and_changes_nothing(shop, edits, arguments, cause):
    for file, text in edits.items():
        shop.write(file, text)
    before, result = files(shop), run(shop, "migrate", *arguments)
    assert (result["exit"], files(shop)) == (2, before)
    assert cause in result["problems"][0]["cause"]


def test_a_write_that_fails_is_undone(shop, monkeypatch):
    shop.model("orders", NEW)
    before, unlink = files(shop), Path.unlink

    def failing(path, **options):
        if path == shop.path / "models/orders.sql":
            raise PermissionError("It is locked")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", failing)
    assert (run(shop, "migrate", "orders")["exit"], files(shop)) == (2, before)


def test_a_project_whose_warnings_are_errors_still_builds(shop):
    shop.replace("dbt_project.yml", "models:", "flags: {warn_error: true}\nmodels:")
    shop.model("orders", NEW)
    day = run(shop, "migrate", "orders")["deprecation_date"]
    build = shop.build()
    assert build.success, build.output
    assert f"orders v1 has the deprecation date {day}" in build.output


def remove_v1(project, name):
    for file in (f"models/{name}_v1.sql", f"contracts/{name}.odcs.yaml"):
        (project.path / file).unlink()
    project.write(f"models/{name}.yml", f"models: [{{name: {name}, versions: [{{v: 2}}]}}]")


def removal(project, name):
    """The findings on the removal of its first version."""
    decisions = project.check("--read-only")["decisions"]
    own = (d for d in decisions if d["asset"] == name and d["proposed_change"].startswith("Remove"))
    return {finding["rule"] for decision in own for finding in decision["findings"]}


def test_a_contract_that_someone_may_rely_on_does_not_go_unsigned(shop, tmp_path):
    for name in ("orders", "leaf"):
        shop.model(name, NEW)
        assert run(shop, "migrate", name)["exit"] == 0
    unannounced = shop.copy_to(tmp_path / "unannounced")
    remove_v1(unannounced, "orders")
    unannounced.model("report", "select id from {{ ref('orders', v=2) }}")
    assert removal(unannounced, "orders") == {"asset.removed"}
    assert shop.build().success

    sooner = shop.copy_to(tmp_path / "sooner")
    day = run(shop, "status")["old_versions"][0]["deprecation_date"]
    sooner.replace("models/leaf.yml", day, str(datetime.now(UTC).date() + timedelta(days=2)))
    assert "asset.backdated" in json.dumps(sooner.check("--read-only"))

    for name in ("orders", "leaf"):
        remove_v1(shop, name)
    # Its reader would slip to v2 unedited, and nothing shows that those of `leaf` have moved.
    assert removal(shop, "orders") == removal(shop, "leaf") == {"asset.removed"}
    shop.model("report", "select id from {{ ref('orders', v=2) }}")
    assert removal(shop, "orders") == {"asset.retired"}


def test_a_version_stays_for_a_weaker_successor_and_for_readers_without_ref(shop):
    shop.model("orders", NEW)
    shop.contract("orders", EDITED)
    assert run(shop, "migrate", "orders")["exit"] == 0
    shop.model("report", "select id from {{ ref('orders', v=2) }}")
    shop.model("by_name", "-- depends_on: {{ ref('report') }}\nselect id from main.orders")
    shop.write("models/s.yml", "sources: [{name: main, tables: [{name: orders}]}]")
    assert shop.build().success
    (old,) = run(shop, "status")["old_versions"]
    assert [(r["name"], r["kind"]) for r in old["readers"]] == [
        ("by_name", "model"),
        ("orders", "source"),
    ]
    for file in ("by_name.sql", "s.yml"):
        (shop.path / "models" / file).unlink()
    cause = run(shop, "migrate", "orders", "--finish")["problems"][0]["cause"]
    assert "orders v2 promises less" in cause
