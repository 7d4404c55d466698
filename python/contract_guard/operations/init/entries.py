"""Finds the guard's own entries in a project's YAML files, and takes them out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from contract_guard.core import yaml_editor
from contract_guard.core.errors import GuardError, Location, error

Keys = tuple[str, ...]
"""The keys that lead to a value. A list adds none."""
Unwanted = Callable[[Keys, Any], bool]


def without(text: str, file: str, is_unwanted: Unwanted) -> str:
    """A list or mapping that held nothing else goes too, unless it has an anchor or a comment."""

    def cannot_take_out(line: int) -> GuardError:
        return error(
            "The guard's entry cannot be taken out alone, as other settings refer to it.",
            "Delete it by hand, then run this again. Nothing was changed.",
            Location(file, line),
        )

    def take_out(parent: Any, keys: Keys) -> None:
        is_mapping = isinstance(parent, dict)
        entries = parent.non_merged_items() if is_mapping else enumerate(parent)
        for key, value in reversed(list(entries)):
            own = (*keys, str(key)) if is_mapping else keys
            if is_unwanted(own, value):
                if _anchor(value) and f"*{_anchor(value)}" in text:
                    raise cannot_take_out(parent.lc.data[key][0] + 1)
                yaml_editor.remove(parent, key)
            elif isinstance(value, dict | list) and value:
                take_out(value, own)
                if value or _anchor(value):
                    continue
                if is_mapping and parent.ca.items.get(key):
                    parent[key] = None
                else:
                    yaml_editor.remove(parent, key)

    rest = yaml_editor.edited(text, file, lambda document: take_out(document, ()))
    if meaning(rest, file) != meaning(text, file, is_unwanted):
        raise cannot_take_out(1)
    return rest


def meaning(text: str, file: str, is_unwanted: Unwanted = lambda _, __: False) -> Any:
    """Equal for texts that differ only in style, in empty settings and in what is unwanted."""
    return _pruned(yaml_editor.load(text, file), (), is_unwanted)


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
    # NaN equals nothing, not even itself.
    return value if value == value else "nan"


def _anchor(value: Any) -> str | None:
    return getattr(getattr(value, "anchor", None), "value", None)
