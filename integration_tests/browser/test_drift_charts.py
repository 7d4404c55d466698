"""The report's drift charts, from real builds."""

import pytest
from browser.test_report_page import browser, page, written  # noqa: F401
from drifted_shop import drifted_shop

from contract_guard.interfaces.report import history


@pytest.fixture(scope="module")
def story(new_project, keys):
    story = drifted_shop(new_project(), keys)
    story.report = written(story.project)
    return story


def address(build, asset):
    return f"#/decision?id={build.trace(asset)['trace_id']}"


def box(chart, selector):
    return chart.locator(selector).bounding_box()


def test_a_refused_figure_is_drawn_above_its_band(page, story):
    page.open(story.report, address(story.bad, "held"))
    assert page.texts("#drift h3")[0] == "held.amount: mean"
    assert "held: rows" in page.texts("#drift h3")
    chart = page.tab.locator("#drift figure > svg").first
    assert [chart.locator(each).count() for each in (".published", ".refused", ".band")] == [7, 1, 3]
    ring, cross, band = (box(chart, each) for each in (".now", ".refused", ".band >> nth=1"))
    assert ring["x"] < cross["x"] < ring["x"] + ring["width"]
    assert cross["y"] + cross["height"] < band["y"]
    assert "was expected (not published, drifted)" in chart.get_attribute("aria-label")
    assert page.texts("#comparison") == []


def test_a_rerun_keeps_the_range_of_the_build_before(page, story):
    captions = []
    for build in (story.bad, story.rerun):
        page.open(story.report, address(build, "halved"))
        captions.append(page.text("#drift figcaption p").partition("(")[0])
    assert captions[0] == captions[1]
    assert captions[0].startswith("This build: 250, where 4")
    assert page.texts("#drift figure tbody .figure")[1:3] == ["250", "250"]


def test_a_build_without_drift_has_one_line_on_it_and_no_finding(page, story):
    page.open(story.report, address(story.first, "halved"))
    assert "was not judged: it has no earlier builds" in page.text("#drift")
    assert "drift" not in page.text("#findings")
    page.open(story.report, address(story.recovered, "growing"))
    assert "No drift" in page.text("#drift")
    assert page.texts("#drift h3") == ["growing: rows"]
    assert "drift" not in page.text("#findings")


def test_it_fits_a_phone_in_both_themes(page, story):
    page.tab.set_viewport_size({"width": 390, "height": 800})
    fills = set()
    for scheme in ("light", "dark"):
        page.tab.emulate_media(color_scheme=scheme)
        page.open(story.report, address(story.bad, "held"))
        page.click("#drift summary")
        assert page.tab.evaluate("document.documentElement.scrollWidth") <= 390
        fills.add(page.tab.evaluate("getComputedStyle(document.querySelector('.band')).fill"))
    assert len(fills) == 2


def test_it_says_when_the_figures_did_not_fit(page, story, monkeypatch):
    monkeypatch.setattr(history, "MOST_FIGURES", 3)
    page.open(written(story.project, name="short.html"), address(story.bad, "held"))
    assert "Only the newest 3 rows" in page.text("#drift")
    assert page.texts("#drift figure") == []
