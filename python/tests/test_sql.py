import ast
from pathlib import Path

import pytest

import contract_guard
from contract_guard.core.types import parse_type
from contract_guard.manifest.hooks import may_change_rows
from contract_guard.sql.nodes import verbatim
from contract_guard.sql.parsing import redirect
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_guard.warehouse.registry import ENGINES, dialect_of


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select 't' from T -- t", "select 't' from S AS \"T\" -- t"),
        ('select é from "db"."main"."t" x, u', "select é from S x, u"),
        ("select main.t.a from main.t", 'select t.a from S AS "t"'),
        ("with t as (from t) from t", 'with t as (from S AS "t") from t'),
        (
            "with t as (select 1), u as (from t) from u",
            "with t as (select 1), u as (from t) from u",
        ),
        ("from u where a in (from t)", 'from u where a in (from S AS "t")'),
        ("from t(1)", "from t(1)"),
    ],
)
def test_only_the_table_is_redirected(query, expected):
    assert redirect(query, lambda name: "S" if name[-1] == "t" else None, DUCKDB) == expected


@pytest.mark.parametrize(
    ("declared", "observed", "fits"),
    [
        ("decimal(9,2)", "DECIMAL(9, 2)", True),
        ("numeric(9)", "DECIMAL(9,0)", True),
        ("decimal(12,4)", "DECIMAL(12,0)", False),
        ("int", "INTEGER", True),
        ("int8", "BIGINT", True),
        ("bigint", "INTEGER", False),
        ("character varying(8)", "VARCHAR", True),
        ("string", "UUID", False),
        ("datetime", "TIMESTAMP", True),
        ("timestamp", "TIMESTAMP WITH TIME ZONE", False),
        ("list", "INTEGER[]", True),
        ("array<struct<a:int>>", "STRUCT(a INTEGER)[]", True),
        ("float[3]", "FLOAT[4]", False),
        ("struct(a int)", "STRUCT(a INTEGER, b INTEGER)", False),
        ("map(text, int)", "MAP(VARCHAR, BIGINT)", False),
    ],
)
def test_types_compare_by_meaning(declared, observed, fits):
    assert parse_type(declared).admits(parse_type(observed)) is fits


@pytest.mark.parametrize(
    ("hook", "watched"),
    [
        ("grant select on {{ this }} to analysts;", False),
        ("create unique index i on {{ this }} (id)", False),
        ("analyze {{ this }}; delete from {{ this }}", True),
        ("set x = {{ anything() }}", True),
        ("{{ anything() }}", True),
    ],
)
def test_a_hook_is_watched_unless_it_plainly_cannot_write(hook, watched):
    assert may_change_rows([{"sql": hook}]) is watched


def test_every_template_in_the_source_translates_for_every_engine():
    """A placeholder that is also a keyword would fail only once its rule is used."""
    source = Path(contract_guard.__file__).parent
    calls = (
        node
        for path in source.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "sql"
    )
    written = [c for c in calls if c.args and isinstance(c.args[0], ast.Constant)]
    assert len(written) > 30
    for dialect in map(dialect_of, ENGINES):
        for call in written:
            parts = {each.arg: verbatim(f"<{each.arg}>") for each in call.keywords}
            text = dialect.render(dialect.sql(call.args[0].value, **parts))
            assert all(f"<{name}>" in text for name in parts)
