"""The report in headless Chromium. Every test also fails on a request or a console error."""

import json

import pytest
from browser import large_ledger
from browser.report_page import ReportPage, written
from drifted_shop import drifted_shop

from contract_guard.interfaces.report import history, packing
from contract_guard.ledger.tables import CHANGES, COLUMNS, FINDINGS, IMPACTS, TRACES

HOSTILE = '</script><img src=x onerror="window.ran=1"><!-- $script &amp; #?'


@pytest.fixture(scope="module")
def story(built_desk, keys, tmp_path_factory):
    """The report of an approved change of values, and the address of its escalation."""
    project = built_desk.copy_to(tmp_path_factory.mktemp("story"))
    project.replace("models/balances.sql", "id, balance", "id, balance + 1 as balance")
    refusal = project.build().trace("balances")
    project.approve(refusal, keys["olga"])
    assert project.build().success
    return written(project), f"#/decision?id={refusal['trace_id'][:8]}"


@pytest.fixture(scope="module")
def large_project(built_desk, tmp_path_factory):
    project = built_desk.copy_to(tmp_path_factory.mktemp("large"))
    project.sql("delete from decision_traces")
    project.sql(large_ledger.STATEMENTS)
    return project


@pytest.fixture(scope="module")
def large(large_project):
    return written(large_project)


def test_a_decision_shows_its_evidence_and_leads_to_what_was_published(page, story):
    page.open(*story)
    assert page.text("h1") == "balancesescalated"
    assert any("balance + 1" in line for line in page.texts("#change pre .good"))
    assert "needed a signature" in page.texts("#findings .badge")
    _, before, after, *rows = page.texts("#comparison td")[:6]
    assert (before != after, rows) == (True, ["0", "0", "50"])
    assert "billing team" in page.text("#radius .node")
    assert page.texts("#approval td:nth-child(4)") == ["approve", "build"]
    assert page.texts("#earlier .badge") == ["allowed"]
    page.follow("#approval tr:last-child a")
    assert page.text("h1") == "balancesallowed"
    assert page.text("#approval dd") == "olga"
    assert page.texts("#earlier .badge") == ["allowed", "escalated", "allowed"]


def test_coverage_lists_the_deployed_contracts(page, story):
    page.open(story[0], "#/coverage")
    assert (page.text(".tile b"), page.texts("[role=alert]")) == ("4 of 4", [])
    page.enter("q", "billing")
    assert page.texts("#coverage a") == ["balances", "customers"]
    page.follow("#coverage a")
    assert set(page.texts("#decisions a")) == {"balances"}


def test_an_unknown_address_says_so(page, story):
    page.open(story[0], "#/decision?id=%E0%A4%A")
    assert page.text("h1") == "No such decision"


def test_it_follows_the_colour_scheme_and_fits_a_phone(page, story):
    background = "getComputedStyle(document.body).backgroundColor"
    page.open(*story)
    page.tab.emulate_media(color_scheme="light")
    light = page.tab.evaluate(background)
    page.tab.emulate_media(color_scheme="dark")
    assert page.tab.evaluate(background) != light
    page.click("[name=theme]")
    assert page.tab.evaluate(background) == light
    page.tab.set_viewport_size({"width": 390, "height": 800})
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_policy_refuses_markup_and_loading(browser, story):
    page = ReportPage(browser)
    page.open(story[0])
    attempt = "try { document.body.innerHTML = '<b>' } catch (refusal) { refusal.name }"
    assert page.tab.evaluate(attempt) == "TypeError"
    assert page.tab.evaluate("fetch('data:,').then(() => 'loaded', () => 'refused')") == "refused"


def test_hostile_data_stays_text_and_an_altered_ledger_is_announced(page, desk):
    samples = json.dumps([{"value": HOSTILE + "\u202e", "rows": 1}])
    particular = {TRACES: {"decided_at": "'2999-01-01'"}, FINDINGS: {"samples": f"'{samples}'"}}
    for table in (TRACES, FINDINGS, IMPACTS, CHANGES):
        texts = {name: HOSTILE for name, kind in COLUMNS[table].items() if kind == "VARCHAR"}
        row = {name: f"'{text}'" for name, text in texts.items()}
        row |= particular.get(table, {})
        desk.sql(f"insert into {table} ({', '.join(row)}) values ({', '.join(row.values())})")
    desk.sql("delete from contract_guard_state where asset_id like '%.orders'")
    page.open(written(desk))
    assert "does not verify" in page.text("[role=alert]")
    page.enter("asset", HOSTILE)
    assert page.texts("#decisions a") == [HOSTILE]
    page.follow("#decisions a")
    for selector in ("h1", "#change pre", "#comparison td", "#radius .node title", "#approval dd"):
        assert page.text(selector).startswith(HOSTILE)
    assert page.text(".sample code") == f"'{HOSTILE}\\u202e'"
    effects = "[window.ran, document.images.length, document.scripts.length]"
    assert page.tab.evaluate(effects) == [None, 0, 2]
    page.follow("nav a:last-child")
    assert (len(page.texts("[role=alert]")), page.texts(".tile")) == (1, [])


def test_filters_narrow_ten_thousand_decisions_and_survive_a_reload(page, large):
    page.open(large)
    for filters, expected in [
        ({"outcome": "blocked"}, "100"),
        ({"risk": "low"}, "9,900"),
        ({"asset": "asset_7"}, "50"),
        ({"from": "2020-01-02", "to": "2020-01-04"}, "300"),
        ({"q": "NEEDLE4200 consumer_499"}, "1"),
        ({"q": "nowhere"}, "0"),
        ({"action": "check", "actor": "writer_1"}, "500"),
    ]:
        page.click("[name=clear]")
        for name, value in filters.items():
            page.enter(name, value)
        assert page.text(".tile b") == expected, filters
    page.open(large, page.tab.evaluate("location.hash"))
    assert page.text(".tile b") == "500"


