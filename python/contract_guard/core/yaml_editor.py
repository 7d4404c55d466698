"""Writes YAML, and edits a user's YAML file while keeping its comments and layout.

ruamel.yaml keeps comments but restyles all that it writes. So a document is written before and
after an edit, and only the lines that differ are applied to the user's own text.
"""

from __future__ import annotations

import difflib
import io
import math
import re
import textwrap
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.scalarstring import (
    DoubleQuotedScalarString,
    LiteralScalarString,
    SingleQuotedScalarString,
)
from ruamel.yaml.util import load_yaml_guess_indent

from contract_guard.core.errors import GuardError, Location, error
from contract_guard.core.text import printable

FIX_AND_RETRY = "Fix it, then run this again. Nothing was changed."
BOM = "\ufeff"
_COMMENT_WIDTH = 100
_LONGEST_INLINE_LIST = 80
# Unquoted, YAML 1.1 would read these as something other than text, or not at all.
_NEEDS_QUOTES = re.compile(r"[-+.:\d].*|.*\?.*|[yn]|yes|no|on|off", re.IGNORECASE)


def load(text: str, file: str) -> Any:
    """The file's top-level mapping, which is empty for an empty file."""
    return _load(_writer(), text, file)


def as_yaml(document: object, comments: Iterable[str] = ()) -> str:
    """A new file, with the comments at its top."""
    lines = (
        textwrap.fill(
            printable(comment), _COMMENT_WIDTH, initial_indent="# ", subsequent_indent="#   "
        )
        for comment in comments
    )
    return "\n".join([*lines, _dump(_writer(), styled(document))])


