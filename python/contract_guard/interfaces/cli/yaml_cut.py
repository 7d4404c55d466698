"""Takes entries out of a user's YAML file, leaving every other character as it was."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from contract_guard.core.errors import Location, error
from contract_guard.interfaces.cli.yaml_edit import unreadable

Keys = tuple[str, ...]
"""The keys that lead to a value. A list adds none."""
Unwanted = Callable[[Keys, Any], bool]
_Step = tuple[yaml.CollectionNode, int]


def without(text: str, file: str, is_unwanted: Unwanted) -> str:
    """A list or mapping that held nothing else goes too."""
    wanted = meaning(text, file, is_unwanted)
    line = 1
    try:
        while steps := next(_find(yaml.compose(text), (), is_unwanted, ()), None):
            line = _entry(*steps[-1])[0].start_mark.line + 1
            while len(steps) > 1 and _holds_nothing_else(text, steps[-2]):
                steps = steps[:-1]
            if (shorter := _cut(text, *steps[-1])) == text:
                break
            text = shorter
        if not steps and _pruned(yaml.safe_load(text), (), is_unwanted) == wanted:
            return text
    except yaml.YAMLError:
        pass
    raise error(
        "The guard's entry cannot be taken out alone, as other settings refer to it.",
        "Delete it by hand, then run this again. Nothing was changed.",
        Location(file, line),
    )


def meaning(text: str, file: str, is_unwanted: Unwanted = lambda _, __: False) -> Any:
    """Equal for texts that differ only in style, in empty settings and in what is unwanted."""
    try:
        return _pruned(yaml.safe_load(text), (), is_unwanted)
    except (yaml.YAMLError, ValueError) as cause:
        raise unreadable(cause, file) from cause


def _pruned(value: Any, keys: Keys, is_unwanted: Unwanted) -> Any:
    if is_unwanted(keys, value):
        return None
    if isinstance(value, dict):
        pairs = ((k, _pruned(v, (*keys, str(k)), is_unwanted)) for k, v in value.items())
        return {key: own for key, own in pairs if own is not None} or None
    if isinstance(value, list):
        items = [own for v in value if (own := _pruned(v, keys, is_unwanted)) is not None]
        # To dbt, one hook and a list of it are the same.
        return items[0] if len(items) == 1 else items or None
    return value


def _find(
    node: yaml.Node | None, keys: Keys, is_unwanted: Unwanted, steps: tuple[_Step, ...]
) -> Iterator[tuple[_Step, ...]]:
    if steps and is_unwanted(keys, _shallow(node)):
        yield steps
    elif isinstance(node, yaml.CollectionNode) and all(node is not outer for outer, _ in steps):
        for index in range(len(node.value)):
            first, value = _entry(node, index)
            own = keys if first is value else (*keys, str(first.value))
            yield from _find(value, own, is_unwanted, (*steps, (node, index)))


def _shallow(node: yaml.Node | None) -> Any:
    if isinstance(node, yaml.MappingNode):
        return {str(k.value): v.value for k, v in node.value if isinstance(v, yaml.ScalarNode)}
    return node.value if isinstance(node, yaml.ScalarNode) else None


def _entry(parent: yaml.CollectionNode, index: int) -> tuple[yaml.Node, yaml.Node]:
    """Its first node and its last: a key and a value, or an item twice."""
    entry = parent.value[index]
    return entry if isinstance(entry, tuple) else (entry, entry)


def _holds_nothing_else(text: str, step: _Step) -> bool:
    """An anchor or a comment counts as something."""
    first, node = _entry(*step)
    lead = text[first.start_mark.index : _entry_start(node)]
    return len(node.value) == 1 and not re.search(r"(^|\s)[#&]", lead)


def _entry_start(node: Any) -> int:
    return int(_entry(node, 0)[0].start_mark.index)


def _end(node: yaml.Node) -> int:
    """A block's own end lies beyond the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return max(map(_end, _entry(node, -1)))
    return int(node.end_mark.index)


def _cut(text: str, parent: yaml.CollectionNode, index: int) -> str:
    first, last = _entry(parent, index)
    start, end = first.start_mark.index, max(_end(first), _end(last))
    before, after = text[:start], text[end:]
    if parent.flow_style:
        if comma := re.match(r"\s*,[ \t]*", after):
            return before + after[comma.end() :]
        return re.sub(r",\s*\Z", "", before) + after
    before = re.sub(r"[ \t]*(-\s+)?\Z", "", before, count=1)
    after = after if text[:end].endswith("\n") else after.partition("\n")[2]
    return before + after
