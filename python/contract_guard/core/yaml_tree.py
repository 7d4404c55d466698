"""Reads YAML into nodes that keep their line and their text as written.

YAML's own typing would turn `NO`, `010` and dates into other values, so scalars stay text
until the reader asks for a flag or a number.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

import yaml

from contract_guard.core.decoding import decode
from contract_guard.core.errors import GuardError, Location, error, suggest
from contract_guard.core.text import quoted

MAX_BYTES = 5_000_000
MAX_DEPTH = 64
MAX_VALUES = 500_000
MAX_EXPANDED_CHARACTERS = 4 * MAX_BYTES
MAX_EXPONENT = 400

_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(slots=True)
class Node:
    value: str | list[Node] | dict[str, Node] | None
    file: str
    line: int
    key: str = "the document"

    @property
    def location(self) -> Location:
        return Location(self.file, self.line)

    def error(self, cause: str, hint: str) -> GuardError:
        return error(cause, hint, self.location)

    def mapping(self) -> dict[str, Node]:
        if not isinstance(self.value, dict):
            raise self.error(f"{self.key} must be a mapping.", "Write it as `key: value` lines.")
        return self.value

    def get(self, key: str) -> Node | None:
        """The entry, unless it is absent or null."""
        node = self.mapping().get(key)
        return None if node is None or node.value is None else node

    def need(self, key: str) -> Node:
        if (node := self.get(key)) is None or node.value == "":
            raise self.error(f"'{key}' is missing from {self.key}.", f"Add `{key}:` with a value.")
        return node

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"{self.key} must be a single value.", "Quote it if it is text.")
        return self.value

    def items(self) -> list[Node]:
        if not isinstance(self.value, list):
            raise self.error(f"{self.key} must be a list.", "Start each entry with `- `.")
        return self.value

    def flag(self) -> bool:
        if (value := _FLAGS.get(self.text().lower())) is None:
            raise self.error(f"{self.key} is {quoted(self.text())}.", "Use true or false.")
        return value

    def number(self) -> Decimal:
        if (value := to_number(self.text())) is None:
            raise self.error(f"{self.key} is {quoted(self.text())}.", "Use a number, such as 2.5.")
        return value

    def choice(self, options: Sequence[str]) -> str:
        text = self.text()
        for option in options:
            if option.lower() == text.strip().lower():
                return option
        raise self.error(f"{self.key} cannot be {quoted(text)}.", suggest(text, options))

    def text_of(self, key: str) -> str | None:
        return node.text() if (node := self.get(key)) else None

    def items_of(self, key: str) -> list[Node]:
        return node.items() if (node := self.get(key)) else []

    def flag_of(self, key: str) -> bool:
        return node.flag() if (node := self.get(key)) else False

    def plain(self) -> object:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value


def to_number(text: str) -> Decimal | None:
    try:
        value = Decimal(text)
    except InvalidOperation:
        return None
    return value if value.is_finite() and abs(value.adjusted()) <= MAX_EXPONENT else None


def to_flag(text: str) -> bool | None:
    return _FLAGS.get(text.lower())


def is_null(event: yaml.ScalarEvent) -> bool:
    return event.value in _NULLS and not (event.style or event.tag == "tag:yaml.org,2002:str")


def read_text(path: Path, file: str) -> str:
    return read_file(path, file)[0]


def read_file(path: Path, file: str) -> tuple[str, str | None]:
    """The text, and the encoding that its byte order mark gives, if it has one."""
    start = Location(file, 1)
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as cause:
        raise error(f"Cannot read the file: {cause.strerror}.", "Check its path.", start) from cause
    if len(data) > MAX_BYTES:
        raise error(f"The file is over the size limit of {MAX_BYTES:,} bytes.", "Split it.", start)
    try:
        decoded = decode([data])
        return "".join(decoded.chunks), decoded.encoding if decoded.has_bom else None
    except UnicodeDecodeError as cause:
        after = cause.object[cause.start :]
        where = Location(file, data.count(b"\n") - after.count(b"\n") + 1)
        raise error("The file is not UTF-8.", "Save it as UTF-8.", where) from cause


def parse(text: str, file: str) -> Node:
    try:
        return _Builder(text, file).document()
    except yaml.MarkedYAMLError as cause:
        line = cause.problem_mark.line + 1 if cause.problem_mark else 1
        if "nesting depth" in (cause.problem or ""):  # The scanner reads ahead of our own count.
            raise _too_deep(Location(file, line)) from cause
        indent_has_tab = "".join(text.splitlines()[line - 1 : line]).lstrip(" ").startswith("\t")
        hint = (
            "Indent with spaces, not tabs."
            if indent_has_tab
            else "Check the indentation, and put text with special characters in single quotes."
        )
        raise error(f"Invalid YAML: {cause.problem}.", hint, Location(file, line)) from cause
    except yaml.reader.ReaderError as cause:
        where = Location(file, text.encode().count(b"\n", 0, cause.position) + 1)
        raise error("The file holds a control character.", "Remove it.", where) from cause


def _too_deep(location: Location) -> GuardError:
    return error(f"The nesting is over the limit of {MAX_DEPTH} levels.", "Flatten it.", location)


@dataclass(frozen=True)
class _Anchored:
    node: Node
    values: int
    characters: int
    height: int


class _Builder:
    """Builds from parser events, so that a limit stops the read as soon as it is passed."""

    def __init__(self, text: str, file: str) -> None:
        self.events: Iterator[yaml.Event] = yaml.parse(text, Loader=LOADER)
        self.file = file
        self.anchors: dict[str, _Anchored] = {}
        self.values = self.characters = self.deepest = 0

    def document(self) -> Node:
        root = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                node = self.node(event, 1, "the document")
                if node.value is not None and root is not None:
                    raise node.error("A second YAML document starts here.", "Give it its own file.")
                root = root if node.value is None else node
        if root is None:
            raise error("The file is empty.", "Fill it in or delete it.", Location(self.file, 1))
        return root

    def node(self, event: yaml.Event, depth: int, key: str) -> Node:
        node = Node(None, self.file, event.start_mark.line + 1 if event.start_mark else 1, key)
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, node, depth)
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag and not event.tag.removeprefix("tag:yaml.org,2002:").isalpha():
            raise node.error(f"The YAML tag {event.tag} is not supported.", "Remove it.")
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = 0
        self.grow(node, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            node.value = self.scalar(event, node)
        elif isinstance(event, yaml.SequenceStartEvent):
            node.value = [self.node(e, depth + 1, f"an entry of {key}") for e in self.children()]
        else:
            node.value = self.entries(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(
                node, self.values - values, self.characters - characters, self.deepest - depth
            )
        self.deepest = max(self.deepest, deepest)
        return node

    def scalar(self, event: yaml.ScalarEvent, node: Node) -> str | None:
        text: str = event.value
        if "\0" in text:
            raise node.error(f"{node.key} holds a NUL character.", "Remove it.")
        self.characters += len(text)
        return None if is_null(event) else text

    def alias(self, event: yaml.AliasEvent, node: Node, depth: int) -> Node:
        if (anchored := self.anchors.get(event.anchor or "")) is None:
            raise node.error(
                f"The alias *{event.anchor} has no complete anchor before it.",
                f"Define &{event.anchor} first, and not around its own alias.",
            )
        self.characters += anchored.characters
        self.grow(node, anchored.values, depth + anchored.height)
        node.value = anchored.node.value
        return node

    def grow(self, node: Node, values: int, depth: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise _too_deep(node.location)
        if self.values > MAX_VALUES or self.characters > MAX_EXPANDED_CHARACTERS:
            raise node.error(
                f"With its aliases expanded, the file is over the limit of {MAX_VALUES:,} values "
                f"or {MAX_EXPANDED_CHARACTERS:,} characters.",
                "Use fewer aliases, or split it.",
            )

    def children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def entries(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for event in self.children():
            key_node = self.node(event, depth, "a key")
            key = "null" if key_node.value is None else key_node.text()
            if key in entries:
                raise key_node.error(
                    f"Duplicate key {quoted(key)}, first used on line {entries[key].line}.",
                    "Remove one, or merge the two.",
                )
            entries[key] = self.node(next(self.events), depth, f"'{key}'")
            entries[key].line = key_node.line
        if (merge := entries.pop("<<", None)) is not None:
            for source in merge.value if isinstance(merge.value, list) else [merge]:
                entries = source.mapping() | entries
        return entries
