"""Writes a `yaml_document` back. Text outside the edited values stays as it is, byte for byte.

An alias stays for as long as its anchor has the wanted value, and is otherwise written out.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from contract_guard.core import yaml_tree
from contract_guard.core.errors import GuardError, Location, error
from contract_guard.core.yaml_document import MERGE, Entry, Span, Text, line_end
from contract_guard.core.yaml_editor import as_yaml

_LONGEST_INLINE_LIST = 80
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_SAFE_IN_FLOW = re.compile(r"[^\[\]{},?:\n]*")
_Part = tuple[Entry | None, str | None, Any]
"""An entry to write: where it was, if anywhere, its key and its value."""


def spliced(text: str, root: Span, wanted: Any, file: str) -> str:
    if as_text(wanted) == as_text(root.value):
        return text
    splicer = _Splicer(text)
    start, body = splicer.start_of(root), splicer.edited(root, wanted, is_flow=False)
    result = text[:start] + (body or "") + text[root.end :]
    if not _means(result, wanted):
        cause = "The file cannot be edited without changing what other parts of it mean."
        raise error(cause, "Edit it by hand. Nothing was changed.", Location(file, 1))
    return result


def as_text(value: Any) -> Any:
    """As `yaml_tree` would read it."""
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_text(item) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:f}" if isinstance(value, Decimal) else None if value is None else str(value)


def _means(text: str, wanted: Any) -> bool:
    def trimmed(value: Any) -> Any:
        """A block of text gains a line break when it stops being the end of the file."""
        if isinstance(value, dict):
            return {key: trimmed(item) for key, item in value.items()}
        return [*map(trimmed, value)] if isinstance(value, list) else value and value.rstrip("\n")

    try:
        return bool(trimmed(yaml_tree.parse(text, "").plain()) == trimmed(as_text(wanted)))
    except GuardError:
        return False


class _Splicer:
    def __init__(self, text: str) -> None:
        self._text = text
        first_break = re.search(r"\r\n|\r|\n", text)
        self._newline = first_break[0] if first_break else "\n"
        self._is_json = text.lstrip().startswith("{") and text.lstrip("{ \r\n\t").startswith('"')
        self._dash_indent = "" if re.search(r"(?m)^( *)\w+:\s*[\r\n]\1- ", text) else "  "
        self._anchors: dict[str, Any] = {}
        """The value that each anchor has in the text written so far."""

    def edited(self, span: Span, value: Any, *, is_flow: bool) -> str | None:
        """The text from `start_of(span)` to its end. None if the value needs a new entry."""
        source = self._text[span.start : span.end]
        if span.alias:
            is_same = span.alias in self._anchors and self._anchors[span.alias] == as_text(value)
            return source if is_same else None
        if not isinstance(span.value, dict | list):
            text = self._scalar(span, value, is_flow)
        elif not isinstance(value, dict if isinstance(span.value, dict) else list):
            text = None
        elif span.is_flow:
            # What is put into an empty `[]` is easier to read as a block.
            stays_flow = is_flow or span.entries or not value or _is_short(value)
            text = self._flow(span, value) if stays_flow else None
        else:
            text = self._block(span, value) if value else None
        if span.anchor and text is not None:
            self._anchors[span.anchor] = as_text(value)
        return text

    def start_of(self, span: Span) -> int:
        """A block includes the indentation of its first entry, and the comments just above."""
        start = self._line_start(span.start)
        if span.is_flow or not span.entries or self._text[start : span.start].strip():
            return span.start
        while isinstance(span.value, list) and start:
            above = self._line_start(start - (2 if self._text[:start].endswith("\r\n") else 1))
            if not self._text[above:start].lstrip().startswith("#"):
                break
            start = above
        return start

    def _line_start(self, position: int) -> int:
        newline = self._text.rfind("\n", 0, position)
        return max(newline, self._text.rfind("\r", newline + 1, position)) + 1

    def _scalar(self, span: Span, value: Any, is_flow: bool) -> str | None:
        source = self._text[span.start : span.end]
        if as_text(value) == span.value:
            return source
        if isinstance(value, dict | list) or span.value is None:
            return None
        match = _PROPERTIES.match(source)
        properties = match[0] if match else ""
        body = source[len(properties) :]
        if isinstance(value, str) and (span.style or " " in span.value.strip()):
            reworded = _reworded(body, span.value, value, is_block=span.style in ("|", ">"))
            tried = f"- [{reworded}]" if is_flow else f"- {reworded}\n"
            if reworded and _means(tried, [[value]] if is_flow else [value]):
                return properties + reworded
        return properties + self._inline(value, is_flow=is_flow)

    def _parts(self, span: Span, value: Any) -> Iterator[_Part]:
        if isinstance(value, list):
            unused = {id(entry.span): entry for entry in span.entries}
            nulls = (entry for entry in span.entries if entry.span.value is None)
            for item in value:
                own = unused.pop(id(getattr(item, "origin", None)), None)
                yield next(nulls, None) if item is None else own, None, item
            return
        entries = {entry.key: entry for entry in span.entries}
        merge = entries.pop(MERGE, None)
        inherited = self._inherited(merge.span) if merge else None
        if inherited is None or not inherited.keys() <= value.keys():
            merge, inherited = None, {}
        for key, item in value.items():
            if merge and (key not in entries or entries[key].start > merge.start):
                yield merge, MERGE, None
                merge = None
            if key in entries or key not in inherited or inherited[key] != as_text(item):
                yield entries.get(key), key, item
        if merge:
            yield merge, MERGE, None

    def _inherited(self, merge: Span) -> dict[str, Any] | None:
        """What the merge key gives now. None if one of its anchors is gone."""
        is_list = isinstance(merge.value, list) and not merge.alias
        found: dict[str, Any] = {}
        for source in [entry.span for entry in merge.entries] if is_list else [merge]:
            keys = self._anchors.get(source.alias) if source.alias else as_text(source.value)
            if not isinstance(keys, dict) or source.anchor:
                return None
            found = keys | found
        return found

    def _kept(self, entry: Entry | None, value: Any, *, is_flow: bool) -> str | None:
        """An entry that was there, up to the end of its value."""
        if entry is None:
            return None
        if entry.key == MERGE:
            return self._text[entry.start : entry.span.end]
        text = self.edited(entry.span, value, is_flow=is_flow)
        return None if text is None else self._text[entry.start : self.start_of(entry.span)] + text

    def _block(self, span: Span, value: Any) -> str:
        text, start = self._text, self.start_of(span)
        indent = " " * (span.start - self._line_start(span.start))
        leads, position = {}, start
        for entry in span.entries:
            own = self._line_start(entry.start)
            leads[entry] = text[position:own] if own > position else ""
            position = line_end(text, entry.span.end)
            position += 2 if text.startswith("\r\n", position) else 1
        parts = list(self._parts(span, value))
        kept = {entry for entry, _, _ in parts}
        # The comments above a removed entry stay, since they may be about those after it too.
        orphaned = ""
        for entry in span.entries:
            if entry in kept:
                leads[entry], orphaned = orphaned + leads[entry], ""
            elif "#" in leads[entry]:
                orphaned += leads[entry]
        lines, ending = "", ""
        for was, key, item in parts:
            body = self._kept(was, item, is_flow=False)
            end = line_end(text, was.span.end) if was else 0
            rest = text[was.span.end : end] if was else ""
            if body is None:
                first, *others = self._new_entry(key, item)
                body, rest = f"{self._newline}{indent}".join([first + rest, *others]), ""
            lines += f"{ending}{leads[was] if was else ''}{indent}{body}{rest}"
            own_break = re.match(r"\r\n|\r|\n", text[end : end + 2]) if was else None
            ending = own_break[0] if own_break else self._newline
        lines += ending + orphaned.rstrip() if orphaned else ""
        return lines if start == self._line_start(start) else lines.lstrip()

    def _flow(self, span: Span, value: Any) -> str:
        text, entries = self._text, span.entries
        if not entries:
            return text[span.start : span.end - 1] + self._inline(value, is_flow=True)[1:]
        opening, closing = (
            text[span.start : entries[0].start],
            text[entries[-1].span.end : span.end],
        )
        gaps = {a: text[a.span.end : b.start] for a, b in itertools.pairwise(entries)}
        first_line = re.search(r"(\r\n|\r|\n)[ \t]*\Z", opening)
        usual = next((gap for gap in gaps.values() if "#" not in gap), None)
        usual = usual or f",{first_line[0] if first_line else ' '}"
        parts, body = list(self._parts(span, value)), ""
        for number, (was, key, item) in enumerate(parts, 1):
            named = "" if key is None else f"{self._inline(key, is_flow=True)}: "
            body += self._kept(was, item, is_flow=True) or named + self._inline(item, is_flow=True)
            gap = gaps.get(was, usual) if was else usual
            body += gap if number < len(parts) or "#" in gap else ""
        if not closing:  # As in `[key: value]`.
            return body if len(parts) == 1 else f"{{{body}}}"
        if not parts or re.search(r"#[^\r\n]*\s*\Z", gap):
            closing = re.sub(r"\A\s*,", "", closing)
        return opening + body + closing

    def _new_entry(self, key: str | None, value: Any) -> list[str]:
        """Its lines in block style."""
        head = "-" if key is None else f"{self._inline(key, is_flow=False)}:"
        if isinstance(value, str) and "\n" in value:
            first, *others = as_yaml({"k": str(value)}).removeprefix("k:").splitlines()
            return [head + first, *others]
        if not (value and isinstance(value, dict | list)) or _is_short(value):
            return [f"{head} {self._inline(value, is_flow=False)}"]
        pairs = value.items() if isinstance(value, dict) else ((None, item) for item in value)
        lines = [line for pair in pairs for line in self._new_entry(*pair)]
        if key is None:
            return [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]
        indent = "  " if isinstance(value, dict) else self._dash_indent
        return [head, *(indent + line for line in lines)]

    def _inline(self, value: Any, *, is_flow: bool) -> str:
        if isinstance(value, list):
            return f"[{', '.join(self._inline(item, is_flow=True) for item in value)}]"
        if isinstance(value, dict):
            pairs = (
                ": ".join(self._inline(p, is_flow=True) for p in pair) for pair in value.items()
            )
            return f"{{{', '.join(pairs)}}}"
        if not isinstance(value, str):
            return as_text(value) or "null"
        is_safe = "\n" not in value and (not is_flow or _SAFE_IN_FLOW.fullmatch(value))
        if isinstance(value, Text) and value.is_plain and is_safe:
            return value
        if self._is_json or "\n" in value:
            return json.dumps(value, ensure_ascii=not value.replace("\n", "").isprintable())
        written = as_yaml({"k": str(value)}).removeprefix("k: ").rstrip("\n")
        is_quoted = written != value
        return written if is_safe or is_quoted else "'" + value.replace("'", "''") + "'"


def _is_short(value: Any) -> bool:
    """Whether it is a list that fits on its key's line."""
    is_flat = isinstance(value, list) and not any(isinstance(v, dict | list) for v in value)
    return is_flat and len(", ".join(map(str, value))) <= _LONGEST_INLINE_LIST


def _reworded(source: str, old: str, new: str, *, is_block: bool) -> str | None:
    """The source with the words that differ replaced, so that its lines and quotes stay."""
    before, after = old.split(), new.split()
    if len(before) != len(after):
        return f"{source[0]}{new}{source[0]}" if source[0] in "'\"" and "\n" not in new else None
    position = line_end(source, 0) if is_block else 0
    for was, now in zip(before, after, strict=True):
        if (found := source.find(was, position)) >= 0:
            source, position = source[:found] + now + source[found + len(was) :], found + len(now)
    return source
