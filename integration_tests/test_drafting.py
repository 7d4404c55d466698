"""`draft` on one project: before its first build, after it, and through a rebuild."""

import json
from types import SimpleNamespace

import pytest
import yaml

from contract_guard.core.types import parse_type
from contract_guard.operations.draft.promises import typed
from contract_text import read

CODES = ["NO", "010", "O'Hare", "1e3"]
PEOPLE = "id,Home Port,email,tier,score\n" + "".join(
    f"{n},{CODES[n % 4]},secret{n % 2}@example.com,{'ab'[n % 2]},{n or ''}\n" for n in range(12)
)
MODELS = {
    "orders": "select id, id as person_id, cast(id as decimal(9, 2)) as amount, score, "
    "email as contact, tier, \"Home Port\" from {{ ref('people') }}",
    "events": "{{ config(materialized='incremental', unique_key='id') }} select id, "
    "{% if is_incremental() %} cast(1 as bigint) as n, 1 as late {% else %} 1 as n {% endif %} "
    "from {{ ref('orders') }}",
    "ports_v1": "{{ config(materialized='view', alias='harbours') }} "
    "select \"Home Port\" as code, array[id] as ids from {{ ref('passing') }}",
    "passing": "{{ config(materialized='ephemeral') }} select * from {{ ref('people') }}",
    "custom": "{{ config(materialized='odd') }} select 1 as id",
    "unknown": "select * from {{ source('raw', 'absent') }}",
    "documented": "select * from {{ source('raw', 'absent') }}",
}
PROPERTIES = """
groups: [{name: sales, owner: {name: Sales, email: sales@example.com}}]
sources: [{name: raw, tables: [{name: absent, columns: [{name: id}]}]}]
seeds:
  - name: people
    config: {quote_columns: true}
    columns:
      - {name: email, config: {meta: {contains_pii: true}}}
      - name: Home Port
        quote: true
        data_tests: [accepted_values: {arguments: {values: ["NO", "010", "O''Hare", "1e3"]}}]
snapshots:
  - name: history
    relation: ref('orders')
    config: {unique_key: id, strategy: check, check_cols: all}
    columns: [{name: id, data_tests: [unique]}, {name: dbt_scd_id, data_tests: [unique]}]
models:
  - name: orders
    description: "One row an order.\\nNote: # is text."
    config: {group: sales, tags: [core], meta: {onViolation: warn}}
    constraints: [{type: check, expression: amount >= 0}]
    columns:
      - {name: id, data_type: int, constraints: [{type: primary_key}]}
      - name: person_id
        data_tests:
          - relationships: {arguments: {to: ref('people'), field: id}}
          - not_null: {config: {severity: warn}}
          - unique: {config: {error_if: ">5"}}
      - name: score
        data_type: text
        data_tests: [not_null: {config: {error_if: ">2"}}]
      - name: tier
        data_tests:
          - unique
          - accepted_values: {arguments: {values: [a]}, config: {where: id = 0}}
  - name: ports
    versions: [{v: 1}]
    columns:
      - name: code
        data_tests: [relationships: {arguments: {to: ref('people'), field: '"Home Port"'}}]
  - name: documented
    columns: [{name: id, data_type: int, data_tests: [not_null]}]
"""
BUILD = ("--exclude-resource-type=test", "--exclude=custom unknown documented contract_guard")


def drafted(project, *arguments):
    report = json.loads(project.cli("draft", *arguments, "--format=json").stdout)
    return {each["name"]: each["text"] for each in report["drafted"]}, {
        each["name"]: each["reason"] for each in report["skipped"]
    }


def properties(text):
    return {each["name"]: each for each in yaml.safe_load(text)["schema"][0]["properties"]}


def rules(text, *, blocking):
    return {(rule.id, rule.column) for rule in read(text)[0].rules if rule.blocking == blocking}


@pytest.fixture(scope="module")
def story(new_project):
    project = new_project()
    project.write("seeds/people.csv", PEOPLE)
    project.write("models/properties.yml", PROPERTIES)
    for name, query in MODELS.items():
        project.model(name, query)
    unbuilt, skipped = drafted(project, "--stdout")
    has_written = any(project.path.glob("contracts/*.odcs.yaml"))
    assert project.build(*BUILD).success
    built, _ = drafted(project, "--profile")
    rebuild = project.build(*BUILD)
    return SimpleNamespace(**locals())


def test_drafts_let_their_own_tables_be_rebuilt(story):
    assert story.rebuild.success, story.rebuild.output
    contracted = {trace["asset"] for trace in story.rebuild.traces if trace["contract_id"]}
    assert contracted == {"people", "orders", "events", "ports", "history"}
    assert "sql" in {finding["rule"] for finding in story.rebuild.findings_of("ports", "pass")}


