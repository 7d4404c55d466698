"""Opens a report in headless Chromium, and notes every request and error."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "The browser tests need chromium on PATH."
    with sync_playwright() as playwright:
        no_network = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[no_network])


class ReportPage:
    def __init__(self, browser):
        self.tab = browser.new_page(viewport={"width": 1280, "height": 900})
        self.opened, self.requests, self.errors = [], [], []
        self.tab.on("request", lambda request: self.requests.append(request.url))
        self.tab.on("pageerror", lambda error: self.errors.append(error.message))
        self.tab.on("console", self._note_error)

    def _note_error(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def open(self, path, address=""):
        # By way of a blank page, since a new fragment alone would load nothing.
        self.tab.goto("about:blank")
        self.tab.goto(path.as_uri() + address)
        self.opened.append(path.as_uri())

    def texts(self, selector):
        return self.tab.locator(selector).all_text_contents()

    def text(self, selector):
        return self.texts(selector)[0]

    def click(self, selector):
        self.tab.locator(selector).first.click()

    def enter(self, name, value):
        field = self.tab.locator(f"[name={name}]")
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(value)
        else:
            field.fill(value)

    def follow(self, selector):
        """Returns once the page has drawn the link's view, which it does on `hashchange`."""
        self.tab.locator(selector).first.evaluate(
            "link => new Promise(done => {"
            "addEventListener('hashchange', () => done(), {once: true}); link.click() })"
        )


def written(project, *options, name="report.html"):
    result = project.cli("report", "--output", name, *options)
    assert result.exit_code == 0, result.output
    return project.path / name
