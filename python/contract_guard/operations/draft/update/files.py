"""A YAML file that is being edited, and writing all such files or none."""

from __future__ import annotations

import difflib
import io
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from contract_guard.core import yaml_document, yaml_tree
from contract_guard.core.errors import error
from contract_guard.core.yaml_editor import BOM
from contract_guard.core.yaml_splice import spliced


@dataclass(frozen=True)
class FileEdit:
    file: str
    new_file: str | None
    """None if it is deleted."""
    before: str
    after: str
    marked_encoding: str | None

    def encoded(self, text: str) -> bytes:
        return (BOM + text).encode(self.marked_encoding) if self.marked_encoding else text.encode()

    @property
    def diff(self) -> str:
        old, new = (io.StringIO(t, newline=None).readlines() for t in (self.before, self.after))
        target = f"b/{self.new_file}" if self.new_file else "/dev/null"
        lines = difflib.unified_diff(old, new, f"a/{self.file}", target, n=2)
        return "".join(line if line.endswith("\n") else f"{line}\n" for line in lines)


class YamlFile:
    def __init__(self, directory: Path, file: str) -> None:
        self.file = file
        self.new_file: str | None = file
        self.text, self._encoding = yaml_tree.read_file(directory / file, file)
        self._root = yaml_document.parse(self.text, file)
        self.tree = yaml_document.editable(self._root.value)

    def edit(self) -> FileEdit | None:
        after = spliced(self.text, self._root, self.tree, self.file) if self.new_file else ""
        if (after, self.new_file) == (self.text, self.file):
            return None
        return FileEdit(self.file, self.new_file, self.text, after, self._encoding)


def write_all(directory: Path, edits: Sequence[FileEdit]) -> None:
    with ExitStack() as drafts, ExitStack() as undoing:
        ready = []
        for edit in edits:
            path = (directory / edit.file).resolve()  # A link stays a link.
            if path.read_bytes() != edit.encoded(edit.before):
                raise error(f"{edit.file} was edited meanwhile.", "Run this again.")
            draft = path.with_name(f".{path.name}.draft")
            drafts.callback(draft.unlink, missing_ok=True)
            draft.write_bytes(edit.encoded(edit.after))
            shutil.copymode(path, draft)
            ready.append((edit, path, draft))
        for edit, path, draft in ready:
            own = directory / edit.file
            if edit.new_file:
                draft.replace(path)
                undoing.callback(path.write_bytes, edit.encoded(edit.before))
            if edit.new_file != edit.file:
                moved = own.replace(directory / edit.new_file if edit.new_file else draft)
                undoing.callback(moved.replace, own)
        undoing.pop_all()
