"""`status` at each step of rolling the guard out, a check for CI, and taking the guard out."""

import json
import shutil

import pytest

from harness import PROJECT, STATUS_CONTRACT, approver

CUSTOMERS = "select 1 as id, 'unheard of' as status"


def status(project, *options):
    result = project.cli("status", "--format=json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def observed(new_project, keys):
    """The project after its first build, and its status before that."""
    project = new_project()
    rules = [{"folder": "models/strict", "mode": "enforce"}, {"target": "dev", "mode": "sandbox"}]
    project.policy(mode="observe", modes=rules, approvers=[approver(keys["olga"])])
    project.model("base", "select 1 as id")
    project.model("inline", "select * from {{ ref('base') }}", materialized="ephemeral")
    project.model("revenue", "select id from {{ ref('inline') }} join {{ ref('base') }} using (id)")
    project.model("customers", CUSTOMERS, STATUS_CONTRACT)
    project.model("strict/rates", "select 1 as id")
    project.contract("rates", "properties: [{name: id, required: true}]")
    project.exposure("month_end", "revenue", sla="ready by 06:00")
    before = status(project), (project.path / "warehouse.duckdb").exists()
    assert project.build().success
    return project, before


def test_before_the_first_build_it_ranks_the_models_and_creates_nothing(observed):
    found, made_a_database = observed[1]
    assert (found["wiring"]["ok"], found["ledger"]["exists"]) == (True, False)
    assert (found["mode"], found["policy"], found["unseen"]) == ("observe", "proposed", [])
    assert [rule["folder"] for rule in found["mode_exceptions"]] == ["models/strict"]
    assert found["coverage"]["models"] == {"contracted": 2, "total": 4}
    ranking = [(m["name"], m["exposures"], m["slas"], m["models"]) for m in found["uncontracted"]]
    assert ranking == [("base", 1, 1, 2), ("revenue", 1, 1, 0)]
    assert not made_a_database


def test_it_sums_up_what_observe_let_through_and_what_awaits_a_signature(observed):
    project = observed[0]
    project.contract("rates", "properties: [{name: id}]")
    checked = project.cli("check", "--format=github")
    assert checked.exit_code != 0
    assert "::error file=contracts/rates.odcs.yaml,line=" in checked.stdout
    assert "::warning file=contracts/customers.odcs.yaml,line=" in checked.stdout
    ((ledger_id,),) = project.rows("contract_guard_ledger", "ledger_id")
    traces = project.rows("decision_traces", "trace_id")
    lines = [
        " ".join(line.split()) for line in project.cli("status", "--limit=1").stdout.split("\n")
    ]
    assert lines[1].startswith(f"Ledger: {ledger_id} in ")
    assert lines[2:6] == [
        "Mode: observe; enforce in models/strict",
        "Approvers: olga",
        "Pending: 1 change: rates. See `contract-guard pending`.",
        "Contracts: 2 of 4 models",
    ]
    assert lines[10].startswith("customers enum on status blocked 1 ")
    assert lines[10].endswith(" yes")
    assert lines[-3:] == ["base 1 1 2", "and 1 more; --limit shows them", ""]
    assert project.rows("decision_traces", "trace_id") == traces


def test_before_deps_it_names_the_fix_and_still_reads_the_ledger(observed, tmp_path):
    project = observed[0].copy_to(tmp_path)
    shutil.rmtree(project.path / "dbt_packages")
    found = status(project)
    assert [problem["suggestion"] for problem in found["wiring"]["problems"]] == ["Run `dbt deps`."]
    assert (found["policy"], found["would_refuse"][0]["rule"]) == ("in_force", "enum")
    assert (found["coverage"], [each["part"] for each in found["unseen"]]) == (None, ["models"])


def test_without_the_warehouse_it_shows_the_rest(project):
    project.model("base", "select 1 as id")
    project.write("warehouse.duckdb", "This is no database.")
    (project.path / "macros/contract_guard_shims.sql").unlink()
    found = status(project)
    assert "contract-guard init" in found["wiring"]["problems"][0]["suggestion"]
    assert (found["ledger"]["exists"], found["pending"]) == (None, None)
    assert [each["part"] for each in found["unseen"]] == ["ledger"]
    assert found["coverage"]["models"] == {"contracted": 0, "total": 1}


def test_after_removal_plain_dbt_builds_and_the_ledger_stays(observed, tmp_path):
    project = observed[0].copy_to(tmp_path)
    if observed[0].warehouse.name != "duckdb":
        project.move_to(observed[0].warehouse)
    traces = project.rows("decision_traces", "trace_id")
    assert project.cli("init", "--remove").exit_code == 0
    assert (project.path / "dbt_project.yml").read_text() == PROJECT
    left = {path.name for path in project.path.iterdir()}
    assert not left & {"packages.yml", "package-lock.yml", "dbt_packages", "vendor", "macros"}
    assert project.build("--select", "customers").statuses == {"customers": "success"}
    assert project.rows("decision_traces", "trace_id") == traces
