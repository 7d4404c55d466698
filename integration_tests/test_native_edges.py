"""dbt's tests where the gate could misread them, or a writer could take them out of it."""

import json

import pytest

from contract_guard.core.errors import Location
from contract_guard.manifest import data_tests
from harness import approver

MACROS = """
{% test one_row(model) %}
  select 1 where {{ run_query('select max(id) from ' ~ model)[0][0] + 0 if execute else 0 }} > 1
{% endtest %}
{% test in_catalog(model) %}
  select 1 from information_schema.tables where table_name = '{{ model.identifier }}'
  having count(*) = 0
{% endtest %}
{% test unbound(model) %} select * from {{ model }} where missing {% endtest %}
{% test unique(model, column_name) %}
  select 1 from {{ model }} group by lower({{ column_name }}) having count(*) > 1
{% endtest %}
"""
TYPES = {"id": "int", "code": "varchar", "note": "varchar"}
QUARANTINED = """
customProperties: [{property: extraColumns, value: allow}]
properties:
  - name: note
    required: true
    customProperties: [{property: onViolation, value: quarantine}]
"""
TYPED = json.dumps([{"name": name, "physicalType": kind} for name, kind in TYPES.items()])
BELOW = "select * from {{{{ ref('{}') }}}} where id >= {}"


def filled(**config):
    return {"data_tests": [{"not_null": {"config": config}}]}


def since(day):
    return filled(where=f"id > 1 and date '2024-01-01' > '{day}'")


def describe(project, name, columns, **entry):
    """In a folder that the policy covers."""
    columns = [{"name": column, **said} for column, said in columns.items()]
    project.write(
        f"models/kept/{name}.yml",
        json.dumps({"models": [{"name": name, "columns": columns, **entry}]}),
    )


def enforce(project, name, is_enforced=True):
    columns = [{"name": column, "data_type": kind} for column, kind in TYPES.items()]
    columns[-1] |= filled()
    entry = {"name": name, "config": {"contract": {"enforced": is_enforced}}, "columns": columns}
    project.write(f"models/{name}.yml", json.dumps({"models": [entry]}))


