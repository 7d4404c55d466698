"""The guard's engine, ledger and connection for a dbt profile."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from contract_guard.ledger.store import Ledger
from contract_guard.warehouse import registry
from contract_guard.warehouse.engine import Engine
from dbt_contract_guard.connection.base import Connection
from dbt_contract_guard.connection.generic import GenericConnection
from dbt_contract_guard.private_api import DbtRuntimeError, get_adapter

_ENGINE = "_contract_guard_engine"


def engine_of(config: Any) -> Engine:
    """The same for a whole invocation."""
    if _ENGINE not in vars(config):
        adapter = config.credentials.type
        vars(config)[_ENGINE] = registry.engine_of(
            adapter, *_ledger_place(config), _Catalog(config)
        )
    return cast(Engine, vars(config)[_ENGINE])


def ledger_of(config: Any) -> Ledger:
    return Ledger(engine_of(config), *_ledger_place(config))


def _ledger_place(config: Any) -> tuple[str, str]:
    """Its database and schema. From the profile alone, so that no project setting can move it."""
    return config.credentials.database or "", config.credentials.schema


def warehouse_of(config: Any) -> Connection:
    """On the connection that dbt keeps for the calling thread."""
    engine = engine_of(config)
    kind = _class_for(engine)
    return kind(engine, kind.pool_class(get_adapter(config)))


def own_warehouse_of(config: Any, wait_seconds: float) -> Connection | None:
    """On connections that need none of dbt's global state. None if the engine has none."""
    engine = engine_of(config)
    kind = _class_for(engine)
    handles = kind.own_handles(config.credentials, wait_seconds)
    return kind(engine, handles) if handles else None


def _class_for(engine: Engine) -> type[Connection]:
    return _class_named(engine.name) if engine.is_tested else GenericConnection


@cache
def _class_named(adapter: str) -> type[Connection]:
    # Each module imports its driver, which is installed only with that adapter.
    if adapter == "duckdb":
        from dbt_contract_guard.connection.duckdb import DuckDBConnection

        return DuckDBConnection
    if adapter == "postgres":
        from dbt_contract_guard.connection.postgres import PostgresConnection

        return PostgresConnection
    return GenericConnection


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
        relations = get_adapter(self.config).Relation
        return relations.create(database or None, schema, quote_policy=self.config.quoting)

    def _ask(self, method: str, argument: Any) -> Any:
        try:
            return getattr(get_adapter(self.config), method)(argument)
        except DbtRuntimeError as cause:
            raise GenericConnection.failure(cause) from cause
