"""Keeps each dbt unit test on the version that it fits. dbt would run it on all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from contract_guard.core.types import Shape
from contract_guard.core.yaml_editor import styled
from contract_guard.manifest.versions import Version
from contract_guard.operations.migrate.edits import Edits
from contract_guard.operations.migrate.entries import Entry, drop, mentions
from contract_guard.operations.migrate.subject import Subject


def pin(edits: Edits, folders: Sequence[Path], subject: Subject, shape: Shape) -> Iterator[str]:
    """Yields a note for each."""
    gained = {name.lower() for name, _ in shape} - {name.lower() for name, _ in subject.old_shape}
    notes = []

    def edit(document: Entry) -> None:
        for test in _of(document, subject.old):
            if "include" not in (test.get("versions") or {}) and not _excludes(test, subject.old):
                rows = (test.get("expect") or {}).get("rows")
                keys = [[*row] for row in rows] if isinstance(rows, list) else rows
                fits, other = subject.old, subject.new
                if mentions(keys, gained):
                    fits, other = other, fits
                excluded = [*(test.get("versions") or {}).get("exclude", ()), int(subject.new.v)]
                is_kept = subject.is_versioned and fits is subject.old
                own = {"exclude": excluded} if is_kept else {"include": [_number(fits)]}
                test["versions"] = styled(own)
                notes.append(f"The unit test {test.get('name')} runs on {fits}, not on {other}.")

    _edit_each(edits, folders, edit)
    yield from notes


def remove_version(edits: Edits, folders: Sequence[Path], version: Version) -> None:
    def edit(document: Entry) -> None:
        idle = []
        for test in _of(document, version):
            choice = test.get("versions") or {}
            if drop(choice, "include", lambda v: str(v) == version.v) and not choice:
                idle.append(test)
            drop(choice, "exclude", lambda v: str(v) == version.v)
        drop(document, "unit_tests", idle.__contains__)

    _edit_each(edits, folders, edit)


def _edit_each(edits: Edits, folders: Sequence[Path], edit: Callable[[Entry], None]) -> None:
    own = (folder for folder in folders if folder.is_relative_to(edits.directory))
    for path in sorted({path for folder in own for path in folder.rglob("*.y*ml")}):
        file = path.relative_to(edits.directory).as_posix()
        if "unit_tests" in edits.text(file):
            edits.edit_yaml(file, edit)


def _of(document: Entry, version: Version) -> list[Entry]:
    return [test for test in document.get("unit_tests") or () if test.get("model") == version.name]


def _excludes(test: Entry, version: Version) -> bool:
    return version.v in map(str, (test.get("versions") or {}).get("exclude") or ())


def _number(version: Version) -> int | str:
    return int(version.v) if version.v.isdecimal() else version.v
