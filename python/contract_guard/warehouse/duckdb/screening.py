"""Refuses a query that could reach beyond the warehouse's own tables.

It uses DuckDB's own parser, since another one could read the query differently.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from contract_guard.core.errors import error
from contract_guard.core.text import quoted
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_guard.warehouse.engine import Reader

_TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "repeat", "json_each", "json_tree")
_WITH_EFFECTS = ("getenv", "current_setting", "setseed", "setval", "sleep_ms", "write_log")
_HINT = "Give the values in the statement, read them from a table, or send a file of rows."


@dataclass
class DuckDBScreen:
    read: Reader

    def check(self, query: str) -> None:
        ((text,),) = self.read(f"select json_serialize_sql({DUCKDB.literal(query)})")
        tree = json.loads(text)
        if tree["error"] or len(tree["statements"]) != 1:
            why = tree.get("error_message", "it is more than one")
            raise error(f"The statement cannot be run as a checked write: {why}.", _HINT)
        nodes = list(_nodes(tree))
        ctes = {
            e["key"].lower() for node in nodes for e in (node.get("cte_map") or {}).get("map", ())
        }
        for node in nodes:
            if (kind := node.get("type")) == "BASE_TABLE":
                self._check_table(node, ctes)
            elif re.match("(INSERT|UPDATE|DELETE|MERGE).*_NODE", str(kind)):
                raise error("The write has another statement inside it.", "Send each by itself.")
            elif kind == "SHOW_REF":
                raise error("A write cannot SHOW, DESCRIBE or SUMMARIZE.", _HINT)
            elif (
                kind == "TABLE_FUNCTION"
                and (name := _name(node["function"])) not in _TABLE_FUNCTIONS
            ):
                raise error(
                    f"The table function {quoted(name)} could reach files or the network.", _HINT
                )
            elif node.get("class") in ("FUNCTION", "WINDOW") and self._is_unsafe(node):
                cause = f"The function {quoted(_name(node))} could reach beyond the tables."
                raise error(cause, f"Use the engine's own functions on values. {_HINT}")

    def _check_table(self, node: dict[str, Any], ctes: set[str]) -> None:
        """DuckDB reads an unknown table name as the path of a file."""
        parts = node.get("qualified_name", {}).get("path") or [
            node.get(key) for key in ("catalog_name", "schema_name", "table_name")
        ]
        name = tuple(part.lower() for part in parts if part)
        if len(name) == 1 and name[0] in ctes and name[0].isidentifier():
            return
        if name not in self._tables:
            del self._tables  # Read the list again: the table may be new.
        if name not in self._tables or any("." in part or "/" in part for part in name[-1:]):
            raise error(
                f"The statement reads {quoted('.'.join(name))}, which is no table here.", _HINT
            )

    def _is_unsafe(self, node: dict[str, Any]) -> bool:
        name = _name(node)
        # The serialisers bind a query that is given as text.
        if name in _WITH_EFFECTS or name.startswith(("http", "json_serialize")):
            return True
        # Listing the macros takes longer than a whole small write.
        is_own = name == "struct_pack" and "system" in json.dumps(
            node.get("catalog") or node.get("qualified_name")
        )
        return not is_own and name in self._macros

    @cached_property
    def _tables(self) -> set[tuple[str, ...]]:
        rows = self.read(
            "select lower(table_catalog), lower(table_schema), lower(table_name) "
            "from system.information_schema.tables where table_catalog <> 'temp'"
        )
        return {name for row in rows for name in (row, row[1:], row[2:], (row[0], row[2]))}

    @cached_property
    def _macros(self) -> set[str]:
        """Anyone's macro may wrap a function that reads files."""
        query = "select lower(function_name) from duckdb_functions() where not internal"
        return {name for (name,) in self.read(query)}


def _name(function: dict[str, Any]) -> str:
    return str(function.get("function_name", "")).lower()


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
