"""Prints how long a report of `large_ledger` takes to respond: the median of five, in ms."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from browser.chromium import Chromium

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


def measure(browser, path):
    def timed(script):
        timing = f"{script}; {PAINTED}; return performance.now() - start"
        return browser.run(f"(async () => {{ let start = performance.now(); {timing} }})()")

    browser.open(path)
    return {"open": timed("start = 0")} | {name: timed(step) for name, step in STEPS.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = Chromium(profile)
        runs = [measure(browser, Path(sys.argv[1]).resolve()) for _ in range(5)]
        browser.close()
    print({name: round(median(run[name] for run in runs)) for name in runs[0]})
