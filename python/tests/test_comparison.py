"""Two tables' rows, compared in the warehouse."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contract_guard.checks.data_diff.checksum import checksums_agree, row_hash
from contract_guard.checks.data_diff.comparison import compare
from contract_guard.warehouse.scratch import Scratch
from plain_duckdb import Connection

WAREHOUSE = Connection()


def compared(old, new, key=()):
    scratch = Scratch(WAREHOUSE, "diff")
    tables = [scratch.table(f"({query})") for query in (old, new)]
    return compare(scratch, *tables, {name.lower() for name, _ in tables[0].shape}, key, 1e-9)


def agree(old, new):
    sides = [WAREHOUSE.rows(f"({query})") for query in (old, new)]
    return checksums_agree(WAREHOUSE, *sides, {name.lower() for name, _ in sides[0].shape})[0]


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
        ("12345679.91::decimal(14, 2)", "12345679.91::float", False),
        ("12345679.91::decimal(14, 2)", "12345679.91::double", True),
        ("12345679.91::decimal(38, 2)", "12345679.91::double", True),
        ("0.3", "0.1::double + 0.2", False),
        ("1", "1.0000000001::double", False),
        ("1::bigint", "'nan'::double", False),
        ("9007199254740993", "9007199254740993::double", False),
        ("9007199254740991", "9007199254740991::double", True),
        ("0.1::double", "0.1::float", False),
        ("2::decimal(38, 0)", "1.5::decimal(38, 20)", False),
        ("-0.5::decimal(38, 1)", "-0.5::decimal(2, 2)", True),
        ("100::hugeint", "100::decimal(38, 4)", True),
        ("100::hugeint", "10::decimal(38, 4)", False),
        ("-1::int", "-1::bigint", True),
        ("-1::int", "4294967295::bigint", False),
        ("-1::hugeint", "0::hugeint", False),
        ("[{a: 0.1::double + 0.2, b: 'x'}]", "[{a: 0.3::double, b: 'x'}]", True),
        ("[{a: 0.3::double, b: 'x'}]", "[{a: 0.3::double, b: 'X' collate nocase}]", False),
        ("[{a: 0.3::double}]", "[{a: 0.31::double}]", False),
        ("{a: [[0.1::double + 0.2], null]}", "{a: [[0.3::double], null]}", True),
        ("[[1e0], [2e0]]", "[[1e0, 2e0], []]", False),
        ("[[1e0], null]", "[[1e0], []]", False),
        ("[null, [1e0]]", "[null, [2e0]]", False),
        ("[1e0, 2e0]", "[2e0, 1e0]", False),
        ("[]::double[]", "null::double[]", False),
        ("[12345679.91]", "[12345679.91::float]", False),
        ("[1.5]", "[1.50]", True),
        ("['a, b', 'c']", "['a', 'b, c']", False),
        ("['NULL']", "[null::text]", False),
        ("map {'a': [0.1::double + 0.2]}", "map {'a': [0.3::double]}", True),
        ("map {'a': 1e0}", "map {'A': 1e0}", False),
        ("map {'a': 1e0}", "map {'a': 2e0}", False),
        ("{userId: 1}", "{userid: 1}", False),
        ("[{userId: 1}]", "[{userid: 1}]", False),
        ("{a: 1, b: 2}", "{a: 1}", False),
        ("(1, 2)", "(1, 3)", False),
        ("to_json({userId: 1})", "to_json({userid: 1})", False),
        ("interval 1 month", "interval 30 day", False),
        ("{a: [interval 1 day]}", "{a: [interval 24 hour]}", False),
        ("timetz '12:00:00+01'", "timetz '11:00:00+00'", False),
        ("'2024-01-01 00:00:00.000000001'::timestamp_ns", "timestamp '2024-01-01'", False),
        ("'2024-01-01 00:00:00.12'::timestamp_ms", "timestamp '2024-01-01 00:00:00.12'", True),
        ("''", "null::text", False),
    ],
)
def test_one_value(old, new, is_equal):
    queries = [f'select 1 as id, {value} as "the ""value"""' for value in (old, new)]
    assert compared(*queries).is_equal == is_equal
    assert is_equal or not agree(*queries)


WIDE = ", ".join(f"{n} as c{n}" for n in range(599))


@pytest.mark.parametrize(
    ("old", "new", "is_equal"),
    [
        ("values (1, 'a'), (2, null)", "values (2, null), (1, 'a')", True),
        ("select 1 a, [{x: 1e0}] b", "select [{x: 1e0}] b, 0 c, 1 A", True),
        ("select -1 a, 1.5 b, 2.5 c", "select -1::bigint a, 1.50 b, 2.5e0 c", True),
        ("select 1 where false", "select 1 where false", True),
        ("values (1), (1), (2), (2)", "values (3), (3), (2), (2)", False),
        ("values (1), (1), (2)", "values (1), (2), (2)", False),
        ("values (0)", "values (0), (0)", False),
        ("values (1, 2), (3, 4)", "values (1, 4), (3, 2)", False),
        ("values (1, 2)", "values (2, 1)", False),
        ("values (0, null::int)", "values (null::int, 0)", False),
        ("values ('ab', 'c')", "values ('a', 'bc')", False),
        pytest.param(f"select 1 a, {WIDE}", f"select 1 a, {WIDE}", True, id="wide"),
        pytest.param(f"select 1 a, {WIDE}", f"select 2 a, {WIDE}", False, id="wide, edited"),
    ],
)
def test_checksums(old, new, is_equal):
    assert agree(old, new) == is_equal


def test_texts_that_differ_in_every_eighth_byte_hash_apart():
    texts = "select 'aaaaaaa' || chr(a::int) || 'aaaaaaa' || chr(b::int) as t"
    hashed = row_hash(WAREHOUSE.dialect, [("t", False)])
    rows = f"({texts} from range(48, 123) x (a), range(48, 123) y (b))"
    assert WAREHOUSE.read(f"select count(*) - count(distinct {hashed}) from {rows}") == [(0,)]


TABLES = st.dictionaries(st.integers(0, 3), st.sampled_from([1, 1, 1, 2, "null::int"]), min_size=2)


@pytest.mark.parametrize("is_keyed", [False, True])
@settings(max_examples=20)
@given(
    before=TABLES,
    after=TABLES,
    is_same=st.sampled_from([False, False, False, False, True]),
    noise=st.sampled_from([1e-12, 3e-13, 1e-15]),
)
def test_generated_rows_agree_with_plain_python(is_keyed, before, after, is_same, noise):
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


ROWS = st.lists(st.tuples(st.sampled_from(["1", "2", "3", "null"]), st.integers(0, 2)), max_size=4)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(ROWS, ROWS)
def test_a_key_that_repeats_or_is_null_hides_no_difference(old, new):
    def query(rows):
        values = ", ".join(f"({key}, {value})" for key, value in [(9, 9), *rows])
        return f"select id::int as id, v from (values {values}) as given (id, v)"

    found = compared(query(old), query(new), ["id"])
    gone, came = Counter(old) - Counter(new), Counter(new) - Counter(old)
    assert found.removed + found.changed == gone.total()
    assert found.added + found.changed == came.total()
