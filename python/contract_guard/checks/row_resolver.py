"""Other assets' rows, as they will be once a staged asset lands.

Looking `ahead`, assets that this run has yet to build count with their proposed SQL. Without
that, whether a new order's customer exists would depend on which thread came first.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial

from contract_guard.checks.dbt_tests import verdict_query
from contract_guard.checks.live_views import LiveViews
from contract_guard.checks.merge import Merge
from contract_guard.core.decisions import Mode
from contract_guard.core.errors import UnsupportedError, WarehouseError, error
from contract_guard.core.types import Shape
from contract_guard.dialects import ambient_dialect
from contract_guard.manifest.hooks import needs_its_build
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.runner import Run
from contract_guard.rules.check import Subject
from contract_guard.rules.model import DbtTest
from contract_guard.rules.values import InapplicableError
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.parsing import TableName, UnreadableSqlError, redirect
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse

_PRIVATE = re.compile(r"contract_guard_private_(\d+)")
_LONGEST_QUERY = 2_000_000


class RowResolver:
    def __init__(
        self, run: Run, warehouse: Warehouse, asset: Asset, rows: Rows, ahead: Collection[str]
    ) -> None:
        self._run = run
        self._warehouse = warehouse
        self._asset = asset
        self._rows = rows
        self._ahead = ahead
        self._changed: dict[TableName, str | None] = {}
        self._private: list[Rows] = []
        self._read_views: LiveViews | None = None
        self.awaited: dict[str, bool] = {}
        """The unbuilt assets that were read, and whether their rows could be foreseen."""

    def subject(self, batch: Rows, table: Rows) -> Subject:
        run_test = partial(self._run_test, table.shape)
        return Subject(batch, table, self.referenced, self._rows_named, run_test)

    def _run_test(self, shape: Shape, rule: DbtTest) -> tuple[object, bool, bool]:
        """One that fails to run stops the build only if its failures could have."""
        run, warehouse = self._run, self._warehouse
        is_fatal = rule.blocking and run.mode(self._asset.id) is not Mode.OBSERVE
        try:
            query = verdict_query(
                run, warehouse, self._asset, shape, rule.test_id or "", self._rows_named
            )
            if not (is_fatal or engine().survives_failures):
                engine().describe(warehouse.read_aside, as_rows(self._with_stand_ins(query)))
                is_fatal = True  # A failure from here on takes the transaction with it.
            rows = warehouse.read(query)
        except WarehouseError as cause:
            why = gist(cause, masked=bool(run.classified_columns))
            if not is_fatal:
                raise UnsupportedError(f"it failed to run: {why.rstrip('.')}") from cause
            failure = f"The dbt test {rule.name} failed to run: {why}"
            raise error(failure, "Mend the test or the model.", rule.location) from cause
        failures, warns, fails = rows[0] if rows else (0, False, False)
        return failures, warns, fails

    def _with_stand_ins(self, query: str) -> str:
        for rows in (self._rows, *self._private):
            query = query.replace(rows.sql, engine().stand_in(rows.shape))
        return query

    def rows_of(self, asset: Asset) -> Rows:
        """Raises `WarehouseError` if they do not bind, or `UnreadableSqlError`."""
        if asset.id == self._asset.id:
            return self._rows
        if (rows := self._changed_rows(asset.table_name)) is None:
            raise UnreadableSqlError("the view's definition does not name the parent")
        return self._bound(rows)

    def referenced(self, asset_id: str) -> Rows:
        """The target of a relationship."""
        if not self._run.baseline.is_present(asset_id):
            raise UnsupportedError("its target is no longer a table of this project")
        asset = self._run.project.assets[asset_id]
        if asset.id == self._asset.id:
            return self._rows
        for rows in self._candidates(asset):
            try:
                return self._bound(rows)
            except WarehouseError:
                continue
        if asset.id in self._ahead or asset.id in self._run.project.descendants(self._asset.id):
            raise UnsupportedError(f"{asset.name} is not built yet")
        raise InapplicableError(f"{asset.name} cannot be read; build it first")

    def _candidates(self, asset: Asset) -> list[str]:
        """The best knowledge of the asset's rows first."""
        changed = None
        if (
            asset.id in self._ahead
            or asset.id in self._run.rehearsed
            or asset.materialized == "view"
        ):
            try:
                changed = self._changed_rows(asset.table_name)
            except UnreadableSqlError:
                changed = None
        database, schema, name = asset.table_name
        # Another thread may have committed it since this transaction began.
        is_visible = asset.id not in self._ahead or name in engine().tables_in(
            self._warehouse.read, database, schema
        )
        candidates = (changed, is_visible and asset.relation, self._run.deferred(asset))
        return [rows for rows in candidates if rows]

    def _rows_named(self, name: TableName) -> str | None:
        """The rows for a table that a `sql` rule names, if it is an asset of the project."""
        matches = self._run.bound.names.best(".".join(filter(None, name)), physical=True)
        if len(matches) != 1 or not matches[0].is_stored:
            return None
        return self.referenced(matches[0].id).sql

    def _bound(self, rows: str) -> Rows:
        """Binds on another connection, where rows that only this one sees need a stand-in."""
        probe = _PRIVATE.sub(lambda n: engine().stand_in(self._private[int(n[1])].shape), rows)
        shape = engine().describe(self._warehouse.read_aside, probe)
        return Rows(_PRIVATE.sub(lambda n: self._private[int(n[1])].sql, rows), shape)

    @property
    def _views(self) -> LiveViews:
        # Not a cached_property: on Python 3.11 all threads would wait behind one query.
        self._read_views = self._read_views or self._run.read_views(self._warehouse, singly=True)
        return self._read_views

    def _changed_rows(self, name: TableName) -> str | None:
        """None where the live relation already has the right rows."""
        if name not in self._changed:
            self._changed[name] = None  # An incremental model reads itself.
            asset = self._run.project.by_table_name.get(name)
            proposed = self._proposed(asset) if asset else None
            try:
                self._changed[name] = proposed or self._through_view(name)
            except UnreadableSqlError:
                del self._changed[name]
                raise
        return self._changed[name]

    def _through_view(self, name: TableName) -> str | None:
        if name not in self._views:
            return None
        query = self._views.query(name)
        changed = self._redirected(query, name)
        if changed != query and "rowid" in query.lower():
            raise UnreadableSqlError("only a table has a rowid")
        return None if changed == query else as_rows(changed)

    def _redirected(self, query: str, reader: TableName) -> str:
        changed = redirect(
            query, lambda n: self._changed_rows(self._views.full_name(n, reader)), ambient_dialect()
        )
        if len(changed) > _LONGEST_QUERY:
            raise UnreadableSqlError("the query is too long with its parents written out")
        return changed

    def _proposed(self, asset: Asset) -> str | None:
        """None where the rows cannot be known without building the asset."""
        rehearsed = self._run.rehearsed.get(asset.id)
        if private := self._rows if asset.id == self._asset.id else rehearsed:
            self._private.append(private)
            return f"contract_guard_private_{len(self._private) - 1}"
        if asset.id not in self._ahead:
            return None
        self.awaited[asset.id] = False
        if asset.kind == "snapshot" or asset.is_python or needs_its_build(asset):
            return None
        try:
            rows = self._compiled(asset)
        except (WarehouseError, UnreadableSqlError, RecursionError):
            return None
        self.awaited[asset.id] = True
        return rows

    def _compiled(self, asset: Asset) -> str:
        query = self._warehouse.aside(lambda: self._warehouse.compile(asset.id))
        rows = as_rows(self._redirected(query, asset.table_name))
        database, schema, name = asset.table_name
        keeps_rows = (
            asset.materialized == "incremental"
            and not self._run.rebuilds(asset)
            and name in engine().tables_in(self._warehouse.read, database, schema)
        )
        if not keeps_rows:
            return rows
        batch = Rows(rows, self._bound(rows).shape)
        return Merge(asset).after(self._bound(asset.relation), batch).sql
