"""Rows from a file or from Python, as a query. A file's rows never pass through Python."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time
from enum import Enum
from pathlib import Path
from typing import Any
from uuid import UUID

from contract_guard.contracts.types import Family, row_type
from contract_guard.engines import duckdb
from contract_guard.engines.warehouse import Reader
from contract_guard.errors import WarehouseError, error
from contract_guard.sql import as_rows, render, string
from contract_guard.text import quoted
from contract_guard.workflows.writes import csv_layout
from contract_guard.workflows.writes.clauses import Clause, Operation, Target
from contract_guard.workflows.writes.spellings import Spellings

MAX_OBJECTS = 100_000
_KINDS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".parquet": "parquet",
}
_NUMBER = r"\s*:\s*(-?[0-9][0-9.eE+-]*)"
LOADED = "contract_guard_loaded"


@dataclass(frozen=True)
class Given:
    query: str
    names: Sequence[str]
    has_gaps: bool = False
    """Whether some rows lack a key that others have."""

    def clauses(self, target: Target, key: Sequence[str] | None) -> list[Clause]:
        """With a key, a row that has a stored one's updates it."""
        if key is None:
            return [Clause(Operation.INSERT, self.query, self.names)]
        position = {name.lower(): n for n, name in enumerate(self.names)}
        if not key or not {*key} <= {*position} or self.has_gaps:
            raise error(
                "An upsert needs the contract's key, and the same columns, in every row.",
                "Give them, or use a MERGE statement.",
            )
        values = [f"guard_source.v{n}" for n in range(len(self.names))]
        source = (
            f"{as_rows(self.query)} as guard_source "
            f"({', '.join(f'v{n}' for n in position.values())})"
        )
        stored = f"{target.asset.relation} as guard_stored"
        on = " and ".join(
            f"guard_stored.{duckdb.name_of(name)} = try_cast({values[position[name.lower()]]} as "
            f"{kind.text})"
            for name, kind in target.shape
            if name.lower() in key
        )
        updates = (
            f"select {target.stored_row('guard_stored')}, {', '.join(values)} from {stored}, "
            f"{source} where {on}"
        )
        inserts = f"select * from {source} where not exists (select 1 from {stored} where {on})"
        return [
            Clause(Operation.UPDATE, updates, self.names),
            Clause(Operation.INSERT, inserts, self.names),
        ]


@dataclass(frozen=True)
class RowFile:
    path: Path
    encoding: str | None = None
    decimal: str | None = None
    date_format: str | None = None

    def digest(self) -> str:
        if self.path.suffix.lower() not in _KINDS:
            cause = f"Cannot tell what kind of file {quoted(self.path.name)} is."
            raise error(cause, "Save it as .csv, .jsonl or .parquet.")
        if self.decimal not in (None, ".", ","):
            raise error(f"The decimal mark is {quoted(self.decimal)}.", "Use a point or a comma.")
        if not self.path.is_file():
            raise error(f"There is no file {self.path}.", "Check its path.")
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def load(self, read: Reader, target: Target, folder: Path) -> Given:
        """`folder` is for a copy in UTF-8, where one is needed."""
        kind, columns = _KINDS[self.path.suffix.lower()], [name for name, _ in target.shape]
        path = (
            self.path if kind == "parquet" else csv_layout.as_utf8(self.path, self.encoding, folder)
        )
        # The engine would take these characters for a pattern.
        name = render(string(re.sub(r"[*?[]", r"[\g<0>]", str(path.resolve()))))
        try:
            if kind == "csv":
                return self._csv(read, target, name, csv_layout.layout_of(path, columns))
            if kind == "json":
                return _json(
                    read,
                    target,
                    f"(select json from read_json_objects({name}, format = 'auto', "
                    "hive_partitioning = false))",
                )
            shape = duckdb.temporary_table(
                read, LOADED, f"read_parquet({name}, hive_partitioning = false)"
            )
        except WarehouseError as cause:
            raise _unreadable(self.path, cause) from cause
        return Given(f"from {LOADED}", csv_layout.stored_names([own for own, _ in shape], columns))

    def _csv(self, read: Reader, target: Target, name: str, layout: csv_layout.Layout) -> Given:
        own = [f"c{n}" for n in range(len(layout.names))]
        options = (
            f"header = false, skip = {layout.header_line}, "
            f"delim = {render(string(layout.delimiter))}, "
            "quote = '\"', escape = '\"', auto_detect = false, compression = 'none', "
            "hive_partitioning = false, "
            f"columns = {dict.fromkeys(own, 'VARCHAR')}"
        )
        is_filled = " or ".join(f"trim({each}) <> ''" for each in own)
        duckdb.temporary_table(
            read, LOADED, f"(from read_csv({name}, {options}) where {is_filled})"
        )
        columns = {}
        for number, (each, stored) in enumerate(zip(own, layout.names, strict=True), start=1):
            if stored or read(f"select 1 from {LOADED} where trim({each}) <> '' limit 1"):
                columns[each] = (
                    stored or f"column {number}",
                    row_type(target.shape).member(stored),
                )
        values = Spellings(
            read, LOADED, columns, layout.delimiter, self.decimal, self.date_format
        ).plain()
        return Given(
            f"select {', '.join(values)} from {LOADED}", [stored for stored, _ in columns.values()]
        )


