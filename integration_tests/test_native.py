"""dbt's own contracts, constraints and tests, checked before the rows are published."""

import json

import pytest

from harness import STATUS_CONTRACT

STATUSES = {"accepted_values": {"arguments": {"values": ["active", "paused", "churned"]}}}
GENERIC = """
{% test short(model, column_name) %}
  {% if execute %}{% do adapter.get_columns_in_relation(model)[1].name.lower() %}{% endif %}
  select * from {{ model }} where length({{ column_name }}) > 8
{% endtest %}
"""


def configured(name, **config):
    return (
        {name: {"config": config}}
        if isinstance(name, str)
        else {k: v | {"config": config} for k, v in name.items()}
    )


def constraint(kind, **more):
    return {"constraints": [{"type": kind, **more}]}


# What the YAML says of a column, and the rule that then refuses the second day's rows, if any.
CASES = {
    "constrained": ("note", constraint("not_null"), "required"),
    "keyed": ("id", constraint("primary_key"), "primaryKey"),
    "checked": ("id", constraint("check", expression="id < 3"), "check"),
    "listed": ("status", {"data_tests": [STATUSES]}, "accepted_values"),
    "filled": ("note", {"data_tests": ["not_null"]}, "not_null"),
    "single": ("id", {"data_tests": ["unique"]}, "unique"),
    "related": (
        "id",
        {"data_tests": [{"relationships": {"arguments": {"to": "ref('known')", "field": "id"}}}]},
        "relationships",
    ),
    "custom": ("status", {"data_tests": ["short"]}, "short"),
    "singular": ("id", {}, "test"),
    "filtered": ("id", {"data_tests": [configured("unique", where="status = 'active'")]}, None),
    "narrowed": ("note", {"data_tests": [configured("not_null", where="id < 3")]}, None),
    "narrowed_list": (
        "status",
        {"data_tests": [configured(STATUSES, where="id > 2")]},
        "accepted_values",
    ),
    "mild": ("note", {"data_tests": [configured("not_null", severity="warn")]}, None),
    "tolerant": ("status", {"data_tests": [configured(STATUSES, error_if="> 1")]}, None),
    "strict": ("note", {"data_tests": [configured("not_null", error_if="> 1")]}, "not_null"),
    "by_policy": ("status", {"data_tests": [STATUSES]}, "accepted_values"),
}
TYPES = {"id": "int", "status": "string", "note": "text", "amount": "decimal(9, 3)"}


def describe(project, name, column, said):
    columns = [
        {"name": n, "data_type": kind} | (said if n == column else {}) for n, kind in TYPES.items()
    ]
    config = {"tags": ["finance"]} if name == "by_policy" else {"contract": {"enforced": True}}
    project.write(
        f"models/{name}.yml",
        json.dumps({"models": [{"name": name, "config": config, "columns": columns}]}, indent=1),
    )


def load(project, rows):
    project.raw(
        "raw",
        "select * replace (amount::decimal(9, 3) as amount) "
        f"from (values {rows}) as t ({', '.join(TYPES)})",
    )


@pytest.fixture(scope="module")
def builds(shared_project):
    project = shared_project
    project.policy(dbt_contracts={"tags": ["finance"]})
    project.write("tests/generic/short.sql", GENERIC)
    project.write("tests/small_ids.sql", "select * from {{ ref('singular') }} where id > 2")
    project.model("known", "select 1 as id")
    for name, (column, said, _) in CASES.items():
        project.model(name, "from raw")
        describe(project, name, column, said)
    load(project, "(1, 'active', 'x', 7)")
    first = project.dbt("run")
    assert first.success, first.output
    load(
        project,
        "(1, 'active', 'x', 7), (3, 'probably_churned', null, 7.125), (3, 'probably_churned', "
        "null, 1)",
    )
    return first, project.build()


@pytest.mark.parametrize("name", CASES)
def test_it_is_enforced_before_publishing_as_dbt_would_judge_it(shared_project, builds, name):
    (column, _, rule), build = CASES[name], builds[1]
    assert builds[0].findings_of(name, "not_evaluated") == []
    assert build.outcome(name) == ("blocked" if rule else "allowed"), build.trace(name)["reason"]
    assert len(shared_project.rows(name)) == (1 if rule else 3)
    if rule:
        assert build.failures(name) == {(rule, None if name == "singular" else column)}


def test_the_built_in_tests_share_one_query_and_name_their_line(shared_project, builds):
    audits = [sql for sql in builds[0].statements if "guard_0" in sql]
    assert len(audits) == len(CASES)
    (found,) = builds[1].findings_of("listed")
    lines = (shared_project.path / found["contract_file"]).read_text().splitlines()
    assert "accepted_values" in lines[found["contract_line"] - 1]
    assert "fail" not in builds[1].statuses.values()


def test_weakening_one_needs_a_signature(shared_project, builds, tmp_path):
    project = shared_project.copy_to(tmp_path)
    describe(project, "constrained", "note", {})
    describe(project, "filled", "note", CASES["mild"][1])
    project.replace("models/keyed.yml", '"enforced": true', '"enforced": false')
    build = project.build("--select", "constrained filled keyed")
    grounds = [
        {rule for rule, _ in build.failures(n)} - {"not_null"}
        for n in ("constrained", "filled", "keyed")
    ]
    assert grounds == [{"contract.ruleRemoved"}, {"test.loosened"}, {"contract.removed"}]


def test_it_merges_with_odcs_and_a_conflict_names_both_places(shared_project, builds, tmp_path):
    project = shared_project.copy_to(tmp_path)
    project.contract("filled", STATUS_CONTRACT)
    assert {rule for rule, _ in project.build("--select", "filled").failures("filled")} == {
        "enum",
        "primaryKey",
        "not_null",
    }
    project.contract(
        "listed", "properties: [{name: id, physicalType: bigint}, {name: status, enum: [active]}]"
    )
    output = project.cli("lint").output
    assert (output.count("contracts/listed.odcs.yaml:"), output.count("models/listed.yml:")) == (
        2,
        2,
    ), output