def styled(value: Any) -> Any:
    """Plain data, styled so that it is easy to read and means the same in YAML 1.1 and 1.2."""
    if isinstance(value, dict):
        return CommentedMap((styled(key), styled(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        items = CommentedSeq(map(styled, value))
        is_flat = not any(isinstance(item, dict | list) for item in items)
        if is_flat and len(", ".join(map(str, items))) <= _LONGEST_INLINE_LIST:
            items.fa.set_flow_style()
        return items
    if isinstance(value, float) and math.isfinite(value):
        return Decimal(repr(value))  # YAML 1.1 would read 1e+20 as text.
    if not isinstance(value, str):
        return value
    if not value.replace("\n", "").isprintable():
        return DoubleQuotedScalarString(value)
    if "\n" in value:
        # A block cannot hold every text that has blank space at either end.
        is_safe = value.removesuffix("\n") == value.strip() != ""
        return LiteralScalarString(value) if is_safe else DoubleQuotedScalarString(value)
    return SingleQuotedScalarString(value) if _NEEDS_QUOTES.fullmatch(value) else value


def edited(text: str, file: str, edit: Callable[[Any], object]) -> str:
    """`edit` changes the mapping in place: it sets or adds `styled` values, and calls `remove`.

    Comments on lines of their own stay. One at the end of a deleted entry goes with it.
    """
    body = text.removeprefix(BOM)
    unix = body.replace("\r\n", "\n")
    yaml = _writer_like(unix, file)
    document = _load(yaml, unix, file)
    before = _dump(yaml, document)
    edit(document)
    after = _dump(yaml, document)
    if after == before:
        return text
    newline = "\r\n" if "\r\n" in body else "\n"
    wanted = load(after, file)
    # Where the changed lines do not fit the user's layout, the whole file is restyled.
    for base in (body, before.replace("\n", newline)):
        patched = _patched(base, before, after, newline)
        if _means(patched, wanted):
            break
    else:
        patched = after.replace("\n", newline)
    return BOM + patched if text.startswith(BOM) else patched


def remove(parent: Any, key: object) -> None:
    """Deletes a mapping's key, or a list's item by its index."""
    # After deleting the key, ruamel 0.19 fails to update the mappings that merge this one.
    with suppress(KeyError):
        del parent[key]


class _Representer(RoundTripRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        """A number or a date that is used twice is written twice."""
        return type(data) in (Decimal, date, datetime) or super().ignore_aliases(data)

    def represent_decimal(self, number: Decimal) -> Any:
        text = f"{number:f}"
        return self.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", text)


_Representer.add_representer(Decimal, _Representer.represent_decimal)


def _writer(mapping: int = 2, sequence: int = 4, offset: int = 2) -> YAML:
    yaml = YAML()
    yaml.Representer = _Representer
    yaml.preserve_quotes = True
    yaml.width = 100_000
    yaml.indent(mapping=mapping, sequence=sequence, offset=offset)
    return yaml


def _writer_like(text: str, file: str) -> YAML:
    try:
        _, indent, offset = load_yaml_guess_indent(text)
    except (YAMLError, ValueError) as cause:
        raise _invalid(cause, file) from cause
    depths = (_indent(line) for line in _lines(text) if line.strip()[:1] not in "#-")
    offset = 2 if offset is None else offset
    return _writer(min(filter(None, depths), default=2), max(indent or 0, offset + 2), offset)


def _load(yaml: YAML, text: str, file: str) -> Any:
    try:
        document = yaml.load(text)
    except (YAMLError, ValueError) as cause:
        raise _invalid(cause, file) from cause
    if not isinstance(document, dict | None):
        raise error(f"{file} is not a YAML mapping.", FIX_AND_RETRY)
    return CommentedMap() if document is None else document


def _invalid(cause: Exception, file: str) -> GuardError:
    """A date that does not exist is a `ValueError`, which has no line."""
    mark = getattr(cause, "problem_mark", None)
    problem = getattr(cause, "problem", None) or cause
    where = Location(file, mark.line + 1 if mark else 1)
    return error(f"Invalid YAML: {problem}.", FIX_AND_RETRY, where)


def _means(text: str, document: Any) -> bool:
    try:
        return bool(load(text, "") == document)
    except GuardError:
        return False


def _dump(yaml: YAML, document: Any) -> str:
    stream = io.StringIO()
    if document:
        yaml.dump(document, stream)
    return stream.getvalue()


def _patched(text: str, before: str, after: str, newline: str) -> str:
    """Applies to `text` the difference between `before`, its restyled form, and `after`."""
    lines, old, new = _lines(text), _lines(before), _lines(after)
    blocks = _matcher(*([_squeezed(line) for line in side] for side in (old, lines)))
    place = {a + n: b + n for a, b, size in blocks.get_matching_blocks() for n in range(size)}
    patched = list(lines)
    for kind, start, end, new_start, new_end in reversed(_matcher(old, new).get_opcodes()):
        if kind == "equal":
            continue
        # A line that ruamel wrote differently is found by its neighbour.
        first = len(lines) if start == len(old) else place.get(start, place.get(start - 1, -1) + 1)
        last = first
        if end > start:
            last = place[end - 1] + 1 if end - 1 in place else place.get(end, len(lines))
        added = new[new_start:new_end]
        # The user's indentation can vary, so follow the nearest line at the same depth.
        peers = [n for n in place if added and _indent(old[n]) == _indent(added[0])]
        peer = min(peers, key=lambda n: abs(n - start), default=None)
        shift = 0 if peer is None else _indent(lines[place[peer]]) - _indent(old[peer])
        comments = (line for line in lines[first:last] if line.lstrip().startswith("#"))
        patched[first:last] = [
            *(_shifted(line, shift).replace("\n", newline) for line in added),
            # ruamel deletes an entry together with the comments below it.
            *(line for line in comments if after.count(line.strip()) < text.count(line.strip())),
        ]
    return "".join(line if line.endswith("\n") else line + newline for line in patched)


def _matcher(old: list[str], new: list[str]) -> difflib.SequenceMatcher[str]:
    return difflib.SequenceMatcher(None, old, new, autojunk=False)


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _shifted(line: str, shift: int) -> str:
    return " " * (_indent(line) + shift) + line.lstrip(" ") if line.strip() else line


def _squeezed(line: str) -> str:
    return "".join(line.split())