def _unreadable(path: Path, cause: WarehouseError) -> Exception:
    text = str(cause)
    if re.search("unicode|utf-?8", text.partition("Possible")[0], re.IGNORECASE):
        return csv_layout.not_in(None)
    # Its other lines quote the row, which may be classified.
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("Original")]
    why = " ".join(lines[:2] if "CSV Error" in text else lines[:1]).rstrip(". ")
    return error(
        f"Cannot read {quoted(path.name)}: {why[:300]}.", "Mend the file, then write again."
    )


def _json(read: Reader, target: Target, objects: str) -> Given:
    duckdb.temporary_table(read, LOADED, objects)
    ((total, others, repeats),) = read(
        "select count(*), count(*) filter (json_type(json) <> 'OBJECT'), "
        f"count(*) filter (list_unique(json_keys(json)) < len(json_keys(json))) from {LOADED}"
    )
    if others or repeats:
        raise error(
            "A row is not a JSON object, or has a key twice.", "Write one {...} on each line."
        )
    counts = read(
        f"select key, count(*) from (select unnest(json_keys(json)) as key from {LOADED}) "
        "group by 1 order by 1 limit 2000"
    )
    names = csv_layout.stored_names([key for key, _ in counts], [name for name, _ in target.shape])
    values = []
    for (key, count), name in zip(counts, names, strict=True):
        pointer = render(string("/" + key.replace("~", "~0").replace("/", "~1")))
        value, kind = f"json_extract_string(json, {pointer})", row_type(target.shape).member(name)
        if kind and kind.family is Family.JSON:
            value = f"nullif(cast(json_extract(json, {pointer}) as varchar), 'null')"
        elif kind and kind.family in (Family.DECIMAL, Family.INTEGER, Family.TEXT):
            # The engine reads a JSON number as a double, which has only 17 digits.
            digits = (
                f"regexp_extract(json, {render(string(re.escape(json.dumps(key)) + _NUMBER))}, 1)"
            )
            is_rounded = (
                f"json_type(json, {pointer}) = 'DOUBLE' "
                f"and try_cast({digits} as double) = try_cast({value} as double)"
            )
            value = f"case when {is_rounded} then {digits} else {value} end"
        if count < total and (default := target.defaults.get(name.lower())):
            value = (
                "case when json_exists(json, "
                f"{pointer}) then {value} else cast({default} as varchar) end"
            )
        values.append(value)
    if not values:
        raise error("There are no rows, or they have no columns.", "Give at least one.")
    return Given(
        f"select {', '.join(values)} from {LOADED}",
        names,
        any(count < total for _, count in counts),
    )


@dataclass(frozen=True)
class RowObjects:
    rows: Sequence[Mapping[str, str | None]]
    """Each value as text, which loses no digit."""

    @classmethod
    def of(cls, objects: Iterable[Any]) -> RowObjects:
        rows: list[dict[str, str | None]] = []
        for each in [objects] if isinstance(objects, Mapping) else objects:
            row = (
                dataclasses.asdict(each)
                if dataclasses.is_dataclass(each) and not isinstance(each, type)
                else each
            )
            if not isinstance(row, Mapping) or not row:
                raise error(
                    "A row is not a mapping of columns to values.", "Pass dicts or dataclasses."
                )
            if len(rows) == MAX_OBJECTS:
                raise error(f"There are more than {MAX_OBJECTS:,} rows.", "Send them as a file.")
            rows.append({str(name): _text(value) for name, value in row.items()})
        if not rows:
            raise error("There are no rows.", "Give at least one.")
        return cls(rows)

    def load(self, target: Target) -> Given:
        keys = list(dict.fromkeys(key for row in self.rows for key in row))
        names = csv_layout.stored_names(keys, [name for name, _ in target.shape])
        absent = [f"cast({target.defaults.get(name.lower(), 'null')} as varchar)" for name in names]
        rows = (
            ", ".join(
                _literal(row[key]) if key in row else other
                for key, other in zip(keys, absent, strict=True)
            )
            for row in self.rows
        )
        query = f"from (values ({'), ('.join(rows)})) as guard_values"
        return Given(query, names, any(len(row) < len(keys) for row in self.rows))


def _literal(text: str | None) -> str:
    if text is None:
        return "null::varchar"
    return " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in text.split("\0"))


def _text(value: Any) -> str | None:
    if isinstance(value, Enum):
        return _text(value.value)
    if isinstance(value, bytes):
        return "".join(f"\\x{byte:02X}" for byte in value)
    if isinstance(value, bool | Mapping | list | tuple):
        return json.dumps(value, default=str)
    if value is not None and not isinstance(value, str | numbers.Number | date | time | UUID):
        raise error(
            f"A value is a {type(value).__name__}, which has no place in a row.",
            "Convert it first.",
        )
    text = None if value is None else str(value)
    if text and re.search("[\ud800-\udfff]", text):
        raise error("A value is not valid Unicode.", "Decode it properly first.")
    return text
