"""Noise that both sides share is settled, and no real change is lost with it."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from contract_guard.checks.data_diff.clock import stopped_at
from contract_guard.checks.data_diff.noise import steadied
from plain_duckdb import Connection

# `u` has the rows of `t` in another order, with one more column.
TABLES = """
create table t as select n as id, n % 5 as k, n % 2 as ts, 'v' || n % 17 as v,
  cast(n * 1.25 as decimal(9, 2)) as amount, n / cast(7 as float8) as f, [n, n + 1, 0] as l
from generate_series(1, 120) as s (n);
create table u as select -id as extra, * from t order by id * 37 % 121
"""
FIRST = "select id from {t} qualify row_number() over (partition by k order by ts) = 1"
NUMBERED = "select id, row_number() over (partition by k order by ts) as n from {t}"


@pytest.fixture(scope="module")
def warehouse():
    warehouse = Connection()
    warehouse.execute(TABLES)
    return warehouse


def are_equal(warehouse, queries):
    old, new = (warehouse.read(query) for query in queries)
    return Counter(map(str, old)) == Counter(str(row[: len(old[0])]) for row in new)


NOISY = [
    FIRST,
    NUMBERED,
    "select id, ntile(3) over () n, lag(v) over (order by ts) as a from {t} -- the end",
    "select id, first_value(v) over (order by k) a, last_value(v) over (partition by k) b from {t}",
    "select id, sum(id) over (order by ts rows between 1 preceding and current row) s from {t}",
    "select id, lead(v) over w a, lag(v) over w b from {t} window w as (order by ts)",
    "select id, lead(v) over (w order by ts) as a from {t} window w as (partition by k)",
    "select id, array_agg(id) filter (where ts = 1) over (partition by k) as a from {t}",
    "select distinct on (k) id from {t}",
    "select distinct on (k, ts) id from {t} order by k",
    "select id from {t} limit 7",
    "from {t} select id order by ts desc offset 100",
    "select id from {t} order by ts fetch first 5 rows only",
    "select distinct v from {t} limit 3",
    "select id from {t} union all select -id from {t} limit 5",
    "(select id from {t} limit 2) union all (select id from {t} order by k limit 2)",
    "select v, count(*) from {t} group by 1 order by 2 limit 3",
    "select upper(v) as w, count(*) from {t} group by all order by 2 limit 3",
    "select upper(v) as w, row_number() over (order by count(*)) as n from {t} group by w",
    "select k, string_agg(distinct v, ',') as a, array_agg(id order by ts) b from {t} group by k",
    "select first(id) a, last(id) b, any_value(v) c, arg_min(id, ts) d, max_by(id, k) e from {t}",
    "select mode(id) as a from {t}",
    "select json_group_array(v) as a, json_group_object(id, v) as b from {t}",
    "select array_agg(id) as a from (select * from {t} order by ts desc) as s",
    "select array_agg(id) as a from (select id from {t} order by ts) as s",
    "select array(select id from {t} order by ts) as a",
    "select id, (select b.id from {t} b where b.k = a.k limit 1) as other from {t} a",
    "select a.id, b.id as j from {t} a left join {t} b using (k) order by a.ts limit 9",
    "with a as (from {t}), b as (with c as (from a) select id from c limit 4) select * from b",
    "select id, random() as a, random() as b, gen_random_uuid() as c from {t}",
    "select k, sum(round(random() * 100)) as a, random() as b from {t} group by k",
    "select id from {t} where random() < 0.5",
    "select id from {t} order by random() limit 5",
    "select array_agg(round(random() * 9)) as a, (select max(id) from t limit 1) b from {t}",
    "select id, (select random()) as r from {t}",
    "select id, case when (random() < 0.5) then (random()) end as a from {t}",
]


@pytest.mark.parametrize("query", NOISY)
def test_the_order_of_stored_rows_does_not_matter(warehouse, query):
    assert are_equal(warehouse, steadied(query.format(t="t"), query.format(t="u"), warehouse))


HONEST = [
    (FIRST, FIRST.replace("id from", "id, amount + 0 as more from")),
    (FIRST, FIRST.replace("{t}", "(select amount + 0 as amount, ts, k, id from {t})")),
    (FIRST, FIRST.replace("{t}", "(select v || '!' as v, ts, k, id from {t})")),
    (FIRST, f"with s as ({FIRST.replace('by ts', 'by x.TS asc').replace('{t}', '{t} x')}) from s"),
    (
        NUMBERED,
        NUMBERED.replace("ts", "at_").replace("{t}", "(select k, id, ts as at_ from {t}) s"),
    ),
    (NUMBERED, NUMBERED.replace("as n", "as place")),
    (NUMBERED, NUMBERED.replace("as n", "as n, lag(id) over (order by v) as more")),
    (
        "select string_agg(distinct v, ',') as a from {t}",
        "select * from (select string_agg(distinct v, ',') as a from {t} where id > 0) s",
    ),
    ("select id, uuid() as a, amount from {t}", "select id, uuid() as a, amount + 0 from {t}"),
]


@pytest.mark.parametrize(("old", "new"), HONEST)
def test_an_edit_beside_noise_is_equal(warehouse, old, new):
    assert are_equal(warehouse, steadied(old.format(t="t"), new.format(t="u"), warehouse))


SORTED = "select array_agg(id) as a from (select {} from t order by {}) as s"
CHANGES = [
    (FIRST.replace("by ts", "by ts, id desc"), FIRST),
    (FIRST, FIRST.replace("by ts", "by ts desc")),
    (FIRST, FIRST.replace("{t}", "(select * replace (-ts as ts) from t)")),
    (FIRST.replace("{t}", "(from t order by id desc)"), FIRST),
    ("select array_agg(id order by id desc) a from t", "select array_agg(id) a from t"),
    ("select id from t order by id desc limit 3", "select id from t limit 3"),
    ("select list_reverse_sort(list(distinct v)) a from t", "select list(distinct v) a from t"),
    ("select id from t limit 3", "select id from t limit 4"),
    (SORTED.format("id", "id"), SORTED.format("id", "id desc")),
    (SORTED.format("id", "v"), SORTED.format("id", "k")),
    (SORTED.format("id, id as z", "z"), SORTED.format("id, -id as z", "z")),
    (SORTED.format("id, id as z", "1 + z"), SORTED.format("id, -id as z", "1 + z")),
    (
        "select array_agg(x) a from (select unnest(l) as x from t) s",
        "select array_agg(x) a from (select unnest(list_reverse(l)) as x from t) s",
    ),
    (
        "select array_agg(x) a from (values (1), (2)) s (x)",
        "select array_agg(x) a from (values (2), (1)) s (x)",
    ),
    (
        "select array_agg(x) a from (select 1 as x union all select 2 as x) s",
        "select array_agg(x) a from (select 2 as x union all select 1 as x) s",
    ),
    (
        "select array_agg(id) a, array_agg(z) b from (select id, id as z from t) s",
        "select array_agg(id) a, array_agg(z) b from (select id, 121 - id as z from t) s",
    ),
    tuple(
        "select id from (select id, row_number() over (order by ts, id) as a, "
        f"row_number() over (order by ts) as b from u) s where {name} <= 5"
        for name in "ab"
    ),
    ("select id, random() < 0.6 as a from t", "select id, random() < 0.9 as a from t"),
    ("select id, random() as a from t", "select id, random() * 2 as a from t"),
    ("select random() a, random() b from t", "select a, a b from (select random() a from t) s"),
    tuple(
        f"select count(*) from (select 1 as c from t) s where random() < {p}" for p in (0.01, 0.99)
    ),
    tuple(f"select id from (select id, random() r from t) s where r < {p}" for p in (0.6, 0.9)),
    (
        "select distinct k, gen_random_uuid() a from (select k from t) s",
        "select k, gen_random_uuid() a from (select distinct k from t) s",
    ),
]


@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_a_real_change_still_shows(warehouse, old, new):
    assert not are_equal(warehouse, steadied(old.format(t="t"), new.format(t="t"), warehouse))


def test_ties_are_settled_on_several_threads():
    warehouse = Connection()
    warehouse.execute(
        "set threads = 4; create table t as select n as id, n % 999 as k, 0 as ts, n % 7 as v "
        "from range(250000) as s (n)"
    )
    old = FIRST.format(t="t")
    new = FIRST.format(t="(select *, v + 0 as more from t where id >= 0)")
    assert are_equal(warehouse, steadied(old, new, warehouse))


@pytest.mark.parametrize(
    "query",
    [
        "select rank() over (order by ts rows 1 preceding) a, sum(id) over (order by ts) b from t",
        "select last_value(id) over (order by ts) as a from t",
        "select 'random()' as a from t order by ts",
        "select count(*) from t limit 1",
        "select random() from missing",
        "select random() from t where (",
        "select id from t limit",
    ],
)
def test_it_is_left_as_written(warehouse, query):
    assert steadied(query, query, warehouse) == (query, query)


def test_a_query_without_noise_is_not_even_parsed(warehouse, monkeypatch):
    monkeypatch.delattr("contract_guard.checks.data_diff.noise.steady.parse_query")
    assert steadied("select a from t", "select b from t", warehouse)


@pytest.mark.parametrize(
    "reading",
    [
        *("now()", "current_timestamp", "localtimestamp", "current_date", "today()"),
        *("current_time", "localtime", "get_current_time()", "current_localtime()"),
    ],
)
def test_the_clock_stops_and_keeps_its_type(warehouse, reading):
    query = f"select {reading} as a, 'today()' as b"
    early, late = (
        stopped_at(datetime(2001, 1, n, n, tzinfo=UTC), query, warehouse.dialect) for n in (1, 2)
    )
    assert warehouse.shape_of(f"({early})") == warehouse.shape_of(f"({query})")
    assert warehouse.read(f"select x.a < y.a, x.b from ({early}) x, ({late}) y") == [
        (True, "today()")
    ]
