"""Edits to what was promised, each on an asset of its own, all in one build."""

import json

import pytest

from harness import STATUS_CONTRACT

GOOD = "select 1 as id, 'active' as status"
BAD = "select 1 as id, 'probably_churned' as status"
LOOSE = STATUS_CONTRACT.replace("{value: churned}", "{value: churned}, {value: probably_churned}")
TIGHT = STATUS_CONTRACT + "    logicalTypeOptions: {maxLength: 8}\n"
SIZED = "properties: [{{name: id, physicalType: {}}}, {{name: status, physicalType: varchar({})}}]"
TEAM = "team: {{name: {}}}"
# The model's SQL and contract after the edit, the outcome, and the rule that says why.
EDITS = {
    "value_added": (BAD, LOOSE, "escalated", "contract.valuesAdded"),
    "still_breaks": (BAD.replace("probably", "surely"), LOOSE, "blocked", "enum"),
    "contract_deleted": (GOOD, None, "escalated", "contract.removed"),
    "only_warns": (
        GOOD,
        STATUS_CONTRACT + "customProperties: [{property: onViolation, value: warn}]",
        "escalated",
        "contract.onViolation",
    ),
    "id_as_text": (
        GOOD.replace("1", "'1'"),
        STATUS_CONTRACT.replace("integer", "string"),
        "escalated",
        "contract.typeChanged",
    ),
    "described": (GOOD, STATUS_CONTRACT + "description: People.", "allowed", "enum"),
    "tightened": (GOOD, TIGHT, "allowed", "contract.ruleAdded"),
    "column_added": (
        GOOD + ", 2 as visits",
        STATUS_CONTRACT + "  - name: visits\n",
        "allowed",
        "contract.columnAdded",
    ),
}
GONE = ("deleted", "disabled", "inlined", "renamed", "due_but_read")
EXPOSURES = {
    "forgets": ({"columns": ["id"]}, "exposure.columns"),
    "demoted": ({"criticality": "low"}, "exposure.criticality"),
    "later": ({"sla": {"available_by": "09:00"}}, "exposure.sla"),
    "dropped": (None, "exposure.removed"),
}
DECLARED = {"columns": ["id", "status"], "criticality": "high", "sla": {"available_by": "06:00"}}


def schema(project, *, severity, more_tests):
    past = "2020-01-01"
    models = [
        {"name": "test_removed", "columns": [{"name": "id", "data_tests": more_tests}]},
        {
            "name": "test_warns",
            "columns": [
                {"name": "id", "data_tests": [{"unique": {"config": {"severity": severity}}}]}
            ],
        },
        {"name": "untested", "columns": [{"name": "id", "data_tests": more_tests}]},
        *(
            {"name": name, "deprecation_date": past}
            for name in ("due", "due_but_read")
            if more_tests
        ),
    ]
    models.append({"name": "backdated", "deprecation_date": None if more_tests else past})
    limited = {"accepted_values": {"arguments": {"values": "{{ var('ids', [1]) }}"}}}
    models.append({"name": "test_by_var", "columns": [{"name": "id", "data_tests": [limited]}]})
    sources = [{"name": "app", "schema": "main", "tables": [{"name": "people"}]}]
    project.write("models/schema.yml", json.dumps({"models": models, "sources": sources}))


