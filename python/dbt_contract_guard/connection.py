"""The guard's `Warehouse`, on a dbt adapter."""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeVar, cast

from dbt.adapters.events.types import SQLQuery
from dbt.adapters.factory import get_adapter
from dbt_common.events.functions import fire_event
from dbt_common.exceptions import DbtRuntimeError

from contract_guard.core.errors import WarehouseError
from contract_guard.ledger.tables import TRACES
from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.duckdb.engine import DuckDB
from contract_guard.warehouse.engine import Engine, Row
from contract_guard.warehouse.postgres.engine import Postgres
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.spark.engine import Spark
from contract_guard.warehouse.untested.engine import Untested
from dbt_contract_guard.compiling import compile_node
from dbt_contract_guard.invocation import read_ledger
from dbt_contract_guard.rendering import Rendering

_T = TypeVar("_T")
TESTED = ("duckdb", "postgres", "spark")
_ENGINE = "_contract_guard_engine"
_APPENDING = threading.Lock()
_LONGEST_LOCK_WAIT = "60s"
_LOCK_POLL_SECONDS = 0.1


def engine_of(config: Any) -> Engine:
    """The same for a whole invocation."""
    if (known := vars(config).get(_ENGINE)) is None:
        kind, ledger = config.credentials.type, read_ledger(config)
        tested: dict[str, Callable[[], Engine]] = {
            "duckdb": DuckDB,
            "postgres": Postgres,
            "spark": partial(Spark, ledger.schema),
        }
        untested = partial(Untested, kind, ledger.database, ledger.schema, _Catalog(config))
        known = vars(config)[_ENGINE] = (tested[kind] if kind in TESTED else untested)()
    return cast(Engine, known)


def warehouse_of(config: Any, manifest: Any = None) -> AdapterWarehouse:
    kinds = {"duckdb": AdapterWarehouse, "postgres": PostgresWarehouse}
    own = engine_of(config)
    return (kinds[own.name] if own.has_transactions else WarehouseWithoutTransactions)(
        config, manifest
    )


def _log(sql: str) -> None:
    """The ledger is its own log, and a probe's query is logged when it runs."""
    is_trace = sql.startswith("insert into") and f".{TRACES} (" in sql[:300]
    if not (is_trace or sql.startswith("describe")):
        fire_event(SQLQuery(conn_name="contract_guard", sql=sql[:100_000]))


class AdapterWarehouse(Warehouse):
    def __init__(self, config: Any, manifest: Any = None) -> None:
        self._config = config
        self._manifest = manifest
        self.engine = engine_of(config)
        self._began = time.time()
        self.adapter: Any = get_adapter(config)

    def execute(self, sql: str) -> list[Row]:
        # Not through dbt, whose three events a statement cost more than most of these do, and
        # whose result tables guess types and would turn '010' into 10.
        import duckdb

        _log(sql)
        try:
            handle = self.adapter.connections.get_thread_connection().handle
            return list(handle.cursor().execute(sql).fetchall())
        except DbtRuntimeError as cause:
            raise WarehouseError(cause.msg) from cause
        except duckdb.Error as cause:
            raise WarehouseError(str(cause)) from cause

    def read_aside(self, sql: str) -> list[Row]:
        return self.aside(lambda: self.read(sql))

    def commit_aside(self, statements: Sequence[str]) -> None:
        def write() -> None:
            self.begin()
            self.read(";\n".join(statements))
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
        self,
        snapshot: SourceSnapshot,
        asset_id: str,
        stand_ins: Mapping[str, str],
        *,
        is_incremental: bool,
    ) -> str:
        rendering = Rendering(self._config, self._manifest, snapshot, stand_ins, self._began)
        return self._read_only(lambda: rendering.of(asset_id, is_incremental=is_incremental))

    def _read_only(self, compiled: Callable[[], str]) -> str:
        # A macro may run statements as it compiles, and nobody asked for this model to be built.
        self._begin_read_only()
        try:
            return compiled()
        except DbtRuntimeError as cause:
            raise WarehouseError(cause.msg) from cause
        finally:
            self.roll_back()

    def _begin_read_only(self) -> None:
        self.read("begin transaction read only")
        self.adapter.connections.get_thread_connection().transaction_open = True

    def begin(self, *, after_hooks: bool = False) -> None:
        """Opens a transaction even if the profile turns them off."""
        if not self.adapter.connections.get_thread_connection().transaction_open:
            self.adapter.connections.begin()
        # A hook's own `commit` ends the transaction without dbt knowing.
        if after_hooks and engine().transaction_id(self.read) != engine().transaction_id(self.read):
            self.read("begin")

    def commit(self) -> None:
        """Whatever dbt's own commit has left open."""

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
            return self._await(pool.submit(contextvars.copy_context().run, connected))

    def _await(self, work: Future[_T]) -> _T:
        return work.result()


