"""The report of the demo's ledger, as an owner reads it."""

import json
import re
from types import SimpleNamespace

import duckdb
import pytest
from browser.report_page import written

from harness import Project

pytestmark = pytest.mark.slow

STORY = ("invented", "denormalised", "new_price", "blocked_write", "large_write")
CUT_OFF = """() => [...document.querySelectorAll('main *')]
  .filter((each) => each.checkVisibility() && !each.closest('svg, select, input'))
  .filter((each) => each.getBoundingClientRect().right > innerWidth ||
    (getComputedStyle(each).overflow !== 'visible' &&
      (each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight)))
  .map((each) => each.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Has the address of each refusal, by its name in `STORY`."""
    folder = tmp_path_factory.mktemp("demo")
    result = Project(folder).cli("demo", "story")
    assert result.exit_code == 0, result.output
    project = Project(folder / "story")
    with duckdb.connect(project.path / "logistics.duckdb") as warehouse:
        query = "select trace_id from decision_traces where not passed order by decided_at"
        refusals = [f"#/decision?id={each}" for (each,) in warehouse.sql(query).fetchall()]
    named = dict(zip(STORY, refusals, strict=False))
    return SimpleNamespace(project=project, report=written(project), refusals=refusals, **named)


def go_back(page):
    page.tab.evaluate(
        "new Promise(done => { addEventListener('hashchange', () => done()); history.back() })"
    )


def test_coverage_ranks_as_status_does(page, demo):
    status = json.loads(demo.project.cli("status", "--limit=50", "--format=json").stdout)
    expected = [[m["name"], m["exposures"], m["slas"], m["models"]] for m in status["uncontracted"]]
    page.open(demo.report, "#/coverage")
    columns = (page.texts(f"#coverage td:nth-child({n})") for n in (3, 4, 5))
    shown = [
        [name, len(re.findall(r"\w+", exposures)), int(slas), int(models)]
        for name, exposures, slas, models in zip(page.texts("#coverage a"), *columns, strict=True)
    ]
    assert shown == expected
    assert (shown[0][0], page.text(".tile.warn b")) == ("stg_shipments", "9")


def test_a_team_is_one_owner_with_or_without_its_address(page, demo):
    page.open(demo.report, demo.denormalised)
    teams = ["Customer Success", "Finance", "Operations", "Partnerships"]
    assert page.texts("[name=team] option") == ["All", *teams]
    page.enter("team", "Finance")
    assert {"month_end_close", "carrier_accruals"} <= {*page.texts(".node.bad .title")}
    assert "partner_feed" not in page.texts(".node .title")


def test_a_change_that_was_rolled_back_says_who_undid_it(page, demo):
    page.open(demo.report, demo.new_price)
    assert page.text("#sequel h2") == "Rolled back"
    approved, published, undone = page.texts("#sequel div")
    assert "Approved by data-platform: 'New tariff'" in approved
    assert "published by retention-agent" in published
    assert re.fullmatch(r"[\d :-]{19} UTC: fct_shipments was rolled back by data-platform.", undone)
    assert not re.search("needs a signature|contract-guard (approve|rollback)", page.text("main"))
    page.follow("#sequel div:last-child a")
    assert "rollback" in page.texts("#facts dd")
    page.follow("#sequel a")
    assert (page.text("h1"), page.text("#sequel h2")) == ("fct_shipmentsallowed", "Rolled back")
    assert "contract-guard rollback" not in page.text("main")


def test_only_what_is_pending_offers_approve(page, demo):
    pending = json.loads(demo.project.cli("pending", "--format=json").stdout)
    offering = []
    for address in demo.refusals:
        page.open(demo.report, address)
        offering += [address] * ("contract-guard approve" in page.text("main"))
    assert offering == [f"#/decision?id={each['trace_id']}" for each in pending]
    assert offering == [demo.large_write]


@pytest.mark.parametrize(
    ("write", "statement", "rows"),
    [
        ("blocked_write", "'probably_churned' WHERE customer_id = 7", "1"),
        ("large_write", "'churned' WHERE segment = 'retail'", r"\d{3}"),
    ],
)
def test_a_refused_write_wrote_nothing_and_shows_its_statement(page, demo, write, statement, rows):
    page.open(demo.report, getattr(demo, write))
    assert page.text("#reason").startswith("Nothing was written.")
    assert (
        page.text("#change pre span") == f"UPDATE dim_customers SET customer_status = {statement}"
    )
    facts = dict(zip(page.texts("#facts dt"), page.texts("#facts dd"), strict=True))
    assert re.fullmatch(rows, facts["Rows that would be updated"])
    assert "Rows updated" not in facts


