"""Small operations on the entries of a YAML document that is being edited."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from contract_guard.core.yaml_editor import remove, styled

Entry = dict[str, Any]


def copied(node: Any, text: Callable[[str], str] = lambda same: same) -> Any:
    """With its values as they were written, and without comments. `text` rewrites each text."""
    own: Any
    if isinstance(node, dict):
        own = CommentedMap((key, copied(value, text)) for key, value in node.items())
    elif isinstance(node, list):
        own = CommentedSeq(copied(item, text) for item in node)
    else:
        return styled(new) if isinstance(node, str) and (new := text(node)) != node else node
    if isinstance(node, CommentedMap | CommentedSeq) and node.fa.flow_style():
        own.fa.set_flow_style()
    return own


def mentions(node: Any, names: Collection[str]) -> bool:
    """Whether a text in it has one of these lower-case names as a word."""
    patterns = [rf"(?<!\w){re.escape(name)}(?!\w)" for name in names]
    return any(re.search(p, text.lower()) for text in _texts(node) for p in patterns)


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield from () if key in ("description", "severity") else _texts(value)
    elif isinstance(node, list):
        for item in node:
            yield from _texts(item)
    elif isinstance(node, str):
        yield node


def drop(parent: Entry, key: str, is_unwanted: Callable[[Any], object]) -> list[Any]:
    """Removes items of a list, and the list if they were all. Returns them."""
    items = parent.get(key) or []
    found = [(index, item) for index, item in enumerate(items) if is_unwanted(item)]
    for index, _ in reversed(found):
        remove(items, index)
    if found and not items:
        remove(parent, key)
    return [item for _, item in found]


def put(parent: Entry, key: str, value: Any) -> None:
    """Sets a value that differs, or removes the key for an empty one."""
    if value in (None, [], {}):
        remove(parent, key)
    elif parent.get(key) != value:
        parent[key] = value if isinstance(value, CommentedMap | CommentedSeq) else styled(value)


def section(parent: Entry, key: str, empty: Any) -> Any:
    if parent.get(key) is None:
        parent[key] = CommentedSeq() if empty == [] else CommentedMap()
    return parent[key]
