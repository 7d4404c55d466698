"""Pairs of queries that the proof must accept, and pairs that it must not."""

import pytest

from contract_guard.sql.parsing import UnreadableSqlError
from contract_guard.sql.proof import meaning_of, table_meaning
from contract_guard.warehouse.registry import dialect_of

ENGINES = ("duckdb", "postgres", "spark")
COLUMNS = {"t": ["a", "b", "c"], "u": ["a", "d"], "calendar": ["day", "month", "user"]}


def meaning(query, engine="duckdb", **parents):
    def tables(name):
        return parents.get(name[-1]) or table_meaning(".".join(name), COLUMNS.get(name[-1]))

    return meaning_of(query, dialect_of(engine), tables)


def pairs(text):
    """Two queries to a paragraph. A line that starts with a space continues the one before."""
    found = [part.replace("\n ", " ").splitlines() for part in text.strip().split("\n\n")]
    return [pytest.param(old, new, id=new[:70]) for old, new in found]


def is_proven(old, new, engine, names=None):
    try:
        return meaning(new, engine).keeps(meaning(old, engine), names)
    except UnreadableSqlError:
        return False


SAME_EVERYWHERE = pairs("""
with x as (select a, b from t) select x.a from x where x.b > 1
with y as (select a as k, b from t) select z.k as a from y as z where z.b > 1

select a + b * c as x, coalesce(a + 1, b) as y from t where not a = 1
select ((a) + (b * c)) as x, coalesce((a + 1), (b)) as y from t where (not (a = 1))

select a from t where a > 1 and (b = 2 or c is null) and c between 1 and 2
select a from t where c between 1 and 2 and (c is null or 2 = b) and a > 1

select a, b from t
select c + 1 as extra, b, a, sum(a) over () as total, random() as noise from t

select a from (select a, b, upper(c) as c from t) as s
with unused as (select 1 as one), s as (select a from t), p as (select * from s) select * from p

select * from t
select t.a, b, c from t where true and 1 = 1;

select a, b + 1 as k, count(*) as n from t group by 1, 2 order by 3 desc, 1 limit 5
select a, b + 1 as k, count(*) as n from t group by k, t.a order by count(*) desc, a limit 5

select t.b, v.d from t inner join u on t.a = u.a left outer join u as v on v.a = b where u.d > 0
SELECT t.b, v.d FROM t JOIN u ON u.a = t.a /* why */ LEFT JOIN u AS v ON b = v.a WHERE u.d > 0

select a, d from t left join u using (a)
select a, y.d from t as x left join u as y using (a)

select k from (select a + 1 as k from t group by k) as s
with s as (select a + 1 as k from t group by k) select k from s

select distinct a, b from t
select distinct b, a from t

select a, b from t union all select a, d from u
select b, a, c from t union all select d, a, 1 from u

select a from t where exists (select 1 from u where u.a = t.a) and b in (select d from u)
select a from t x where b in (select d from u) and exists (select 1 from u y where x.a = y.a)

select a, sum(b) as b from t group by a having sum(b) > 1
select a, SUM(x.b) as b from t as x group by 1 having sum(b) > 1

select count(*) from t
select count(*) from t as x

select a, b from anything where a > 1
with x as (select * from anything) select b, x.a from x where (a > 1)

select * from anything
select *, 1 as one from (select * from anything) as x

with x as (select a from t) select my_function(a) as f from x
with y as (select a from t) select my_function(y.a) as f from y

with x as (select * from t) select a, sum(b) as s from x group by rollup (a)
with y as (select a, b, c from t) select a, sum(b) as s from y group by rollup (a)

with recursive x as (select a from t), n as (select 1 as i union all select i + 1 from n, x
 where i < a) select i from n
with recursive y as (select a from t), n as (select 1 as i union all select i + 1 from n, y
 where i < a) select n.i from n
""")

SAME_ON_DUCKDB = pairs("""
with x as (select * from t) select a, b from x qualify row_number() over (partition by a) = 1
with y as (select * from t) select a, b from y qualify row_number() over (partition by a) = 1

with x as (select a, b, random() as r from t), p as (pivot x on a using sum(b)) select * from p
with y as (select a, b, random() as r from t), q as (pivot y on a using sum(b)) select * from q

with x as (select * from t) select *, random() as r from x pivot (sum(b) for a in (1, 2))
with y as (select * from t) select *, random() as r from y pivot (sum(b) for a in (1, 2))

with x as (select * from t) pivot x on a using sum(b)
with y as (select * from t) pivot y on a using sum(b)

select * exclude (b) from t
select a, c from t

select a, sum(b) as s from t group by all
select sum(b) as s, a from t group by all

select a + 1 as k, k * 2 as x from t
select a + 1 as k, (k) * 2 as x from t
""")

