"""Takes the guard out of a project. The user's contracts, and the warehouse, stay as they are."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from contract_guard.contracts.files import FOLDER
from contract_guard.core.bundled import package_root
from contract_guard.core.environment import REQUIRED, is_required
from contract_guard.core.errors import GuardError
from contract_guard.core.text import listed
from contract_guard.operations.init import entries
from contract_guard.operations.init.layout import (
    HOOK_KEYS,
    LOCK_HASH,
    PROJECT_FILE,
    VENDORED,
    Layout,
    dbt_files,
    holds_the_guard,
    is_guard_hook,
    is_users_own,
    read,
    write,
)
from contract_guard.operations.init.policy import SCHEMA
from contract_guard.operations.init.receipt import RECEIPT_FILE, Edit, Receipt
from contract_guard.policy.files import FILE as POLICY_FILE
from contract_guard.policy.files import find_policy_file

_Texts = dict[Path, str | None]
"""What each file is to hold. None deletes it."""
_USE = re.compile(
    rb"contract_guard\.\w+\s*\(|ref\s*\([^)]*['\"]decision_(traces|findings|impacts)['\"]"
)


@dataclass(frozen=True)
class Removal:
    restored: list[str]
    removed: list[str]
    notes: list[str]


def unwire(project_dir: Path) -> Removal:
    """Works everything out before it changes anything."""
    layout, receipt = Layout(project_dir), Receipt.read(project_dir)
    edits = receipt.edits if receipt else {}
    texts: _Texts = {
        path: before_init(layout, path, edits.get(layout.shown(path)))
        for path in (layout.project_file, layout.packages_file)
        if path.exists()
    }
    texts |= _lock(layout, receipt) | dict.fromkeys(layout.shim_files)
    texts = {path: text for path, text in texts.items() if text != read(path)}
    # With no sign of the guard, even a default policy is the user's own.
    if texts or receipt:
        texts |= _policy(layout, receipt)
    vendored = _vendored(project_dir / VENDORED)
    installed = layout.installed
    is_installed = installed.is_symlink() or holds_the_guard(installed)

    if installed.is_symlink():
        installed.unlink()
    elif is_installed:
        shutil.rmtree(installed)
    for path, text in (texts | dict.fromkeys(vendored)).items():
        if text is None:
            path.unlink()
        else:
            write(path, text)
    deleted = [path for path, text in texts.items() if text is None]
    if is_installed:
        deleted.append(installed)
    _remove_empty_folders(layout, receipt, [*deleted, *vendored])
    if receipt:
        deleted.append(project_dir / RECEIPT_FILE)
        deleted[-1].unlink()
    removed = [layout.shown(path) for path in deleted]
    if vendored:
        removed.append(f"{VENDORED}/")
    return Removal(
        restored=[layout.shown(path) for path, text in texts.items() if text is not None],
        removed=removed,
        notes=list(_notes(layout)),
    )


def before_init(layout: Layout, path: Path, edit: Edit | None) -> str | None:
    """The file without what `init` wrote, but with the user's later edits. None if it was new."""
    text = read(path)
    is_untouched = edit is not None and edit.is_untouched(text)
    if edit and is_untouched:
        if edit.is_new:
            return None
        text = edit.undone(text)
    if path not in (layout.project_file, layout.packages_file):
        return text
    is_unwanted = _is_hook if path == layout.project_file else _is_package(layout)
    if edit and not is_untouched:
        wanted = entries.meaning(text, path.name, is_unwanted)

        def means_the_same(guess: str) -> bool:
            with suppress(GuardError):
                return bool(entries.meaning(guess, path.name, is_unwanted) == wanted)
            return False

        text = edit.undone(text, means_the_same)
    rest = entries.without(text, path.name, is_unwanted)
    return None if rest != text and not rest.strip() else rest


def _is_hook(keys: entries.Keys, value: object) -> bool:
    return bool(keys) and keys[-1] in HOOK_KEYS and is_guard_hook(value)


def _is_package(layout: Layout) -> entries.Unwanted:
    """Also an entry that the user added: in a project that is not wired, it stops every build."""
    return lambda keys, value: keys == ("packages",) and layout.is_guard(value)


def _lock(layout: Layout, receipt: Receipt | None) -> _Texts:
    path = layout.lock_file
    text = read(path) if path.exists() else ""
    if (rest := entries.without(text, path.name, _is_package(layout))) == text:
        return {}
    if "packages" not in (entries.meaning(rest, path.name) or ()):
        return {path: None}
    edit = receipt.edits.get(layout.packages_file.name) if receipt else None
    # Under any other hash, the next `dbt deps` resolves the packages anew.
    if receipt and receipt.lock_hash and edit and edit.is_untouched(read(layout.packages_file)):
        earlier = f"{LOCK_HASH}: {receipt.lock_hash}"
        rest = re.sub(rf"(?m)^{LOCK_HASH}: \S+", lambda _: earlier, rest)
    return {path: rest}


def _policy(layout: Layout, receipt: Receipt | None) -> _Texts:
    texts: _Texts = {}
    kept = None
    if path := find_policy_file(layout.directory / FOLDER):
        if receipt:
            kept = before_init(layout, path, receipt.edits.get(layout.shown(path)))
        elif read(path).splitlines() != read(package_root() / POLICY_FILE).splitlines():
            kept = read(path)
        texts |= {path: kept} if kept != read(path) else {}
    schema = layout.directory / SCHEMA
    if schema.exists() and schema.name not in (kept or ""):
        texts[schema] = None
    return texts


def _vendored(folder: Path) -> list[Path]:
    if is_users_own(folder) or not holds_the_guard(folder):
        return []
    return [*dbt_files(folder), folder / PROJECT_FILE]


def _remove_empty_folders(layout: Layout, receipt: Receipt | None, deleted: list[Path]) -> None:
    root = layout.directory
    above = {folder for path in deleted for folder in path.parents if root in folder.parents}
    for folder in sorted(above, reverse=True):
        name = layout.shown(folder)
        if receipt is None or name in receipt.folders or name.startswith(VENDORED):
            with suppress(OSError):  # It holds something else.
                folder.rmdir()


def _notes(layout: Layout) -> Iterator[str]:
    kinds = ("model", "macro", "snapshot", "seed", "test")
    users = {
        layout.shown(path)
        for kind in kinds
        for folder in layout.folders(f"{kind}-paths", f"{kind}s")
        for path in folder.rglob("*")
        if path.suffix in (".sql", ".py", ".yml", ".yaml")
        and path.is_file()
        and _USE.search(path.read_bytes())
    }
    if users:
        names = listed(sorted(users), 10)
        yield f"These still use the guard's macros or models: {names}. Edit them before a build."
    if is_required():
        yield f"{REQUIRED} is set, so dbt will refuse this project. Unset it."
