"""A test that takes `page` also fails on a request or a console error."""

import pytest
from browser.report_page import ReportPage, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = ReportPage(browser)
    yield page
    page.tab.close()
    assert page.requests == page.opened
    assert page.errors == []