def test_types_are_known_before_the_first_build(story):
    def types(text):
        return [(name, each.get("physicalType")) for name, each in properties(text).items()]

    assert not story.has_written
    assert {name: types(text) for name, text in story.unbuilt.items()} == {
        name: types(text) for name, text in story.built.items()
    }
    assert properties(story.built["ports_v1"])["ids"]["items"]["logicalType"] == "integer"


def test_what_is_skipped_says_why(story):
    causes = {"passing": "ephemeral", "custom": "materialization odd", "unknown": "not built"}
    assert story.skipped.keys() == causes.keys()
    assert all(cause in story.skipped[name] for name, cause in causes.items())


def test_the_yaml_alone_blocks_only_on_its_tests(story):
    (contract,) = read(story.built["documented"])
    assert contract.allows_extra_columns
    assert not contract.fields[0].blocking
    assert rules(story.built["documented"], blocking=True) == {("nullValues", "id")}


def test_no_rule_is_stricter_than_its_test(story):
    text = story.built["orders"]
    assert rules(text, blocking=True) == {
        ("primaryKey", "id"),
        ("required", "id"),
        ("relationship", "person_id"),
        ("nullValues", "score"),
        ("sql", None),
    }
    assert properties(text)["score"]["quality"][0]["mustBeLessOrEqualTo"] == 2
    assert ("nullValues", "person_id") in rules(text, blocking=False)
    assert "accepted_values on tier, as it has a `where`" in text


def test_a_test_that_the_rows_break_only_warns(story):
    assert ("duplicateValues", "tier") in rules(story.built["orders"], blocking=False)
    assert story.rebuild.failures("orders") == {("duplicateValues", "tier")}


def test_the_yaml_is_carried_over(story):
    (contract,) = read(story.built["orders"])
    own = yaml.safe_load(story.built["orders"])["schema"][0]
    assert (own["description"], own["tags"]) == ("One row an order.\nNote: # is text.", ["core"])
    assert (contract.owner, contract.blocking) == ("Sales (sales@example.com)", True)
    assert properties(story.built["orders"])["id"]["physicalType"] == "int"
    assert "though its data_type says text" in story.built["orders"]


def test_odd_values_stay_text(story):
    rule = properties(story.built["people"])["Home Port"]["quality"][0]
    assert rule["arguments"]["validValues"] == CODES
    assert "'1e3'" in story.built["people"]


def test_a_number_keeps_the_spelling_that_dbt_has():
    assert [typed(text, parse_type("int")) for text in ("010", "2")] == ["010", 2]


def test_suggestions_only_warn_and_show_no_classified_value(story):
    assert rules(story.built["people"], blocking=True) == {("invalidValues", "Home Port")}
    suggested = rules(story.built["people"], blocking=False)
    assert {("duplicateValues", "id"), ("invalidValues", "tier"), ("sql", "score")} <= suggested
    assert ("nullValues", "score") not in suggested
    assert ("invalidValues", "tier") in rules(story.built["orders"], blocking=False)
    assert "secret" not in "".join(story.built.values())


def test_only_force_replaces_a_contract_and_it_keeps_classifications(story):
    project, path = story.project, story.project.path / "contracts/orders.odcs.yaml"
    project.replace(path, "- name: tier\n", "- name: tier\n        classification: internal\n")
    edited = path.read_text()
    refused = project.cli("draft", "orders", "raw.absent")
    assert (refused.exit_code, path.read_text()) == (2, edited)
    assert "--force" in refused.output
    assert read(path.with_name("raw.absent.odcs.yaml").read_text())[0].name == "raw.absent"
    assert project.cli("draft", "orders", "--force", "--profile").exit_code == 0
    assert path.read_text() != edited
    assert properties(path.read_text())["tier"]["classification"] == "internal"
    assert ("invalidValues", "tier") not in rules(path.read_text(), blocking=False)


def test_what_cannot_be_read_is_said(project):
    project.sql("create table raw as select 1 as id")
    project.sql("create view broken as select * from raw")
    project.sql("create table stale as select * from raw")
    project.sql("drop table raw")
    project.model("broken", "select 1 as id", materialized="view")
    project.model("below", "select * from {{ ref('broken') }}")
    project.model("stale", "select * from raw")
    query = "select 1 as id {% if is_incremental() %} where absent {% endif %}"
    project.model("growing", query, materialized="incremental")
    texts, _ = drafted(project, "--stdout")
    assert "tried on no rows, as it cannot be read" in texts["broken"]
    assert "without the table broken, which cannot be read" in texts["below"]
    assert "its query cannot be described" in texts["stale"]
    assert "its incremental query cannot be described" in texts["growing"]
