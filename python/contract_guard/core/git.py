"""What git says of a project's files. Whatever it cannot say is None, and never an error.

The writer controls the repository, so git is kept from running any program that it configures.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PATIENCE_SECONDS = 5.0
"""For each call."""
_MOST_COMMITS = 5000
_CODE = (".sql", ".py", ".csv", ".yml", ".yaml", ".jinja", ".jinja2", ".j2")
_NO_PROGRAMS = ("core.fsmonitor=", f"core.hooksPath={os.devnull}")
_NO_FILTER = ("clean=", "smudge=", "process=", "required=false")
_KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_CEILING_DIRECTORIES")
"""The others can name another repository, as they do inside a git hook."""
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1, "!": 1}


class Commit(NamedTuple):
    age: int
    """0 for the newest."""
    id: str
    author: str | None


class Status(NamedTuple):
    commit: str | None = None
    edited: frozenset[str] | None = None
    """The files that differ from the commit, by their path in the repository."""


@dataclass
class Checkout:
    """Git is asked when an answer is first needed, and once for all files."""

    directory: Path
    paths: Collection[str]
    """The files and folders in it that hold the project's code."""
    _asking: threading.Lock = field(default_factory=threading.Lock)

    @property
    def commit(self) -> str | None:
        with self._asking:
            return self._status.commit

    @property
    def is_dirty(self) -> bool | None:
        with self._asking:
            return None if self._status.edited is None else bool(self._status.edited)

    def last_commit(self, files: Collection[str]) -> Commit | None:
        """The newest to any of these files. None if one of them has been edited since."""
        with self._asking:
            commit, edited = self._status
            if not (files and commit) or edited is None:
                return None
            own = {self._in_repository(file) for file in files}
            if own & edited:
                return None
            newest = min(filter(None, map(self._last_commits.get, own)), default=None)
            return newest if newest and newest.author else None

    @cached_property
    def _root(self) -> Path | None:
        folder = self.directory.resolve()
        around = (folder, *folder.parents)
        return next((each for each in around if os.access(each / ".git", os.F_OK)), None)

    def _in_repository(self, file: str) -> str:
        path = os.path.relpath(self.directory.resolve() / file.replace("\\", "/"), self._root)
        return PurePosixPath(*Path(path).parts).as_posix()

    @cached_property
    def _pathspecs(self) -> list[str]:
        """One that leads out of the repository would fail the whole call."""
        own = {self._in_repository(path) for path in self.paths}
        return sorted(path for path in own if path.partition("/")[0] != "..")

    @cached_property
    def _status(self) -> Status:
        if (config := self._git("config", "--list", "--name-only", "-z")) is None:
            return Status()
        keys = (key for key in config.split("\0") if key.startswith("filter."))
        filters = {key.rpartition(".")[0] for key in keys}
        text = None
        # A name with an equals sign cannot be overridden on the command line.
        if not any("=" in name for name in filters):
            text = self._git(
                *(
                    part
                    for name in filters
                    for off in _NO_FILTER
                    for part in ("-c", f"{name}.{off}")
                ),
                *(
                    "status",
                    "--porcelain=v2",
                    "--branch",
                    "--no-ahead-behind",
                    "-z",
                    "--no-renames",
                ),
                *("--untracked-files=all", "--ignored", "--ignore-submodules=all"),
                *("--", *self._pathspecs),
            )
        if text is None:
            return Status((self._git("rev-parse", "--verify", "HEAD") or "").strip() or None)
        commit, edited = None, set()
        for line in text.split("\0"):
            if line.startswith("# branch.oid ") and not line.endswith("(initial)"):
                commit = line.rpartition(" ")[2]
            elif line[:1] in _FIELDS_BEFORE_PATH and line.lower().endswith(_CODE):
                edited.add(line.split(" ", _FIELDS_BEFORE_PATH[line[0]])[-1])
        return Status(commit, frozenset(edited))

    @cached_property
    def _last_commits(self) -> dict[str, Commit]:
        found: dict[str, Commit] = {}
        for commit, file in self._history():
            found.setdefault(file, commit)
        return found

    def _history(self) -> Iterator[tuple[Commit, str]]:
        """The newest first. A merge lists no files, so it is never taken for their author."""
        text = self._git(
            *("-c", "log.showRoot=true", "-c", "log.follow=false", "log", "--no-merges"),
            *("--date-order", f"--max-count={_MOST_COMMITS}", "--name-only", "--no-renames", "-z"),
            *("--no-show-signature", "--no-ext-diff", "--no-textconv", "--encoding=UTF-8"),
            *("--format=%x00%x00%H%x00%P %x00%aN <%aE>", self._status.commit or "HEAD"),
            *("--", *self._pathspecs),
        )
        for age, entry in enumerate((text or "").split("\0\0")[1:]):
            commit_id, parents, author, *files = entry.strip("\0").split("\0")
            # The oldest commit of a shallow clone seems to have added every file.
            is_known = parents.strip() or self._is_complete
            commit = Commit(age, commit_id, author if is_known else None)
            yield from ((commit, file.removeprefix("\n")) for file in files)

    @cached_property
    def _is_complete(self) -> bool:
        return (self._git("rev-parse", "--is-shallow-repository") or "").strip() == "false"

    def _git(self, *arguments: str) -> str | None:
        if not (self._root and (program := shutil.which("git"))):
            return None
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
        }
        settings = (part for setting in _NO_PROGRAMS for part in ("-c", setting))
        options = ("--no-pager", "--no-optional-locks", "--literal-pathspecs", *settings)
        try:
            done = subprocess.run(
                [program, "-C", self._root, *options, *arguments],
                # With no protocol, a partial clone cannot fetch what it lacks.
                env=variables | {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=PATIENCE_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return None
        return done.stdout.decode(errors="replace")
