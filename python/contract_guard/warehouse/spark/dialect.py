"""How Spark spells the guard's own SQL."""

from __future__ import annotations

import re

from sqlglot import exp

from contract_guard.sql.dialect import Dialect

_FUNCTIONS = {
    "try_cast": "try_cast({0} as {1})",
    "exact": "{0}",
    "same": "({0} <=> {1})",
    "hash": "cast(hash({0}) as bigint)",
    "sha256": "sha2({0}, 256)",
    "uuid": "uuid()",
    "starts_with": "startswith({0}, {1})",
    "matches": "regexp_like({0}, {1})",
    "first_group": "regexp_extract({0}, {1}, 1)",
    "count_nulls": "(count(*) - count({0}))",
    "is_nan": "isnan({0})",
    "is_finite": "(abs({0}) < double('inf'))",
    "is_finite_moment": "true",
    "parse_moment": "try_to_timestamp({0}, {2})",
    "in_zone": "to_utc_timestamp({0}, {1})",
    "epoch": "(unix_micros(cast({0} as timestamp)) / 1e6)",
    "field": "{0}[{1}]",
    "entry": "try_element_at({0}, {1})",
    "size": "array_size({0})",
    "first_item": "try_element_at({0}, 1)",
    "filter": "filter({0}, {1} -> {2})",
    "count_pairs": "array_size(filter(zip_with({0}, {1}, (a, b) -> struct(a, b)), p -> {2}))",
    "repeats_an_item": "(array_compact({0}) <> array_distinct(array_compact({0})))",
    "sum_of_squares": "aggregate({0}, 0d, (total, item) -> total + item * item)",
    "json_object": "to_json(map({all}))",
    "json_member_text": "try_element_at(from_json({0}, 'map<string, string>'), {1})",
}
_TYPES = {
    "VARCHAR": "string",
    "DOUBLE[]": "array<double>",
    "HUGEINT": "decimal(38, 0)",
    "UHUGEINT": None,
    "TIMESTAMPTZ": "timestamp",
    "TIME": None,
    "JSON": None,
}
_RE2_SPELLINGS = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]])*\]|\(\?P<\w+>|\$", re.DOTALL)


class SparkDialect(Dialect):
    name = "spark"
    functions = _FUNCTIONS
    types = _TYPES
    counts_distinct_apart = True

    def literal(self, value: str) -> str:
        # Spark puts a variable's value in place of ${name}, even inside a string.
        return exp.Literal.string(value).sql(self.name).replace("${", "$\\u007B")

    def pattern(self, re2: str) -> str:
        """Java's `$` also matches before a last line break."""
        end = "$" if "(?m" in re2 else r"\z"
        return _RE2_SPELLINGS.sub(lambda m: {"$": end, "(": "("}.get(m[0][0], m[0]), re2)


SPARK = SparkDialect()
