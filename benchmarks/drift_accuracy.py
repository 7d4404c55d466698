"""Counts the drift check's false alarms and catches: python benchmarks/drift_accuracy.py."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from statistics import fmean, stdev

from contract_guard.checks.profiles.learning import Assessment, assess, wanted
from contract_guard.core.profiles import Acceptance, Profile, Sensitivity
from drift_accuracy_generated import generate
from drift_accuracy_series import FIRST_ERROR, KINDS, Connection, Trial, profile, quoted, replay

FBPOSTS_WEEKS = 53
FORMS = {"batches": True, "growing": False}


def judge(build: Profile, published: Sequence[Profile], sensitivity: Sensitivity) -> Assessment:
    indexes = wanted([earlier.at for earlier in published], build.at)
    return assess(build, [published[index] for index in indexes], sensitivity)


def baseline_alarms(build: Profile, published: Sequence[Profile]) -> bool:
    """Elementary's default, a z-score of 3 over 14 periods, for each of these metrics."""

    def metrics(profile: Profile) -> Iterator[tuple[tuple[str, str], float]]:
        yield ("", "row_count"), profile.row_count
        for name, column in profile.columns.items():
            for figure in ("null_share", "mean", "mean_length"):
                if (value := getattr(column, figure)) is not None:
                    yield (name, figure), value

    earlier = [dict(metrics(profile)) for profile in published[-14:]]
    for metric, value in metrics(build):
        values = [each[metric] for each in earlier if metric in each]
        if len(values) > 1 and abs(value - fmean(values)) > 3 * stdev(values) + 1e-9:
            return True
    return False


def score(trials: Iterable[Trial], sensitivity: Sensitivity, first: int = 5) -> Counter:
    """Counts by kind of build and by who alarmed. A clean build is published even if it drifts."""
    counts, published = Counter(), []
    for number, trial in enumerate(trials):
        builds = {"early" if number < FIRST_ERROR else "clean": trial.clean, **trial.faulty}
        for kind, build in builds.items() if number >= first else ():
            counts[kind, "builds"] += 1
            counts[kind, "guard"] += bool(judge(build, published, sensitivity).departures)
            counts[kind, "baseline"] += baseline_alarms(build, published)
        drifted = judge(trial.clean, published, sensitivity).drifted
        acceptance = Acceptance.WARNED if drifted else None
        published.append(replace(trial.clean, drifted=drifted, acceptance=acceptance))
    return counts


def report(title: str, counts: Counter) -> None:
    print(f"\n{title:<40}{'builds':>8}{'guard':>16}{'baseline':>16}")
    rows = {
        "false alarms, 5 to 13 earlier builds": ["early"],
        "false alarms, 14 or more": ["clean"],
        "caught": [*KINDS, "dirty"],
        **{f"  {kind}": [kind] for kind in KINDS},
    }
    for label, kinds in rows.items():
        builds, *alarms = (
            sum(counts[kind, who] for kind in kinds) for who in ("builds", "guard", "baseline")
        )
        if builds:
            print(f"{label:<40}{builds:>8}", *(f"{n:>7} {n / builds:>7.1%}" for n in alarms))


def fbposts(folder: Path) -> Iterator[Trial]:
    warehouse = Connection()
    for week in range(1, FBPOSTS_WEEKS + 1):
        at, profiles = datetime(2015, 1, 1, tzinfo=UTC) + timedelta(weeks=week), []
        for kind in ("clean", "dirty"):
            warehouse.connection.execute(
                "create or replace table build as from read_csv(?, delim = '\t', quote = '\"')",
                [str(folder / kind / f"FBPosts_{kind}_{week}.tsv")],
            )
            profiles.append(profile(warehouse, "from build", at, timedelta(weeks=1)))
        yield Trial(profiles[0], {"dirty": profiles[1]})


def generated(seed: int, *, is_batch: bool) -> Iterator[Trial]:
    warehouse, chance = Connection(), Random(seed)
    return replay(warehouse, "placed_at", generate(warehouse, chance), chance, is_batch=is_batch)


def from_csv(path: str, date_column: str, days: int, *, is_batch: bool) -> Iterator[Trial]:
    """The file's first days that have rows."""
    warehouse = Connection()
    read = "create table source as from read_csv(?, sample_size = -1)"
    warehouse.connection.execute(read, [path])
    day = f"cast({quoted(date_column)} as date)"
    dates = warehouse.execute(f"select distinct {day} from source where {day} is not null")
    first = sorted(date for (date,) in dates)[:days]
    return replay(warehouse, date_column, first, Random(0), is_batch=is_batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fbposts", type=Path, help="the data set's `partitions` folder")
    parser.add_argument("--csv", nargs=2, action="append", metavar=("FILE", "DATE_COLUMN"))
    parser.add_argument("--days", type=int, default=120, help="how many days of each file")
    parser.add_argument("--series", type=int, default=20, help="how many to generate")
    parser.add_argument("--seed", type=int, default=1000, help="of the first generated series")
    parser.add_argument("--sensitivity", type=Sensitivity, default=Sensitivity.MEDIUM)
    options = parser.parse_args()
    if options.fbposts:
        weeks = list(fbposts(options.fbposts))
        report("FBPosts, weeks 15 to 53", score(weeks, options.sensitivity, FIRST_ERROR))
        report("FBPosts, weeks 27 to 53", score(weeks, options.sensitivity, 26))
    for form, is_batch in FORMS.items():
        for path, date_column in options.csv or ():
            trials = from_csv(path, date_column, options.days, is_batch=is_batch)
            report(f"{Path(path).name}, {form}", score(trials, options.sensitivity))
        if not options.fbposts and not options.csv:
            seeds = range(options.seed, options.seed + options.series)
            scores = (score(generated(s, is_batch=is_batch), options.sensitivity) for s in seeds)
            report(f"Generated, {form}", sum(scores, Counter()))


if __name__ == "__main__":
    main()
