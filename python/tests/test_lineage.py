"""Lineage by example, and against DuckDB on generated queries."""

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contract_guard.lineage.column_lineage import analyse
from contract_guard.manifest.normal_form import of_template
from contract_guard.sql.parsing import UnreadableSqlError
from contract_guard.warehouse.duckdb.dialect import DUCKDB

TABLES = {"t": ["a", "b", "c", "s"], "u": ["a", "k"], "w": None}


def lineage(query):
    return analyse(
        query, lambda name: (name[-1], TABLES[name[-1]]) if name[-1] in TABLES else None, DUCKDB
    )


def names(inputs):
    return " ".join(sorted(".".join(path) for path in inputs))


@pytest.mark.parametrize(
    ("query", "outputs", "rows"),
    [
        ("select * exclude (b, s) replace (a + b as a) from t", {"a": "t.a t.b", "c": "t.c"}, ""),
        ("with x as (select * from t) select a as z from x where b > 0", {"z": "t.a"}, "t.b"),
        ("with x as (select a from t where b > 0) select k from u", {"k": "u.k"}, ""),
        ("select c from t join u using (a)", {"c": "t.c"}, "t.a u.a"),
        (
            "select u.* from db.main.t join u on db.main.t.b = k",
            {"a": "u.a", "k": "u.k"},
            "t.b u.k",
        ),
        ("select a, sum(b) as n from t group by 1", {"a": "t.a", "n": "t.b"}, "t.a"),
        (
            "select a, sum(b) as n from t group by all having n > 1",
            {"a": "t.a", "n": "t.b"},
            "t.a t.b",
        ),
        ("select a + 1 as n, n * 2 as m from t order by c", {"n": "t.a", "m": "t.a"}, "t.c"),
        ("select distinct b from t", {"b": "t.b"}, "t.b"),
        ("select rank() over (partition by a order by b) as r from t", {"r": "t.a t.b"}, ""),
        ("select b from t union all select k from u", {"b": "t.b u.k"}, ""),
        ("select b from t except select k from u", {"b": "t.b u.k"}, "t.b u.k"),
        ("select b from t union all by name select k from u", {"b": "t.b", "k": "u.k"}, ""),
        ("select c from t where exists (select * from u where k = b)", {"c": "t.c"}, "t.b u.k"),
        ("select (select max(k) from u where u.a = t.b) as m from t", {"m": "t.b u.a u.k"}, ""),
        (
            "select x.p.zip, x.p['city'] as c from (select s as p from t) x",
            {"zip": "t.s.zip", "c": "t.s.city"},
            "",
        ),
        ("select e from t, unnest(b) as x(e)", {"e": "t.b"}, "t.b"),
        ("select list_transform(b, lambda v: v + a) as l from t", {"l": "t.a t.b"}, ""),
        ("select to_json(u) as j, count(*) as n from u", {"j": "u.a u.k", "n": ""}, ""),
        ("select x, b from t, w", {"x": "w.x", "b": "t.b"}, ""),
    ],
)
def test_outputs_and_rows(query, outputs, rows):
    result = lineage(query)
    assert {name: names(value.inputs) for name, value in result.outputs.items()} == outputs
    assert names(result.rows.inputs) == rows


@pytest.mark.parametrize(
    "query",
    [
        "select columns('a|b') from t",
        "select s.* from t",
        "pivot t on b using sum(a)",
        "with recursive r as (select a from t union all select a from r) from r",
        "select a from",
    ],
)
def test_what_cannot_be_told_is_said(query):
    with pytest.raises(UnreadableSqlError):
        lineage(query)


@st.composite
def queries(draw, source, columns, depth):
    """A query and its columns."""
    one, two = draw(st.sampled_from(columns)), draw(st.sampled_from(columns))
    others = [name for name in columns if name != one]
    shapes = [
        (f"select * from {source}", columns),
        (f"select * from {source} where {one} > 2", columns),
        (f"select * replace ({two} + 1 as {one}) from {source}", columns),
        (f"select {one} + {two} as n{depth}, * from {source}", [f"n{depth}", *columns]),
        (f"select {one}, sum({two}) as g{depth} from {source} group by all", [one, f"g{depth}"]),
        (f"select x.* from {source} x join u on x.{one} = u.k", columns),
        (f"select * from {source} where {one} in (select k from u)", columns),
        (f"select {one} from {source} union all select {two} from {source}", [one]),
        (f"select distinct {one} from {source}", [one]),
    ]
    if others:
        shapes.append((f"select * exclude ({one}) from {source}", others))
    query, outputs = draw(st.sampled_from(shapes))
    if depth == 0:
        return query, outputs
    rest, outputs = draw(queries(f"step{depth}", outputs, depth - 1))
    return f"with step{depth} as ({query}) select * from ({rest})", outputs


@pytest.fixture(scope="module")
def warehouse():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("create table u as select n as a, n + 1 as k from range(3) as r (n)")
        yield connection


@settings(max_examples=80)
@given(queries("t", TABLES["t"], 2))
def test_lineage_agrees_with_the_warehouse(warehouse, generated):
    query, outputs = generated
    result = lineage(query)
    assert list(result.outputs) == outputs
    base = "(select n % 3 as a, n % 4 as b, n % 5 as c, n as s from range(12) as r (n))"

    def values(t):
        rows = warehouse.execute(f"with t as ({t}) from ({query})").fetchall()
        return {output: sorted(row[at] for row in rows) for at, output in enumerate(outputs)}

    before = values(f"from {base}")
    for column in TABLES["t"]:
        after = values(f"select * replace (({column} * 7 + 1) % 5 as {column}) from {base}")
        for output, value in result.outputs.items():
            if ("t", column) not in value.inputs | result.rows.inputs:
                assert after[output] == before[output]
        try:
            # Renamed rather than dropped, so that `* exclude` never runs out of columns.
            values(f"select * rename ({column} as gone) from {base}")
            binds = True
        except duckdb.BinderException:
            binds = False
        assert binds == (("t", column) not in result.named), (query, column)


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        ("select a from t", "SELECT a -- don't\nFROM t /* x */ {# y #}", True),
        ("from {{ref('a')}}", "-- was {{ ref('b') }}\nfrom {{ ref( \"a\" ) }}", True),
        ("select 1", "-- for {{ target.name }} at {{ run_started_at }}\nselect 1", True),
        ("{% set s %}active{% endset %}", "{% set s %}ACTIVE{% endset %}", False),
        ("select 'a  b'", "select 'a b'", False),
        ("select '{{ x }} A'", "select '{{ x }} a'", False),
        ("select '--', 1", "select '--', 2", False),
        ("select t_{{ x }}", "select t_ {{ x }}", False),
        ("-- {% set n = 1 %}\nselect {{ n }}", "-- {% set n = 2 %}\nselect {{ n }}", False),
        ("{% raw %}select 1{% endraw %}", "{% raw %}select 2{% endraw %}", False),
    ],
)
def test_only_comments_and_formatting_are_ignored(before, after, is_same):
    assert (of_template(before, DUCKDB).text == of_template(after, DUCKDB).text) is is_same