class PostgresWarehouse(AdapterWarehouse):
    _helpers: ClassVar[dict[int, Any]] = {}
    """The connection that works aside for each thread."""

    @property
    def _handle(self) -> Any:
        return self.adapter.connections.get_thread_connection().handle

    def execute(self, sql: str) -> list[Row]:
        from dbt_contract_guard import postgres

        # Not through dbt, which answers any failure with a rollback.
        _log(sql)
        try:
            return postgres.run(self._handle, sql)
        except DbtRuntimeError as cause:
            raise WarehouseError(cause.msg) from cause

    def read_aside(self, sql: str) -> list[Row]:
        """Another connection could wait for ever for a lock that this one holds."""
        return self.read(sql)

    def commit_aside(self, statements: Sequence[str]) -> None:
        self.aside(lambda: self.read(";\n".join(statements)))

    def aside(self, work: Callable[[], _T]) -> _T:
        caller = threading.get_ident()

        def bounded() -> _T:
            self.read(f"set lock_timeout = '{_LONGEST_LOCK_WAIT}'")
            self._helpers[caller] = self._handle
            try:
                return work()
            finally:
                del self._helpers[caller]

        return super().aside(bounded)

    def _await(self, work: Future[_T]) -> _T:
        """Cancels what waits for this connection's own lock, a deadlock the server cannot see."""
        from dbt_contract_guard import postgres

        own = self.adapter.connections.get_if_exists()
        if own is not None and own.state == "open" and not self._is_idle:
            while not wait([work], _LOCK_POLL_SECONDS).done:
                if helper := self._helpers.get(threading.get_ident()):
                    postgres.cancel_if_held_up(helper, self._handle)
        return work.result()

    @property
    def _is_idle(self) -> bool:
        from dbt_contract_guard import postgres

        return postgres.is_idle(self._handle)

    def begin(self, *, after_hooks: bool = False) -> None:
        super().begin()
        if self._is_idle:
            self.read("begin")

    def commit(self) -> None:
        self.read("commit")

    def roll_back(self) -> None:
        connection = self.adapter.connections.get_thread_connection()
        connection.transaction_open = False
        if self._handle.closed:
            # The server has rolled back, and a trace is still to be written.
            self.adapter.connections.close(connection)
            self.adapter.connections.open(connection)
        self.read("rollback")


class WarehouseWithoutTransactions(AdapterWarehouse):
    def execute(self, sql: str) -> list[Row]:
        connections = self.adapter.connections
        try:
            _, cursor = connections.add_query(sql, auto_begin=False, abridge_sql_log=True)
            with connections.exception_handler(sql):
                rows = cursor.fetchall() if cursor.description else None
            if not (engine().is_tested or sql.lstrip().lower().startswith("select")):
                # It may have them all the same, and would then lose the statement.
                with suppress(Exception):
                    connections.get_thread_connection().handle.commit()
        except DbtRuntimeError as cause:
            raise WarehouseError(cause.msg) from cause
        return [tuple(row) for row in rows or ()]

    def read_aside(self, sql: str) -> list[Row]:
        return self.read(sql)

    def commit_aside(self, statements: Sequence[str]) -> None:
        # Spark loses rows when two jobs append to one table.
        with _APPENDING:
            for statement in statements:
                self.read(statement)

    def _begin_read_only(self) -> None:
        pass

    def begin(self, *, after_hooks: bool = False) -> None:
        if not engine().is_tested:
            super().begin()

    def roll_back(self) -> None:
        self.adapter.connections.rollback_if_open()


@dataclass(frozen=True)
class _Catalog:
    config: Any

    def columns(self, query: str) -> list[tuple[str, str]]:
        return [(c.name, c.dtype) for c in self._ask("get_column_schema_from_query", query)]

    def tables(self, database: str, schema: str) -> list[str]:
        found = self._ask("list_relations_without_caching", self._schema(database, schema))
        return [each.identifier for each in found]

    def create_schema(self, database: str, schema: str) -> None:
        self._ask("create_schema", self._schema(database, schema))

    def _schema(self, database: str, schema: str) -> Any:
        adapter: Any = get_adapter(self.config)
        return adapter.Relation.create(database or None, schema, quote_policy=self.config.quoting)

    def _ask(self, method: str, argument: Any) -> Any:
        adapter: Any = get_adapter(self.config)
        try:
            answer = getattr(adapter, method)(argument)
        except DbtRuntimeError as cause:
            raise WarehouseError(cause.msg) from cause
        return answer
