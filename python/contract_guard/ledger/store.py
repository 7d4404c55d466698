"""Reads the ledger, and words the statements that create it and append to it."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from sqlglot import exp

from contract_guard.decisions import Decision
from contract_guard.digests import digest
from contract_guard.engines import duckdb
from contract_guard.engines.warehouse import Reader
from contract_guard.errors import GuardError, error
from contract_guard.ledger import tables
from contract_guard.ledger.state import Accepted
from contract_guard.ledger.tables import (
    CHANGES,
    COLUMNS,
    FINDINGS,
    IDENTITY,
    IMPACTS,
    STATE,
    TEXTS,
    TRACES,
    Record,
)
from contract_guard.sql import (
    Expression,
    all_of,
    call,
    column,
    identifier,
    render,
    select,
    sql,
    string,
)
from contract_guard.text import listed, quoted


@dataclass(frozen=True)
class Ledger:
    database: str
    schema: str

    @cached_property
    def _qualifier(self) -> str:
        return ".".join(render(identifier(part)) for part in (self.database, self.schema))

    def relation(self, table: str) -> str:
        return f"{self._qualifier}.{table}"

    def set_up(self, read: Reader, target_name: str) -> list[str]:
        """The statements that create it. Raises if one of its names is taken."""
        if taken := sorted({*COLUMNS} & duckdb.tables_in(read, self.database, self.schema)):
            shape = duckdb.describe(read, self.relation(taken[0]))
            if {name for name, _ in shape} >= {*COLUMNS[taken[0]]}:
                self.check_whole(read)
            raise error(
                f"{self.relation(taken[0])} exists and is not the guard's table.",
                "Rename it: the ledger needs that name in the target's schema.",
            )
        identity = {
            "ledger_id": str(uuid.uuid4()),
            "format_version": tables.FORMAT_VERSION,
            "created_at": datetime.now(UTC).isoformat(),
            "target_name": target_name,
        }
        return [
            f"create schema if not exists {self._qualifier}",
            *map(self._create, COLUMNS),
            self.insert(IDENTITY, [identity]),
        ]

    def check_whole(self, read: Reader) -> None:
        """Creating a lost table anew would quietly put nothing in force."""
        if missing := sorted({*COLUMNS} - duckdb.tables_in(read, self.database, self.schema)):
            cause = f"The ledger in {self.database}.{self.schema} has lost {listed(missing)}."
            raise error(cause, "Have the warehouse's owner restore it from a backup.")

    def _check_format(self, read: Reader) -> None:
        ((version,),) = read(f"select max(format_version) from {self.relation(IDENTITY)}")
        if (version or 0) > tables.FORMAT_VERSION:
            raise error(
                f"The ledger has format {version}; this plugin reads {tables.FORMAT_VERSION}.",
                "Upgrade dbt-contract-guard.",
            )

    def _create(self, table: str) -> str:
        columns = (f"{render(identifier(name))} {kind}" for name, kind in COLUMNS[table].items())
        return f"create table {self.relation(table)} ({', '.join(columns)})"

    def insert(self, table: str, rows: Sequence[Record]) -> str:
        statement = duckdb.insert(self.relation(table), COLUMNS[table], rows)
        # Many models share a macro's text.
        return statement + f" except from {self.relation(table)}" * (table == TEXTS)

    def append(
        self,
        decision: Decision,
        states: Sequence[Accepted] = (),
        further: Mapping[str, Sequence[Record]] | None = None,
    ) -> list[str]:
        texts = {key: text for state in states for key, text in state.texts.items()}
        rows = {
            **tables.to_rows(decision),
            STATE: [state.to_row() for state in states],
            TEXTS: [{"digest": key, "text": text} for key, text in texts.items()],
            **(further or {}),
        }
        return [self.insert(table, records) for table, records in rows.items() if records]

    def identity(self, read: Reader) -> Record:
        if len(rows := self.rows(read, IDENTITY)) != 1:
            raise error(f"{self.relation(IDENTITY)} is damaged.", "Restore it from a backup.")
        return rows[0]

    def accepted(self, read: Reader) -> dict[str, Accepted]:
        latest = sql("row_number() over (partition by asset_id order by revision desc) = 1")
        rows = self._read(read, STATE, self._select(STATE).qualify(latest))
        return {row["asset_id"]: Accepted.from_row(row) for row in rows}

    def texts(self, read: Reader, keys: Collection[str]) -> dict[str, str]:
        rows = self.rows(read, TEXTS, column("digest").isin(*map(string, keys)))
        texts = {row["digest"]: row["text"] for row in rows if digest(row["text"]) == row["digest"]}
        if {*keys} - {*texts}:
            cause = f"A definition in force is missing from {self.relation(TEXTS)}, or was altered."
            raise error(cause, "Restore the table from a backup.")
        return texts

    def rows(
        self, read: Reader, table: str, where: Expression | None = None, **equal_to: str
    ) -> list[Record]:
        wanted = [sql(":a = :b", a=column(name), b=string(v)) for name, v in equal_to.items()]
        return self._read(read, table, self._select(table, all_of([*wanted, where or exp.true()])))

    def holds(self, read: Reader, trace_id: str) -> bool:
        return bool(self._read(read, TRACES, self._select(TRACES, _equals("trace_id", trace_id))))

    def traces(self, read: Reader, limit: int, **equal_to: str | bool | None) -> list[Record]:
        """The newest traces first."""
        self.check_exists(read)
        wanted = [_equals(name, value) for name, value in equal_to.items() if value is not None]
        query = self._select(TRACES, all_of(wanted)).order_by("decided_at desc").limit(limit)
        return self._read(read, TRACES, query)

    def recent(self, read: Reader, most: int) -> list[Record]:
        """The newest few traces of each asset, the newest first."""
        newest = sql(
            f"row_number() over (partition by asset_id order by decided_at desc) <= {most:d}"
        )
        return self._read(
            read, TRACES, self._select(TRACES).qualify(newest).order_by("decided_at desc")
        )

    def decision(self, read: Reader, id_prefix: str) -> Decision:
        self.check_exists(read)
        if not id_prefix.strip():
            raise error("The trace id is empty.", "Take it from `contract-guard traces`.")
        matches = call("starts_with", column("trace_id"), string(id_prefix.lower()))
        traces = self._read(read, TRACES, self._select(TRACES, matches).limit(2))
        if len(traces) != 1:
            amount = "More than one trace has" if traces else "No trace has"
            raise error(
                f"{amount} an id that starts with {quoted(id_prefix)}.",
                "Take the id from `contract-guard traces`.",
            )
        own = _equals("trace_id", traces[0]["trace_id"])
        findings = self._select(FINDINGS, own).order_by("finding_number")
        impacts = self._select(IMPACTS, own).order_by("distance", "consumer_id")
        changes = self._select(CHANGES, own).order_by("position")
        return tables.from_rows(
            traces[0],
            self._read(read, FINDINGS, findings),
            self._read(read, IMPACTS, impacts),
            self._read(read, CHANGES, changes),
        )

    def exists(self, read: Reader) -> bool:
        if exists := IDENTITY in duckdb.tables_in(read, self.database, self.schema):
            self._check_format(read)
        return exists

    def check_exists(self, read: Reader) -> None:
        if not self.exists(read):
            raise self.absent()

    def absent(self) -> GuardError:
        return error(
            f"There is no ledger in {self.database}.{self.schema} yet.",
            "Run `dbt build` on this target first.",
        )

    def _select(self, table: str, where: Expression | None = None) -> exp.Select:
        return select([column(name) for name in COLUMNS[table]], self.relation(table), where)

    def _read(self, read: Reader, table: str, query: Expression) -> list[Record]:
        return [dict(zip(COLUMNS[table], row, strict=True)) for row in read(render(query))]


def _equals(name: str, value: str | bool) -> Expression:
    if isinstance(value, bool):
        return sql(":name = :value", name=column(name), value=exp.Boolean(this=value))
    return sql("lower(:name) = :value", name=column(name), value=string(value.lower()))
