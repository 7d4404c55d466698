"""The files of each commit of a local git repository, set up to build with nothing fetched."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from dbt_common.utils import deep_merge

DATABASE = "warehouse.duckdb"
PACKAGE_LISTS = ("packages.yml", "dependencies.yml")
Files = Mapping[str, bytes]
_REGULAR_FILE = "100"


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str


@dataclass(frozen=True)
class Repository:
    path: Path
    stand_ins: Path | None
    """Holds, by blob id or else by file name, what a partial copy of the repository lacks."""
    _blobs: dict[str, bytes] = field(default_factory=dict)

    def _git(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        # A partial clone would fetch the files that it lacks.
        offline = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        return subprocess.run(
            ["git", "-C", self.path, *arguments], env=offline, capture_output=True
        )

    def _text(self, *arguments: str) -> str:
        if (done := self._git(*arguments)).returncode:
            raise SystemExit(f"git cannot read {self.path}: {done.stderr.decode().strip()}")
        return done.stdout.decode(errors="surrogateescape")

    def commits(self, span: str) -> list[Commit]:
        """FIRST itself, and then those that follow it by first parents."""
        first, _, last = span.partition("..")
        log = ("log", "--first-parent", "--reverse", "--format=%h %s")
        if not first or not (later := self._text(*log, "--end-of-options", span, "--")):
            raise SystemExit(f"{span} holds no commit. Give a range, as FIRST..LAST.")
        lines = self._text(*log, "-1", "--end-of-options", first, "--") + later
        commits = [Commit(*line.partition(" ")[::2]) for line in lines.split("\n")[:-1]]
        if not self._text("rev-parse", f"{commits[1].id}^").startswith(commits[0].id):
            raise SystemExit(f"{first} is not on the line of first parents of {last or 'HEAD'}.")
        return commits

    def files(self, commit: Commit) -> dict[str, bytes]:
        """Links and submodules are left out."""
        files = {}
        for entry in self._text("ls-tree", "-rz", "--full-tree", commit.id).split("\0")[:-1]:
            about, _, name = entry.partition("\t")
            mode, _, blob = about.split()
            if mode.startswith(_REGULAR_FILE) and ".." not in PurePosixPath(name).parts:
                if blob not in self._blobs and not (done := self._git("show", blob)).returncode:
                    self._blobs[blob] = done.stdout
                if (content := self._blobs.get(blob, self._stand_in(name, blob))) is not None:
                    files[name] = content
                elif name.endswith((".csv", ".sql", ".py", ".yml", ".yaml")):
                    raise SystemExit(f"The repository lacks {name}. Put one in --stand-ins.")
        return files

    def _stand_in(self, name: str, blob: str) -> bytes | None:
        names = (blob, PurePosixPath(name).name) if self.stand_ins else ()
        files = (self.stand_ins / each for each in names)
        return next((file.read_bytes() for file in files if file.is_file()), None)


@dataclass(frozen=True)
class Setup:
    subfolder: PurePosixPath
    packages: Sequence[Path]
    target: str
    output: Mapping[str, Any]
    settings: Mapping[str, Any]
    """Merged into dbt_project.yml."""

    def applied(self, files: Files) -> dict[str, bytes]:
        """With local packages only, and a profile for one DuckDB file."""
        ready = {
            name: _listing(_local_entries(content)) if base in PACKAGE_LISTS else content
            for name, content in files.items()
            if (base := PurePosixPath(name).name) != "package-lock.yml"
        }
        project_file = str(self.subfolder / "dbt_project.yml")
        if project_file not in ready:
            return ready
        written = yaml.safe_load(ready[project_file])
        settings = deep_merge({"profile": "replay"}, written, self.settings)
        if settings != written:
            ready[project_file] = yaml.safe_dump(settings).encode()
        own = [ready.pop(str(self.subfolder / name), b"") for name in PACKAGE_LISTS]
        entries = [entry for content in own for entry in _local_entries(content)]
        entries += [{"local": str(path)} for path in self.packages]
        ready[str(self.subfolder / PACKAGE_LISTS[0])] = _listing(entries)
        offline = {"config_options": {"autoinstall_known_extensions": False}}
        output = {"threads": 2, **self.output, "type": "duckdb", "path": DATABASE, **offline}
        profiles = {settings["profile"]: {"target": self.target, "outputs": {self.target: output}}}
        ready[str(self.subfolder / "profiles.yml")] = json.dumps(profiles).encode()
        return ready


def _local_entries(listing: bytes) -> list[Any]:
    content = yaml.safe_load(listing)
    entries = content.get("packages") if isinstance(content, dict) else None
    return [entry for entry in entries or () if "local" in entry]


def _listing(entries: list[Any]) -> bytes:
    return yaml.safe_dump({"packages": entries} if entries else {}).encode()


def offline_package(source: Path, copy: Path) -> Path:
    """A copy without the packages that it asks for, which `dbt deps` would download."""
    if not (source / "dbt_project.yml").is_file():
        raise SystemExit(f"--package {source} has no dbt_project.yml.")
    left_out = shutil.ignore_patterns(".*", "integration_tests", "dbt_packages", *PACKAGE_LISTS)
    return Path(shutil.copytree(source, copy, ignore=left_out))


def differing(old: Files, new: Files) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def check_out(folder: Path, old: Files, new: Files) -> None:
    """Touches only what differs, as git does, so that the guard's own files stay."""
    names = differing(old, new)
    for name in names:
        (folder / name).unlink(missing_ok=True)
    for name in filter(new.__contains__, names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(new[name])