def test_a_write_that_was_allowed_counts_its_rows(page, demo):
    page.open(demo.report, "#/?action=write&outcome=allowed")
    page.follow("#decisions a")
    assert "Rows updated" in page.texts("#facts dt")
    assert "Nothing was written" not in page.text("main")


def test_a_blocked_code_change_shows_its_diff_and_its_failing_rows(page, demo):
    page.open(demo.report, demo.invented)
    assert "status as customer_status" in page.text("#change pre .bad")
    assert any("probably_churned" in line for line in page.texts("#change pre .good"))
    assert page.text("#findings .keys").startswith("Rows: customer_id = ")
    with duckdb.connect(demo.project.path / "logistics.duckdb") as warehouse:
        failing = warehouse.sql(page.text("#findings details pre")).select("customer_status")
        assert set(failing.fetchall()) == {("probably_churned",)}


def test_exposures_and_owners_are_on_the_first_screen(page, demo):
    page.open(demo.report, demo.denormalised)
    assert page.texts("#affected td b") == ["month_end_close", "partner_feed", "shipment_tracking"]
    assert "Finance14 broken" in page.texts("#affected li")
    assert page.tab.locator("#affected").evaluate("e => e.getBoundingClientRect().bottom") < 900


def test_nothing_is_cut_off_on_a_phone(page, demo):
    page.tab.set_viewport_size({"width": 390, "height": 800})
    for address in ("#/", "#/coverage", *demo.refusals):
        page.open(demo.report, address)
        page.tab.evaluate("document.querySelectorAll('details').forEach((d) => { d.open = true })")
        assert page.tab.evaluate(CUT_OFF) == [], address
    page.open(demo.report, demo.new_price)
    assert "month_end_close" in page.tab.locator("#radius .outline").inner_text()


def test_paper_gets_all_the_evidence(page, demo):
    page.tab.set_viewport_size({"width": 700, "height": 1000})
    page.tab.emulate_media(media="print")
    page.open(demo.report, demo.denormalised)
    counts = """['#findings tbody .badge.plain', '#radius .outline li', '#findings details[open]']
        .map((selector) => document.querySelectorAll(selector).length)"""
    note = f"window.printed = [{counts}, ({CUT_OFF})()]"
    page.tab.evaluate(f"addEventListener('beforeprint', () => {{ {note} }})")
    page.tab.pdf()
    assert page.tab.evaluate("window.printed") == [[39, 50, 1], []]
    assert page.tab.evaluate(counts) == [10, 10, 0]


def test_before_and_after_says_what_was_compared(page, demo):
    page.open(demo.report, demo.new_price)
    assert "both ran on the same inputs" in page.text("#comparison p")
    page.open(demo.report, demo.large_write)
    assert "as the write would leave it" in page.text("#comparison p")


def test_one_filter_finds_every_refusal(page, demo):
    page.open(demo.report)
    page.enter("outcome", "refused")
    links = page.tab.locator("#decisions a").evaluate_all("all => all.map((a) => a.hash)")
    assert links == demo.refusals[::-1]


@pytest.mark.parametrize("link", [None, ".back", "nav a"])
def test_going_back_keeps_the_filters_and_the_place(page, demo, link):
    page.open(demo.report)
    page.enter("action", "build")
    page.click("[name=next]")
    page.tab.evaluate("scrollTo(0, 1200)")
    page.follow("#decisions tr:nth-child(25) a")
    assert page.tab.evaluate("scrollY") == 0
    if link:
        page.follow(link)
    else:
        go_back(page)
    assert page.tab.evaluate("scrollY") == 1200
    assert page.tab.input_value("[name=action]") == "build"
    assert page.text(".pager span").startswith("51")


@pytest.mark.parametrize(("view", "name"), [("coverage", "q"), ("radius", "team")])
def test_going_back_keeps_the_filters_of_the_other_pages(page, demo, view, name):
    page.open(demo.report, "#/coverage" if view == "coverage" else demo.denormalised)
    page.enter(name, "Finance")
    page.tab.evaluate("scrollTo(0, 300)")
    page.follow("main td a")
    go_back(page)
    assert (page.tab.input_value(f"[name={name}]"), page.tab.evaluate("scrollY")) == (
        "Finance",
        300,
    )


def test_the_git_labels_are_shown_where_a_trace_has_them(page, demo):
    page.open(demo.report)
    labels = {"git_commit": "0a1b2c3", "git_author": "<b>agent</b>", "git_dirty": True}
    page.tab.evaluate("(labels) => { Object.assign(decisions[0], labels) }", labels)
    page.follow("#decisions a")
    facts = dict(zip(page.texts("#facts dt"), page.texts("#facts dd"), strict=True))
    assert facts["Git commit"] == "0a1b2c3 with uncommitted edits"
    assert facts["Git author"] == "<b>agent</b>"
