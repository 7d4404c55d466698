"""The guard's `Warehouse`, on a dbt adapter."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from dbt.adapters.factory import get_adapter
from dbt_common.exceptions import DbtRuntimeError

from contract_guard.engines.warehouse import Row
from contract_guard.errors import WarehouseError
from contract_guard.graph.recipe import Recipe
from dbt_contract_guard.compiling import compile_node
from dbt_contract_guard.rendering import Rendering

_T = TypeVar("_T")


class AdapterWarehouse:
    def __init__(self, config: Any, manifest: Any = None) -> None:
        self._config = config
        self._manifest = manifest
        self._began = time.time()
        self.adapter: Any = get_adapter(config)

    def read(self, sql: str) -> list[Row]:
        # From the cursor: dbt's own result tables guess types and would turn '010' into 10.
        connections = self.adapter.connections
        try:
            _, cursor = connections.add_query(sql, auto_begin=False)
            with connections.exception_handler(sql):
                return list(cursor.fetchall())
        except DbtRuntimeError as cause:
            raise WarehouseError(cause.msg) from cause

    def read_aside(self, sql: str) -> list[Row]:
        return self.aside(lambda: self.read(sql))

    def write_aside(self, statements: Sequence[str]) -> None:
        def write() -> None:
            self.begin()
            self.adapter.connections.add_query(";\n".join(statements), abridge_sql_log=True)
            self.adapter.connections.commit()

        self.aside(write)

    def compile(
        self,
        asset_id: str,
        stand_ins: Mapping[str, str] | None = None,
        *,
        is_incremental: bool | None = None,
    ) -> str:
        return self._read_only(
            lambda: compile_node(
                self._config, self._manifest, asset_id, stand_ins or {}, is_incremental
            )
        )

    def render(
        self, recipe: Recipe, asset_id: str, stand_ins: Mapping[str, str], *, is_incremental: bool
    ) -> str:
        rendering = Rendering(self._config, self._manifest, recipe, stand_ins, self._began)
        return self._read_only(lambda: rendering.of(asset_id, is_incremental=is_incremental))

    def _read_only(self, compiled: Callable[[], str]) -> str:
        # A macro may run statements as it compiles, and nobody asked for this model to be built.
        self.read("begin transaction read only")
        self.adapter.connections.get_thread_connection().transaction_open = True
        try:
            return compiled()
        except DbtRuntimeError as cause:
            raise WarehouseError(cause.msg) from cause
        finally:
            self.roll_back()

    def begin(self) -> None:
        """Opens a transaction even if the profile turns them off."""
        if not self.adapter.connections.get_thread_connection().transaction_open:
            self.adapter.connections.begin()

    def roll_back(self) -> None:
        self.adapter.connections.rollback_if_open()
        # dbt-duckdb 1.10 only forgets the transaction, and leaves it to the connection's end.
        try:
            self.read("rollback")
        except WarehouseError as cause:
            if "no transaction is active" not in str(cause):
                raise

    def aside(self, work: Callable[[], _T]) -> _T:
        def connected() -> _T:
            try:
                with self.adapter.connection_named("contract_guard"):
                    return work()
            except DbtRuntimeError as cause:
                raise WarehouseError(cause.msg) from cause

        # dbt keeps one connection for each thread.
        with ThreadPoolExecutor(1, "contract_guard") as pool:
            return pool.submit(contextvars.copy_context().run, connected).result()
