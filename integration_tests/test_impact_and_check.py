import json
import shutil

import duckdb
import pytest

import contract_guard
from contract_guard.warehouse.duckdb.engine import DuckDB
from harness import STATUS_CONTRACT, Project

A = "select 1 as id, 'north' as region, 10 as total"


@pytest.fixture(scope="module")
def shop(shared_project):
    project = shared_project
    project.writes_artifacts = True
    project.sql("create table raw as select 1 as id, 'active' as status")
    project.model("a", A)
    project.model("b", "select * from {{ ref('a') }}", materialized="view")
    project.model("c", "select id from {{ ref('b') }} where region = 'north'")
    project.model("d", "select id from {{ ref('b') }}")
    project.model("hidden", "select * from raw")
    project.model("over_hidden", "select * from {{ ref('hidden') }}")
    project.model("people", "select id, status from {{ ref('over_hidden') }}", STATUS_CONTRACT)
    project.exposure("totals", "a", ["total"], sla="by 06:00 | <b>@all</b>", criticality="high")
    project.exposure("ids", "a", ["id"])
    project.exposure("silent", "a")
    assert project.dbt("parse").success
    shutil.copy(project.path / "target/manifest.json", project.path / "parsed.json")
    assert project.build().success
    shutil.copytree(project.path / "target", project.path / "state")
    return project


@pytest.fixture
def copy(shop, tmp_path):
    return shop.copy_to(tmp_path / "shop")


def statuses(report, section):
    return {entry["name"]: entry["status"] for entry in report[section]}


@pytest.mark.parametrize("source", [(), ("--manifest", "state"), ("--manifest", "parsed.json")])
def test_impact_by_column(shop, source):
    region = shop.impact("a.region", *source)
    assert statuses(region, "models") == {"b": "affected", "c": "affected"}
    assert [(m["path"], m["broken_if_dropped"]) for m in region["models"]] == [
        (["a.region", "b"], False),
        (["a.region", "b.region", "c"], True),
    ]
    assert [exposure["broken_if_dropped"] for exposure in region["exposures"]] == [None]
    total = shop.impact("a.total", *source)
    assert statuses(total, "exposures") == {"totals": "affected", "silent": "possibly_affected"}
    assert set(statuses(shop.impact("a", *source), "models")) == {"b", "c", "d"}


def test_a_star_that_cannot_be_expanded_leaves_all_possibly_affected(shop):
    offline = shop.impact("hidden.status", "--manifest", "state")
    assert statuses(offline, "models") == dict.fromkeys(
        ["over_hidden", "people"], "possibly_affected"
    )
    assert set(statuses(shop.impact("hidden.status"), "models").values()) == {"affected"}


def test_a_manifest_that_names_no_adapter_is_read_as_standard_sql(shop, tmp_path):
    manifest = json.loads((shop.path / "state/manifest.json").read_text())
    del manifest["metadata"]["adapter_type"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    given = ("--manifest", str(tmp_path))
    assert shop.impact("a.region", *given) == shop.impact("a.region", "--manifest", "state")
    assert shop.impact(*given, "--state", "state")["subjects"] == []


def test_impact_says_which_columns_it_cannot_read(copy, monkeypatch):
    copy.sql("drop table a")
    monkeypatch.setattr(DuckDB, "every_column", lambda *_: None)
    for _ in range(2):  # Such an answer is not cached.
        (warning,) = copy.impact("a.region")["warnings"]
        assert warning.startswith("The columns of b cannot be read")


def test_impact_says_that_the_warehouse_cannot_be_reached(copy):
    (copy.path / "warehouse.duckdb").write_text("no database")
    assert "Warning: The warehouse cannot be reached" in copy.cli("impact", "a.region").output


def test_the_tree_and_the_chart(shop):
    tree = shop.cli("impact", "a.region").output
    assert "\n├── silent: possibly affected" in tree
    assert "\n    └── c: affected, uses b.region to filter, join, group or order" in tree
    assert "Earlier: " in tree
    chart = shop.cli("impact", "a.total", "--format", "mermaid").output
    assert chart.startswith('flowchart LR\n  n0["a.total"]')
    assert "by 06:00 #124; #60;b#62;" in chart


def test_a_warm_answer_starts_no_dbt_and_an_edit_is_seen(copy, monkeypatch):
    cold = copy.impact("a.region")
    with monkeypatch.context() as patch:
        patch.setattr("contract_guard.interfaces.project.ProjectPlace.dbt", None)
        patch.setattr("contract_guard.lineage.cache.analyse", None)
        assert copy.impact("a.region") == cold
    copy.model("d", "select id from {{ ref('b') }} order by region")
    assert "d" in statuses(copy.impact("a.region"), "models")


def test_two_manifests_show_what_a_change_breaks(copy, tmp_path):
    copy.model("a", "select 1 as id, 10 as total")
    assert copy.dbt("parse").success
    (copy.path / "warehouse.duckdb").unlink()
    files = ("--manifest", str(copy.path / "target"), "--state", str(copy.path / "state"))
    for name in ((), ("a",), ("a.region",)):
        report = Project(tmp_path).impact(*name, *files)
        assert statuses(report, "models") == {"b": "affected", "c": "broken"}
    assert not (copy.path / "warehouse.duckdb").exists()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (None, "There is no manifest"),
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: text.replace("manifest/v12", "manifest/v7"), "unsupported schema v7"),
        (lambda text: "[]", "not a dbt manifest"),
        (lambda text: text.replace('"resource_type"', '"x"'), "malformed"),
    ],
)
def test_a_bad_manifest_gets_a_one_line_cause(shop, tmp_path, edit, cause):
    if edit:
        (tmp_path / "manifest.json").write_text(edit((shop.path / "parsed.json").read_text()))
    result = shop.cli("impact", "a", "--manifest", str(tmp_path))
    assert (result.exit_code, len(result.output.splitlines())) == (2, 1)
    assert cause in result.output


