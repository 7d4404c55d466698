"""A file's rows as a query. They never pass through Python."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from contract_guard.core.errors import WarehouseError, error
from contract_guard.core.text import quoted
from contract_guard.core.types import Family, row_type
from contract_guard.dialects import ambient_dialect
from contract_guard.operations.write import csv_layout
from contract_guard.operations.write.clauses import Given, Target
from contract_guard.operations.write.spellings import Spellings
from contract_guard.rules.values import pointer as pointer_to
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.engine import Reader

_KINDS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".parquet": "parquet",
}
_STRING_OR_FRACTION = r'("(?:[^"\\]|\\.)*")|(-?[0-9]+[.eE][0-9.eE+-]*)'
LOADED = "contract_guard_loaded"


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
        name = ambient_dialect().render(
            ambient_dialect().string(re.sub(r"[*?[]", r"[\g<0>]", str(path.resolve())))
        )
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
            shape = engine().temporary_table(
                read, LOADED, f"read_parquet({name}, hive_partitioning = false)"
            )
        except WarehouseError as cause:
            raise _unreadable(self.path, cause) from cause
        return Given(
            f"select * from {LOADED}", csv_layout.stored_names([own for own, _ in shape], columns)
        )

    def _csv(self, read: Reader, target: Target, name: str, layout: csv_layout.Layout) -> Given:
        own = [f"c{n}" for n in range(len(layout.names))]
        options = (
            f"header = false, skip = {layout.header_line}, "
            f"delim = {ambient_dialect().literal(layout.delimiter)}, "
            "quote = '\"', escape = '\"', auto_detect = false, compression = 'none', "
            "hive_partitioning = false, "
            f"columns = {dict.fromkeys(own, 'VARCHAR')}"
        )
        is_filled = " or ".join(f"trim({each}) <> ''" for each in own)
        cells = "regexp_replace(columns(*), '^ ', '') as '\\0'" if layout.is_spaced else "*"
        rows = f"(select {cells} from read_csv({name}, {options}) where {is_filled})"
        engine().temporary_table(read, LOADED, rows)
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
    causes = re.findall(
        r"^(?:Expected Number of C|Value with unterminated|Maximum line).*", text, re.M
    )
    why = " ".join([text.partition("\n")[0], *causes[-1:]]).rstrip(". ")
    return error(
        f"Cannot read {quoted(path.name)}: {why[:300]}.", "Mend the file, then write again."
    )


def _json(read: Reader, target: Target, objects: str) -> Given:
    # The engine reads a fraction as a double, with 17 digits at most. So each passes as text.
    mark = uuid4().hex
    marked = f"regexp_replace(json, {ambient_dialect().literal(_STRING_OR_FRACTION)}, '\\1\x01\\2\x02', 'g')"
    exact = f"replace(replace(replace({marked}, '\x01\x02', ''), '\x01', '\"{mark}'), '\x02', '\"')"
    engine().temporary_table(read, LOADED, f"(select json, {exact} as exact from {objects})")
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
        pointer = ambient_dialect().literal(pointer_to(key))
        value, kind = f"json_extract_string(json, {pointer})", row_type(target.shape).member(name)
        digits = f"regexp_replace(json_extract(exact, {pointer}), '\"{mark}([^\"]*)\"', '\\1', 'g')"
        if kind and kind.family is Family.JSON:
            value = f"nullif({digits}, 'null')"
        else:
            has_digits = f"json_type(json, {pointer}) in ('DOUBLE', 'OBJECT', 'ARRAY')"
            value = f"case when {has_digits} then {digits} else {value} end"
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
