"""Which asset a contract governs: sources, versions, aliases and relationships."""

from contract_text import document
from harness import STATUS_CONTRACT

GOOD = "select 1 as id, 'active' as status"
BAD = "select 1 as id, 'probably_churned' as status"


def test_a_source_in_breach_holds_back_its_readers_only(project):
    project.sql(
        f"create schema app; create table app.people as {GOOD}; create table app.idle as {GOOD}"
    )
    project.write(
        "models/sources.yml", "sources: [{name: app, tables: [{name: people}, {name: idle}]}]"
    )
    project.contract("people", STATUS_CONTRACT)
    project.contract("idle", STATUS_CONTRACT)
    people = "select * from {{ source('app', 'people') }}"
    project.model("inlined", people, materialized="ephemeral")
    project.model("first", people)
    project.model("second", "select * from {{ ref('inlined') }}")
    project.model("unrelated", "select 1 as n")
    assert [t["outcome"] for t in project.build().traces] == ["allowed"] * 6

    project.sql("update app.people set status = 'probably_churned'")
    build = project.build()
    assert [build.outcome(name) for name in ("people", "first", "second")] == ["blocked"] * 3
    assert build.outcome("unrelated") == "allowed"
    assert "people.status (enum) at contracts/people.odcs.yaml:14" in build.output
    assert project.rows("first") == project.rows("second") == [(1, "active")]
    assert [t["asset"] for t in project.build("--select", "unrelated").traces] == ["unrelated"]

    project.sql("update app.people set status = 'paused'; drop table app.idle")
    build = project.build()
    assert (build.success, build.outcome("idle"), build.outcome("first")) == (
        False,
        "error",
        "allowed",
    )
    assert "contract_guard refused idle" in build.output


def test_versions_aliases_and_names_shared_with_a_source(project):
    project.sql(f"create schema app; create table app.orders as {BAD}")
    project.write(
        "models/schema.yml",
        """
        sources: [{name: app, tables: [{name: orders}]}]
        models: [{name: people, latest_version: 2, versions: [{v: 1}, {v: 2}, {v: 3}]}]
        """,
    )
    for name in ("people_v1", "people_v2", "people_v3"):
        project.model(name, BAD)
    project.contract("people", STATUS_CONTRACT)
    project.contract("people_v1", STATUS_CONTRACT)
    project.model("long_name", BAD, alias="short")
    project.write(
        "contracts/sub/folder/x.odcs.yml",
        document("Anything", "physicalName: SHORT" + STATUS_CONTRACT),
    )
    project.model("orders", GOOD, STATUS_CONTRACT)
    project.model("switched_off", BAD, STATUS_CONTRACT, enabled=False)
    build = project.build()
    assert {t["asset_id"]: (t["asset"], t["outcome"]) for t in build.traces} == {
        "model.shop.people.v1": ("people", "blocked"),
        "model.shop.people.v2": ("people", "blocked"),
        "model.shop.people.v3": ("people", "allowed"),
        "model.shop.long_name": ("long_name", "blocked"),
        "model.shop.orders": ("orders", "allowed"),
    }
    assert project.relations() == {"people_v3", "orders"}
    assert "For the source, write `physicalName: app.orders`" in build.output
    assert "switched_off is disabled" in build.output


def test_a_relationship_does_not_depend_on_the_order_of_the_build(project):
    def orders(name, target):
        contract = f"properties: [{{name: id, relationships: [{{to: {target}.id}}]}}]"
        project.model(name, "select id from raw", contract)

    project.sql("create table raw as select 1 as id")
    # dbt has no reason to build these targets first, and `last` even waits for its referrer.
    project.model("z_growing", "select id from raw", materialized="incremental", unique_key="id")
    project.model("z_fixed", "select 1 as id")
    project.model("last", "select id from {{ ref('to_last') }}")
    for name, target in (("to_growing", "z_growing"), ("to_fixed", "z_fixed"), ("to_last", "last")):
        orders(name, target)
    first = project.build("--threads", "1")
    assert first.success, first.output
    assert {f["status"] for f in first.findings} == {"pass"}

    project.sql("insert into raw values (2)")
    second = project.build("--threads", "1")
    assert [second.outcome(name) for name in ("to_growing", "to_last")] == ["allowed"] * 2
    assert second.failures("to_fixed") == {("relationship", "id")}

    project.sql("drop table z_fixed")
    assert "build it first" in project.build("--select", "to_fixed").trace("to_fixed")["reason"]


def test_a_contract_whose_model_was_removed_fails_the_run_and_the_rest_builds(project):
    project.model("people", GOOD, STATUS_CONTRACT)
    project.model("other", "select 1 as n")
    assert project.build().success
    (project.path / "models/people.sql").unlink()
    build = project.build()
    assert (build.success, build.outcome("people"), build.outcome("other")) == (
        False,
        "escalated",
        "allowed",
    )
    assert project.rows("people") == [(1, "active")]


def test_a_change_is_told_from_new_data_and_names_its_consumers(project):
    project.write("macros/rate.sql", "{% macro rate() %}1{% endmacro %}")
    project.model("priced", "select {{ rate() }} as n", "properties: [{name: n}]")
    project.model("total", "select * from {{ ref('priced') }}")

    def decided():
        trace = project.build().trace("priced")
        return trace["proposed_change"].split(": ")[1], trace["risk"], trace["impacted_models"]

    assert decided() == ("first build under the guard, adopted as found.", "low", 1)
    assert decided() == ("new data only.", "low", 0)
    project.replace("macros/rate.sql", "1", "2 - 1")
    assert decided() == ("code changed (macro shop.rate).", "medium", 1)
    (project.path / "contracts/priced.odcs.yaml").unlink()
    assert decided() == ("contract removed.", "high", 1)


def test_a_namesake_source_is_pointed_out_only_if_it_is_another_table(project):
    project.write(
        "models/sources.yml",
        "sources: [{name: same, schema: main, tables: [{name: plans}]},"
        " {name: other, tables: [{name: codes}]}]",
    )
    for name in ("plans", "codes"):
        project.write(f"seeds/{name}.csv", "id\n1\n")
        project.contract(name, "properties: [{name: id}]")
    output = project.build().output
    assert "codes is bound to the seed" in output
    assert "plans is bound" not in output
