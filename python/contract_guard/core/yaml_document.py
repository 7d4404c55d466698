"""A user's YAML as plain lists, dicts and text that remember where they were written.

Scalars stay text, as in `yaml_tree`. Each use of an alias is a copy, so editing it edits no other.
`yaml_splice` writes the edited values back.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from contract_guard.core import yaml_tree

MERGE = "<<"
_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_BEFORE_CONTENT = re.compile(r"(?:\s|#[^\r\n]*|[&!]\S*)*")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


@dataclass(eq=False)
class Span:
    """Where a value is in the text. That of a block runs from its first entry to its last line."""

    start: int
    end: int
    value: Any = None
    """As it was written, with aliases and merges resolved."""
    anchor: str | None = None
    alias: str | None = None
    style: str = ""
    """Of a scalar: its quote or block indicator."""
    is_flow: bool = False
    entries: list[Entry] = field(default_factory=list)


@dataclass(eq=False)
class Entry:
    key: str | None
    start: int
    """Of its key, its dash, or in a flow list its value."""
    span: Span


class Text(str):
    origin: Span | None = None
    is_plain = False
    """Whether it had no quotes, so that other readers may take it for a number or a flag."""

    def reworded(self, text: str) -> Text:
        """Other text for the same place, which keeps the comment and the quotes there."""
        new = Text(text)
        new.origin = self.origin
        return new


class Items(list[Any]):
    origin: Span | None = None

    def discard(self, item: object) -> None:
        self[:] = [other for other in self if other is not item]


class Keys(dict[str, Any]):
    origin: Span | None = None

    def spelled(self, key: str) -> str:
        """ODCS keys may be in any letter case."""
        return next((own for own in self if own.lower() == key.lower()), key)

    def find(self, key: str) -> Any:
        return self.get(self.spelled(key))

    def discard(self, key: str) -> None:
        self.pop(self.spelled(key), None)

    def put(self, key: str, value: Any, before: Sequence[str] = ()) -> None:
        """A new key goes in front of the first of `before`, or else last."""
        is_new = (key := self.spelled(key)) not in self
        self[key] = value
        later = [*self][:-1] if is_new else []
        followers = {self.spelled(name) for name in before}
        first = next((n for n, own in enumerate(later) if own in followers), len(later))
        for own in later[first:]:
            self[own] = self.pop(own)


def editable(value: Any, origin: Span | None = None) -> Any:
    """A deep copy of plain or loaded values."""
    copy: Keys | Items | Text
    if isinstance(value, dict):
        copy = Keys((key, editable(item)) for key, item in value.items())
    elif isinstance(value, list | tuple):
        copy = Items(map(editable, value))
    elif isinstance(value, Text):
        copy = Text(value)
        copy.is_plain = value.is_plain
    else:
        return value
    copy.origin = origin or getattr(value, "origin", None)
    return copy


def parse(text: str, file: str) -> Span:
    """`editable(span.value)` gives the values to edit."""
    yaml_tree.parse(text, file)  # For its limits and its messages.
    return _Parser(text).document()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml_tree.LOADER)
        self._lines = [0, *(match.end() for match in _BREAK.finditer(text)), len(text)]
        self._anchors: dict[str, Any] = {}

    def document(self) -> Span:
        roots = (self._span(e) for e in self._events if isinstance(e, yaml.NodeEvent))
        return next(root for root in roots if root.value is not None)

    def _at(self, mark: Any) -> int:
        position: int = self._lines[mark.line] + mark.column
        return min(position, len(self._text))

    def _span(self, event: Any) -> Span:
        span = Span(self._at(event.start_mark), self._at(event.end_mark))
        if isinstance(event, yaml.AliasEvent):
            span.alias = event.anchor
            span.value = editable(self._anchors[span.alias or ""], span)
            return span
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(span, event)
        else:
            self._collection(span, event)
        if event.anchor:
            span.anchor, self._anchors[event.anchor] = event.anchor, span.value
        return span

    def _scalar(self, span: Span, event: yaml.ScalarEvent) -> None:
        span.style = event.style or ""
        if span.style in ("|", ">"):
            span.end = span.start + len(self._text[span.start : span.end].rstrip())
        if not yaml_tree.is_null(event):
            span.value = Text(event.value)
            span.value.origin, span.value.is_plain = span, not (span.style or event.tag)

    def _collection(self, span: Span, opening: Any) -> None:
        is_list = isinstance(opening, yaml.SequenceStartEvent)
        span.is_flow, position = bool(opening.flow_style), span.start
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            first = self._span(event)
            if not is_list:
                key = "null" if first.value is None else str(first.value)
                entry = Entry(key, first.start, self._span(next(self._events)))
            else:
                dash = _end_of(_BEFORE_CONTENT, self._text, position)
                entry = Entry(None, first.start if span.is_flow else dash, first)
            span.entries.append(entry)
            position = entry.span.end
        if not span.is_flow:
            span.start, span.end = span.entries[0].start, line_end(self._text, position)
        else:
            start, end = self._at(event.start_mark), self._at(event.end_mark)
            span.end = end if end > start else position  # `[key: value]` has no closing brace.
        span.value = Items(e.span.value for e in span.entries) if is_list else _merged(span)
        span.value.origin = span


def _merged(span: Span) -> Keys:
    own = Keys((entry.key or "", entry.span.value) for entry in span.entries)
    if (merge := own.pop(MERGE, None)) is not None:
        for source in merge if isinstance(merge, list) else [merge]:
            own.update({key: editable(item) for key, item in source.items() if key not in own})
    return own


def line_end(text: str, position: int) -> int:
    return _end_of(_REST_OF_LINE, text, position)


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
