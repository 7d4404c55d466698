"""Other assets' rows, as they will be once a staged asset is published.

Looking `ahead`, assets that this run has yet to build count with their proposed SQL. Without
that, whether a new order's customer exists would depend on which thread came first.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Generator
from contextlib import suppress
from functools import partial

from contract_guard.checks import relations
from contract_guard.checks.context import Context
from contract_guard.checks.dbt_tests import verdict_query
from contract_guard.checks.live_views import LiveViews
from contract_guard.checks.merge import Merge
from contract_guard.core.decisions import Mode
from contract_guard.core.errors import UnsupportedError, WarehouseError, error
from contract_guard.core.types import Shape
from contract_guard.manifest.hooks import needs_its_build
from contract_guard.manifest.project import Asset
from contract_guard.rules.queries import DbtTest
from contract_guard.rules.subject import Subject
from contract_guard.rules.values import InapplicableError
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName, UnreadableSqlError, redirect, tables_read
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Unreadable, Warehouse

_PRIVATE = re.compile(r"contract_guard_private_(\d+)")
_DEFINED = re.compile(r"contract_guard_rows_(\d+)_")
_Steps = Generator[TableName, None, str | None]
"""Yields each table that has to be resolved first, and returns the name of the changed rows."""


class RowResolver:
    def __init__(
        self,
        context: Context,
        warehouse: Warehouse,
        asset: Asset,
        rows: Rows,
        ahead: Collection[str],
    ) -> None:
        self._context = context
        self._warehouse = warehouse
        self._asset = asset
        self._rows = rows
        self._ahead = ahead
        self._changed: dict[TableName, str | UnreadableSqlError | None] = {}
        self._definitions: list[str] = []
        self._private: list[Rows] = []
        self._read_views: LiveViews | None = None
        self.awaited: dict[str, bool] = {}
        """The unbuilt assets that were read, and whether their rows could be computed early."""

    def subject(self, batch: Rows, table: Rows) -> Subject:
        run_test = partial(self._run_test, table.shape)
        return Subject(
            batch,
            table,
            self.referenced,
            self._rows_named,
            run_test,
            dialect=self._warehouse.dialect,
        )

    def _run_test(self, shape: Shape, rule: DbtTest) -> tuple[object, bool, bool]:
        """One that fails to run stops the build only if its failures could have."""
        context, warehouse = self._context, self._warehouse
        is_fatal = rule.blocking and context.diff.mode(self._asset.id) is not Mode.OBSERVE
        try:
            query = verdict_query(
                context, warehouse, self._asset, shape, rule.test_id or "", self._rows_named
            )
            if not (is_fatal or self._warehouse.engine.survives_failures):
                self._warehouse.engine.describe(
                    warehouse.read_aside, as_rows(self._with_stand_ins(query))
                )
                is_fatal = True  # A failure from here on takes the transaction with it.
            rows = warehouse.read(query)
        except WarehouseError as cause:
            why = gist(cause, masked=bool(context.guarded.classified_columns))
            if not is_fatal:
                raise UnsupportedError(f"it failed to run: {why.rstrip('.')}") from cause
            failure = f"The dbt test {rule.name} failed to run: {why}"
            raise error(failure, "Fix the test or the model.", rule.location) from cause
        failures, warns, fails = rows[0] if rows else (0, False, False)
        return failures, warns, fails

    def _with_stand_ins(self, query: str) -> str:
        for rows in (self._rows, *self._private):
            query = query.replace(rows.sql, self._warehouse.engine.stand_in(rows.shape))
        return query

    def rows_of(self, asset: Asset) -> Rows:
        """Raises `WarehouseError` if they do not bind, or `UnreadableSqlError`."""
        if self._is_own(asset):
            return self._rows
        if (rows := self._changed_rows(asset.table_name)) is None:
            raise UnreadableSqlError("the view's definition does not name the parent")
        return self._bound(rows)

    def _is_own(self, asset: Asset) -> bool:
        return self._asset.id in (asset.id, self._context.guarded.project.writer_of(asset).id)

    def referenced(self, asset_id: str) -> Rows:
        """The target of a relationship."""
        if not self._context.proposed.is_present(asset_id):
            raise UnsupportedError("its target is no longer a table of this project")
        asset = self._context.guarded.project.assets[asset_id]
        if self._is_own(asset):
            return self._rows
        if deferred := self._context.proposed.deferred.get(asset.id):
            if isinstance(found := self._warehouse.describe(deferred, None), Rows):
                return found
        elif changed := self._foreseen(asset):
            with suppress(WarehouseError):
                return self._bound(changed)
            # Its live rows have to do for now, and the end of the run looks again.
            self.awaited[asset.id] = False
        # Another thread may have committed it since this transaction began.
        is_hidden = asset.id in self._ahead and not self._warehouse.has_table(asset.table_name)
        live = None if is_hidden else relations.describe(self._warehouse, asset)
        if isinstance(live, Rows):
            return live
        other = self._context.invocation.deferred.get(asset.id)
        if other and not isinstance(live, Unreadable):
            live = self._warehouse.describe(other.relation_name, None)
        if isinstance(live, Rows):
            return live
        below = self._context.guarded.project.descendants(self._asset.id)
        if asset.id in self._ahead or (asset.id in below and not isinstance(live, Unreadable)):
            raise UnsupportedError(f"{asset.name} is not built yet")
        raise InapplicableError(f"{asset.name} cannot be read; build it first")

    def _foreseen(self, asset: Asset) -> str | None:
        """A query for its rows, where they will differ from the live ones."""
        is_changing = asset.id in self._ahead or asset.id in self._context.previews
        if not (is_changing or asset.materialized == "view"):
            return None
        try:
            return self._changed_rows(asset.table_name)
        except UnreadableSqlError:
            self.awaited[asset.id] = False
            return None

    def _rows_named(self, name: TableName) -> str | None:
        """The rows for a table that a `sql` rule names, if it is an asset of the project."""
        matches = self._context.proposed.bound.names.best(
            ".".join(filter(None, name)), physical=True
        )
        if len(matches) != 1 or not matches[0].is_stored:
            return None
        return self.referenced(matches[0].id).sql

    def _bound(self, rows: str) -> Rows:
        """Binds on another connection, where rows that only this one sees need a stand-in."""
        probe = _PRIVATE.sub(
            lambda n: self._warehouse.engine.stand_in(self._private[int(n[1])].shape), rows
        )
        shape = self._warehouse.engine.describe(self._warehouse.read_aside, probe)
        return Rows(_PRIVATE.sub(lambda n: self._private[int(n[1])].sql, rows), shape)

    @property
    def _views(self) -> LiveViews:
        # Not a cached_property: on Python 3.11 all threads would wait behind one query.
        self._read_views = self._read_views or LiveViews(
            self._warehouse, self._context.diff, singly=True
        )
        return self._read_views

    def _changed_rows(self, name: TableName) -> str | None:
        """None where the live relation already has the right rows."""
        self._resolve(name)
        alias = self._alias_of(name)
        if alias is None or not _DEFINED.fullmatch(alias):
            return alias
        return self._with_definitions(self._definitions[int(alias.split("_")[-2])])

    def _alias_of(self, name: TableName) -> str | None:
        if isinstance(found := self._changed[name], UnreadableSqlError):
            raise found
        return found

    def _with_definitions(self, rows: str) -> str:
        """One flat list of CTEs, however deep the views lie."""
        needed = {*map(int, _DEFINED.findall(rows))}
        for number in reversed(range(len(self._definitions))):
            if number in needed:
                needed.update(map(int, _DEFINED.findall(self._definitions[number])))
        ctes = ", ".join(f"{_alias(n)} as {self._definitions[n]}" for n in sorted(needed))
        return as_rows(f"with {ctes} select * from {rows} as resolved") if ctes else rows

    def _resolve(self, name: TableName) -> None:
        """Defines it after what it reads, with a stack in place of recursion."""
        stack: list[tuple[TableName, _Steps]] = []
        wanted: TableName | None = name
        while stack or wanted:
            if wanted and wanted not in self._changed:
                self._changed[wanted] = None  # An incremental model reads itself.
                stack.append((wanted, self._define(wanted)))
            wanted = None
            if stack:
                try:
                    wanted = next(stack[-1][1])
                except StopIteration as finished:
                    self._changed[stack.pop()[0]] = finished.value
                except UnreadableSqlError as cause:
                    self._changed[stack.pop()[0]] = cause

    def _define(self, name: TableName) -> _Steps:
        asset = self._context.guarded.project.by_table_name.get(name)
        proposed = (yield from self._proposed(asset)) if asset else None
        if proposed or name not in self._views:
            return proposed
        query = self._views.query(name)
        changed = yield from self._redirected(query, name)
        if changed != query and "rowid" in query.lower():
            raise UnreadableSqlError("only a table has a rowid")
        return None if changed == query else self._defined(as_rows(changed))

    def _defined(self, rows: str) -> str:
        self._definitions.append(rows)
        return _alias(len(self._definitions) - 1)

    def _redirected(self, query: str, reader: TableName) -> Generator[TableName, None, str]:
        dialect, views = self._warehouse.dialect, self._views
        yield from (views.full_name(name, reader) for name in sorted(tables_read(query, dialect)))
        return redirect(query, lambda name: self._alias_of(views.full_name(name, reader)), dialect)

    def _proposed(self, asset: Asset) -> _Steps:
        """None where the rows cannot be known without building the asset."""
        preview = self._context.previews.get(asset.id)
        if private := self._rows if asset.id == self._asset.id else preview:
            self._private.append(private)
            return f"contract_guard_private_{len(self._private) - 1}"
        if asset.id not in self._ahead:
            return None
        self.awaited[asset.id] = False
        if asset.kind == "snapshot" or asset.is_python or needs_its_build(asset):
            return None
        try:
            query = self._warehouse.aside(lambda: self._context.compiler.compile(asset.id))
            rows = self._stored(asset, (yield from self._redirected(query, asset.table_name)))
        except (WarehouseError, UnreadableSqlError):
            return None
        self.awaited[asset.id] = True
        return self._defined(rows)

    def _stored(self, asset: Asset, query: str) -> str:
        keeps_rows = (
            asset.materialized == "incremental"
            and not self._context.invocation.rebuilds(asset)
            and self._warehouse.has_table(asset.table_name)
        )
        if not keeps_rows:
            return as_rows(query)
        batch = Rows(as_rows(query), self._bound(self._with_definitions(as_rows(query))).shape)
        return Merge(asset, self._warehouse.engine).after(self._bound(asset.relation), batch).sql


def _alias(number: int) -> str:
    return f"contract_guard_rows_{number}_"
