"""The values that a proposal moves: by how much, and who reads them."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from contract_guard.core.decisions import Decision, Finding, Impact, violations
from contract_guard.core.text import counted, listed
from contract_guard.policy.facts import VALUES

_TOTAL = re.compile(r"sum ([^,]+)")
_BETWEEN = ("semantic_model", "metric")


def is_echo(finding: Finding) -> bool:
    """Whether it only follows from a difference in a promised table above it."""
    return finding.rule == VALUES and (finding.rule_name or "").startswith("from ")


@dataclass(frozen=True)
class Figure:
    finding: Finding
    owner: str | None
    readers: Sequence[Impact]
    """The exposures on its table."""

    @property
    def name(self) -> str:
        return ".".join(filter(None, [self.finding.asset, self.finding.column]))

    @property
    def is_echo(self) -> bool:
        return is_echo(self.finding)

    @property
    def ratio(self) -> float | None:
        """By how much its sum moves, relative to what it was."""
        try:
            before, after = map(float, self.totals())
            ratio = (after - before) / abs(before)
        except (ValueError, ZeroDivisionError):
            return None
        return ratio if math.isfinite(ratio) else None

    def __str__(self) -> str:
        facts = [
            self._movement(),
            self.rows(),
            self.is_echo and f"follows {self.finding.rule_name}",
        ]
        sentences = [f"{self.name}: {', '.join(fact for fact in facts if fact)}."]
        if self.readers:
            sentences.append(f"Read by {listed(map(with_owner, self.readers), 3)}.")
        elif self.owner:
            sentences.append(f"Owned by {team_of(self.owner)}.")
        return " ".join(sentences)

    def totals(self) -> list[str]:
        sides = (self.finding.before, self.finding.after)
        return [match[1] for side in sides if (match := _TOTAL.match(side or ""))]

    def _movement(self) -> str:
        before, after, totals = self.finding.before, self.finding.after, self.totals()
        if not (before or after):
            return ""
        nulls = [re.search(r"([\d,]+) null$", side or "") for side in (before, after)]
        was, now = (match[1] if match else "0" for match in nulls)
        gaps = f", nulls {was} -> {now}" * (was != now)
        if len(totals) < 2:
            return f"{before} -> {(after or '').removeprefix('such as ')}"
        if totals[0] == totals[1]:
            return f"the same sum of {totals[0]}{gaps}"
        relative = "" if self.ratio is None else f" ({_percent(self.ratio)})"
        return f"sum {totals[0]} -> sum {totals[1]}{relative}{gaps}"

    def rows(self) -> str:
        finding = self.finding
        counts = {
            "changed": finding.rows_changed,
            "added": finding.rows_added,
            "removed": finding.rows_removed,
        }
        if not any(counts.values()):
            return finding.observed
        # What follows the counts says on which rows it showed.
        where = finding.observed.partition(" removed")[2].partition("; before: ")[0]
        return ", ".join(f"{counted(n, 'row')} {verb}" for verb, n in counts.items() if n) + where


def _percent(ratio: float) -> str:
    return f"{ratio:+,.0%}" if abs(ratio) >= 1 else f"{ratio * 100:+.3g}%"


def team_of(owner: str) -> str:
    """Without the people and addresses that may follow its name."""
    return re.sub(r" \(.*\)$", "", owner)


def with_owner(consumer: Impact) -> str:
    return f"{consumer.name} ({team_of(consumer.owner)})" if consumer.owner else consumer.name


def figures(traces: Sequence[Decision], reads: Mapping[str, Collection[str]]) -> list[Figure]:
    """Each table's largest move, the largest first, and only then the tables' other columns.

    `reads` has the ids that each exposure reads. A trace names only one of them.
    """
    impacts = [impact for trace in traces for impact in trace.impacts]
    owners = {i.name: i.owner for i in impacts if i.is_model} | {t.asset: t.owner for t in traces}
    names = {c.asset_id: c.asset for trace in traces for c in trace.changes}
    readers = _readers(impacts, names | {i.unique_id: i.name for i in impacts}, reads)
    moved: dict[object, Finding] = {}
    for finding in violations(f for trace in traces for f in trace.findings if f.rule == VALUES):
        moved.setdefault((finding.asset, finding.column, finding.observed), finding)
    found = [Figure(f, owners.get(f.asset), readers.get(f.asset, ())) for f in moved.values()]
    # A move that has no relative size, such as that of a text, ranks as a total one.
    found.sort(key=lambda figure: -1 if figure.ratio is None else -abs(figure.ratio))
    seen, ranks = Counter[str](), []
    for figure in found:
        ranks.append(seen[figure.finding.asset])
        seen[figure.finding.asset] += 1
    return [figure for _, figure in sorted(zip(ranks, found, strict=True), key=lambda p: p[0])]


def _readers(
    impacts: Iterable[Impact], names: Mapping[str, str], reads: Mapping[str, Collection[str]]
) -> dict[str, list[Impact]]:
    """By the name of a table, the exposures that read it directly or by way of metrics."""
    parents: dict[str, set[str]] = defaultdict(set)
    exposures: dict[str, Impact] = {}
    for impact in impacts:
        if impact.kind == "exposure":
            exposures.setdefault(impact.unique_id, impact)
        if impact.kind in ("exposure", *_BETWEEN):
            parents[impact.unique_id] |= {impact.via, *reads.get(impact.unique_id, ())}
    found = defaultdict(list)
    for exposure in exposures.values():
        reached, fresh = set[str](), parents[exposure.unique_id]
        while fresh:
            reached |= fresh
            fresh = {parent for each in fresh for parent in parents.get(each, ())} - reached
        for name in {names[each] for each in reached - parents.keys() if each in names}:
            found[name].append(exposure)
    return found
