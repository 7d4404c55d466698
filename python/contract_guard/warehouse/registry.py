"""The engines, by the name of their dbt adapter. There is no default one."""

from __future__ import annotations

from functools import cache

from contract_guard.sql.dialect import Dialect
from contract_guard.warehouse.duckdb.engine import DuckDB
from contract_guard.warehouse.engine import Engine
from contract_guard.warehouse.postgres.engine import Postgres
from contract_guard.warehouse.spark.engine import Spark
from contract_guard.warehouse.untested.dialect import TranslatedDialect

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (DuckDB, Postgres, Spark)}


@cache
def dialect_of(adapter: str) -> Dialect:
    return ENGINES[adapter].dialect if adapter in ENGINES else TranslatedDialect(adapter)
