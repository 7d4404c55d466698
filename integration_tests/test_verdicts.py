"""What is published with a remark, and what the guard cannot decide."""

import pytest

from harness import STATUS_CONTRACT

WARN = "customProperties: [{property: onViolation, value: warn}]"
NULLS = "properties: [{{name: id, quality: [{{metric: nullValues, mustBe: 0, {}}}]}}]"
DATED = "properties: [{name: day, logicalType: date}]"
LATENCY = "slaProperties: [{property: latency, value: 2, unit: d, element: day}]"
UNCHECKABLE = """
properties:
  - name: id
    physicalType: uniqueidentifier2
    logicalTypeOptions: {pattern: '^(?!x)'}
quality:
  - {type: text, description: Checked by eye}
  - {type: custom, engine: soda, implementation: anything}
"""


def aged(days):
    return f"select current_date - {days} as day"


def sql_rule(query):
    return f'quality: [{{type: sql, query: "{query}", mustBe: 0}}]'


@pytest.fixture(scope="module")
def build(shared_project):
    project = shared_project
    for name in ("as_late", "later", "emptied"):
        project.model(name, aged(10), DATED, LATENCY)
    project.raw("raw", aged(10))
    project.model("less_late", "from raw", DATED, LATENCY)
    project.write("seeds/rounded.csv", "amount\n7\n")
    project.write(
        "seeds/seeds.yml",
        "seeds: [{name: rounded, config: {column_types: {amount: 'decimal(10,0)'}}}]",
    )
    project.contract("rounded", "properties: [{name: amount, physicalType: 'decimal(10,0)'}]")
    first = project.build()
    assert first.success, first.output
    project.write("seeds/rounded.csv", "amount\n7.125\n")
    project.raw("raw", aged(5))
    project.model("later", aged(11))
    project.model("emptied", aged(0) + " where false")
    null = "select null::int as id"
    project.model("mild", null, NULLS.format("severity: Warning"))
    project.model("severe", null, NULLS.format("severity: critical"))
    project.model("lenient", null, NULLS.format("name: ids"), WARN)
    project.model("strict_rule", null, NULLS.format(WARN.replace("warn", "block")), WARN)
    project.model(
        "roomy",
        "select 1 as id, 'active' as status, 2 as more",
        STATUS_CONTRACT,
        "customProperties: [{property: extraColumns, value: allow}]",
    )
    project.model(
        "colours",
        "select unnest(['red', null, 'green']) as id",
        "properties: [{name: id, required: true, enum: [{value: red}, {value: blue}]}]",
    )
    project.model(
        "uncheckable",
        "select 'a' as id",
        UNCHECKABLE,
        "slaProperties: [{property: retention, value: 3, unit: y}]",
    )
    project.model("wrong_column", "select 1 as id", sql_rule("select count(idd) from {object}"))
    project.model("two_rows", "select unnest([0, 0]) as id", sql_rule("select id from {object}"))
    project.model(
        "untyped", "select 'a' as id", "properties: [{name: id, logicalTypeOptions: {minimum: 1}}]"
    )
    project.model(
        "leaky",
        "select value::int as id from (select 'secret-' || 'value' as value)",
        "properties: [{name: id, classification: pii, required: true}]",
        materialized="view",
    )
    return project.build("--warn-error")


@pytest.mark.parametrize("name", ["as_late", "less_late", "mild", "lenient"])
def test_it_is_published_with_a_failed_finding(build, name):
    assert (build.outcome(name), build.statuses[name]) == ("allowed", "success")
    assert [finding["severity"] for finding in build.findings_of(name)] == ["warning"]
    assert f"contract_guard: {name}: Warning:" in build.output


@pytest.mark.parametrize("name", ["later", "emptied"])
def test_late_data_that_is_staler_than_the_live_table_is_blocked(shared_project, build, name):
    assert build.failures(name) == {("latency", "day")}
    assert shared_project.rows(name, "current_date - day") == [(10,)]


@pytest.mark.parametrize("name", ["severe", "strict_rule", "untyped"])
def test_it_is_blocked(shared_project, build, name):
    assert build.outcome(name) == "blocked"
    assert name not in shared_project.relations()


def test_extra_columns_can_be_allowed(shared_project, build):
    assert shared_project.rows("roomy") == [(1, "active", 2)]


def test_a_null_is_a_second_violation_when_required(build):
    assert [(f["rule"], f["failing_rows"]) for f in build.findings_of("colours")] == [
        ("required", 1),
        ("enum", 1),
    ]


def test_a_seeds_column_type_may_not_round(shared_project, build):
    assert build.failures("rounded") == {("storedType", "amount")}
    assert "7.125" in build.trace("rounded")["reason"]


def test_what_is_not_enforced_is_shown_and_recorded(build):
    rules = [finding["rule"] for finding in build.findings_of("uncheckable", "not_evaluated")]
    assert rules == ["type", "pattern", "text", "custom", "sla"]
    assert build.findings_of("uncheckable", "pass") == []
    assert build.outcome("uncheckable") == "allowed"
    assert "Not evaluated: custom. Reason: the engine 'soda' is not run" in build.output


@pytest.mark.parametrize("name", ["wrong_column", "two_rows"])
def test_a_rule_that_cannot_run_is_an_error_at_its_line(shared_project, build, name):
    assert build.outcome(name) == "error"
    assert f"contracts/{name}.odcs.yaml:7" in build.trace(name)["reason"]
    assert name not in shared_project.relations()


def test_an_engine_error_does_not_quote_a_classified_value(build):
    assert build.outcome("leaky") == "error"
    assert "secret-value" not in build.output + build.trace("leaky")["reason"]
