"""Adds entries to a user's YAML file, leaving every other line as it was."""

from __future__ import annotations

import difflib
import io
from collections.abc import Callable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from contract_guard.core.errors import GuardError, Location, error

MEND = "Mend it, then run this again. Nothing was changed."


def edited(text: str, file: str, edit: Callable[[Any], None]) -> str:
    """`edit` changes the loaded document in place."""
    newline = "\r\n" if "\r\n" in text else "\n"
    mark, text = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
    original = text.replace("\r\n", "\n")
    yaml = _styled_like(original, file)
    document = load(original, file, yaml)
    before = _dump(yaml, document)
    edit(document)
    after = _dump(yaml, document)
    if after == before:
        return mark + text
    # The library restyles what it writes, so only its changes are carried over, if they fit.
    patched = _carry_over(original, before, after)
    try:
        fits = YAML(typ="safe").load(patched) == YAML(typ="safe").load(after)
    except YAMLError:
        fits = False
    return mark + (patched if fits else after).replace("\n", newline)


def load(text: str, file: str, yaml: YAML | None = None) -> Any:
    yaml = yaml or YAML()
    try:
        document = yaml.load(text)
    except (YAMLError, ValueError) as cause:
        raise unreadable(cause, file) from cause
    if document is None:
        return yaml.map()
    if not isinstance(document, dict):
        raise error(f"{file} is not a YAML mapping.", MEND)
    return document


def unreadable(cause: Exception, file: str) -> GuardError:
    """A date that does not exist is a `ValueError`, with no place."""
    mark = getattr(cause, "problem_mark", None)
    problem = getattr(cause, "problem", None) or cause
    return error(f"Invalid YAML: {problem}.", MEND, Location(file, mark.line + 1 if mark else 1))


def _styled_like(text: str, file: str) -> YAML:
    try:
        _, indent, offset = load_yaml_guess_indent(text)
    except (YAMLError, ValueError) as cause:
        raise unreadable(cause, file) from cause
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 100_000
    nested = (
        len(line) - len(line.lstrip(" "))
        for line in text.splitlines()
        if line.strip()[:1] not in "#-"
    )
    mapping = min((depth for depth in nested if depth), default=2)
    offset = 2 if offset is None else offset
    yaml.indent(mapping=mapping, sequence=max(indent or 0, offset + 2), offset=offset)
    return yaml


def _dump(yaml: YAML, document: Any) -> str:
    stream = io.StringIO()
    if document:
        yaml.dump(document, stream)
    return stream.getvalue()


def _carry_over(original: str, before: str, after: str) -> str:
    lines, old, new = original.splitlines(), before.splitlines(), after.splitlines()
    restyled, written = (["".join(line.split()) for line in side] for side in (old, lines))
    blocks = difflib.SequenceMatcher(None, restyled, written, autojunk=False).get_matching_blocks()
    position = {a + n: b + n for a, b, size in blocks for n in range(size)}
    changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for kind, start, end, new_start, new_end in reversed(changes):
        if kind != "equal":
            is_appended = start == len(old)
            at = len(lines) if is_appended else position.get(start, position.get(start - 1, -1) + 1)
            lines[at : at + end - start] = new[new_start:new_end]
    return "\n".join(lines) + "\n"