def run_on(project, day, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAY", day)
        return project.dbt("run", *arguments)


@pytest.fixture(scope="module")
def second_day(shared_project, keys):
    project = shared_project
    project.policy(
        approvers=[approver(keys["olga"])],
        dbt_contracts={"folders": ["models/kept"]},
        modes=[{"folder": "models/kept/watched", "mode": "observe"}],
    )
    project.write("macros/tests.sql", MACROS)
    for name, columns in {
        "redefined": {"code": {"data_tests": ["unique"]}},
        "qualified": {"note": filled(where="qualified.id = 1")},
        "gathered": {"note": filled(error_if="> 2")},
        "nested": {"place.city": {"data_type": "varchar"}},
        "sized": {"code": {"data_type": "varchar(1)"}},
        "dated": {"note": since("{{ env_var('DAY') }}")},
        "redated": {"note": since("2024-02-01")},
        "softened": {"note": filled()},
        "scaled": {"code": {"data_type": "varchar"}, "id": filled()},
        "waived": {"id": {"data_type": "int"}},
        "shown": {"id": {"data_type": "int"}},
    }.items():
        project.model(f"kept/{name}", "from raw")
        describe(project, name, columns)
    for name in ("one_row", "in_catalog"):
        project.model(f"kept/{name}", "from raw")
        describe(project, name, {}, data_tests=[name])
    for path, severity in (("mild", "warn"), ("watched/observed", "error")):
        project.model(f"kept/{path}", "from raw")
        test = {"unbound": {"config": {"severity": severity}}}
        describe(project, path.rpartition("/")[2], {}, data_tests=[test])
    for version in (1, 2):
        project.model(f"kept/versioned_v{version}", "from raw")
    describe(project, "versioned", {"note": filled()}, versions=[{"v": 1}, {"v": 2}])
    project.model("kept/nested", "select {'city': code} as place from raw")
    project.model("kept/gathered", "select null::text as note from raw", materialized="incremental")
    project.model("kept/sized", "select id, repeat('x', id) as code, note from raw")
    project.model("behind", "from raw")
    project.model("kept/shown", "from {{ ref('behind') }}", materialized="view")
    project.model("switched_off", "select * replace ('x' as note) from raw")
    enforce(project, "switched_off")
    project.contract("switched_off", f"properties: {TYPED}")
    project.contract("sized", f"properties: {TYPED}")
    for test, model, limit in (("a", "waived", 2), ("b", "waived", 3), ("c", "shown", 2)):
        project.write(f"tests/{test}.sql", BELOW.format(model, limit))
    project.raw("raw", "select 1 as id, 'a' as code, 'x' as note")
    first = run_on(project, "2024-02-01")
    assert first.success, first.output

    project.sql("insert into raw values (2, 'A', null)")
    describe(project, "redated", {"note": since("2024-02-02")})
    project.contract("softened", QUARANTINED)
    project.model("kept/scaled", "select * replace (id * 100 as id) from raw")
    project.write("tests/c.sql", BELOW.format("shown", 9))
    enforce(project, "switched_off", False)
    return first, run_on(project, "2024-02-02", "--exclude", "shown")


@pytest.mark.parametrize(
    ("name", "outcome", "rule"),
    [
        ("redefined", "blocked", "unique"),
        ("gathered", "blocked", "not_null"),
        ("sized", "blocked", "physicalType"),
        ("qualified", "allowed", None),
        ("nested", "allowed", None),
        ("one_row", "blocked", "one_row"),
        ("dated", "allowed", None),
        ("redated", "escalated", "test.loosened"),
        ("softened", "escalated", "test.loosened"),
        ("switched_off", "escalated", "test.loosened"),
        ("scaled", "escalated", "values"),
        ("behind", "escalated", "view"),
    ],
)
def test_the_second_day(second_day, name, outcome, rule):
    build = second_day[1]
    assert build.outcome(name) == outcome, build.trace(name)["reason"]
    assert rule is None or rule in {rule for rule, _ in build.failures(name)}


def test_one_that_cannot_see_the_new_rows_is_not_evaluated(second_day):
    build, name = second_day[0], "in_catalog"
    assert build.outcome(name) == "allowed"
    assert [found["rule"] for found in build.findings_of(name, "not_evaluated")] == [name]


@pytest.mark.parametrize("name", ["mild", "observed"])
def test_one_that_fails_to_run_and_could_refuse_nothing_stops_nothing(second_day, name):
    (found,) = second_day[1].findings_of(name, "not_evaluated")
    assert (second_day[1].published(name), "failed to run" in found["observed"]) == (True, True)


def test_a_waiver_covers_no_other_test_or_version(shared_project, second_day, keys):
    project, blocked = shared_project, second_day[1].trace("waived")
    assert project.sign("waive", blocked, keys["olga"], "--rule=test").exit_code == 0
    one_version = second_day[1].traces_of("versioned")[0]
    assert project.sign("waive", one_version, keys["olga"], "--rule=not_null").exit_code == 0
    project.sql("insert into raw values (3, 'b', 'x')")
    build = run_on(project, "2024-02-02", "--select", "waived versioned")
    signers = {found["rule_name"]: found["approved_by"] for found in build.findings_of("waived")}
    assert (build.outcome("waived"), signers) == ("blocked", {"a": "olga", "b": None})
    assert {trace["outcome"] for trace in build.traces_of("versioned")} == {"allowed", "blocked"}


@pytest.mark.parametrize(("name", "way"), [("not_null", "tightened"), ("recency", "loosened")])
def test_dropping_a_where_tightens_only_a_test_that_counts_rows(name, way):
    new = {"name": name, "is_singular": False, "column": "id", "arguments": {}, "code": ""}
    old, new = new | {"settings": {"where": "id > 1"}}, new | {"settings": {}}
    assert [d.direction for d in data_tests.compare([old], [new], Location("", 1))] == [way]
