"""Drift under `action: hold`: what an owner signs, and what that does to later builds."""

import json
from types import SimpleNamespace

import pytest
from drifting import ORDERS, Shop, drifted, orders, ref, setting, unjudged

from harness import approver

pytestmark = pytest.mark.slow

HALF, DOUBLE, NO_EMAILS = {"rows": 250}, {"times": 2}, {"emails": "n % 10 = 0"}
EXTRA_COLUMNS = "customProperties: [{property: extraColumns, value: allow}]"
SOURCES = 'sources: [{name: raw, schema: "{{ target.schema }}", tables: [{name: raw_feed}]}]'


@pytest.fixture(scope="module")
def story(new_project, keys):
    shop = Shop(new_project(), keys, drift={"action": "hold"})
    project, key = shop.project, shop.key
    for name in ("once", "lasting", "worse", "turned_down"):
        shop.pipeline(name)
    shop.totals("once_totals", "once")
    shop.totals("lasting_totals", "lasting")
    shop.pipeline("hidden", None)
    project.model("shown", f"select * from {ref('hidden')}", ORDERS, materialized="view")
    shop.names.append("feed")
    project.write("models/sources.yml", SOURCES)
    project.contract("raw_feed", ORDERS)
    for name in ("reader", "other_reader"):
        project.model(name, "select * from {{ source('raw', 'raw_feed') }}", ORDERS)
    shop.learn()
    spoiled = dict.fromkeys(("once", "worse", "turned_down", "hidden", "feed"), HALF)
    spoiled["lasting"] = DOUBLE
    shop.load(**spoiled)
    checked = project.check()
    repeats = [project.build() for _ in range(6)]
    held = repeats[-1]
    kept = {name: shop.count(name) for name in ("once", "shown", "reader")}
    pending = json.loads(project.cli("pending", "--format=json").stdout)
    for name in ("once", "worse", "hidden", "reader"):
        shown = project.approve(held.trace(name), key, "--only")
    project.approve(held.trace("lasting"), key, "--only", "--new-normal")
    project.sign("reject", held.trace("turned_down"), key)
    spoiled |= {"once": {"rows": 260}, "worse": {"rows": 20}, "turned_down": DOUBLE}
    approved = shop.build("--exclude", "lasting_totals", **spoiled)
    published = {name: shop.count(name) for name in ("once", "shown", "reader", "worse")}
    waiting = json.loads(project.cli("pending", "--format=json").stdout)
    later_run = project.build("--select", "lasting_totals")
    next_day = shop.build(once={"rows": 240}, lasting=DOUBLE)
    back = shop.build()
    return SimpleNamespace(**locals())


def test_the_live_table_keeps_its_rows_however_often_it_is_tried(story):
    for build in story.repeats:
        assert not build.success
        assert build.outcome("once") == "escalated"
        assert build.statuses["once_totals"] == "skipped"
    assert drifted(story.held, "once") == {("driftRowCount", None)}
    assert all(rows > 500 for rows in story.kept.values())
    assert "--new-normal" in story.held.trace("once")["next_step"]


def test_check_foretells_it(story):
    outcomes = {each["asset"]: each["outcome"] for each in story.checked["decisions"]}
    assert {outcomes[name] for name in ("once", "lasting", "hidden", "raw_feed")} == {"escalated"}


def test_the_parent_of_a_view_is_held_for_it(story):
    (finding,) = story.held.findings_of("hidden")
    assert (finding["asset"], finding["rule"]) == ("shown", "driftRowCount")
    assert story.published["shown"] == 250
    assert not drifted(story.approved, "shown")


def test_a_source_has_the_alert_and_its_readers_wait(story):
    assert drifted(story.held, "raw_feed") == {("driftRowCount", None)}
    for name in ("reader", "other_reader"):
        assert story.held.failures(name) == {("changeConnected", None)}
        assert story.approved.outcome(name) == "allowed"
    assert "raw_feed has 250 rows" in story.shown
    assert story.published["reader"] == 250


def test_one_entry_waits_for_the_run(story):
    assert len(story.pending) == 1


def test_an_approval_admits_a_few_more_rows_and_carries_down(story):
    assert story.approved.trace("once")["approved_by"] == "olga"
    assert story.published["once"] == 260
    assert story.approved.outcome("once_totals") == "allowed"
    assert story.later_run.success, story.later_run.output
    assert "follows from the drift of lasting" in unjudged(story.later_run, "lasting_totals")


def test_an_approval_does_not_admit_a_worse_drift(story):
    assert story.approved.outcome("worse") == "escalated"
    assert "without seeing this drift of worse" in story.approved.trace("worse")["reason"]
    assert story.published["worse"] > 500