@pytest.fixture(scope="module")
def build(shared_project):
    project = shared_project
    project.raw("people", GOOD)
    project.raw("raw", GOOD)
    project.contract("people", STATUS_CONTRACT)
    for name in (
        *EDITS,
        *GONE,
        "due",
        "test_removed",
        "test_warns",
        "moved",
        "backdated",
        "test_by_var",
        "bystander",
    ):
        project.model(name, GOOD, STATUS_CONTRACT)
    project.model("untested", GOOD)
    project.model("reads_source", "from {{ source('app', 'people') }}")
    project.model("reads_deleted", "from {{ ref('deleted') }}")
    project.model("reads_due", "from {{ ref('due_but_read') }}")
    project.model("widened", GOOD, SIZED.format("int", 8))
    project.model("reowned", GOOD, STATUS_CONTRACT, TEAM.format("Finance"))
    for name in ("built", "unbuilt"):
        project.model(f"under_{name}", "from raw")
        project.model(
            name, f"from {{{{ ref('under_{name}') }}}}", STATUS_CONTRACT, materialized="view"
        )
    for name in (*EXPOSURES, "promoted"):
        project.model(f"feeds_{name}", GOOD)
        project.exposure(name, f"feeds_{name}", **DECLARED)
    schema(project, severity="error", more_tests=["not_null"])
    first = project.build()
    assert first.success, first.output

    for name, (sql, contract, _, _) in EDITS.items():
        project.model(name, sql, contract)
    for name in ("deleted", "renamed", "due", "due_but_read"):
        (project.path / f"models/{name}.sql").unlink()
    for name in ("contract_deleted", "deleted", "due"):
        (project.path / f"contracts/{name}.odcs.yaml").unlink()
    project.model("usurper", BAD, alias="deleted")
    project.model("reads_deleted", GOOD)
    project.model("reads_due", GOOD)
    project.model("disabled", GOOD, enabled=False)
    project.model("inlined", GOOD, materialized="ephemeral")
    project.model("moved", GOOD, schema="elsewhere")
    project.model("widened", GOOD.replace("1", "1::bigint"), SIZED.format("bigint", 40))
    project.model("reowned", GOOD, STATUS_CONTRACT, TEAM.format("Agents"))
    project.sql("update raw set status = 'probably_churned'")
    for name in ("people", "built", "unbuilt"):
        project.contract(name, LOOSE)
    for name, (settings, _) in EXPOSURES.items():
        project.exposure(name, f"feeds_{name}", **DECLARED | (settings or {}))
    (project.path / "models/exposure_dropped.yml").unlink()
    project.exposure("promoted", "feeds_promoted", **DECLARED | {"criticality": "critical"})
    for name in ("forgets", "dropped"):
        project.model(f"feeds_{name}", "select 1 as id")
    schema(project, severity="warn", more_tests=[])
    return project.build("--exclude", "unbuilt", "reads_due", "--vars", "{ids: [1, 2]}")


def rules(build, asset):
    return {f["rule"] for status in ("pass", "fail") for f in build.findings_of(asset, status)}


@pytest.mark.parametrize("name", EDITS)
def test_a_contract_edit(shared_project, build, name):
    _, _, outcome, rule = EDITS[name]
    assert build.outcome(name) == outcome, build.trace(name)["reason"]
    assert rule in rules(build, name)
    assert shared_project.rows(name, "id, status") == [(1, "active")]


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        *((name, "asset.removed") for name in GONE),
        *((name, rule) for name, (_, rule) in EXPOSURES.items()),
        ("test_removed", "test.removed"),
        ("test_warns", "test.loosened"),
        ("test_by_var", "test.loosened"),
        ("backdated", "asset.backdated"),
        ("reowned", "owner.changed"),
        ("moved", "asset.moved"),
        ("usurper", "asset.replaced"),
        ("people", "contract.valuesAdded"),
        ("reads_source", "contract.valuesAdded"),
        ("feeds_forgets", "consumerColumn"),
        ("feeds_dropped", "consumerColumn"),
        ("under_built", "view"),
    ],
)
def test_it_needs_a_signature(build, name, rule):
    assert (build.outcome(name), build.trace(name)["risk"]) == ("escalated", "high")
    assert rule in {finding["rule"] for finding in build.findings_of(name)}


def test_the_rest_builds_and_the_run_fails(build):
    risks = {
        "bystander": "low",
        "untested": "low",
        "due": "low",
        "tightened": "low",
        "widened": "medium",
        "column_added": "medium",
        "feeds_demoted": "low",
    }
    assert {name: (build.outcome(name), build.trace(name)["risk"]) for name in risks} == {
        name: ("allowed", risk) for name, risk in risks.items()
    }
    assert "exposure.criticality" in rules(build, "shop")
    assert not build.success


def test_a_removal_names_the_consumers_that_were_accepted(shared_project, build):
    assert build.reached("deleted") == {"reads_deleted": "affected"}
    assert shared_project.rows("deleted") == [(1, "active")]


def test_a_view_that_is_not_built_keeps_its_deployed_contract(shared_project, build):
    assert build.failures("under_unbuilt") == {("enum", "status")}
    assert shared_project.rows("unbuilt") == shared_project.rows("built") == [(1, "active")]


def test_without_an_approver_the_run_says_how_to_add_one(build):
    assert "contract_guard: No approver is registered" in build.output
    assert "init --approver" in build.trace("value_added")["next_step"]