DIFFERENT = pairs("""
select cast(a as float) as x from t
select cast(a as real) as x from t

select cast(a as text) as x from t
select cast(a as varchar) as x from t

select a / b as x from t
select a // b as x from t

select log(a) as x from t
select ln(a) as x from t

select len(a) as x from t
select length(a) as x from t

select a as x from t order by a limit 1
select a as x from t order by a nulls last limit 1

select 1 as x
select 1.0 as x

select 1 as x
select '1' as x

select 'a' as x
select 'A' as x

select a - b - c as x from t
select a - (b - c) as x from t

select a + b + c as x from t
select a + (b + c) as x from t

select -a ^ 2 as x from t
select -(a ^ 2) as x from t

select a || b + c as x from t
select (a || b) + c as x from t

select a = b is null as x from t
select a = (b is null) as x from t

select a and b -> 'k' as x from t
select a and (b -> 'k') as x from t

select a = any(b) as x from t
select b = any(a) as x from t

select a < b as x from t
select b > a as x from t

select a and true as x from t
select a as x from t

select to_json(struct_pack(userId := a)) as x from t
select to_json(struct_pack(userid := a)) as x from t

select to_json({Year: a}) as x from t
select to_json({year: a}) as x from t

select to_json(struct(k)) as x from (select a as k from t) s
select to_json(struct(j)) as x from (select a as j from t) s

select j as k, to_json(struct_pack(k)) as x from (select a as j from t) s
select i as k, to_json(struct_pack(k)) as x from (select a as i from t) s

select (a).Key as x from t
select (a).key as x from t

select to_json(s) as x from (select a as "k" from t) s
select to_json(s) as x from (select a as "K" from t) s

select s as x from (select * from anything) s
select s as x from (select *, 1 as one from anything) s

with s as (select a as k from t) select name as x from (unpivot s on k)
with s as (select a as "K" from t) select name as x from (unpivot s on k)

select greatest(*columns(*)) as x from (select a from t) s
select greatest(*columns(*)) as x from (select a, b from t) s

select hash(*) as x from (select a from t) s
select hash(*) as x from (select a, b from t) s

select distinct a as x from t
select distinct a as x, b from t

select a as x, count(*) as n from t group by all
select a as x, b, count(*) as n from t group by all

select a as x, b from t order by all limit 1
select b, a as x from t order by all limit 1

select a as x, b from anything order by all limit 1
select b, a as x from anything order by all limit 1

select a as x, b from t order by (1) limit 1
select b, a as x from t order by (1) limit 1

select 1 as x from t
select 1 as x, count(*) as n from t

select 1 as x from t
select 1 as x, my_function(a) as n from t

select 1 as x from t
select 1 as x, (select sum(t.a)) as n from t

select a as x from t
select a as x, unnest(b) as n from t

select a as x from t
select a as x, generate_series(1, b) as n from t

select a as x, b from t union all select a, d from u
select b, a as x from t union all select a, d from u

select a as x from t union select a from u
select a as x, b from t union select a, d from u

select a as x from t union select a from u intersect select d from u
(select a as x from t union select a from u) intersect select d from u

select null as x union all select a from t
select * from (select null as x) s union all select a from t

select b as x from t natural join (select a from u) s
select b as x from t natural join (select a, d as c from u) s

select a as x from t full join u using (a)
select t.a as x from t full join u using (a)

select t.b as x from t, u right join u v on true
select t.b as x from t cross join u right join u v on true

select x from (select a, sum(b) over () as x from t) s where a > 1
select sum(b) over () as x from t where a > 1

select x from t left join (select a, 1 as x from u) s on s.a = t.a
select 1 as x from t left join (select a from u) s on s.a = t.a

select l.a as x from t l join t r on l.b = r.c
select r.a as x from t l join t r on l.b = r.c

select a as x, b as k from t order by k limit 1
select a as x, b as a from t order by a + 0 limit 1

select b as x, c as a from t order by a limit 1
select b as x, c as a from t order by t.a limit 1

select a as x, b as k from t where k > 1
select a as x, b as c from t where c > 1

select a as x, b as k from anything where k > 1
select a as x, b as j from anything where j > 1

select p as x from (select a as p, a as q from t) s group by rollup (p, q)
select q as x from (select a as p, a as q from t) s group by rollup (p, q)

select a as x from t where exists (select 1 from (select d from u) s where b = 1)
select a as x from t where exists (select 1 from (select d, a as b from u) s where b = 1)

select x from (select a as k from t) s, (select k as x from anything) r
select x from (select b as k from t) s, (select k as x from anything) r

select ((select a from u) order by a limit 1) as x from (select b as a, b as d from t) s
select ((select a from u) order by d limit 1) as x from (select b as a, b as d from t) s

select r - r as x from (select random() as r from t) s
select r - q as x from (select random() as r, random() as q from t) s

select random() as r, r - r as x from t
select random() - random() as x from t

with p as (select random() as r) select l.r - m.r as x from p l, p m
with p as (select random() as r), q as (select random() as r) select l.r - m.r as x from p l, q m

select random() as x, random() as y from t order by x limit 1
select random() as x, random() as y from t order by y limit 1

select a as x from t limit 1
select a as x from t limit 2

select a as x from t
select a as x from t tablesample (10 percent)

select a as x from t
select distinct on (b) a as x from t

select x from (select a as x, b from t order by b limit 1) s where b > 1
select a as x from t where b > 1 order by b limit 1

with t as (select a from t union all select a + 1 from t where a < 3) select a as x from t
with recursive t as (select a from t union all select a + 1 from t where a < 3)
 select a as x from t

select a collate "C" = b as x from t
select a = b as x from t

select x from (select *, 1 as x from anything) s
select x from (select 1 as x, * from anything) s

select user as x from calendar
select calendar.user as x from calendar

select date_add(day, 1, b) as x from (select a as day, b from t) s
select date_add(month, 1, b) as x from (select a as month, b from t) s

select date_trunc(k, b) as x from (select a as k, b from t) s
select date_trunc(k, b) as x from (select c as k, b from t) s

select list_transform(a, k -> k + b) as x from (select a, b from t) s
select list_transform(a, k -> k + b) as x from (select a, c as b from t) s

select x from (select (a).x, b as x from t) s
select x from (select b as x, (a).x from t) s
""")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("old", "new"), SAME_EVERYWHERE)
def test_a_harmless_edit_is_proven(old, new, engine):
    assert meaning(new, engine).keeps(meaning(old, engine))


