"""Times builds, `verify` and `archive` on a long ledger: python benchmarks/ledger_speed.py."""

from __future__ import annotations

import argparse
import gc
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import rig
from costs import Cost, of_child
from ledger_filler import fill

QUERY = "select n as id from generate_series(1, 1000) as t (n)"
CONTRACT = "properties: [{name: id, primaryKey: true}]"


def cost(work: Callable[[], object]) -> Cost:
    """In a child that has dbt imported, so that starting Python does not flatter a ratio."""
    return of_child(partial(rig.fork, work), "A step")


def build(project: rig.Project) -> None:
    assert not (failure := rig.dbt(project, "build", "--select=package:shop")), failure


def create(project: rig.Project) -> rig.Project:
    project.model("customers", QUERY, CONTRACT)
    project.model("newcomers", "select id from {{ ref('customers') }} where id > 900")
    for _ in range(2):
        build(project)
    return project


def verify(project: rig.Project, traces: int, memory_limit: str | None) -> None:
    if memory_limit:
        limited = {"config_options": {"memory_limit": memory_limit}}
        rig.set_profile(project, rig.duckdb_output(project) | limited)
    result = project.cli("verify", "--format=json")
    if memory_limit:
        rig.set_profile(project, rig.duckdb_output(project))
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["checkpoint"]["position"] >= traces


def run(project: rig.Project, *arguments: str) -> None:
    result = project.cli(*arguments)
    assert result.exit_code == 0, result.output


def compare_archiving(project: rig.Project, whole: Cost) -> None:
    """`whole` is the cost of `verify` before anything is archived."""
    for command in ("archive --before=1s --to=old", "verify", "verify --archive=old", "verify old"):
        own = cost(partial(run, project, *command.split()))
        print(
            f"  {command}: {own.wall:.1f} s, {own.cpu:.1f} s of CPU ({own.cpu / whole.cpu:.2f}x "
            f"the first verify), {own.megabytes:.0f} MB"
        )
    size = sum(file.stat().st_size for file in project.path.glob("old/*/*"))
    ((left,),) = project.sql("select count(*) from decision_traces")
    print(f"  {size / 1e6:.1f} MB of files, {left:,} traces left")


def compare_builds(empty: rig.Project, long: rig.Project, rounds: int, *, edits: bool) -> None:
    costs: dict[rig.Project, list[Cost]] = {empty: [], long: []}
    for number in range(rounds):
        # In turns, so that a slow moment of the machine falls on both alike.
        for project in (empty, long) if number % 2 else (long, empty):
            if edits:
                project.model("customers", f"{QUERY} where n > -{number + 1}")
            costs[project].append(cost(partial(build, project)))
    for kind in ("wall", "cpu"):
        before, after = ([getattr(each, kind) for each in own] for own in costs.values())
        ratio = median(b / a for a, b in zip(before, after, strict=True))
        print(
            f"  build{' of edited code' * edits}, {kind}: {median(before):.2f} s empty, "
            f"{median(after):.2f} s long, {ratio:.2f}x by pairs"
        )


def measure(engine: str, options: argparse.Namespace) -> None:
    with TemporaryDirectory() as folder, rig.server(engine) as cluster:
        os.environ["XDG_CACHE_HOME"] = str(Path(folder, "cache"))
        empty, long = (create(rig.new_project(Path(folder, n), cluster)) for n in ("empty", "long"))
        gc.freeze()
        for traces in sorted(options.traces):
            cost(partial(fill, long, "customers", traces))
            ((findings,),) = long.sql("select count(*) from decision_findings")
            print(f"{engine}, {traces:,} traces, {findings:,} findings")
            if traces == max(options.traces) and options.rounds:
                for edits in (False, True):
                    compare_builds(empty, long, options.rounds, edits=edits)
            limit = options.memory_limit if engine == "duckdb" else None
            own = cost(partial(verify, long, traces, limit))
            print(f"  verify: {own.wall:.1f} s, {own.cpu:.1f} s of CPU, {own.megabytes:.0f} MB")
        if options.archive:
            compare_archiving(long, own)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=rig.ENGINES, default=rig.ENGINES)
    parser.add_argument("--traces", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=9, help="pairs of builds")
    parser.add_argument("--memory-limit", help="DuckDB's own, for verify, such as 256MB")
    parser.add_argument("--archive", action="store_true", help="then archive the longest ledger")
    arguments = parser.parse_args()
    for name in arguments.engines:
        measure(name, arguments)
