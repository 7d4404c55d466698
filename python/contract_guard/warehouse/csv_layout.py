"""Finds the header and the delimiter of a CSV file, by the column names that it should have."""

from __future__ import annotations

import csv
import re
import shutil
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from contract_guard.core.decoding import decode
from contract_guard.core.errors import GuardError, error
from contract_guard.core.text import listed, quoted

_MOST_TITLE_LINES = 30
_LONGEST_LINE = 1_000_000
_CHUNK_BYTES = 65_536


@dataclass(frozen=True)
class Layout:
    header_line: int
    """Counted in records, as the engine skips them."""
    delimiter: str
    names: list[str]
    """As the table spells them, where it has them."""
    is_spaced: bool
    """Whether a space follows each delimiter."""


def as_utf8(path: Path, encoding: str | None, folder: Path) -> Path:
    """The file itself if the engine can read it as it is, else a copy in `folder`."""
    copy = folder / "rows"
    try:
        with path.open("rb") as file:
            text = decode(iter(lambda: file.read(_CHUNK_BYTES), b""), encoding or "utf-8")
            if not encoding and text.encoding == "utf-8":
                return _with_one_line_ending(path, copy)
            with copy.open("w", encoding="utf-8", newline="") as out:
                out.writelines(text.chunks)
    except LookupError as cause:
        raise error(
            f"There is no encoding {quoted(encoding)}.", "Use a name such as cp1252."
        ) from cause
    except UnicodeError as cause:
        raise wrong_encoding(encoding) from cause
    return copy


def _with_one_line_ending(path: Path, copy: Path) -> Path:
    """The engine refuses a file whose rows end in both CRLF and LF."""
    with path.open("rb") as file:
        unquoted = re.sub(rb'"[^"]*"', b"", file.read(_CHUNK_BYTES))
    if not 0 < unquoted.count(b"\r\n") < unquoted.count(b"\n"):
        return path
    with path.open(encoding="utf-8") as text, copy.open("w", encoding="utf-8", newline="") as out:
        shutil.copyfileobj(text, out)
    return copy


def wrong_encoding(encoding: str | None) -> GuardError:
    return error(
        f"The file is not {encoding or 'UTF-8'}.",
        "Save it as UTF-8, or name its encoding, such as --encoding cp1252.",
    )


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def stored_names(written: Collection[str], columns: Collection[str]) -> list[str]:
    exact, loose = ({spell(name): name for name in columns} for spell in (str.lower, _plain))
    names = [exact.get(name.lower()) or loose.get(_plain(name)) or name.strip() for name in written]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise error(f"The rows have the column {quoted(repeated[0])} twice.", "Keep one.")
    return names


def layout_of(path: Path, columns: Collection[str]) -> Layout:
    """The file is in UTF-8, as `as_utf8` gives it."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _MOST_TITLE_LINES))
    except UnicodeError as cause:
        raise wrong_encoding(None) from cause
    if any("\0" in line for line in lines):
        raise wrong_encoding(None)
    known = set(map(_plain, columns))
    if not (found := [h for d in ",;\t|" if (h := _header(lines, d, known))]):
        hint = f"Start it with a line that names its columns: {listed(columns, 10)}."
        raise error("The file has no header." if lines else "The file is empty.", hint)
    _, number, delimiter, cells = max(found, key=lambda header: header[0])
    is_spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    return Layout(number, delimiter, stored_names(cells, columns), is_spaced)


def _header(
    lines: list[str], delimiter: str, known: set[str]
) -> tuple[int, int, str, list[str]] | None:
    """The first record with column names: whatever follows it is data."""
    best = None
    with suppress(csv.Error):  # A row below the header is broken, which the engine reports.
        for number, cells in enumerate(csv.reader(lines, delimiter=delimiter), start=1):
            cells = [re.sub(r'^( +)"(.*)"$', r"\1\2", cell) for cell in cells]
            matches = len(known & {*map(_plain, cells)})
            if matches and not best:
                best = matches, number, delimiter, cells
            elif best and matches > best[0]:
                # The earlier match was a title if it is one cell, or the line just above.
                is_title = sum(map(bool, best[3])) == 1 or number == best[1] + 1
                best = (matches, number, delimiter, cells) if is_title else best
    return best