def test_a_large_report_stays_small_and_draws_a_page_at_a_time(page, large):
    assert large.stat().st_size < 4_000_000
    page.open(large)
    assert (len(page.texts("#decisions a")), len(page.texts(".bar"))) == (50, 100)
    assert page.text(".bar title") == "2020-04-09: 99 allowed, 1 blocked"
    page.click(".bar")
    page.click("[name=next]")
    page.follow("#decisions a")
    assert page.text(".notice") == "Reason number 9949."
    page.follow(".back")
    assert page.text(".pager span") == "51\u2013100 of 100"


def test_a_radius_of_500_is_drawn_in_layers(page, large):
    page.open(large, "#/?outcome=blocked")
    page.follow("#decisions a")
    places = page.tab.evaluate(
        "[...document.querySelectorAll('.node')].map((node) => node.getAttribute('transform'))"
    )
    assert (len(set(places)), len({place.split()[0] for place in places})) == (500, 3)
    assert len(page.texts(".graph path")) == 500
    page.enter("status", "broken")
    assert page.texts(".node .title") == ["consumer_4", "consumer_49", "consumer_499"]
    page.click(".node")
    assert page.texts(".detail dd")[:3] == ["consumer_4 affected", "team_4", "by 06:00"]


def test_what_is_left_out_is_said(page, large_project, monkeypatch):
    monkeypatch.setattr(history, "MOST_ROWS", 700)
    monkeypatch.setattr(packing, "LONGEST_TEXT", 40)
    large_project.sql("update decision_traces set next_step = repeat('x', 45) where not passed")
    page.open(written(large_project, "--limit=200", name="part.html"), "#/?outcome=blocked")
    assert page.text("#extent").startswith("The newest 200 of 10,000 decisions.")
    page.follow("#decisions a")
    assert len(page.texts(".node")) == 500
    assert "5 more characters" in page.text(".notice")
    page.follow(".back")
    page.follow("#decisions tr:last-child a")
    assert "500 consumers did not fit" in page.text("#radius")
    assert "9 passed rules did not fit" in page.text("#findings")
    assert page.texts("#findings .badge") == ["fail"]


def test_a_ledger_without_decisions_says_so(page, desk):
    desk.sql("delete from decision_traces")
    page.open(written(desk))
    assert page.text("#decisions") == "The ledger has no decision yet."


@pytest.fixture(scope="module")
def shop(new_project, keys):
    shop = drifted_shop(new_project(), keys)
    shop.report = written(shop.project)
    return shop


def address_of(build, asset):
    return f"#/decision?id={build.trace(asset)['trace_id']}"


def box(chart, selector):
    return chart.locator(selector).bounding_box()


def test_a_refused_figure_is_drawn_above_its_band(page, shop):
    page.open(shop.report, address_of(shop.bad, "held"))
    assert page.texts("#drift h3")[0] == "held.amount: mean"
    assert "held: rows" in page.texts("#drift h3")
    chart = page.tab.locator("#drift figure > svg").first
    assert [chart.locator(each).count() for each in (".published", ".refused", ".band")] == [
        7,
        1,
        3,
    ]
    ring, cross, band = (box(chart, each) for each in (".now", ".refused", ".band >> nth=1"))
    assert ring["x"] < cross["x"] < ring["x"] + ring["width"]
    assert cross["y"] + cross["height"] < band["y"]
    assert "was expected (not published, drifted)" in chart.get_attribute("aria-label")
    assert page.texts("#comparison") == []


def test_a_rerun_keeps_the_range_of_the_build_before(page, shop):
    captions = []
    for build in (shop.bad, shop.rerun):
        page.open(shop.report, address_of(build, "halved"))
        captions.append(page.text("#drift figcaption p").partition("(")[0])
    assert captions[0] == captions[1]
    assert captions[0].startswith("This build: 250, where 4")
    assert page.texts("#drift figure tbody .figure")[1:3] == ["250", "250"]


def test_a_build_without_drift_has_one_line_on_it_and_no_finding(page, shop):
    page.open(shop.report, address_of(shop.first, "halved"))
    assert "was not judged: it has no earlier builds" in page.text("#drift")
    assert "drift" not in page.text("#findings")
    page.open(shop.report, address_of(shop.recovered, "growing"))
    assert "No drift" in page.text("#drift")
    assert page.texts("#drift h3") == ["growing: rows"]
    assert "drift" not in page.text("#findings")


def test_it_fits_a_phone_in_both_themes(page, shop):
    page.tab.set_viewport_size({"width": 390, "height": 800})
    fills = set()
    for scheme in ("light", "dark"):
        page.tab.emulate_media(color_scheme=scheme)
        page.open(shop.report, address_of(shop.bad, "held"))
        page.click("#drift summary")
        assert page.tab.evaluate("document.documentElement.scrollWidth") <= 390
        fills.add(page.tab.evaluate("getComputedStyle(document.querySelector('.band')).fill"))
    assert len(fills) == 2


def test_it_says_when_the_figures_did_not_fit(page, shop, monkeypatch):
    monkeypatch.setattr(history, "MOST_FIGURES", 3)
    page.open(written(shop.project, name="short.html"), address_of(shop.bad, "held"))
    assert "Only the newest 3 rows" in page.text("#drift")
    assert page.texts("#drift figure") == []
