"""Spark: no transactions, and tables whose rows cannot be changed in place."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping

from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import Shape, parse_type
from contract_guard.sql.nodes import ROWS
from contract_guard.warehouse.engine import SCRATCH_PREFIX, Engine, Executor, Key, Reader, Records
from contract_guard.warehouse.spark.dialect import SPARK

_ZONELESS = "timestamp_ntz"
_PARTITION = "ledger_part"


class Spark(Engine):
    name = "spark"
    dialect = SPARK
    default_strategy = "append"
    microbatch_strategy = "insert_overwrite"
    ledger_timestamp = _ZONELESS

    def __init__(self, schema: str) -> None:
        self.temporary_schema = (None, schema)
        self._part = uuid.uuid4().hex

    @classmethod
    def for_ledger(cls, database: str, schema: str) -> Spark:
        return cls(schema)

    def describe(self, read: Reader, rows: str) -> Shape:
        described = read(f"describe query select * from {rows} as described")
        return tuple((row[0], parse_type(row[1])) for row in described)

    def tables_in(self, read: Reader, database: str, schema: str) -> set[str]:
        try:
            return {
                row[1].lower()
                for row in read(f"show tables in {self.dialect.name_of(schema)}")
                if not row[2]
            }
        except WarehouseError as cause:
            # dbt-spark keeps only the text of an error, which has the name of its class.
            if "SCHEMA_NOT_FOUND" not in str(cause):
                raise
            return set()

    def temporary(self, name: str) -> str:
        return f"{self.temporary_schema[1]}.{name}"

    def refilling(self, relation: str, source: str) -> list[str]:
        # An overwrite may leave the partitions for which there is no row.
        return [f"truncate table {relation}", f"insert into {relation} select * from {source}"]

    def renaming(self, relation: str, new: str) -> str:
        return f"alter table {relation} rename to {new}"

    def update(
        self, execute: Executor, table: str, shape: Shape, name: str, value: str, where: str
    ) -> None:
        column = self.dialect.name_of(name)
        changed = f"case when {where} then {value} else {column} end as {column}"
        columns = (
            changed if own.lower() == name.lower() else self.dialect.name_of(own)
            for own, _ in shape
        )
        self._rewrite(execute, table, f"select {', '.join(columns)} from {table} as {ROWS}")

    def delete(self, execute: Executor, table: str, where: str) -> None:
        self._rewrite(
            execute, table, f"select * from {table} as {ROWS} where ({where}) is not true"
        )

    def _rewrite(self, execute: Executor, table: str, query: str) -> None:
        draft = self.temporary(f"{SCRATCH_PREFIX}{uuid.uuid4().hex}")
        for statement in (
            f"create table {draft} as {query}",
            *self.refilling(table, draft),
            self.dropping("table", draft),
        ):
            execute(statement)

    def ledger_table(
        self, relation: str, types: Mapping[str, str], keys: Iterable[Key]
    ) -> list[str]:
        """Each run appends to a partition of its own."""
        (statement,) = super().ledger_table(
            relation, _zoneless(types) | {_PARTITION: "VARCHAR"}, ()
        )
        return [f"{statement} using parquet partitioned by ({_PARTITION})"]

    def records(self, types: Mapping[str, str], rows: Records) -> str:
        return super().records(_zoneless(types), rows)

    def appending(self, relation: str, names: Iterable[str], query: str) -> str:
        # The coalesce hint makes Spark write one file.
        query = f"select /*+ coalesce(1) */ * from ({query}) as appended"
        return super().appending(
            f"{relation} partition ({_PARTITION} = '{self._part}')", names, query
        )


def _zoneless(types: Mapping[str, str]) -> dict[str, str]:
    return {name: _ZONELESS if kind == "TIMESTAMP" else kind for name, kind in types.items()}
