"""What the guard asks of an engine. The defaults assume no transactions."""

from __future__ import annotations

import csv
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from sqlglot import exp

from contract_guard.core.decisions import Finding, Status
from contract_guard.core.errors import GuardError, Location, WarehouseError, error
from contract_guard.core.types import Shape
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import ROWS, Expression, aliased, as_rows
from contract_guard.sql.parsing import TableName
from contract_guard.warehouse.row_file import AppendCsv, GivenRows, RowFile

SCRATCH_PREFIX = "contract_guard_scratch_"
Row = tuple[Any, ...]
Reader = Callable[[str], list[Row]]
Executor = Callable[[str], list[Row]]
"""Runs a statement that changes something."""
Records = Sequence[Mapping[str, object]]
QueryScreen = Callable[[str], None]
"""Raises `GuardError` for a query that could reach files, the network or settings."""


@dataclass(frozen=True)
class Constraint:
    broken: str
    """The SQL condition that is true of a row that breaks it."""
    required: str | None = None
    """The column, if this is a plain NOT NULL constraint."""


@dataclass(frozen=True)
class Key:
    """Columns by which a ledger table is searched."""

    columns: str
    is_unique: bool = False


@dataclass(frozen=True, kw_only=True)
class LedgerAccess:
    """The ledger's tables, by what each role has to do with them."""

    tables: Collection[str]
    views: Collection[str]
    public: Collection[str]
    """Those that analysts read."""
    traces: str
    archives: str
    """It excuses missing traces, so only who may delete them may add to it."""
    for_checks: Collection[str]
    for_reviews: Collection[str]
    for_archiving: Collection[str]
    """These three are the tables to which each appends."""
    archived: Collection[str]
    """Those from which archiving deletes."""
    creating: Mapping[str, Sequence[str]]
    """The statements that create each table and view that an earlier release lacks."""
    upgrading: Sequence[str]
    """The rest of the upgrade. It is safe to run twice."""


@dataclass(frozen=True)
class CatalogKey:
    """A constraint or a unique index that a table has in the database."""

    kind: str
    """`primary key`, `unique`, `not null` or `foreign key`."""
    columns: tuple[str, ...]
    target: TableName | None = None
    target_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Writable:
    """What a direct write needs to know of a table."""

    shape: Shape
    defaults: dict[str, str]
    """As SQL, by the column's name in lower case."""
    has_generated_column: bool
    row_id: str
    """SQL that names a stored row for as long as the write lasts. `{0}` is the table's alias."""
    row_id_type: str
    locking: str | None = None
    """The statement that keeps other clients from writing meanwhile."""
    insert_option: str = ""


@dataclass(frozen=True)
class LostView:
    schema: str
    name: str
    why: str
    """A sentence. It may be the warehouse's error, with any value in it masked."""

    def finding(self, asset_name: str, location: Location | None = None) -> Finding:
        return Finding(
            asset=asset_name,
            rule="dependentView",
            rule_name=f"{self.schema}.{self.name}",
            status=Status.FAIL,
            blocking=False,
            expected=f"the view {self.schema}.{self.name} is put back",
            observed=f"it was dropped with the old table. {self.why}",
            location=location,
        )


class DependentViews(Protocol):
    """The views that the engine would drop with a table that is being replaced."""

    def before_replacing(self) -> None: ...

    def restore(self) -> list[LostView]:
        """Puts them back on the new table. Returns those that are gone, or go with the old one."""

    def survivors(self) -> dict[tuple[str, str], bool]:
        """Whether each view, by its schema and name, exists now."""


