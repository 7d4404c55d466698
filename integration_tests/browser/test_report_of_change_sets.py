"""What the report says of a change to several models, as it is refused, signed and undone."""

from types import SimpleNamespace

import pytest
from browser.report_page import written

pytestmark = pytest.mark.slow

MODELS = ("base", "middle", "top")
POSITIVE = "properties: [{name: id}, {name: n, logicalTypeOptions: {minimum: 0}}]"


@pytest.fixture(scope="module")
def story(built_desk, keys, tmp_path_factory):
    """A macro that three models use is edited three times. Each stage has its report."""
    project, stages = built_desk.copy_to(tmp_path_factory.mktemp("sets")), {}

    def build_with(step):
        project.write("macros/step.sql", f"{{% macro step() %}}{step}{{% endmacro %}}")
        return project.build()

    def keep(stage, build):
        report = written(project, name=f"{stage}.html")
        stages[stage] = [(report, f"#/decision?id={build.trace(m)['trace_id']}") for m in MODELS]

    project.model("base", "select 1 as id, {{ step() }} as n", POSITIVE, materialized="table")
    for name, parent in zip(MODELS[1:], MODELS, strict=False):
        sql = f"select id, n + {{{{ step() }}}} as n from {{{{ ref('{parent}') }}}}"
        project.model(name, sql, "properties: [{name: id}, {name: n}]", materialized="table")
    assert build_with(1).success
    keep("blocked", blocked := build_with(-777))
    diffs = project.sql(
        "select asset, trace_id from contract_guard_changes where diff like '%777%'"
    )
    refused = build_with(2)
    assert project.sign("reject", refused.trace("top"), keys["olga"]).exit_code == 0
    keep("rejected", refused)
    keep("waiting", refused := build_with(3))
    project.approve(refused.trace("top"), keys["olga"])
    keep("signed", refused)
    assert project.build().success
    keep("published", refused)
    assert project.cli("rollback", refused.trace("top")["trace_id"]).exit_code == 0
    keep("undone", refused)
    return SimpleNamespace(project=project, stages=stages, blocked=blocked, diffs=diffs)


def test_a_blocked_set_stores_each_diff_once_and_every_member_shows_it(page, story):
    assert sorted(story.diffs) == [(name, story.blocked.trace(name)["trace_id"]) for name in MODELS]
    listed = []
    for place in story.stages["blocked"]:
        page.open(*place)
        listed.append(len(page.texts("#change article")))
        assert sum("-777" in line for line in page.texts("#change pre .good")) == listed[-1]
    assert max(listed) > 1


@pytest.mark.parametrize(
    ("stage", "titles"),
    [
        ("rejected", ["Rejected"]),
        ("waiting", []),
        ("signed", ["Signed, and not published"]),
        ("published", ["Published"]),
        ("undone", ["Rolled back"]),
    ],
)
def test_every_member_says_what_became_of_its_set(page, story, stage, titles):
    for place in story.stages[stage]:
        page.open(*place)
        assert page.texts("#sequel h2") == titles
        assert ("contract-guard approve" in page.text("main")) == (stage == "waiting")


def test_a_dry_run_wrote_nothing(page, story):
    sql = "update app.customers set status = 'paused' where id = 1"
    assert story.project.cli("write", "customers", "--sql", sql, "--dry-run").exit_code == 0
    page.open(written(story.project), "#/?action=check")
    page.follow("#decisions a")
    assert page.text("#reason").startswith("Nothing was written.")
    assert "Rows that would be updated" in page.texts("#facts dt")