@pytest.mark.parametrize(("old", "new"), SAME_ON_DUCKDB)
def test_a_harmless_edit_of_duckdbs_own_syntax_is_proven(old, new):
    assert meaning(new).keeps(meaning(old))


@pytest.mark.parametrize(("old", "new"), DIFFERENT)
def test_an_edit_that_can_change_values_is_not_proven(old, new):
    assert any(is_proven(old, old, engine, ["x"]) for engine in ENGINES)
    for engine in ENGINES:
        assert not is_proven(old, new, engine, ["x"]), engine
        assert not is_proven(new, old, engine, ["x"]), engine


def test_quotes_make_another_name_only_where_the_engine_says_so():
    old, new = 'select "K" as x from anything', "select K as x from anything"
    assert is_proven(old, new, "duckdb")
    assert not is_proven(old, new, "postgres")
    assert not is_proven('select a from "T"', "select a from T", "postgres")


def test_a_missing_column_is_not_kept():
    assert not is_proven("select a, b from t", "select a from t", "duckdb")
    assert is_proven("select a, b from t", "select a from t", "duckdb", ["a"])
    assert not is_proven("select a from t", "select a from t", "duckdb", ["b"])


@pytest.mark.parametrize(
    ("parent", "reads"),
    [
        ("select a as id, b + 1 as net, c from t", "net"),
        ("select c, b + 1 as amount, a as id from t", "amount"),
        ("select a as id, b + 1 as amount from t", "amount"),
        ("select a as id, b + 1 as amount, c, c * 2 as more from t", "amount"),
    ],
)
def test_a_parents_harmless_edit_is_proven_at_its_child(parent, reads):
    child = "select id, sum({}) as total from p join u on u.a = id group by 1".format
    old = meaning(child("amount"), p=meaning("select a as id, b + 1 as amount, c from t"))
    assert meaning(child(reads), p=meaning(parent)).keeps(old)


def test_a_parents_changed_column_changes_only_the_columns_that_read_it():
    old, new = (
        meaning("select a * 2 as x, k * 2 as y from p", p=meaning(f"select a, {k} as k from t"))
        for k in ("b + 1", "b + 2")
    )
    assert new.keeps(old, ["x"])
    assert not new.keeps(old, ["y"])


def test_two_models_with_one_volatile_query_are_different_tables():
    noise = meaning("select random() as r")
    old, new = (
        meaning(f"select l.r - m.r as x from p l, {other} m", p=noise, q=noise) for other in "pq"
    )
    assert not new.keeps(old)


def test_a_stored_literal_is_not_the_literal():
    stored = meaning("select coalesce(k, a) as x from p, t", p=meaning("select null as k"))
    assert not meaning("select coalesce(k, a) as x from (select null as k) p, t").keeps(stored)


@pytest.mark.parametrize(
    "query",
    [
        "",
        "select from where",
        "select 1; select 2",
        "delete from t",
        "select * from query_table('t')",
        "with gone as (delete from t returning a) select 1 as x",
        "select " + "(" * 2000 + "1" + ")" * 2000,
        "select " + " + ".join(["a"] * 5000) + " from t",
    ],
    ids=lambda query: query[:40],
)
def test_what_is_not_understood_is_unreadable(query):
    with pytest.raises(UnreadableSqlError):
        meaning(query)


def test_a_long_chain_of_ctes_that_each_read_the_last_twice_is_quick():
    ctes = [f"c{n + 1} as (select l.a from c{n} l join c{n} r on l.a = r.a)" for n in range(50)]
    query = f"with c0 as (select a from t), {', '.join(ctes)} select a from c50"
    assert meaning(query).keeps(meaning(query.replace("c7 ", "seventh ")))
