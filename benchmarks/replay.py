"""Replays real commits of a dbt project, and counts what the guard asks of its user.

    python benchmarks/replay.py REPOSITORY FIRST..LAST [--package FOLDER]... [--seed-first both]

FIRST is built on DuckDB with and without the guard, and everything gets a drafted contract. Each
later commit is then built. If it is blocked, it gets one `draft --update`; if it is escalated, one
`approve`. The exit code is 1 if that does not publish a commit, if `check` foretold another
outcome, or if a table differs from the unguarded one. Nothing is fetched.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from replay_commits import Commit, Files, Repository, Setup, differing, offline_package
from replay_copies import Copy, Done, unequal, unsteady
from rig import new_key

PUBLISHED = "published"
WIRED_FILES = {"dbt_project.yml", "packages.yml"}
CODE = (".sql", ".py", ".csv")


@dataclass
class Record:
    commit: str
    subject: str
    code_files: int
    """The SQL, Python and CSV files that differ from the last commit that was built."""
    yaml_files: int
    unbuildable: str = ""
    """Why plain dbt cannot build it. Its edits then arrive with the next commit."""
    commands: list[str] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=list)
    foretold: list[str] = field(default_factory=list)
    updates: int = 0
    signatures: int = 0
    hand_edits: int = 0
    """The script makes none. These are the assets still blocked after the update."""
    approve_lines: int = 0
    tables: int = 0
    unequal_tables: list[str] = field(default_factory=list)
    unsteady_columns: list[str] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        start = f"{self.commit} {self.subject[:40]:40} {self.code_files:3} code, "
        start += f"{self.yaml_files:2} YAML: "
        if self.unbuildable:
            return f"{start}plain dbt cannot build it: {self.unbuildable}"
        facts = [
            " > ".join(self.outcomes),
            f"{self.tables - len(self.unequal_tables)} tables equal",
        ]
        facts += [f"approve printed {self.approve_lines} lines"] * bool(self.approve_lines)
        facts += [f"{len(self.unsteady_columns)} columns left out"] * bool(self.unsteady_columns)
        return start + "; ".join(facts) + "".join(f"\n  MISS: {miss}" for miss in self.misses)


@dataclass
class Replay:
    plain: Copy
    guarded: Copy
    key: Path
    options: argparse.Namespace

    @property
    def variables(self) -> list[str]:
        return ["--vars", self.options.vars] if self.options.vars else []

    @property
    def refresh(self) -> list[str]:
        return ["--full-refresh"] * self.options.full_refresh

    @property
    def flags(self) -> list[str]:
        excluded = [f"--exclude={each}" for each in self.options.exclude]
        return [*self.variables, *self.refresh, *excluded]

    def build(self, copy: Copy) -> Iterator[Done]:
        """Stops at the first command that fails."""
        steps = [["build"]]
        if self.options.seed_first in ("both", copy.root.name):
            steps = [["seed"], ["build", "--exclude=resource_type:seed"]]
        for step in steps:
            yield (done := copy.dbt(*step, *self.flags))
            if done.exit_code:
                return

    def build_plain(self, files: Files) -> str:
        """Returns why it failed, and then leaves the warehouse as it was."""
        touched = self.plain.check_out(files)
        if not (self.plain.project / "dbt_project.yml").exists():
            return "it has no dbt_project.yml"
        if touched & WIRED_FILES:
            self.plain.dbt("deps")  # If that fails, so does the build.
        self.plain.save()
        *_, last = self.build(self.plain)
        if last.exit_code:
            self.plain.restore()
        return last.error or "it fails" * last.exit_code

    def wire(self, *arguments: str) -> None:
        _must(self.guarded.guard("init", *arguments))
        _must(self.guarded.dbt("deps"))

    def adopt(self, files: Files, record: Record) -> None:
        """The guard comes to a warehouse that plain dbt has built."""
        self.guarded.check_out(files)
        self.guarded.copy_warehouse(self.plain)
        self.wire(f"--approver=olga={self.key}.pub")
        policy = self.guarded.project / "contracts/policy.yml"
        policy.write_text(yaml.safe_dump(yaml.safe_load(policy.read_text()) | self.options.policy))
        _must(self.guarded.guard("draft", *self.variables))
        if (outcome := self.attempt(record)["outcome"]) != PUBLISHED:
            record.misses.append(f"With fresh drafts, the build is {outcome}.")
        self.build_plain(files)  # Both have now been built twice, which an appending model shows.

    def follow(self, files: Files, record: Record) -> None:
        # The commit was written without the guard, so its version of these lacks the wiring.
        if self.guarded.check_out(files) & WIRED_FILES:
            self.wire()
        while (report := self.attempt(record))["outcome"] != PUBLISHED:
            outcome = report["outcome"]
            refused = [each for each in report["decisions"] if each["outcome"] == outcome]
            if outcome == "blocked" and not record.updates:
                record.updates += 1
                self.command(record, "draft", "--update", *self.variables, *self.refresh)
            elif outcome == "escalated" and not record.signatures:
                record.signatures += 1
                signing = (refused[0]["trace_id"], f"--key={self.key}", f"--reason={record.commit}")
                printed = self.command(record, "approve", *signing).output
                record.approve_lines = len(printed.splitlines())
            else:
                record.hand_edits = len(refused) if outcome == "blocked" else 0
                why = [f"{each['asset']}: {each['reason']}" for each in refused[:3]]
                record.misses.append(f"It ends as {outcome}. {' '.join(why) or report['error']}")
                return

    def command(self, record: Record, *arguments: str) -> Done:
        done = self.guarded.guard(*arguments)
        record.commands.append(done.command)
        if done.exit_code:
            record.misses.append(f"`{arguments[0]}` exits {done.exit_code}: {done.error}")
        return done

    def attempt(self, record: Record) -> dict[str, Any]:
        """One build. The `check` before it records nothing, so the build gains nothing by it."""
        check = self.guarded.guard("check", "--read-only", *self.flags)
        foretold = {0: PUBLISHED, 1: "blocked", 3: "escalated"}.get(check.exit_code, "error")
        file = self.guarded.project / "target/contract_guard.json"
        file.unlink(missing_ok=True)
        steps = list(self.build(self.guarded))
        report = json.loads(file.read_text()) if file.exists() else {"decisions": []}
        if not steps[-1].exit_code:
            report["outcome"] = PUBLISHED
        elif report.get("outcome") not in ("blocked", "escalated"):
            report["outcome"] = "error"
        record.commands += [step.command for step in steps]
        record.foretold.append(foretold)
        record.outcomes.append(report["outcome"])
        if foretold != report["outcome"]:
            record.misses.append(f"`check` said {foretold}, and the build {report['outcome']}.")
        return report | {"error": steps[-1].error}

    def compare(self, record: Record) -> None:
        plain, guarded = self.plain.tables(), self.guarded.tables()
        record.tables = len({*plain, *guarded})
        if names := unequal(plain, guarded, {}):
            self.plain.restore()
            _must([*self.build(self.plain)][-1])
            left_out = unsteady({n: plain[n] for n in names if n in plain}, self.plain.tables())
            record.unsteady_columns = sorted(f"{n}.{c}" for n in left_out for c in left_out[n])
            record.unequal_tables = unequal(plain, guarded, left_out)
        if record.unequal_tables:
            record.misses.append(f"These differ: {', '.join(record.unequal_tables[:10])}.")

    def records(self, commits: Iterator[tuple[Commit, Files]]) -> Iterator[Record]:
        """Ends at a commit that is not published, as what follows would say nothing new."""
        for commit, files in commits:
            names = differing(self.guarded.files, files)
            counts = (sum(n.endswith(kind) for n in names) for kind in (CODE, (".yml", ".yaml")))
            record = Record(commit.id, commit.subject, *counts, self.build_plain(files))
            if not record.unbuildable:
                (self.follow if self.guarded.files else self.adopt)(files, record)
            if record.outcomes[-1:] == [PUBLISHED]:
                self.compare(record)
            yield record
            if record.outcomes[-1:] not in ([], [PUBLISHED]):
                return


def _must(done: Done) -> None:
    if done.exit_code:
        raise SystemExit(f"`{done.command}` fails:\n{done.output}")


def summary(records: Sequence[Record]) -> str:
    later = [record for record in records if not record.unbuildable][1:]
    builds = [pair for each in later for pair in zip(each.foretold, each.outcomes, strict=True)]
    return (
        f"{len(later)} commits followed the first build, {sum(r.code_files > 0 for r in later)} "
        f"with changed code. Plain dbt could not build {sum(bool(r.unbuildable) for r in records)} "
        f"others.\nCommands: {sum(len(r.commands) for r in later)}. "
        f"Updates: {sum(r.updates for r in later)}. "
        f"Signatures: {sum(r.signatures for r in later)}. "
        f"Hand edits: {sum(r.hand_edits for r in later)}. "
        f"`check` foretold {sum(one == other for one, other in builds)} of {len(builds)} builds. "
        f"Commits with a miss: {sum(bool(r.misses) for r in records)}."
    )


def _settings(text: str) -> dict[str, Any]:
    with contextlib.suppress(yaml.YAMLError):
        if isinstance(settings := yaml.safe_load(text), dict):
            return settings
    raise argparse.ArgumentTypeError("give a YAML mapping, such as '{schema: analytics}'")


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("repository", type=Path)
    add("commits", metavar="FIRST..LAST")
    add("--subfolder", type=PurePosixPath, default=".", help="where the dbt project is")
    add("--package", type=Path, action="append", default=[], help="replaces hub and git packages")
    add("--profile", type=_settings, default={}, help="settings of the DuckDB target, as YAML")
    add("--settings", type=_settings, default={}, help="YAML to merge into dbt_project.yml")
    add("--target", default="prod", help="the target's name")
    add("--seed-first", choices=("plain", "both"), help="the copies that run `dbt seed` first")
    add("--policy", type=_settings, default={}, help="more settings of the guard's policy, as YAML")
    add("--stand-ins", type=Path, help="a folder with the files that the repository lacks")
    add("--vars", help="as in dbt")
    add("--exclude", action="append", default=[], help="as in dbt")
    add("--full-refresh", action="store_true", help="as in dbt")
    add("--keep", type=Path, help="a new folder, in which both copies and their logs are left")
    add("--out", type=Path, help="a file for each commit's record, as JSON lines")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"--keep {options.keep} exists. Name a new folder.")
    if options.subfolder.is_absolute() or ".." in options.subfolder.parts:
        parser.error("--subfolder must be a path inside the repository.")
    return options


def main() -> None:
    options, records = _parse_options(), []
    repository = Repository(options.repository, options.stand_ins)
    commits = repository.commits(options.commits)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        packages = [
            offline_package(path, folder / f"packages/{number}")
            for number, path in enumerate(options.package)
        ]
        setup = Setup(
            options.subfolder, packages, options.target, options.profile, options.settings
        )
        new_key(key := folder / "olga")
        plain, guarded = (
            Copy(folder / name, folder / name / options.subfolder) for name in ("plain", "guarded")
        )
        trees = ((commit, setup.applied(repository.files(commit))) for commit in commits)
        for record in Replay(plain, guarded, key, options).records(trees):
            print(record, flush=True)
            records.append(record)
            if options.out:
                options.out.write_text("".join(f"{json.dumps(asdict(r))}\n" for r in records))
    print(summary(records))
    if any(record.misses for record in records):
        raise SystemExit(1)
    if sum(not record.unbuildable for record in records) < 2:
        raise SystemExit("Nothing was replayed: plain dbt must build at least two of the commits.")


if __name__ == "__main__":
    main()
