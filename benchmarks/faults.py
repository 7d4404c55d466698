"""Interrupts real builds and writes, and checks what is left: python benchmarks/faults.py."""

from __future__ import annotations

import argparse
import gc
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.tests import enable_test_caching

import fault_checks
import rig
from fault_checks import Snapshot
from fault_kinds import OTHER_FAULTS, Fault, Kill, suffer
from fault_stories import MEMBERS, Story, stories, tasks

PROGRESS = ("no ledger yet", "none published", "some published", "all published", "unharmed")
"""The last is a run that the fault came too late for, or that succeeded despite it."""


@dataclass(frozen=True)
class Reference:
    """A story without a fault."""

    old: Snapshot
    new: Snapshot
    statements: int


@dataclass(frozen=True)
class Result:
    engine: str
    fault: str
    story: str
    progress: str
    violations: list[str]


@dataclass
class Trials:
    story: Story

    @cached_property
    def reference(self) -> Reference:
        story = self.story
        story.rewind()
        old = Snapshot.of(story.project)
        ending = suffer(Fault(story.project, Random(0)), story.act)
        assert not ending.failure, f"{story.name}: {ending.failure}"
        new = Snapshot.of(story.project)
        assert new.changed_since(old), f"{story.name} publishes nothing."
        return Reference(old, new, ending.statements)

    def run(self, kind: type[Fault], random: Random) -> Result:
        story, project, clean = self.story, self.story.project, self.reference
        story.rewind()
        fault = kind(project, random, random.randint(1, clean.statements))
        ending = suffer(fault, story.act)
        now = Snapshot.of(project)
        published = now.changed_since(clean.old)
        # An owner may also give up a change that is half done.
        is_given_up = story.approved and published & MEMBERS and random.random() < 0.25
        violations = [
            *["the run hung"] * ending.has_hung,
            *fault_checks.after_fault(
                project, now, clean.old, clean.new, has_succeeded=not ending.failure
            ),
            *(fault_checks.unfinished(project, published) if story.act is tasks else ()),
            *(fault_checks.after_rollback(story, clean.old) if is_given_up else self._recover()),
        ]
        engine = project.warehouse.name
        for violation in violations:
            place = f"{engine}, {story.name}, {kind.name} at statement {fault.statement}"
            print(f"VIOLATION {place}: {violation}\n  The run: {ending.failure[:500] or 'passed'}")
        is_harmed = ending.was_killed if kind is Kill else ending.failure
        progress = self._progress(now) if is_harmed else PROGRESS[-1]
        return Result(engine, kind.name, story.name, progress, violations)

    def _recover(self) -> Iterator[str]:
        story, project = self.story, self.story.project
        if failure := suffer(Fault(project, Random(0)), story.recover).failure:
            yield f"the next run failed: {failure[:500]}"
            return
        yield from fault_checks.after_recovery(project, Snapshot.of(project), self.reference.new)
        if story.act is tasks:
            yield from fault_checks.unfinished(project, {*MEMBERS})
        if story.approved:
            yield from fault_checks.after_rollback(story, self.reference.old)

    def _progress(self, now: Snapshot) -> str:
        published, due = (
            each.changed_since(self.reference.old) for each in (now, self.reference.new)
        )
        return PROGRESS[bool(now.ledger_tables) + bool(published) + (published == due)]


def run_engine(engine: str, seed: int, kills: int, repeats: int, only: str) -> Iterator[Result]:
    with TemporaryDirectory() as folder, rig.server(engine) as cluster:
        os.environ["XDG_CACHE_HOME"] = str(Path(folder, "cache"))
        project = rig.new_project(Path(folder, "shop"), cluster)
        every = [Trials(story) for story in stories(project) if re.search(only, story.name)]
        assert every, f"No story's name matches {only!r}."
        # Else each child's collector would copy all of the parent's pages.
        gc.freeze()
        Random(f"{seed} {engine}").shuffle(every)
        missed = 0
        for number, trials in enumerate(cycle(every)):
            if number - missed == kills:
                break
            result = trials.run(Kill, Random(f"{seed} {engine} {number}"))
            # A kill that came after the end does not count.
            missed += result.progress == PROGRESS[-1]
            assert missed <= kills + 10, "The kills do not reach the runs."
            yield result
        for kind in (kind for kind in OTHER_FAULTS if engine in kind.engines):
            random = Random(f"{seed} {engine} {kind.name}")
            fit = [t for t in every if not kind.needs_ledger or t.reference.old.ledger_tables]
            for trials in islice(cycle(random.sample(fit, len(fit))), repeats):
                yield trials.run(kind, random)


def report(results: list[Result]) -> None:
    def line(label: str, cells: list[object]) -> None:
        print(f"{label:40}" + "".join(f"{cell:>16}" for cell in cells))

    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(label := f"{result.engine}, {result.fault}", []).append(result)
        if result.fault == Kill.name:
            groups.setdefault(f"{label}: {result.story}", []).append(result)
    line("", [*PROGRESS, "violations"])
    for label, own in sorted(groups.items()):
        counts = Counter(result.progress for result in own)
        line(label, [*(counts[each] for each in PROGRESS), sum(len(r.violations) for r in own)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=200, help="in all, shared among the engines")
    parser.add_argument("--engines", nargs="+", choices=rig.ENGINES, default=rig.ENGINES)
    parser.add_argument("--repeats", type=int, default=5, help="of each other fault, by engine")
    parser.add_argument("--stories", default="", help="a pattern for their names, as set|tasks")
    options = parser.parse_args()
    # These change nothing that dbt does, and save a third of a small build's time.
    enable_test_caching()
    BehaviorFlagRendered._default_source = staticmethod(lambda: "dbt")
    gc.set_threshold(50_000)
    results: list[Result] = []
    for number, engine in enumerate(options.engines):
        kills = len(range(number, options.kills, len(options.engines)))
        for result in run_engine(engine, options.seed, kills, options.repeats, options.stories):
            results.append(result)
            if len(results) % 10 == 0:
                print(f"{len(results)} faults so far", file=sys.stderr)
    report(results)
    return int(any(result.violations for result in results))


if __name__ == "__main__":
    sys.exit(main())
