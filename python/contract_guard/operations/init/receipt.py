"""What `init` changed, so that `init --remove` can restore it.

The wired files do not tell whether `seeds:` was there before, or how a hook was quoted.
"""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel, ValidationError

from contract_guard.core.digests import digest
from contract_guard.core.errors import error

RECEIPT_FILE = ".contract_guard_init.json"


class Hunk(BaseModel):
    line: int
    written: list[str]
    replaced: list[str]


class Edit(BaseModel):
    digest: str
    """Of the file as `init` left it."""
    is_new: bool = False
    hunks: list[Hunk] = []

    @classmethod
    def between(cls, before: str | None, after: str) -> Edit:
        if before is None:
            return cls(digest=_digest(after), is_new=True)
        old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
        changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        hunks = [
            hunk
            for kind, old_start, old_end, start, end in changes
            if kind != "equal"
            for hunk in _by_section(start, new[start:end], old[old_start:old_end])
        ]
        return cls(digest=_digest(after), hunks=hunks)

    def is_untouched(self, text: str) -> bool:
        return _digest(text) == self.digest

    def undone(self, text: str, is_sound: Callable[[str], bool] = lambda _: True) -> str:
        """Exact if the text is untouched. Otherwise `is_sound` must accept each undone hunk."""
        lines = text.splitlines(keepends=True)
        # Git may have changed the line endings of the whole file.
        ending = "\r\n" if "\r\n" in text else "\n"
        for hunk in reversed(self.hunks):
            size, written = len(hunk.written), _bare(hunk.written)
            places = [n for n in range(len(lines) + 1) if _bare(lines[n : n + size]) == written]
            if places:
                _, at = min((abs(place - hunk.line), place) for place in places)
                replaced = hunk.replaced
                if lines[at : at + size] != hunk.written:
                    replaced = [own.replace("\r\n", "\n").replace("\n", ending) for own in replaced]
                guess = [*lines[:at], *replaced, *lines[at + size :]]
                lines = guess if is_sound("".join(guess)) else lines
        return "".join(lines)


class Receipt(BaseModel):
    about: str = "Written by `contract-guard init`, for `init --remove`. Commit it."
    edits: dict[str, Edit] = {}
    """By path in the project."""
    folders: list[str] = []
    """The folders that `init` created."""
    lock_hash: str | None = None
    """The hash in package-lock.yml, which the next `dbt deps` replaces."""

    @classmethod
    def read(cls, project_dir: Path) -> Receipt | None:
        try:
            return cls.model_validate_json((project_dir / RECEIPT_FILE).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as cause:
            hint = "Restore it from version control, or delete it. Nothing was changed."
            raise error(f"{RECEIPT_FILE} is damaged.", hint) from cause

    def as_text(self) -> str:
        return self.model_dump_json(indent=1) + "\n"


def _by_section(line: int, written: list[str], replaced: list[str]) -> Iterator[Hunk]:
    """So that a later edit to one section leaves the others to be restored exactly."""
    starts = [0, *(n for n, own in enumerate(written) if n and own[0].isalpha())]
    for start, end in pairwise([*starts, len(written)]):
        yield Hunk(
            line=line + start, written=written[start:end], replaced=[] if start else replaced
        )


def _bare(lines: list[str]) -> list[str]:
    return [line.rstrip("\r\n") for line in lines]


def _digest(text: str) -> str:
    return digest(text.replace("\r\n", "\n"))
