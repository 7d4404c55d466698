"""Where the guard's parts are in a project, as its files tell without dbt."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from contract_guard.core import yaml_editor, yaml_tree
from contract_guard.core.errors import Problem, error
from contract_guard.manifest.hooks import is_enforce
from contract_guard.manifest.project import PACKAGE
from contract_guard.operations.init.profiles import rendered

VENDORED = f"vendor/{PACKAGE}"
PROJECT_FILE = "dbt_project.yml"
LOCK_FILE = "package-lock.yml"
LOCK_HASH = "sha1_hash"
SHIM_FILE = "contract_guard_shims.sql"
HOOK_KEYS = ("+pre-hook", "+pre_hook", "pre-hook", "pre_hook")
HOOKED_SECTIONS = ("models", "seeds", "snapshots")


class Layout:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.project_file = directory / PROJECT_FILE
        self.lock_file = directory / LOCK_FILE
        self.settings = settings_in(self.project_file)
        if self.settings.get("name") == PACKAGE:
            raise error(
                "This is the guard's own package.", "Run this in the project to be guarded."
            )

    def folders(self, setting: str, default: str) -> list[Path]:
        paths = self.settings.get(setting)
        if not isinstance(paths, list | None):
            raise error(f"`{setting}` in {PROJECT_FILE} must be a list.", yaml_editor.FIX_AND_RETRY)
        return [self.directory / str(path) for path in ([default] if paths is None else paths)]

    @property
    def shim_files(self) -> list[Path]:
        files = (folder / SHIM_FILE for folder in self.folders("macro-paths", "macros"))
        return [file for file in files if file.exists()]

    @property
    def packages_file(self) -> Path:
        """dbt refuses packages in both files."""
        other = self.directory / "dependencies.yml"
        return other if "packages" in settings_in(other) else self.directory / "packages.yml"

    @property
    def installed(self) -> Path:
        folder = rendered(self.settings.get("packages-install-path") or "dbt_packages")
        return self.directory / folder / PACKAGE

    def guard_entry(self) -> Any:
        entries = settings_in(self.packages_file).get("packages") or []
        if not isinstance(entries, list):
            raise error(
                f"`packages` in {self.packages_file.name} must be a list.",
                yaml_editor.FIX_AND_RETRY,
            )
        return next(filter(self.is_guard, entries), None)

    def is_guard(self, entry: Any) -> bool:
        if not isinstance(entry, dict):
            return False
        if "local" in entry and (self.directory / str(entry["local"]) / PROJECT_FILE).exists():
            return holds_the_guard(self.directory / str(entry["local"]))
        places = (str(entry.get(key, "")) for key in ("local", "git", "package", "private", "name"))
        if any(re.search(r"contract[-_]guard(\.git)?/?$", place) for place in places):
            return True
        # A repository can have any name, but `dbt deps` has recorded what it found there.
        return "git" in entry and any(
            (other.get("git"), other.get("name")) == (entry["git"], PACKAGE)
            for other in settings_in(self.lock_file).get("packages") or ()
        )

    def shown(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.directory)).as_posix()

    def missing_parts(self) -> Iterator[Problem]:
        """What the files alone show to be missing, for a project that dbt cannot parse."""
        present = {
            f"the package in {self.packages_file.name}": self.guard_entry() is not None,
            SHIM_FILE: bool(self.shim_files),
            f"the pre-hook in {PROJECT_FILE}": all(map(self._has_hook, HOOKED_SECTIONS)),
        }
        if missing := [part for part, is_there in present.items() if not is_there]:
            cause = f"The project lacks {', '.join(missing)}."
            yield Problem(cause, "Run `contract-guard init`, then `dbt deps`.")
        elif not self.installed.exists():
            yield Problem(f"The {PACKAGE} package is not installed.", "Run `dbt deps`.")

    def _has_hook(self, name: str) -> bool:
        section = self.settings.get(name)
        own = [section.get(key) for key in HOOK_KEYS] if isinstance(section, dict) else []
        return any(is_guard_hook(h) for v in own for h in (v if isinstance(v, list) else [v]))


def is_guard_hook(hook: Any) -> bool:
    return is_enforce({"sql": str(hook.get("sql") if isinstance(hook, dict) else hook)})


def holds_the_guard(folder: Path) -> bool:
    return bool(settings_in(folder / PROJECT_FILE).get("name") == PACKAGE)


def is_users_own(folder: Path) -> bool:
    """A link or a clone, where `init` would put its copy."""
    return folder.is_symlink() or (folder / ".git").exists()


def settings_in(path: Path) -> Any:
    return yaml_editor.load(read(path) if path.exists() else "", path.name)


def read(path: Path) -> str:
    """A byte order mark stays in the text, as it does in receipts."""
    text, marked_encoding = yaml_tree.read_file(path, path.name)
    return yaml_editor.BOM + text if marked_encoding else text


def write(path: Path, text: str) -> None:
    """Text that `read` gave goes back in its file's own encoding. Any other is UTF-8."""
    own = yaml_tree.read_file(path, path.name)[1] if text.startswith(yaml_editor.BOM) else None
    path.write_bytes(text.encode(own or "utf-8"))


def dbt_files(root: Path) -> Iterator[Path]:
    for folder in ("macros", "models"):
        yield from (path for path in sorted((root / folder).rglob("*")) if path.is_file())
