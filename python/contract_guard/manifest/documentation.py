"""What dbt's YAML says of an asset's columns: their names, tags and classification."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from contract_guard.core.yaml_tree import to_flag
from contract_guard.manifest.project import Asset

Entry = Mapping[str, Any]
"""The manifest's entry for a column, a constraint or the asset itself."""

_LABEL_KEYS = ("classification", "data_classification", "sensitivity")
_MARKS = ("pii", "phi", "pci", "sensitive", "confidential", "restricted", "secret")


def unquoted(name: str) -> str:
    """dbt's YAML may write a column as SQL does."""
    mark = name[:1]
    is_quoted = len(name) > 2 and mark in '"`' and name.endswith(mark)
    return name[1:-1].replace(mark * 2, mark) if is_quoted else name


def documented(asset: Asset) -> dict[str, Entry]:
    """The columns of its YAML, by their names in lower case."""
    entries = (asset.node.get("columns") or {}).values()
    return {unquoted(entry["name"]).lower(): entry for entry in entries}


def path_of(column: Entry) -> tuple[str, ...]:
    """`address.city` describes a field of a struct, unless it is quoted."""
    name = unquoted(column["name"])
    return (name,) if column.get("quote") or name != column["name"] else tuple(name.split("."))


def path_in(asset: Asset, column: Entry) -> tuple[str, ...]:
    """As `path_of`, but an enforced contract lists only the table's own columns."""
    return (unquoted(column["name"]),) if asset.has_enforced_contract else path_of(column)


def meta_of(entry: Entry) -> dict[str, Any]:
    return {**(entry.get("meta") or {}), **((entry.get("config") or {}).get("meta") or {})}


def tags_of(entry: Entry) -> list[str]:
    layers = (entry.get("tags"), (entry.get("config") or {}).get("tags"))
    listed = ([tags] if isinstance(tags, str) else tags or () for tags in layers)
    return list(dict.fromkeys(str(tag) for tags in listed for tag in tags))


def classification_of(entry: Entry, meta: Entry | None = None) -> str | None:
    given = {str(key).lower(): value for key, value in (meta or meta_of(entry)).items() if value}
    if key := next((key for key in _LABEL_KEYS if key in given), None):
        return str(given[key])
    flags = [key for key, value in given.items() if to_flag(str(value)) is not False]
    words = (
        word.lower().removeprefix("contains_").removeprefix("is_")
        for word in (*flags, *tags_of(entry))
    )
    otherwise = "restricted" if entry.get("policy_tags") else None
    return next((word for word in words if word in _MARKS), otherwise)
