"""Sums up the results of judged edits.

python benchmarks/judgement_report.py FILE.jsonl...
"""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ENOUGH = 100
"""With fewer harmless edits, a single escalation is already over 1%."""
Results = Sequence[dict[str, Any]]


def having(results: Results, **wanted: object) -> Results:
    return [each for each in results if all(each.get(key) == wanted[key] for key in wanted)]


def _row(results: Results) -> dict[str, int]:
    changing, harmless = having(results, oracle="changing"), having(results, oracle="harmless")
    refactors, mutations = having(harmless, intent="refactor"), having(harmless, intent="mutation")
    groups = {
        "changing": changing,
        "published": having(changing, published=True),
        "refactors": refactors,
        "escalated": having(refactors, outcome="escalated"),
        "idle mutations": mutations,
        "escalated ": having(mutations, outcome="escalated"),
        "blocked": having(harmless, outcome="blocked"),
        "error": having(harmless, outcome="error"),
        "reshaped": having(results, oracle="reshaped"),
        "unbuildable": having(results, oracle="unbuildable"),
    }
    return {label: len(group) for label, group in groups.items()}


def _counts(names: Sequence[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in Counter(names).most_common()) or "none"


def report(results: Results) -> bool:
    """Prints them, and says whether the targets are met."""
    print("\nchannel " + "".join(f"  {label}" for label in _row([])))
    channels = sorted({each["channel"] for each in results})
    for name, group in [*((c, having(results, channel=c)) for c in channels), ("all", results)]:
        print(f"{name:8}" + "".join(f"{n:{len(label) + 2}}" for label, n in _row(group).items()))
    print("An idle mutation changes no value today. Blocked and error count harmless edits.\n")
    harmless, failures = having(results, oracle="harmless"), []
    print("Passed at:", _counts([each["step"] for each in having(harmless, outcome="allowed")]))
    for label, group in (
        ("Refactors", having(harmless, intent="refactor")),
        ("Harmless", harmless),
    ):
        escalated = having(group, outcome="escalated")
        share = len(escalated) / (len(group) or 1)
        rules = _counts([rule for each in escalated for rule in each["rules"]])
        print(f"{label} escalated: {len(escalated)} of {len(group)}, {share:.1%}. Rules: {rules}")
        if len(group) >= ENOUGH and share > 0.01:
            failures.append(f"{label} escalated: over 1%.")
    for each in harmless:
        if each["intent"] == "refactor" and each["outcome"] != "allowed":
            print(f"  {each['outcome']}: {_named(each)}: {', '.join(each['rules'])}")
    failures += [f"Published: {_named(each)}" for each in having(results, published=True)]
    # Else a guard that fails on everything would meet both targets.
    failures += [
        f"Error: {_named(e)}" for e in having(harmless, intent="refactor", outcome="error")
    ]
    print("\n".join(f"FAILED. {failure}" for failure in failures) or "The targets are met.")
    return not failures


def _named(result: dict[str, Any]) -> str:
    return f"{result['project']} {result['id']} ({result['channel']}, {result['kind']})"


if __name__ == "__main__":
    lines = [line for name in sys.argv[1:] for line in Path(name).read_text().splitlines()]
    sys.exit(not report([json.loads(line) for line in lines]) if lines else __doc__)
