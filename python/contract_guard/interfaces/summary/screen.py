"""Fits lists of any length into a number of lines."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from contract_guard.core.text import printable

WIDTH, HEIGHT = 120, 30
_GLUE = "\0"
"""Stands for a space at which no line may break. `printable` leaves none in a text."""


@dataclass(frozen=True)
class Section:
    heading: str
    items: Sequence[str | list[str]] | None = None
    """The most important first. A text is wrapped, and a list of lines is not."""
    share: int = 1
    """How many items it gets for each one of a section with a share of 1."""


def clipped(line: str) -> str:
    line = printable(line)
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."


def wrapped(text: str, most: int | None, indent: str = "") -> list[str]:
    """On at most so many lines. A command stays on one, so that it can be copied."""
    glued = re.sub(r"`[^`]{1,110}`\S?", lambda code: code[0].replace(" ", _GLUE), printable(text))
    lines = textwrap.wrap(
        glued,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=f"{indent}  ",
        break_on_hyphens=False,
        max_lines=most,
        placeholder=" ...",
    )
    return [line.replace(_GLUE, " ") for line in lines]


def fitted(sections: Sequence[Section], room: int | None) -> list[str]:
    """The sections take turns, so that a long one crowds out no other. None is for no limit.

    One with an empty list is left out. One with no list is a sentence by itself.
    """
    sections = [section for section in sections if section.items is None or section.items]
    if room is None:
        shown = [[_lines(item, None) for item in each.items or ()] for each in sections]
    else:
        shown = _chosen(sections, room - len(sections))
    return [
        line
        for section, own in zip(sections, shown, strict=True)
        for line in (_title(section, len(own)), *chain.from_iterable(own))
    ]


def _chosen(sections: Sequence[Section], room: int) -> list[list[list[str]]]:
    shown: list[list[list[str]]] = [[] for _ in sections]
    turns = [number for number, section in enumerate(sections) if section.items]
    while turns:
        full = set()
        for turn in turns:
            items, own = sections[turn].items or (), shown[turn]
            # The first item of each section comes before a second line of any.
            free = room - sum(later > turn and not shown[later] for later in {*turns})
            if len(own) < len(items) and (lines := _within(items[len(own)], free, not own)):
                own.append(lines)
                room -= len(lines)
            else:
                full.add(turn)
        turns = [n for n in dict.fromkeys(turns) if n not in full for _ in range(sections[n].share)]
    return shown


def _within(item: str | list[str], free: int, may_cut: bool) -> list[str]:
    lines = _lines(item, 1 if may_cut and free == 1 else 2)
    return lines if len(lines) <= free else []


def _lines(item: str | list[str], most: int | None) -> list[str]:
    if isinstance(item, str):
        return wrapped(item, most, "  ")
    return [clipped(f"  {line}") for line in item]


def _title(section: Section, shown: int) -> str:
    if section.items is None:
        return clipped(section.heading)
    part = f" ({shown:,} of {len(section.items):,} shown)" * (shown < len(section.items))
    return f"{section.heading}{part}:"
