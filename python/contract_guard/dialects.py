"""How each engine spells the types and functions that the guard's own SQL uses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.dialects import DIALECT_MODULE_NAMES

_SYNONYMS = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark"}
TRY_CAST = "pg_temp.contract_guard_try_cast"
"""Postgres has none, so a connection defines it before the first statement that needs it."""
_JSONB = "cast({0} as jsonb)"
_OBJECT = f"case jsonb_typeof({_JSONB}) when 'object' then {_JSONB} end"

# DuckDB, Postgres, Spark. None where it has no such thing. `{all}` is every argument.
_FUNCTIONS: dict[str, tuple[str, str | None, str | None]] = {
    "try_cast": (
        "try_cast({0} as {1})",
        f"cast({TRY_CAST}({{0}}, {{2}}, cast(null as {{1}})) as {{1}})",
        "try_cast({0} as {1})",
    ),
    "exact": ('({0} collate "binary")', '({0} collate "C")', "{0}"),
    # Postgres can join on the equality of arrays by hashing, but not on IS NOT DISTINCT FROM.
    "same": ("({0} is not distinct from {1})", "(array[{0}] = array[{1}])", "({0} <=> {1})"),
    "hash": ("hash({0})", "hashtext(cast({0} as text))", "cast(hash({0}) as bigint)"),
    "sha256": ("sha256({0})", "encode(sha256(convert_to({0}, 'UTF8')), 'hex')", "sha2({0}, 256)"),
    "uuid": ("uuid()", "gen_random_uuid()", "uuid()"),
    "starts_with": ("starts_with({0}, {1})", "starts_with({0}, {1})", "startswith({0}, {1})"),
    "matches": ("regexp_matches({0}, {1})", "({0} ~ {1})", "regexp_like({0}, {1})"),
    "glob": ("({0} glob {1})", None, None),
    "is_listed": ("(list_position([{1}], {0}) is not null)", None, None),
    # Of 64 neighbouring integers: which are there, as the bits of one number.
    "bitmap": ("bit_or(cast(1 as ubigint) << cast({0} & 63 as ubigint))", None, None),
    "first_group": (
        "regexp_extract({0}, {1}, 1)",
        "coalesce(substring({0} from {1}), '')",
        "regexp_extract({0}, {1}, 1)",
    ),
    "count_nulls": ("(count(*) - count({0}))", None, "(count(*) - count({0}))"),
    "is_nan": ("isnan({0})", "({0} = 'NaN')", "isnan({0})"),
    "is_finite": ("isfinite({0})", "(abs({0}) < 'Infinity')", "(abs({0}) < double('inf'))"),
    "is_finite_moment": ("isfinite({0})", "isfinite({0})", "true"),
    "parse_moment": ("try_strptime({0}, {1})", None, "try_to_timestamp({0}, {2})"),
    "in_zone": ("timezone({1}, {0})", "timezone({1}, {0})", "to_utc_timestamp({0}, {1})"),
    "epoch": (
        "epoch({0})",
        "cast(extract(epoch from {0}) as float8)",
        "(unix_micros(cast({0} as timestamp)) / 1e6)",
    ),
    "field": ("struct_extract({0}, {1})", None, "{0}[{1}]"),
    "entry": ("map_extract({0}, {1})[1]", None, "try_element_at({0}, {1})"),
    "size": ("len({0})", "cardinality({0})", "array_size({0})"),
    "first_item": ("({0})[1]", "({0})[1]", "try_element_at({0}, 1)"),
    "filter": (
        "list_filter({0}, lambda {1}: {2})",
        "array(select {1} from unnest({0}) as guard_items ({1}) where {2})",
        "filter({0}, {1} -> {2})",
    ),
    "count_pairs": (
        "len(list_filter(list_transform(list_zip({0}, {1}), lambda z: {{a: z[1], b: z[2]}}), "
        "lambda p: {2}))",
        "(select count(*) from unnest({0}, {1}) as p (a, b) where {2})",
        "array_size(filter(zip_with({0}, {1}, (a, b) -> struct(a, b)), p -> {2}))",
    ),
    "repeats_an_item": (
        "(list_count({0}) <> list_unique({0}))",
        "(select count(guard_i) <> count(distinct guard_i) from unnest({0}) as guard_i)",
        "(array_compact({0}) <> array_distinct(array_compact({0})))",
    ),
    "sum_of_squares": (
        "list_dot_product({0}, {0})",
        "(select sum(guard_i * guard_i) from unnest({0}) as guard_i)",
        "aggregate({0}, 0d, (total, item) -> total + item * item)",
    ),
    "json_object": (
        "cast(json_object({all}) as varchar)",
        "cast(json_object(cast(array[{all}] as text[])) as text)",
        "to_json(map({all}))",
    ),
    "json_text": ("json_extract_string({0}, '$')", f"({_JSONB} #>> array[]::text[])", None),
    # These two take a name, and the same as a JSON pointer.
    "json_member": ("json_extract({0}, {2})", f"({_JSONB} -> {{1}})", None),
    "json_member_text": (
        "json_extract_string({0}, {2})",
        f"({_JSONB} ->> {{1}})",
        "try_element_at(from_json({0}, 'map<string, string>'), {1})",
    ),
    "json_items": (
        "json_extract({0}, '$[*]')",
        f"case when {{0}} is not null then "
        f"array(select jsonb_path_query({_JSONB}, 'strict $[*]', silent => true)) end",
        None,
    ),
    "json_values": (
        "json_extract({0}, '$.*')",
        f"array(select value from jsonb_each({_OBJECT}))",
        None,
    ),
    "json_keys": (
        "json_keys({0})",
        f"case when {{0}} is not null then array(select jsonb_object_keys({_OBJECT})) end",
        None,
    ),
    "json_kind": (
        "json_type({0})",
        f"case jsonb_typeof({_JSONB}) when 'string' then 'VARCHAR' when 'number' then case when "
        "cast({0} as text) like '%.%' then 'DOUBLE' else 'BIGINT' end "
        f"else upper(jsonb_typeof({_JSONB})) end",
        None,
    ),
}


@dataclass(frozen=True)
class Dialect:
    name: str
    """As sqlglot calls it."""
    functions: Mapping[str, str | None] = field(default_factory=dict)
    """Where one is not listed, sqlglot translates DuckDB's."""
    types: Mapping[str, str | None] = field(default_factory=dict)
    """By DuckDB's name in capitals, where they differ."""
    skips_blocks: bool = False
    """Whether it counts a table without reading it, and a join reads only its keys' range."""
    counts_distinct_apart: bool = False
    """Whether a distinct count slows the aggregates beside it by more than a second scan costs."""

    def has(self, function: str) -> bool:
        """Whether it has a spelling of its own. A shortcut pays only where it was measured."""
        return self.functions.get(function) is not None