def test_a_rejection_does_not_hide_another_drift(story):
    assert "rejected" not in story.approved.trace("turned_down")["reason"]
    assert "turned_down" in json.dumps(story.waiting)


def test_a_one_off_is_not_learned(story):
    assert story.next_day.outcome("once") == "escalated"
    assert [story.back.outcome(name) for name in ("once", "once_totals")] == ["allowed"] * 2


def test_a_new_normal_is_learned_at_once_and_below(story):
    for name in ("lasting", "lasting_totals"):
        assert story.next_day.outcome(name) == "allowed"
        assert not unjudged(story.next_day, name)
    assert story.back.outcome("lasting") == "escalated"
    assert story.project.cli("verify").exit_code == 0


@pytest.fixture(scope="module")
def edits(new_project, keys):
    folders = [{"folder": "models/lab", "action": "off"}]
    shop = Shop(new_project(), keys, drift={"action": "hold", "folders": folders})
    project = shop.project
    shop.pipeline("stg", None)
    project.model("mart", f"select * from {ref('stg')}", ORDERS)
    shop.totals("totals", "mart")
    shop.pipeline("loose", "properties: [{name: id}]", EXTRA_COLUMNS)
    project.model("loose", "select id, amount, email, status from raw_loose")
    for name in ("laxer", "stricter", "moved"):
        shop.pipeline(name)
    shop.learn()
    cents = "select id, 100 * amount as amount, email, status from raw_"
    project.model("stg", f"{cents}stg")
    project.model("loose", f"{cents}loose")
    project.contract("laxer", ORDERS, setting(action="warn"))
    project.contract("stricter", ORDERS, setting(sensitivity="high"))
    (project.path / "models/lab").mkdir()
    (project.path / "models/moved.sql").rename(project.path / "models/lab/moved.sql")
    proposed = shop.build()
    project.approve(proposed.trace("stg"), shop.key)
    signed = project.build("--exclude", "totals")
    below = project.build("--select", "totals")
    after = shop.build()
    spoiled = shop.build(stg=NO_EMAILS, loose=NO_EMAILS)
    return SimpleNamespace(**locals())


def test_a_change_of_values_needs_one_signature_and_is_no_drift(edits):
    assert edits.proposed.outcome("stg") == "escalated"
    for build in (edits.proposed, edits.signed, edits.below, edits.after):
        assert not [f for f in build.findings if f["rule"][:5] == "drift" and f["status"] == "fail"]
    assert all(build.success for build in (edits.signed, edits.below, edits.after))


def test_it_resets_only_the_columns_that_it_changed(edits):
    assert edits.proposed.outcome("loose") == "allowed"
    for name in ("mart", "loose"):
        assert unjudged(edits.after, name) == "there is too little history of amount"
        assert drifted(edits.spoiled, name) == {("driftNullShare", "email")}


def test_watching_less_closely_needs_a_signature(edits):
    for name in ("laxer", "moved"):
        assert edits.proposed.failures(name) == {("contract.drift", None)}
    assert edits.proposed.outcome("stricter") == "allowed"


def test_new_normal_is_only_for_drift(edits):
    edits.project.contract("stricter", ORDERS)
    trace = edits.project.build("--select", "stricter").trace("stricter")
    assert (
        "Nothing here is held"
        in edits.project.sign("approve", trace, edits.shop.key, "--new-normal").output
    )


def test_a_microbatch_is_held_for_its_period_and_the_others_are_published(project, keys):
    def days(count, thin=None):
        own = (
            orders(d, 250 if d == thin else None, first_id=1000 * d) for d in range(1, count + 1)
        )
        dated = (
            f"select *, timestamp '2025-03-{d:02}' as day from ({q})" for d, q in enumerate(own, 1)
        )
        project.raw("raw", " union all ".join(dated))

    project.policy(approvers=[approver(keys["olga"])], drift={"action": "hold"})
    project.model("events", "select * from raw", event_time="day")
    project.model(
        "daily",
        f"select * from {ref('events')}",
        f"{ORDERS}  - {{name: day}}",
        materialized="incremental",
        incremental_strategy="microbatch",
        event_time="day",
        batch_size="day",
        begin="2025-03-01",
    )
    days(8)
    for _ in ("the whole table", "each period"):
        assert project.build("--event-time-start=2025-03-01", "--event-time-end=2025-03-09").success
    days(10, thin=9)
    build = project.build("--event-time-start=2025-03-08", "--event-time-end=2025-03-11")
    assert sorted(t["outcome"] for t in build.traces_of("daily")) == [
        "allowed",
        "allowed",
        "escalated",
    ]
    assert drifted(build, "daily") == {("driftRowCount", None)}
    assert project.sql("select distinct day(day) from daily where day(day) > 7 order by 1") == [
        (8,),
        (10,),
    ]
