"""Edits a project through every channel, and compares the guard's decisions with what edits do.

    python benchmarks/judgement.py [PROJECT] [--changing 40] [--harmless 25] [--out FILE.jsonl]

PROJECT is any dbt project on a DuckDB file inside it, with a profiles.yml, on which
`dbt deps && dbt seed && dbt run` works. It is copied, and left unchanged. The default is the
logistics demo.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from judgement_edits import Edit, Editor
from judgement_report import having, report
from judgement_subject import Subject, prepare
from judgement_trials import Bench, Result, batches

_bench: Bench


def _start_worker(subject: Subject, folder: Path) -> None:
    global _bench
    _bench = Bench(subject, folder / str(os.getpid()))


def _judge(edits: list[Edit]) -> list[Result]:
    start, results = time.process_time(), _bench.judge(edits)
    seconds = round((time.process_time() - start) / len(edits), 2)
    return [{**result, "batch": edits[0].id, "cpu": seconds} for result in results]


def _distinct(editor: Editor, prefix: str) -> Iterator[Edit]:
    """Ends when the project seems to have no new edit left."""
    seen, repeats = set(), 0
    for number in itertools.count(1):
        edit = editor.draw(f"{prefix}{number}")
        repeats = repeats + 1 if edit.replacements in seen else 0
        if repeats > 200:
            return
        if not repeats:
            seen.add(edit.replacements)
            yield edit


def _until_enough(
    editor: Editor, changing: int, harmless: int, judge: Callable[[list[Edit]], Iterable[Result]]
) -> Iterator[Result]:
    """Only the oracle knows an edit's class, so each round draws for what is still missing."""
    mutations, refactors = _distinct(editor, "m"), _distinct(editor, "r")
    while edits := [
        *itertools.islice(mutations, math.ceil(max(changing, 0) * 1.25)),
        *itertools.islice(refactors, max(harmless, 0)),
    ]:
        for result in judge(edits):
            changing -= result["oracle"] == "changing"
            harmless -= len(having([result], oracle="harmless", intent="refactor"))
            yield result


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, nargs="?")
    parser.add_argument("--changing", type=int, default=40, help="edits that change a value")
    parser.add_argument("--harmless", type=int, default=25, help="refactors that change none")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="append each edit's result as a line of JSON")
    parser.add_argument("--only", nargs="+", metavar="ID", help="replay these edits, each alone")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--batch", type=int, default=20, help="the most edits in one build")
    parser.add_argument("--lanes", type=int, default=6, help="how many pipelines to plant")
    options = parser.parse_args()
    if min(options.jobs, options.batch, options.lanes) < 1:
        parser.error("--jobs, --batch and --lanes must be at least 1.")
    if not all(re.fullmatch(r"[mr]\d+", id) for id in options.only or ()):
        parser.error("An id looks like m12 or r7.")
    return options


def main() -> None:
    options, start, results = _options(), time.perf_counter(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        subject = prepare(options.project, folder, options.lanes)
        print(
            f"{subject.name}: {len(subject.nodes)} models and seeds, {len(subject.contracted)}"
            f" with a contract. Built in {time.perf_counter() - start:.0f} s.",
            flush=True,
        )
        editor = Editor(subject, options.seed)
        # Forked workers keep the templates that this process has compiled.
        fork = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(options.jobs, fork, _start_worker, (subject, folder)) as pool:

            def judge(edits: list[Edit]) -> Iterator[Result]:
                groups = batches(edits, 1 if options.only else options.batch)
                try:
                    for done in as_completed([pool.submit(_judge, group) for group in groups]):
                        yield from done.result()
                except BaseException:
                    pool.shutdown(cancel_futures=True)
                    raise

            if options.only:
                found = judge([editor.draw(id) for id in options.only])
            else:
                found = _until_enough(editor, options.changing, options.harmless, judge)
            for result in found:
                results.append({"project": subject.name, "seed": options.seed, **result})
                if options.out:
                    with options.out.open("a") as file:
                        print(json.dumps(results[-1]), file=file)
                if options.only:
                    print("\n".join(f"{key}: {value}" for key, value in result.items()), "\n")
    print(f"{len(results)} edits in {time.perf_counter() - start:.0f} s.")
    sys.exit(not report(results))


if __name__ == "__main__":
    main()