def _functions(position: int) -> dict[str, str | None]:
    return {name: spellings[position] for name, spellings in _FUNCTIONS.items()}


DUCKDB = Dialect("duckdb", _functions(0), skips_blocks=True)
POSTGRES = Dialect(
    "postgres",
    _functions(1),
    {
        "VARCHAR": "text",
        "DOUBLE": "double precision",
        "DOUBLE[]": "double precision[]",
        "HUGEINT": "numeric(38, 0)",
        "UHUGEINT": None,
        "JSON": "jsonb",
    },
    counts_distinct_apart=True,
)
SPARK = Dialect(
    "spark",
    _functions(2),
    {
        "VARCHAR": "string",
        "DOUBLE[]": "array<double>",
        "HUGEINT": "decimal(38, 0)",
        "UHUGEINT": None,
        "TIMESTAMPTZ": "timestamp",
        "TIME": None,
        "JSON": None,
    },
    counts_distinct_apart=True,
)
CURRENT: ContextVar[Dialect] = ContextVar("dialect", default=DUCKDB)


def of_adapter(adapter: str) -> Dialect:
    if known := next((d for d in (DUCKDB, POSTGRES, SPARK) if d.name == adapter), None):
        return known
    name = _SYNONYMS.get(adapter, adapter)
    name = name if name in DIALECT_MODULE_NAMES else ""
    kinds = ("VARCHAR", "DOUBLE", "TIMESTAMP", "TIMESTAMPTZ", "BOOLEAN", "HUGEINT")
    return Dialect(name, {}, {k: exp.DataType.build(k, dialect="duckdb").sql(name) for k in kinds})


@contextmanager
def speaking(dialect: Dialect) -> Iterator[None]:
    earlier = CURRENT.set(dialect)
    try:
        yield
    finally:
        CURRENT.reset(earlier)