class Engine(ABC):
    name: str
    """The name of its dbt adapter."""
    dialect: Dialect
    is_tested = True
    has_transactions = False
    survives_failures = True
    """Whether a build can go on after one of the guard's statements has failed."""
    has_temporary_tables = False
    """If not, the guard uses tables in the ledger's schema, and drops them as the run ends."""
    has_concurrent_sessions = False
    """Whether other processes may use the ledger at the same time, which needs `locked`."""
    has_constraints = False
    constrains_by_default = False
    drops_before_renaming = False
    """Whether to drop a table ahead of its replacement, which spares dbt's backup of it."""
    casts_leniently = True
    """Whether it has a TRY_CAST of its own."""
    most_columns: int | None = None
    """The most columns that one query may select."""
    default_strategy = "default"
    """The adapter's default `incremental_strategy`."""
    microbatch_strategy: str | None = None
    """The strategy by which it writes a microbatch, if not by replacing the batch's window."""
    ledger_timestamp = "TIMESTAMP"
    row_number: str | None = None
    """A hidden column that lets a scan skip old ledger rows, on an engine without indexes."""
    temporary_schema: tuple[str | None, str | None]
    materializations: Sequence[str] = ("table", "view", "incremental", "snapshot", "seed")
    """The adapter's materializations that the guard wraps."""
    table_settings: Collection[str] | None = None
    """The configs with which its adapter creates other than a plain table. None if unknown."""
    python_materializations: Sequence[str] = ("table", "incremental")
    """Those that can build a Python model."""

    @classmethod
    def for_ledger(cls, database: str, schema: str) -> Engine:
        """An engine without temporary tables keeps its scratch tables beside the ledger."""
        return cls()

    @classmethod
    def roles_script(
        cls,
        profile: Mapping[str, str],
        ledger: Callable[[Engine], LedgerAccess],
        sources: Callable[[], Mapping[str, Collection[str]]],
    ) -> str | None:
        """SQL that lets the profile's user only append to the ledger, and only read sources.

        `sources` gives their tables by schema. None if the guard has no script for the engine.
        """
        return None

    @abstractmethod
    def describe(self, read: Reader, rows: str) -> Shape:
        """The columns of a relation, or of a query in parentheses. No row is computed."""

    @abstractmethod
    def tables_in(self, read: Reader, database: str, schema: str) -> set[str]:
        """The names of the schema's tables and views, in lower case."""

    def lacks(self, read: Reader, table: TableName) -> bool:
        """True only if the catalog shows that there is no such table or view."""
        database, schema, name = table
        return name not in self.tables_in(read, database, schema)

    def every_column(self, read: Reader) -> dict[TableName, list[str]] | None:
        """The column names of every table. None if no single query can list them."""
        return None

    def keys_of(self, read: Reader, table: TableName) -> list[CatalogKey]:
        """Those that are on plain columns, and cover every row."""
        return []

    def view_statements(self, read: Reader) -> dict[TableName, str] | None:
        """Each live view's definition by its full name. None if no single query lists them."""
        return None

    def single_views(self, read: Reader) -> Mapping[TableName, str] | None:
        """As `view_statements`, for a build that holds locks and needs only a few views."""
        return self.view_statements(read)

    def view_query(self, statement: str) -> str:
        return statement

    def dependent_views(self, execute: Executor, relation: str) -> DependentViews | None:
        """None unless replacing the relation would drop views that read it."""
        return None

    def writable(self, read: Reader, table: Sequence[str], relation: str) -> Writable:
        raise self._takes_no_writes()

    def binary(self, value: bytes) -> str:
        """The bytes as text that the engine can cast to its binary type."""
        return "\\x" + value.hex()

    def has_rows(self, read: Reader, relation: str) -> bool:
        return bool(read(f"select 1 from {relation} as probed limit 1"))

    def estimated_rows(self, read: Reader, relation: str) -> int:
        """Columnar engines answer this from their metadata."""
        return int(read(f"select count(*) from {relation} as counted")[0][0])

    def stand_in(self, shape: Shape) -> str:
        """A subquery with these columns and no rows."""
        columns = [aliased(self.dialect.cast(exp.null(), kind.text), name) for name, kind in shape]
        return self.dialect.subquery(exp.Select(expressions=columns).where(exp.false()))

    def csv_rows(
        self, path: str, delimiter: str | None, types: Mapping[str, str] | None = None
    ) -> str:
        """A seed's file as dbt loads it, or without `types` as text."""
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            header, *lines = filter(None, csv.reader(file, delimiter=delimiter or ","))
        kinds = types or dict.fromkeys(header, "VARCHAR")
        rows = [
            {
                name: None if cell.lower() in ("", "null") else cell
                for name, cell in zip(kinds, line, strict=False)
            }
            for line in lines
        ]
        query = self.records(kinds, rows or [{}])
        return as_rows(query if rows else f"{query} where false")

    def records(self, types: Mapping[str, str], rows: Records) -> str:
        """A query for these rows."""
        texts = (
            ", ".join(
                "null" if (v := row.get(name)) is None else self.dialect.literal(str(v))
                for name in types
            )
            for row in rows
        )
        columns = (
            f"{self.dialect.cast_text(f'c{n}', kind)} as {self.dialect.name_of(name)}"
            for n, (name, kind) in enumerate(types.items())
        )
        names = ", ".join(f"c{n}" for n in range(len(types)))
        return (
            f"select {', '.join(columns)} from (values ({'), ('.join(texts)})) as given ({names})"
        )

    def moment(self, value: datetime | str) -> str:
        """A UTC time as SQL, in the type of the ledger's timestamps."""
        return self.dialect.cast_text(
            self.dialect.literal(str(value).removesuffix("+00:00")), self.ledger_timestamp
        )

    def temporary(self, name: str) -> str:
        """The full name of a temporary relation, as dbt writes it."""
        return self.dialect.name_of(*self.temporary_schema, name)

    def temporary_view(self, execute: Executor, name: str, rows: str) -> Shape:
        self.create_temporary(execute, "view", name, rows)
        return self.describe(execute, self.temporary(name))

    def temporary_table(self, execute: Executor, name: str, rows: str) -> Shape:
        self.create_temporary(execute, "table", name, rows)
        return self.describe(execute, self.temporary(name))

    def create_temporary(self, execute: Executor, kind: str, name: str, rows: str) -> None:
        execute(self.dropping(kind, self.temporary(name)))
        execute(f"create {kind} {self.temporary(name)} as select * from {rows} as given")

    def dropping(self, kind: str, relation: str) -> str:
        return f"drop {kind} if exists {relation}"

    def copying(self, relation: str, copy: str) -> list[str]:
        return [self.dropping("table", copy), f"create table {copy} as select * from {relation}"]

    def refilling(self, relation: str, source: str) -> list[str]:
        """Statements that replace a table's rows and keep its constraints, indexes and grants."""
        return [f"delete from {relation}", f"insert into {relation} select * from {source}"]

    def regranting(self, read: Reader, relation: str) -> list[str]:
        """Statements that give a relation its present grants again, once it is recreated."""
        return []

    def renaming(self, relation: str, new: str) -> str | None:
        """The statement that renames a table. None if the engine is not known to have one."""
        return None

    def update(
        self, execute: Executor, table: str, shape: Shape, name: str, value: str, where: str
    ) -> None:
        """`value` and `where` are SQL on the table's rows, under the alias `ROWS`."""
        execute(
            f"update {table} as {ROWS} set {self.dialect.name_of(name)} = {value} where {where}"
        )

    def delete(self, execute: Executor, table: str, where: str) -> None:
        execute(f"delete from {table} as {ROWS} where {where}")

    def set_checks(
        self,
        execute: Executor,
        table: Sequence[str],
        wanted: Mapping[str, Constraint],
        *,
        is_audited: bool = False,
    ) -> set[str]:
        """Gives the table these constraints, by name, and no others of the guard's.

        Returns the names of those that it then has. One that stored rows break is left out.
        """
        return set()

    def broken_constraint(self, message: str, table: str) -> str | None:
        """Which of the guard's constraints on this table an error is about, if any."""
        return None

    @contextmanager
    def transaction(self, execute: Executor, *, is_steady: bool = False) -> Iterator[None]:
        """With `is_steady`, every query in it sees the same rows (repeatable read)."""
        if not self.has_transactions:
            yield
            return
        execute(self._beginning(is_steady))
        try:
            yield
        except BaseException:
            with suppress(WarehouseError):  # The first error says more, and nothing is committed.
                execute("rollback")
            raise
        execute("commit")

    def _beginning(self, is_steady: bool) -> str:
        return "begin"

    def transaction_id(self, read: Reader) -> int | None:
        """Differs from one statement to the next outside a transaction."""
        return int(read("select txid_current()")[0][0]) if self.has_transactions else None

    @contextmanager
    def locked(
        self, execute: Executor, own: Collection[str], shared: Collection[str] = ()
    ) -> Iterator[None]:
        """Holds exclusive locks on the names in `own`, and shared locks on those in `shared`."""
        yield

    def is_alone(self, read: Reader) -> bool:
        """Whether no other process holds a lock."""
        return True

    def creating_schema(self, read: Reader, database: str, schema: str) -> list[str]:
        return [f"create schema if not exists {self.dialect.name_of(database, schema)}"]

    def ledger_table(
        self, relation: str, types: Mapping[str, str], keys: Iterable[Key]
    ) -> list[str]:
        """The statements that create a ledger table."""
        columns = (
            f"{self.dialect.name_of(name)} {self.dialect.types.get(kind, kind)}"
            for name, kind in types.items()
        )
        return [f"create table {relation} ({', '.join(columns)})"]

    def adding_column(self, relation: str, name: str, kind: str) -> str:
        own = f"{self.dialect.name_of(name)} {self.dialect.types.get(kind, kind)}"
        return f"alter table {relation} add column {own}"

    def may_alter(self, read: Reader, relation: str) -> bool:
        """False only if the catalog shows that the connection's role may not."""
        return True

    def may_delete(self, read: Reader, relation: str) -> bool:
        """The same."""
        return True

    def writers_that_cannot_delete(self, read: Reader, written: str, other: str) -> list[str]:
        """The roles that can add rows to one table, and cannot delete the other's."""
        return []

    def sharing(self, read: Reader, relation: str, rights: str, like: str) -> list[str]:
        """Statements that give these rights on a new relation to all who append to `like`."""
        return []

    def appending(self, relation: str, names: Iterable[str], query: str) -> str:
        """The statement that appends a query's rows to a ledger table."""
        return f"insert into {relation} ({', '.join(map(self.dialect.name_of, names))}) {query}"

    def parse_as_written(self, text: str) -> list[Expression | None]:
        """A user's statements. Calls stay as written: sqlglot's spelling can give another type."""
        raise self._takes_no_writes()

    def query_screen(self, read: Reader) -> QueryScreen:
        """Keep it as long as the connection: it caches what it reads from the catalog."""

        def refuse(query: str) -> None:
            raise self._takes_no_writes()

        return refuse

    def load_file(
        self, execute: Reader, append: AppendCsv, file: RowFile, table: Writable, folder: Path
    ) -> GivenRows:
        """Loads rows for `table` into the temporary table `LOADED`. `folder` is for copies."""
        raise self._takes_no_writes()

    def _takes_no_writes(self) -> GuardError:
        return error(
            f"A checked write needs transactions, which the guard cannot count on in {self.name}.",
            "Write through a dbt model instead.",
        )
