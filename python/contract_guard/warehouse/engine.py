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

from contract_guard.core.errors import WarehouseError, error
from contract_guard.core.types import Shape
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import ROWS, aliased, as_rows
from contract_guard.sql.parsing import TableName

SCRATCH_PREFIX = "contract_guard_scratch_"
Row = tuple[Any, ...]
Reader = Callable[[str], list[Row]]
Records = Sequence[Mapping[str, object]]


@dataclass(frozen=True)
class Constraint:
    broken: str
    """The condition that breaks it."""
    required: str | None = None
    """The column, if all that it asks is that this is not null."""


@dataclass(frozen=True)
class Key:
    """Columns by which a table of the ledger is searched."""

    columns: str
    is_unique: bool = False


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


class DependentViews(Protocol):
    """The views that the engine would drop with a table that is being replaced."""

    def before_replacing(self) -> None: ...

    def restore(self) -> None: ...

    def survivors(self) -> dict[tuple[str, str], bool]:
        """Whether each, by its schema and name, is there now."""


class Engine(ABC):
    name: str
    """Of its dbt adapter."""
    dialect: Dialect
    is_tested = True
    has_transactions = False
    survives_failures = True
    """Whether a build can go on after one of the guard's statements has failed."""
    has_temporary_tables = False
    """If not, they are ordinary tables in the ledger's schema, dropped as the run ends."""
    has_concurrent_sessions = False
    """Whether other processes may use the ledger meanwhile, taking turns by `locked`."""
    has_constraints = False
    constrains_by_default = False
    casts_leniently = True
    """Whether it has a TRY_CAST of its own."""
    most_columns: int | None = None
    """That one query may select."""
    default_strategy = "default"
    """Of an incremental model."""
    microbatch_strategy: str | None = None
    """The strategy by which it writes a microbatch, if not by replacing the batch's window."""
    ledger_timestamp = "TIMESTAMP"
    row_number: str | None = None
    """A hidden column by which a scan skips rows, where the ledger has no indexes."""
    temporary_schema: tuple[str | None, str | None]

    @abstractmethod
    def describe(self, read: Reader, rows: str) -> Shape:
        """Binds a relation, or a query in parentheses, without computing a row."""

    @abstractmethod
    def tables_in(self, read: Reader, database: str, schema: str) -> set[str]:
        """Views too, in lower case."""

    def lacks(self, read: Reader, table: TableName) -> bool:
        """Whether it is sure that there is no such table or view."""
        database, schema, name = table
        return name not in self.tables_in(read, database, schema)

    def every_column(self, read: Reader) -> dict[TableName, list[str]] | None:
        """None where no one query tells."""
        return None

    def view_statements(self, read: Reader) -> dict[TableName, str] | None:
        """Each live view's definition by its full name. None where no one query tells."""
        return None

    def single_views(self, read: Reader) -> Mapping[TableName, str] | None:
        """The same, for a build that holds locks and looks at only a few."""
        return self.view_statements(read)

    def view_query(self, statement: str) -> str:
        return statement

    def dependent_views(self, read: Reader, relation: str) -> DependentViews | None:
        """None unless replacing the relation would take views with it."""
        return None

    def writable(self, read: Reader, table: Sequence[str], relation: str) -> Writable:
        raise error(
            f"A checked write needs transactions, which the guard cannot count on in {self.name}.",
            "Write through a dbt model instead.",
        )

    def binary(self, value: bytes) -> str:
        """As text that the engine casts back."""
        return "\\x" + value.hex()

    def has_rows(self, read: Reader, relation: str) -> bool:
        return bool(read(f"select 1 from {relation} as probed limit 1"))

    def stand_in(self, shape: Shape) -> str:
        """No rows, in this shape."""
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
        return as_rows(self.records(kinds, rows or [{}]) + " where false" * (not rows))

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
        """As the ledger keeps it. It is in UTC."""
        return self.dialect.cast_text(
            self.dialect.literal(str(value).removesuffix("+00:00")), self.ledger_timestamp
        )

    def temporary(self, name: str) -> str:
        """As dbt spells it."""
        return self.dialect.name_of(*self.temporary_schema, name)

    def temporary_view(self, read: Reader, name: str, rows: str) -> Shape:
        self.create_temporary(read, "view", name, rows)
        return self.describe(read, self.temporary(name))

    def temporary_table(self, read: Reader, name: str, rows: str) -> Shape:
        self.create_temporary(read, "table", name, rows)
        return self.describe(read, self.temporary(name))

    def create_temporary(self, read: Reader, kind: str, name: str, rows: str) -> None:
        read(self.dropping(kind, self.temporary(name)))
        read(f"create {kind} {self.temporary(name)} as select * from {rows} as given")

    def dropping(self, kind: str, relation: str) -> str:
        return f"drop {kind} if exists {relation}"

    def copying(self, relation: str, copy: str) -> list[str]:
        return [self.dropping("table", copy), f"create table {copy} as select * from {relation}"]

    def refilling(self, relation: str, source: str) -> list[str]:
        """In place, which keeps the table's constraints, indexes and grants."""
        return [f"delete from {relation}", f"insert into {relation} select * from {source}"]

    def regranting(self, read: Reader, relation: str) -> list[str]:
        """Gives a relation that is about to be made anew the grants that it has now."""
        return []

    def renaming(self, relation: str, new: str) -> str | None:
        """None if it is not known to be possible."""
        return None

    def update(
        self, read: Reader, table: str, shape: Shape, name: str, value: str, where: str
    ) -> None:
        """`value` and `where` are SQL on the table's rows, under the alias `ROWS`."""
        read(f"update {table} as {ROWS} set {self.dialect.name_of(name)} = {value} where {where}")

    def delete(self, read: Reader, table: str, where: str) -> None:
        read(f"delete from {table} as {ROWS} where {where}")

    def set_checks(
        self,
        read: Reader,
        table: Sequence[str],
        wanted: Mapping[str, Constraint],
        *,
        is_audited: bool = False,
    ) -> set[str]:
        """Gives the table these constraints, by name, and no others of the guard's.

        Returns those that it then has: one that stored rows break is left out.
        """
        return set()

    def broken_constraint(self, message: str, table: str) -> str | None:
        """Which of the guard's constraints on this table an error is about, if any."""
        return None

    @contextmanager
    def transaction(self, read: Reader, *, is_steady: bool = False) -> Iterator[None]:
        """A steady one sees the same rows throughout."""
        if not self.has_transactions:
            yield
            return
        read(self._beginning(is_steady))
        try:
            yield
        except BaseException:
            with suppress(WarehouseError):
                read("rollback")
            raise
        read("commit")

    def _beginning(self, is_steady: bool) -> str:
        return "begin"

    def transaction_id(self, read: Reader) -> int | None:
        """Differs from one statement to the next outside a transaction."""
        return int(read("select txid_current()")[0][0]) if self.has_transactions else None

    @contextmanager
    def locked(
        self, read: Reader, own: Collection[str], shared: Collection[str] = ()
    ) -> Iterator[None]:
        """Keeps other processes off these names, or for `shared` those that would own them."""
        yield

    def is_alone(self, read: Reader) -> bool:
        """Whether no other process holds a lock."""
        return True

    def creating_schema(self, read: Reader, database: str, schema: str) -> list[str]:
        return [f"create schema if not exists {self.dialect.name_of(database, schema)}"]

    def ledger_table(
        self, relation: str, types: Mapping[str, str], keys: Iterable[Key]
    ) -> list[str]:
        """The statements that create it."""
        columns = (
            f"{self.dialect.name_of(name)} {self.dialect.types.get(kind, kind)}"
            for name, kind in types.items()
        )
        return [f"create table {relation} ({', '.join(columns)})"]

    def appending(self, relation: str, names: Iterable[str], query: str) -> str:
        """To a table of the ledger."""
        return f"insert into {relation} ({', '.join(map(self.dialect.name_of, names))}) {query}"
