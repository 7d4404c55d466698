"""Caches results between runs of `impact`, keyed by the content of their inputs.

A build never reads the cache, since anyone who proposes a change could edit it.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from contract_guard.core.digests import digest
from contract_guard.core.version import VERSION
from contract_guard.lineage.column_lineage import Lineage, Tables, analyse
from contract_guard.lineage.scopes import Value
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.parsing import UnreadableSqlError

_T = TypeVar("_T")
_SQLGLOT = metadata.version("sqlglot")
_MOST_ENTRIES = 30_000


def cache_file(*key: object) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "contract_guard", f"{digest([VERSION, _SQLGLOT, *key])}.json")


def load(path: Path) -> dict[str, Any]:
    """A cache that is missing or damaged is only a slower run."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def save(path: Path, content: Mapping[str, Any]) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_text(json.dumps(content, default=str), encoding="utf-8")
        draft.replace(path)


class ContentCache:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries = load(path)
        self._has_grown = False

    def get(self, inputs: object, compute: Callable[[], _T]) -> _T:
        """`compute` returns plain JSON values."""
        key = digest(inputs)
        # Entries stay encoded until they are asked for, and move to the end when they are.
        if (encoded := self._entries.pop(key, None)) is None:
            encoded, self._has_grown = json.dumps(compute()), True
        self._entries[key] = encoded
        result: _T = json.loads(encoded)
        return result

    def save(self) -> None:
        if self._has_grown:
            save(self._path, dict(list(self._entries.items())[-_MOST_ENTRIES:]))

    def analyse(
        self,
        query: str,
        columns: Mapping[str, Sequence[str] | None],
        tables: Tables,
        dialect: Dialect,
    ) -> Lineage:
        stored = self.get(
            ["lineage", dialect.name, query, columns], lambda: _encoded(query, tables, dialect)
        )
        if isinstance(stored, str):
            raise UnreadableSqlError(stored)
        outputs, rows, named, unexpanded, is_complete = stored
        return Lineage(
            {name: _value(*parts) for name, parts in outputs.items()},
            _value(*rows),
            frozenset(map(tuple, named)),
            frozenset(unexpanded),
            is_complete,
        )


def _encoded(query: str, tables: Tables, dialect: Dialect) -> Any:
    try:
        lineage = analyse(query, tables, dialect)
    except UnreadableSqlError as cause:
        return str(cause)
    outputs = {name: _parts(value) for name, value in lineage.outputs.items()}
    return [
        outputs,
        _parts(lineage.rows),
        [*lineage.named],
        [*lineage.unexpanded],
        lineage.is_complete,
    ]


def _parts(value: Value) -> list[Any]:
    return [list(value.inputs), value.copy_of is not None, value.definition]


def _value(inputs: list[list[str]], is_copy: bool, definition: str) -> Value:
    return Value(frozenset(map(tuple, inputs)), tuple(inputs[0]) if is_copy else None, definition)
