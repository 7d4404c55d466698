"""Prints how long a report of `large_ledger` takes to respond: the median of five, in ms."""

import sys
from pathlib import Path
from statistics import median

from browser.report_page import ReportPage, chromium

PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
ENTER = (
    "const box = document.querySelector('[name={}]'); box.value = '{}';"
    "box.dispatchEvent(new Event('{}'))"
)
STEPS = {
    "search": ENTER.format("q", "reason number", "input"),
    "filter": ENTER.format("outcome", "blocked", "change"),
    "radius": "document.querySelector('#decisions a').click();"
    "await new Promise((done) => addEventListener('hashchange', done, {once: true}))",
}


def measure(page, path):
    def timed(script):
        timing = f"{script}; {PAINTED}; return performance.now() - start"
        return page.tab.evaluate(f"(async () => {{ let start = performance.now(); {timing} }})()")

    page.open(path)
    return {"open": timed("start = 0")} | {name: timed(step) for name, step in STEPS.items()}


if __name__ == "__main__":
    with chromium() as browser:
        page = ReportPage(browser)
        runs = [measure(page, Path(sys.argv[1]).resolve()) for _ in range(5)]
    print({name: round(median(run[name] for run in runs)) for name in runs[0]})
