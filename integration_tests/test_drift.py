"""Drift under the default policy, which warns."""

import json
from types import SimpleNamespace

import pytest
from drifting import ORDERS, Shop, drifted, orders, ref, setting, unjudged

pytestmark = pytest.mark.slow

HALF, DOUBLE, NO_EMAILS = {"rows": 250}, {"times": 2}, {"emails": "n % 10 = 0"}
CLASSIFIED = ORDERS.replace("{name: amount}", "{name: pay, classification: restricted}")
AT_MOST = "quality: [{type: custom, engine: contract_guard, implementation: {%s}}]"


@pytest.fixture(scope="module")
def story(new_project, keys):
    shop = Shop(new_project(), keys, webhooks=[{"name": "chat", "url_env": "NO_SUCH_ADDRESS"}])
    project = shop.project
    for name in ("halved", "doubled", "nulled", "steady", "secret"):
        shop.pipeline(name)
    shop.pipeline("unwatched", top=setting(action="off"))
    shop.pipeline("batches", materialized="incremental")
    shop.pipeline("limited", ORDERS + AT_MOST % "rowCountChange: 20")
    shop.pipeline("upstream")
    shop.totals("halved_totals", "halved")
    shop.totals("doubled_totals", "doubled")
    shop.totals("guarded_totals", "upstream", setting(action="hold"))
    project.model("secret", "select id, amount as pay, email, status from raw_secret", CLASSIFIED)
    mixed = f"select a.id, a.amount, b.email, a.status from {ref('doubled')} a join raw_nulled b"
    project.model("mixed", f"{mixed} on a.id = b.id", ORDERS)
    total, contract = (
        "select sum(amount) as revenue_this_month",
        "properties: [{name: revenue_this_month}]",
    )
    project.model("one_total", f"{total} from raw_doubled", contract)
    project.model("lopsided", f"{total} from raw_doubled group by least(id, 3)", contract)
    learning = shop.learn()
    spoiled = dict.fromkeys(("halved", "unwatched", "batches", "limited"), HALF)
    spoiled |= {"doubled": DOUBLE, "upstream": DOUBLE, "nulled": NO_EMAILS}
    bad = shop.build(**spoiled)
    rows = {name: shop.count(name) for name in spoiled}
    notices = project.sql("select notice from contract_guard_outbox")
    rerun = project.build()
    recovered = shop.build()
    return SimpleNamespace(**locals())


def test_with_too_little_history_it_is_not_evaluated(story):
    first, last = story.learning[0], story.learning[-1]
    assert "needs 5" in unjudged(first, "steady")
    assert [f["status"] for f in last.drift_notes if f["asset"] == "steady"] == ["pass"]
    assert not any(f["status"] == "fail" for build in story.learning for f in build.findings)


@pytest.mark.parametrize(
    ("name", "found", "words"),
    [
        ("halved", ("driftRowCount", None), "halved has 250 rows; the last 6 builds had 502 to 5"),
        ("doubled", ("driftMean", "amount"), "doubled.amount averages 4"),
        ("nulled", ("driftNullShare", "email"), "nulled.email is null in 90% of rows"),
        ("batches", ("driftRowCount", None), "batches has 250 rows; that is one batch"),
    ],
)
def test_it_is_published_with_one_failed_finding(story, name, found, words):
    trace = story.bad.trace(name)
    assert (trace["outcome"], trace["risk"]) == ("allowed", "medium")
    assert drifted(story.bad, name) == {found}
    assert words in trace["reason"]
    assert f"Drift: {words}" in story.bad.output
    assert story.rows["halved"] == 250


def test_one_cause_gives_one_notice(story):
    notices = [json.loads(text) for (text,) in story.notices]
    told = {"halved", "doubled", "nulled", "batches", "upstream", "mixed"}
    told |= {"one_total", "lopsided"}
    assert {each["asset"] for each in notices if each["outcome"] == "allowed"} == told
    for name in ("halved", "doubled"):
        assert not drifted(story.bad, f"{name}_totals")
        assert f"follows from the drift of {name}" in unjudged(story.bad, f"{name}_totals")


def test_another_cause_is_not_hidden_by_the_first(story):
    assert drifted(story.bad, "mixed") == {("driftNullShare", "email")}


def test_a_warning_upstream_does_not_let_it_into_a_table_that_holds(story):
    assert story.bad.outcome("guarded_totals") == "escalated"


def test_neither_a_rerun_nor_the_recovery_is_drift(story):
    for build in (story.rerun, story.recovered):
        assert not any(drifted(build, name) for name in ("halved", "doubled", "nulled", "mixed"))
    assert story.recovered.success, story.recovered.output


def test_off_takes_no_profile(story):
    assert not drifted(story.bad, "unwatched")
    assert "unwatched" not in {finding["asset"] for finding in story.bad.drift_notes}
    assert not story.project.sql("select 1 from decision_metrics where asset = 'unwatched'")


def test_a_written_rule_blocks_against_the_previous_published_build(story):
    assert "rowCountChange" in {
        f["rule"] for f in story.learning[0].findings_of("limited", "not_evaluated")
    }
    for build in (story.bad, story.rerun):
        assert build.outcome("limited") == "blocked"
        assert ("rowCountChange", None) in build.failures("limited")
    assert story.rows["limited"] > 500


def test_analysts_can_query_the_figures(story):
    trace_id = story.bad.trace("nulled")["trace_id"]
    ((rows, share, drifts, expected),) = story.project.sql(
        "select row_count, null_share, drifted, expected from decision_metrics "
        f"where trace_id = '{trace_id}' and column_name = 'email' and is_published"
    )
    assert (rows, round(share, 1)) == (505, 0.9)
    assert "null_share" in drifts.split(",")
    assert json.loads(expected)["null_share"][1] < 0.5
    ((total,),) = story.project.sql(f"select sum(amount) from ({orders(1)}) as first_day")
    assert (float(total),) in story.project.sql(
        "select sum_value from decision_metrics where asset = 'steady' and column_name = 'amount'"
    )


def test_a_classified_column_keeps_no_values(story):
    rows = story.project.sql(
        "select distinct null_share, sum_value, mean_value, min_value, max_value, value_mix "
        "from decision_metrics where column_name = 'pay'"
    )
    assert rows == [(0, None, None, None, None, None)]


def test_the_figures_are_sealed(story):
    if story.project.warehouse.name == "spark":
        pytest.skip("Its tables cannot be updated.")
    assert story.project.cli("verify").exit_code == 0
    story.project.sql(
        "update decision_metrics set row_count = 250 where asset = 'unwatched' or asset = 'secret'"
    )
    assert "edited" in story.project.cli("verify").output


@pytest.mark.parametrize("name", ["one_total", "lopsided"])
def test_a_table_of_a_few_totals_is_no_excuse(story, name):
    assert drifted(story.bad, name) == {("driftMean", "revenue_this_month")}