def test_an_unknown_name_gets_a_suggestion(shop):
    assert "Did you mean 'people'?" in shop.cli("impact", "peeple.id").output
    assert "Did you mean 'region'?" in shop.cli("impact", "a.regoin").output


def test_check_publishes_nothing_and_moves_no_baseline(copy):
    def warehouse():
        return (
            copy.relations(),
            copy.rows("a"),
            copy.rows("people"),
            copy.rows("contract_guard_state"),
        )

    before = warehouse()
    assert (copy.check()["outcome"], copy.check("--changed-only")["decisions"]) == ("allowed", [])
    copy.model("a", A.replace("10", "5 + 5"))
    copy.model("fresh", "select * from {{ ref('a') }}")
    assert copy.cli("check").exit_code == 0
    copy.model("hidden", "select id, 'probably_churned' as status from raw")
    result = copy.cli("check")
    assert result.exit_code == 1
    assert "probably_churned" in result.output
    copy.model("hidden", "select * from raw")
    copy.sql("update raw set status = 'probably_churned'")
    assert copy.cli("check").exit_code == 1
    assert warehouse() == before
    assert copy.sql(
        "select distinct asset, outcome from decision_traces where action = 'check' order by 1"
    ) == [
        ("a", "allowed"),
        ("fresh", "allowed"),
        ("hidden", "blocked"),
        ("people", "blocked"),
    ]
    assert "code changed" in copy.build().trace("a")["proposed_change"]


def test_a_read_only_check_writes_a_review_comment_and_not_a_byte(copy):
    copy.model("a", "select 1 as id, 'north' as region")
    before = (copy.path / "warehouse.duckdb").read_bytes()
    result = copy.cli("check", "--read-only", "--format", "markdown")
    assert result.exit_code == 3
    assert result.output.split("\n\n")[:4] == [
        "## contract_guard: escalated",
        "**Verdict:** escalated; it needs an owner's signature.",
        "**Owners:** silent team, totals team",
        r"**SLAs at risk:** totals: by 06:00 \| &lt;b&gt;@&#8203;all&lt;/b&gt; (broken)",
    ]
    assert (copy.path / "warehouse.duckdb").read_bytes() == before


def test_check_says_what_it_cannot_decide(copy):
    assert "no baseline" in copy.check("--target", "dev", "--read-only")["notices"][0]
    (copy.path / "models/d.sql").write_text("select nope from {{ ref('b') }}")
    (copy.path / "models/people.sql").unlink()
    copy.write("models/people.py", "def model(dbt, session):\n    return dbt.ref('over_hidden')\n")
    result = copy.cli("check", "--format", "json")
    assert result.exit_code == 2
    assert {d["asset"]: d["outcome"] for d in json.loads(result.stdout)["decisions"]} == {
        "d": "error",
        "people": "allowed",
    }


def test_the_python_api(copy):
    report = contract_guard.impact("a.region", project_dir=copy.path)
    assert isinstance(report, contract_guard.ImpactReport)
    assert [model.name for model in report.models] == ["b", "c"]
    copy.model("a", "select 1 as id, {{ var('total') }} as total")
    checked = contract_guard.check(project_dir=copy.path, select=["a"], variables={"total": 10})
    assert (checked.outcome, checked.passed) == (contract_guard.Outcome.ESCALATED, False)
    with duckdb.connect(copy.path / "warehouse.duckdb") as released:
        assert released.sql("select count(*) from decision_traces where not passed").fetchall() == [
            (1,)
        ]
    with pytest.raises(contract_guard.GuardError, match="matches nothing"):
        contract_guard.check(project_dir=copy.path, select=["nothing"])
