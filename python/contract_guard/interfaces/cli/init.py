"""Wires an existing dbt project to the guard, without the network or a warehouse."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from contract_guard.errors import Location, error
from contract_guard.graph.hooks import ENFORCE, is_enforce
from contract_guard.graph.project import PACKAGE
from contract_guard.interfaces.cli import yaml_edit
from contract_guard.interfaces.cli.bundled import package_root
from contract_guard.interfaces.cli.init_policy import policy_files
from contract_guard.interfaces.dbt.wiring import shims
from contract_guard.workflows.plan import GUARDED_MATERIALIZATIONS

VENDORED = f"vendor/{PACKAGE}"
_PROJECT_FILE = "dbt_project.yml"
_SHIM_FILE = "contract_guard_shims.sql"
_SHIM_HEADER = "{# Written by `contract-guard init`. Hands dbt's materializations to the guard. #}"
_TESTED_ADAPTERS = ("duckdb", "postgres", "spark")
_MEND = "Mend it, then run init again. Nothing was changed."
_HOOK_KEYS = ("+pre-hook", "+pre_hook", "pre-hook", "pre_hook")
_OWN_MATERIALIZATION = re.compile(
    rf"\{{%-?\s*materialization\s+({'|'.join(GUARDED_MATERIALIZATIONS)})\s*,[^%]*?adapter\s*=\s*['\"](\w+)['\"]"
)


def wire(
    project_dir: Path, approvers: Sequence[str] = (), adapters: Sequence[str] = ()
) -> list[str]:
    """Returns the paths that it changed. Works everything out before it writes anything."""
    text = _read(project_dir / _PROJECT_FILE)
    settings = yaml_edit.load(text, _PROJECT_FILE)
    if settings.get("name") == PACKAGE:
        raise error("This is the guard's own package.", "Run init in the project to be guarded.")
    macro_paths = [project_dir / str(path) for path in settings.get("macro-paths", ["macros"])]
    if not macro_paths:
        raise error(
            "macro-paths is empty, and the guard needs a macro file.", "Add a folder to it."
        )
    if "{" in macro_paths[0].name:
        raise error("The first of macro-paths is a template.", "Put a plain folder name before it.")
    shim_file = macro_paths[0] / _SHIM_FILE
    # Another checkout's profile may have named further adapters.
    earlier = re.findall(r"adapter='(\w+)'", _read(shim_file)) if shim_file.exists() else []
    wired = sorted({*_TESTED_ADAPTERS, *earlier, *filter(str.isidentifier, adapters)})
    _refuse_own_materializations(project_dir, macro_paths, shim_file, wired)
    wanted = {
        project_dir / _PROJECT_FILE: yaml_edit.edited(text, _PROJECT_FILE, _add_hooks),
        shim_file: "\n".join([_SHIM_HEADER, *(line for each in wired for line in shims(each)), ""]),
    }
    wanted |= policy_files(project_dir, approvers)
    obsolete: list[Path] = []
    packages_file = _packages_file(project_dir)
    listing = _read(packages_file) if packages_file.exists() else ""
    entries = yaml_edit.load(listing, packages_file.name).get("packages") or []
    if not isinstance(entries, list):
        raise error(f"`packages` in {packages_file.name} must be a list.", _MEND)
    own_entry = next((entry for entry in entries if _is_guard(entry, project_dir)), None)
    if own_entry is None:
        wanted[packages_file] = yaml_edit.edited(listing, packages_file.name, _add_package)
    if own_entry is None or Path(own_entry.get("local", "")) == Path(VENDORED):
        wanted |= dict(_package_files(project_dir / VENDORED))
        # Macros of an earlier version would clash with this one's.
        obsolete = [path for path in _dbt_files(project_dir / VENDORED) if path not in wanted]
    changed = [path for path, new in wanted.items() if not path.exists() or _read(path) != new]
    for path in changed:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(wanted[path].encode())
    for path in obsolete:
        path.unlink()
    shown = (
        path.relative_to(project_dir).as_posix() if path.is_relative_to(project_dir) else str(path)
        for path in changed + obsolete
    )
    return list(
        dict.fromkeys(f"{VENDORED}/" if name.startswith(VENDORED) else name for name in shown)
    )


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError as cause:
        raise error(f"{path.name} is not UTF-8.", "Save it as UTF-8.") from cause


def _refuse_own_materializations(
    project_dir: Path, macro_paths: list[Path], own: Path, adapters: Sequence[str]
) -> None:
    for path in (path for folder in macro_paths for path in folder.rglob("*.sql") if path != own):
        source = path.read_text(encoding="utf-8", errors="replace")
        source = re.sub(r"\{#.*?#\}", lambda m: "\n" * m[0].count("\n"), source, flags=re.DOTALL)
        if match := next(
            (m for m in _OWN_MATERIALIZATION.finditer(source) if m[2] in adapters), None
        ):
            line = source.count("\n", 0, match.start()) + 1
            raise error(
                f"The project overrides the materialization '{match[1]}', which the guard wraps.",
                "Give yours a name of its own, then run init again. Nothing was changed.",
                Location(path.as_posix().removeprefix(f"{project_dir.as_posix()}/"), line),
            )


def _add_hooks(settings: Any) -> None:
    hook = DoubleQuotedScalarString(ENFORCE)
    for name in ("models", "seeds", "snapshots"):
        if settings.get(name) is None:
            settings[name] = CommentedMap()
        section = settings[name]
        if not isinstance(section, CommentedMap):
            raise error(f"`{name}` in {_PROJECT_FILE} must be a mapping.", _MEND)
        key = next((key for key in _HOOK_KEYS if key in section), None)
        if key is None:
            section.insert(0, _HOOK_KEYS[0], hook)
            continue
        own = section[key] if isinstance(section[key], list) else list(filter(None, [section[key]]))
        if not any(is_enforce(h if isinstance(h, dict) else {"sql": str(h)}) for h in own):
            # A new list: an anchor may share the old one with other settings.
            if getattr(getattr(own, "anchor", None), "value", None):
                own = list(own)
            own.insert(0, hook)
            section[key] = own


def _packages_file(project_dir: Path) -> Path:
    """dbt refuses packages in both files."""
    other = project_dir / "dependencies.yml"
    if other.exists() and "packages" in yaml_edit.load(_read(other), other.name):
        return other
    return project_dir / "packages.yml"


def _is_guard(entry: Any, project_dir: Path) -> bool:
    if not isinstance(entry, dict):
        return False
    if "local" in entry and (file := project_dir / str(entry["local"]) / _PROJECT_FILE).exists():
        return bool(yaml_edit.load(_read(file), str(file)).get("name") == PACKAGE)
    places = (str(entry.get(key, "")) for key in ("local", "git", "package", "private", "name"))
    if any(re.search(r"contract[-_]guard(\.git)?/?$", place) for place in places):
        return True
    # A repository can have any name, but `dbt deps` has recorded what it found there.
    lock = project_dir / "package-lock.yml"
    locked = yaml_edit.load(_read(lock), lock.name).get("packages") if lock.exists() else None
    return "git" in entry and any(
        (other.get("git"), other.get("name")) == (entry["git"], PACKAGE) for other in locked or ()
    )


def _add_package(listing: Any) -> None:
    if not listing.get("packages"):
        listing["packages"] = []
    listing["packages"].append({"local": VENDORED})


def _dbt_files(root: Path) -> Iterator[Path]:
    for folder in ("macros", "models"):
        yield from (path for path in sorted((root / folder).rglob("*")) if path.is_file())


def _package_files(destination: Path) -> Iterator[tuple[Path, str]]:
    """A copy in the project works on every machine, where a path into site-packages would not."""
    root = package_root()
    for path in (root / _PROJECT_FILE, *_dbt_files(root)):
        yield destination / path.relative_to(root), _read(path)
