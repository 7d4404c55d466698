"""Who changed revenue, and who agreed, on a real git history."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from git_repository import Repository

from harness import approver
from manual import blocks

pytestmark = pytest.mark.slow

CODE = ("models", "macros", "contracts", "dbt_project.yml", "packages.yml")
REVENUE = "select sum({{ net('amount') }}) as total from {{ ref('orders') }}"


@pytest.fixture(scope="module")
def story(new_project, keys):
    """All of it happens in the last quarter. target/ and the database are not ignored."""
    project, now, builds = new_project(), datetime.now(UTC), {}
    repository = Repository(project.path).start()
    (project.path / ".gitignore").unlink(missing_ok=True)
    quarter = now.replace(month=(now.month - 1) // 3 * 3 + 1, day=1)

    def publish(author, asset):
        commits[author] = repository.commit(author, *CODE)
        project.write("README.md", author)
        repository.commit("bystander", "README.md")
        project.approve(project.build().trace(asset), keys["olga"])
        builds[author] = project.build()
        assert builds[author].success, builds[author].output

    commits = {}
    with time_machine.travel(quarter - timedelta(days=30)), pytest.MonkeyPatch.context() as patched:
        patched.setenv("GITHUB_REF", "refs/pull/12/merge")
        project.policy(approvers=[approver(keys["olga"])])
        project.raw("raw", "select 1 as id, 10 as amount")
        project.write("macros/net.sql", "{% macro net(value) %}{{ value }} - 1{% endmacro %}")
        project.model("orders", "select id, amount from raw")
        project.model("revenue", REVENUE, "properties: [{name: total}]")
        project.model("aside", "select 1 as n")
        repository.commit("founder", *CODE)
        builds["founder"] = project.build()
        project.model("orders", "select id, amount * 2 as amount from raw")
        publish("upstream", "orders")
        project.replace("macros/net.sql", "- 1", "- 2")
        publish("macro", "revenue")
        project.replace("models/revenue.sql", " as total", " + 5 as total")
        publish("direct", "revenue")
        project.replace("contracts/revenue.odcs.yaml", "total", "total, required: true")
        repository.commit("steward", *CODE)
        project.model("aside", "select 2 as n")
        builds["steward"] = project.build()
    return project, builds, commits, repository.git("rev-parse", "HEAD")


def test_one_query_says_who_changed_revenue_and_who_agreed(story):
    project, _, commits, _ = story
    rows = project.sql(blocks("docs/analysts.md", "sql")[0])
    edits = [row for row in rows if not row[2].startswith("founder")]
    assert [(asset, author, by) for _, asset, author, _, by, *_ in edits] == [
        ("orders", "upstream <upstream@example.com>", "olga"),
        ("revenue", "macro <macro@example.com>", "olga"),
        ("revenue", "direct <direct@example.com>", "olga"),
        ("revenue", "steward <steward@example.com>", None),
    ]
    assert [row[3] for row in edits[:3]] == list(commits.values())
    for row, text in zip(edits, ("amount * 2", "- 2", "+ 5"), strict=False):
        assert any(line.startswith("+") and text in line for line in row[-1].splitlines())


def test_new_data_and_an_uncommitted_edit_have_no_author(story):
    _, builds, _, head = story
    assert {t["git_dirty"] for name in ("founder", "macro") for t in builds[name].traces} == {False}
    assert builds["founder"].trace("aside")["git_author"] == "founder <founder@example.com>"
    for asset in ("orders", "aside"):
        trace = builds["steward"].trace(asset)
        assert (trace["git_commit"], trace["git_dirty"], trace["git_author"]) == (head, True, None)


def test_the_commands_show_it(story):
    project, builds, commits, _ = story
    trace = builds["direct"].trace("revenue")
    assert (
        f"Code: changed by direct <direct@example.com> in {commits['direct'][:12]}, "
        f"run at commit {trace['git_commit'][:12]}, pull request 12"
    ) in project.cli("explain", trace["trace_id"]).output
    assert f"{trace['git_commit'][:8]} #12 direct" in project.cli("traces").output
    documents = [
        json.loads(project.cli("explain", trace["trace_id"], "--format=json").stdout),
        *json.loads(project.cli("traces", "--format=json").stdout),
        *builds["direct"].report["decisions"],
    ]
    own = [each for each in documents if each["trace_id"] == trace["trace_id"]]
    assert [each["git_author_commit"] for each in own] == [commits["direct"]] * 3
    assert " and 3 signatures " in project.cli("verify").output
