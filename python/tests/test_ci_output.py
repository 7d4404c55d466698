import re
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
import yaml
from click.testing import CliRunner

from contract_guard import CheckReport, Decision, Finding, Mode, Outcome, Risk, Status
from contract_guard.core.bundled import package_root
from contract_guard.core.errors import Location, error
from contract_guard.interfaces.cli.check import as_format, failure_as_format
from contract_guard.interfaces.cli.main import main

ODD = "50%0A ]]></failure> & é\x00\x1b\uffff\ud800\r\n::error::forged"
SPELT = r"50%0A ]]></failure> & é\x00\x1b\uffff\ud800\r\n::error::forged"
CONTRACT = "contracts/a,b.odcs.yaml"
FINDING = Finding(
    asset="orders",
    rule="enum",
    status=Status.FAIL,
    expected="one of 'a'",
    observed=ODD,
    location=Location(CONTRACT, 12),
)
BLOCKED = Decision(
    trace_id="t",
    decided_at=datetime(2026, 1, 1, tzinfo=UTC),
    invocation_id="i",
    actor="agent",
    action="check",
    asset="orders",
    asset_id="model.shop.orders",
    proposed_change="Build.",
    reason=ODD,
    outcome=Outcome.BLOCKED,
    risk=Risk.HIGH,
    findings=(FINDING,),
)


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".git").mkdir()
    for name in ("dbt_project.yml", CONTRACT, "models/orders.sql"):
        (tmp_path / "dbt" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "dbt" / name).touch()
    return tmp_path / "dbt"


def shown(name, project, *decisions):
    report = CheckReport(decisions=decisions, files={"model.shop.orders": "models/orders.sql"})
    return as_format(name, report, project)


def test_an_annotation_names_the_line_from_the_repositorys_root_and_keeps_text_as_text(project):
    annotation, verdict = shown("github", project, BLOCKED).splitlines()
    _, command, message = annotation.split("::", 2)
    assert command == (
        "error file=dbt/contracts/a%2Cb.odcs.yaml,line=12,title=contract_guard%3A orders%2C blocked"
    )
    assert f"observed: {SPELT}" in unquote(message).splitlines()
    assert verdict.startswith("Verdict: blocked")


@pytest.mark.parametrize(
    ("changes", "start"),
    [
        ({"mode": Mode.OBSERVE}, "::warning file=dbt/contracts/"),
        ({"findings": (), "outcome": Outcome.ERROR}, "::error file=dbt/models/orders.sql,line=1,"),
        (
            {"findings": (replace(FINDING, location=Location("gone", 3)),)},
            "::error file=dbt/models",
        ),
        ({"findings": (), "asset_id": "model.package.orders"}, "::error title="),
        (
            {"findings": (replace(FINDING, blocking=False),), "outcome": Outcome.ALLOWED},
            "::warning",
        ),
        ({"findings": (), "outcome": Outcome.ALLOWED}, "Verdict: allowed"),
    ],
)
def test_an_annotations_level_and_place(project, changes, start):
    assert shown("github", project, replace(BLOCKED, **changes)).startswith(start)


def test_a_checkout_without_git_starts_at_the_workspace(project, monkeypatch):
    (project.parent / ".git").rmdir()
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.parent))
    failure = error("`dbt parse` failed: Error in model orders (models/orders.sql).", "Fix it.")
    assert "file=dbt/models/orders.sql,line=1" in failure_as_format("github", failure, project)


def test_junit_counts_what_would_not_be_published_and_keeps_text_as_text(project):
    others = (
        replace(BLOCKED, asset=ODD, mode=Mode.OBSERVE),
        replace(BLOCKED, asset="x", outcome=Outcome.ERROR, findings=()),
    )
    (suite,) = ElementTree.fromstring(shown("junit", project, BLOCKED, *others))
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    case = suite.find("testcase[failure]")
    assert (case.get("file"), case.get("line")) == (f"dbt/{CONTRACT}", "12")
    assert case[0].get("message") == SPELT
    assert f"observed: {SPELT}" in case[0].text
    assert ElementTree.fromstring(shown("junit", project)).get("tests") == "1"


def test_an_error_that_stops_the_check_comes_out_in_its_format(tmp_path):
    junit, github = (
        CliRunner().invoke(main, ["check", "--project-dir", str(tmp_path), "--format", name])
        for name in ("junit", "github")
    )
    assert (junit.exit_code, github.exit_code) == (2, 2)
    assert "no dbt_project.yml" in ElementTree.fromstring(junit.stdout).find(".//error").text
    assert github.output.startswith("::error title=contract_guard%3A error::There is no dbt_")


def test_the_pre_commit_hook_takes_contracts_and_the_policy(monkeypatch):
    (hook,) = yaml.safe_load((package_root() / ".pre-commit-hooks.yaml").read_text())
    wanted = ["contracts/policy.yml", "contracts/examples/orders.odcs.yaml"]
    others = ["models/policy.yml", "contracts/policy.schema.json", "dbt_project.yml"]
    for folder in ("", "dbt/"):
        assert [n for n in wanted + others if re.search(hook["files"], folder + n)] == wanted
    monkeypatch.chdir(package_root())
    result = CliRunner().invoke(main, [*hook["entry"].split()[1:], *wanted])
    assert (result.exit_code, "OK: 1 contract" in result.output) == (0, True)


def test_the_example_workflow_uses_options_that_exist():
    workflow = yaml.safe_load((package_root() / "docs/examples/github-check.yml").read_text())
    command = workflow["jobs"]["check"]["steps"][-1]["run"].split()
    given = main.commands[command[1]].make_context(command[1], command[2:]).params
    assert (given["output"], given["read_only"], given["target"]) == ("github", True, "prod")
