"""The views that the warehouse holds now. The working tree may define them otherwise."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from sqlglot.errors import SqlglotError

from contract_guard.ledger.state_diff import StateDiff
from contract_guard.sql.parsing import TableName, UnreadableSqlError, tables_read
from contract_guard.warehouse.protocol import Warehouse

_WORD = re.compile(r"\w+")


class LiveViews:
    def __init__(self, warehouse: Warehouse, diff: StateDiff, *, singly: bool = False) -> None:
        """`singly` is for a build that holds locks, and looks at only a few."""
        engine = self._engine = warehouse.engine
        statements = (engine.single_views if singly else engine.view_statements)(warehouse.read)
        if statements is None:
            # This engine's catalog does not tell, so the ledger has to.
            views = (
                diff.deployed.as_asset(n) for n, s in diff.deployed.assets.items() if s.is_view
            )
            statements = {
                view.table_name: query
                for view in views
                for query in diff.deployed_queries(view).values()
            }
        self._statements = statements
        self._tables = diff.proposed.project.by_table_name

    def __contains__(self, name: TableName) -> bool:
        return name in self._statements

    def query(self, view: TableName) -> str:
        try:
            return self._engine.view_query(self._statements[view])
        except SqlglotError as cause:
            raise UnreadableSqlError(str(cause)) from cause

    def full_name(self, name: TableName, reader: TableName) -> TableName:
        """What a name, which the catalog stores shortened, means inside `reader`."""
        database, schema, _ = reader
        candidates = {
            1: [(database, schema, *name), (database, "main", *name)],
            2: [(database, *name), (name[0], "main", name[-1])],
        }.get(len(name), [name])
        return next((c for c in candidates if c in self._tables or c in self), candidates[0])

    def showing(self, table: TableName, among: Collection[TableName]) -> list[TableName]:
        """Those of these views that read the table, directly or through other views."""
        # Matching words is cheap, and nearly always shows that there is nothing to parse.
        if not any(view in among for view in self._readers(table, exact=False)):
            return []
        return sorted(view for view in self._readers(table, exact=True) if view in among)

    def _readers(self, table: TableName, *, exact: bool) -> set[TableName]:
        found, waiting = {table}, [table]
        while waiting:
            read = waiting.pop()
            words = _WORD.findall(read[-1])
            for view in self._mentions.get(words[0], ()) if words else self._statements:
                if view not in found and (not exact or self._may_read(view, read)):
                    found.add(view)
                    waiting.append(view)
        return found - {table}

    def _may_read(self, view: TableName, table: TableName) -> bool:
        try:
            return any(
                self.full_name(n, view) == table
                for n in tables_read(self.query(view), self._engine.dialect)
            )
        except UnreadableSqlError:
            return True

    @cached_property
    def _mentions(self) -> Mapping[str, list[TableName]]:
        mentions = defaultdict(list)
        for view, statement in self._statements.items():
            for word in set(_WORD.findall(statement.lower())):
                mentions[word].append(view)
        return mentions
