"""How Postgres spells the guard's own SQL."""

from __future__ import annotations

import re

from contract_guard.core.errors import UnsupportedError
from contract_guard.core.types import NUMERIC, ColumnType, parse_type
from contract_guard.sql.dialect import Dialect

TRY_CAST = "pg_temp.contract_guard_try_cast"
"""Postgres has none, so a connection defines it before the first statement that needs it."""
_JSONB = "cast({0} as jsonb)"
_OBJECT = f"case jsonb_typeof({_JSONB}) when 'object' then {_JSONB} end"
_HASH = "hash_array_extended(array[{0}], 0)"

_FUNCTIONS = {
    "try_cast": f"cast({TRY_CAST}({{0}}, {{2}}, cast(null as {{1}})) as {{1}})",
    "exact": '({0} collate "C")',
    # Postgres can hash-join on the equality of arrays, but not on IS NOT DISTINCT FROM.
    "same": "(array[{0}] = array[{1}])",
    "hash": "hashtext(cast({0} as text))",
    "row_hash": "cast(cast('x' || left(md5(cast(row({all}) as text)), 16) as bit(64)) as bigint)",
    "hash_input": "{0}",
    "long_hash_input": "{0}",
    "fraction_from": "(cast({0} & 9007199254740991 as float8) / 9007199254740992)",
    "uuid_from": "cast(md5(cast({0} as text)) as uuid)",
    "padded_text": "case when {0} is not null then concat({0}) end",
    "sha256": "encode(sha256(convert_to({0}, 'UTF8')), 'hex')",
    "uuid": "gen_random_uuid()",
    "starts_with": "starts_with({0}, {1})",
    "matches": "({0} ~ {1})",
    "first_group": "coalesce(substring({0} from {1}), '')",
    "is_nan": "({0} = 'NaN')",
    "is_finite": "(abs({0}) < 'Infinity')",
    "is_finite_moment": "isfinite({0})",
    "in_zone": "timezone({1}, {0})",
    "epoch": "cast(extract(epoch from {0}) as float8)",
    "dimensions": "coalesce(array_dims({0}), cast(cardinality({0}) as text))",
    "transform": "array(select {2} from unnest({0}) as guard_items ({1}))",
    "size": "cardinality({0})",
    "first_item": "({0})[1]",
    "filter": "array(select {1} from unnest({0}) as guard_items ({1}) where {2})",
    "count_pairs": "(select count(*) from unnest({0}, {1}) as p (a, b) where {2})",
    "repeats_an_item": (
        "(select count(guard_i) <> count(distinct guard_i) from unnest({0}) as guard_i)"
    ),
    "sum_of_squares": "(select sum(guard_i * guard_i) from unnest({0}) as guard_i)",
    "json_object": "cast(json_object(cast(array[{all}] as text[])) as text)",
    "json_text": f"({_JSONB} #>> array[]::text[])",
    "json_member": f"({_JSONB} -> {{1}})",
    "json_member_text": f"({_JSONB} ->> {{1}})",
    "json_items": (
        f"case when {{0}} is not null then "
        f"array(select jsonb_path_query({_JSONB}, 'strict $[*]', silent => true)) end"
    ),
    "json_values": f"array(select value from jsonb_each({_OBJECT}))",
    "json_keys": f"case when {{0}} is not null then array(select jsonb_object_keys({_OBJECT})) end",
    "json_kind": (
        f"case jsonb_typeof({_JSONB}) when 'string' then 'VARCHAR' when 'number' then case when "
        "cast({0} as text) like '%.%' then 'DOUBLE' else 'BIGINT' end "
        f"else upper(jsonb_typeof({_JSONB})) end"
    ),
    "aggregate_order": "order by {0}",
    "sample_key": "(hash_array_extended(array[{all}], 0) & 1073741823)",
    "sample_input": _HASH,
    "with_column": "(select *, {1} from {0} as unmarked offset 0)",
    "plain_text": '(cast({0} as text) collate "default")',
    "rough_distinct": f"count(distinct {_HASH}) filter (where {{0}} is not null)",
    "repeats": (
        "(select array[sum(n), sum(greatest(n - 1, 0)), sum(greatest(n - 2, 0)), "
        "sum(greatest(n - 3, 0))]::float8[] from (select count(*) as n from unnest({0}) as guard_i "
        "where guard_i is not null group by guard_i) as guard_counts having count(*) > 0)"
    ),
    "collect": "array_agg({0})",
    "mix": (
        "(select cast(json_object_agg(guard_i, guard_n) as text) from (select guard_i, count(*) "
        "as guard_n from unnest({0}) as guard_i where guard_i is not null group by 1 "
        "limit {1} + 1) as guard_mix having count(*) <= {1})"
    ),
}
_TYPES = {
    "VARCHAR": "text",
    "DOUBLE": "double precision",
    "DOUBLE[]": "double precision[]",
    "HUGEINT": "numeric(38, 0)",
    "UHUGEINT": None,
    "JSON": "jsonb",
}
_ESCAPE = re.compile(r"\\x(\{[0-9a-fA-F]+\}|[0-9a-fA-F]{2})|\\.", re.DOTALL)
_RE2_SPELLINGS = re.compile(
    rf"{_ESCAPE.pattern}|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]\\])*\]|\(\?P<\w+>|\{{\d+,?\d*\}}|\.",
    re.DOTALL,
)
_ESCAPES = {r"\b": r"\y", r"\B": r"\Y", r"\z": r"\Z"}
_MOST_REPEATS = 255


class PostgresDialect(Dialect):
    name = "postgres"
    functions = _FUNCTIONS
    types = _TYPES
    counts_distinct_apart = True
    widens_sums = True
    orders_every_type = False

    def declared(self, kind: ColumnType) -> ColumnType:
        return parse_type("double precision") if kind.text.strip().lower() == "float" else kind

    def nested_from_text(self, text: str, stored: ColumnType) -> tuple[str, str]:
        as_json = self.cast_text(text, "JSON", lenient=True)
        from_json = f"array(select jsonb_array_elements_text({as_json}))"
        own = self.cast_text(text, "text[]", lenient=True)
        items = f"case when ltrim({text}) like '[%' then {from_json} else {own} end"
        result = self.cast_text(items, stored.text, lenient=True)
        exact = "numeric[]" if stored.members[0][1].family in NUMERIC else "text[]"
        meant = self.cast_text(items, exact, lenient=True)
        is_json = f"(ltrim({text}) not like '[%' or {as_json} is not null)"
        return result, f"{is_json} and cast({result} as {exact}) = {meant}"

    def pattern(self, re2: str) -> str:
        # Here `.` would match a line break.
        dot = "." if re.match(r"\(\?[im]*s", re2) else r"[^\n]"

        def translated(part: re.Match[str]) -> str:
            repeats = map(int, re.findall(r"\d+", part[0])) if part[0][0] == "{" else ()
            if part[0] in (r"\p", r"\P", r"\Q") or max(repeats, default=0) > _MOST_REPEATS:
                raise UnsupportedError("Postgres has no Unicode classes, nor over 255 repeats")
            if part[1]:
                return rf"\U{int(part[1].strip('{}'), 16):08x}"
            if part[0][0] == "[":
                return _ESCAPE.sub(translated, part[0])
            return {"(": "(", ".": dot}.get(part[0][0]) or _ESCAPES.get(part[0], part[0])

        return _RE2_SPELLINGS.sub(translated, re2)


POSTGRES = PostgresDialect()
