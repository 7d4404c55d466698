"""An in-memory warehouse, for what needs no dbt."""

import json

import duckdb

from contract_guard.checks.audit import Audit
from contract_guard.core.errors import WarehouseError
from contract_guard.core.types import parse_type
from contract_guard.rules.subject import Subject
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_guard.warehouse.duckdb.engine import DuckDB
from contract_guard.warehouse.protocol import Warehouse
from contract_text import HEADER, read


class Connection(Warehouse):
    engine = DuckDB()

    def __init__(self):
        self.connection = duckdb.connect(config={"threads": 1})

    def execute(self, sql):
        try:
            return self.connection.execute(sql).fetchall()
        except duckdb.Error as cause:
            raise WarehouseError(str(cause)) from cause

    read_aside = execute

    def commit_aside(self, statements):
        for statement in statements:
            self.execute(statement)

    def aside(self, work):
        return work()

    def filled(self, columns, rows):
        """The table `t`, made anew with these column types and rows."""
        names = ", ".join(
            '"{}" {}'.format(n.replace('"', '""'), kind) for n, kind in columns.items()
        )
        self.connection.execute(f"create or replace table t ({names})")
        if rows:
            marks = ", ".join([f"({', '.join('?' * len(columns))})"] * len(rows))
            self.connection.execute(
                f"insert into t values {marks}", [v for row in rows for v in row]
            )
        return Rows("t", tuple((name, parse_type(kind)) for name, kind in columns.items()))

    def audit(self, schema_object, columns, rows):
        table = self.filled(columns, rows)
        schema = json.dumps([{"name": "t", **schema_object}], default=str, ensure_ascii=False)
        (contract,) = read(f"{HEADER.format(id='t')}schema: {schema}")
        subject = Subject(table, table, lambda _: table, lambda _: None, dialect=DUCKDB)
        return Audit(contract, subject, self).run(contract.rules).findings
