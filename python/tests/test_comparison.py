"""Two tables' rows, compared in the warehouse."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contract_guard.checks.data_diff.comparison import compare
from contract_guard.warehouse.scratch import Scratch
from plain_duckdb import Connection


@pytest.fixture(scope="module")
def compared():
    warehouse = Connection()

    def compared(old, new, key=()):
        scratch = Scratch(warehouse, "diff")
        tables = [scratch.table(f"({query})") for query in (old, new)]
        names = {name.lower() for name, _ in tables[0].shape}
        return compare(scratch, *tables, names, key, 1e-9)

    return compared


@pytest.mark.parametrize(
    ("old", "new", "is_equal"),
    [
        ("0.1::double + 0.2", "0.3::double", True),
        ("0.1::float", "0.1::double", True),
        ("1e-11", "1e-9", False),
        ("5.6e-17", "-2.8e-17", True),
        ("[0.1::double + 0.2, null]", "[0.3::double, null]", True),
        ("[0.1::double]", "[0.1::double, null]", False),
        ("[0.1::double]", "[0.2::double]", False),
        ("'nan'::double", "'nan'::double", True),
        ("'inf'::double", "1e308", False),
        ("null::double", "0::double", False),
        ("1::int", "1.00::decimal(9, 2)", True),
        ("9007199254740993", "9007199254740992", False),
        ("10000000000.01", "10000000000.02", False),
        ("1", "'1'", False),
        ("'a' collate nocase", "'A' collate nocase", False),
        ("date '2024-01-01'", "timestamp '2024-01-01'", False),
        ("{a: 0.1::double + 0.2}", "{a: 0.3::double, b: 1}", True),
        ("{a: null::int}", "null::struct(a int)", False),
        ("[1, 2]", "[2, 1]", False),
        ("map {1: 2}", "map {1: 2}", True),
    ],
)
def test_one_value(compared, old, new, is_equal):
    queries = (f'select 1 as id, {value} as "the ""value"""' for value in (old, new))
    assert compared(*queries).is_equal == is_equal


TABLES = st.dictionaries(st.integers(0, 3), st.sampled_from([1, 1, 1, 2, "null::int"]), min_size=2)


@pytest.mark.parametrize("is_keyed", [False, True])
@settings(max_examples=20)
@given(
    before=TABLES,
    after=TABLES,
    is_same=st.sampled_from([False, False, False, False, True]),
    noise=st.sampled_from([1e-12, 3e-13, 1e-15]),
)
def test_generated_rows_agree_with_plain_python(compared, is_keyed, before, after, is_same, noise):
    def query(rows, factor):
        values = ", ".join(f"({k}, {v}, {v} / 3 * {factor!r}::double)" for k, v in rows)
        return f"from (values {values}) as t (k, v, f) order by random()"

    tables = before, before if is_same else after
    old, new = ([(k if is_keyed else k // 2, v) for k, v in table.items()] for table in tables)
    found = compared(query(old, 1), query(new, 1 + noise), ["k"] if is_keyed else [])
    assert found.is_equal == (Counter(old) == Counter(new))
    assert found.added - found.removed == len(new) - len(old)
    if is_keyed:
        was, now = tables
        assert found.removed == len(was.keys() - now)
        assert found.changed == sum(was[k] != now[k] for k in was.keys() & now)
