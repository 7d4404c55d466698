"""What a hook's statement is taken to do, and where a query is pointed for a comparison."""

import pytest

from contract_guard.core.errors import WarehouseError
from contract_guard.sql.effects import Effect, effect_of
from contract_guard.sql.rows import Rows
from contract_guard.sql.statements import are_same, split
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_guard.warehouse.stand_ins import StandIns


def writes(*names):
    return Effect(frozenset(names))


ANYTHING, EVERYWHERE = Effect(is_unbounded=True), Effect(is_unbounded=True, is_global=True)
EFFECTS = {
    "GRANT select on main.orders to analyst": Effect(),
    "-- Speed.\nset threads = 4": Effect(),
    "select count(*) from orders": Effect(),
    "copy main.orders to 'orders.csv'": Effect(),
    "copy (select id from orders) to 'orders.csv' (header)": Effect(),
    "create or replace secret lake (type s3, key_id 'a')": Effect(),
    "copy orders from 'orders.csv'": writes("orders"),
    "attach 'other.duckdb' as other (read_only)": writes("other"),
    'update "db"."main"."Orders" set amount = 0': writes("orders"),
    "alter table main.orders drop region": writes("orders"),
    "alter table spare rename to orders": writes("spare", "orders"),
    "drop table if exists a, main.b": writes("a", "b"),
    "insert into log (id) select id from orders": writes("log"),
    "create or replace macro net(x) as x": writes("net"),
    "set variable rate = 100": writes("rate"),
    "drop table a cascade": Effect(frozenset("a"), is_unbounded=True),
    "with d as (delete from orders returning id) select 1": Effect(frozenset(["orders"]), True),
    "set timezone = 'Asia/Tokyo'": ANYTHING,
    "select set_config('timezone', 'UTC', false)": ANYTHING,
    "call refresh()": ANYTHING,
    "set global integer_division = true": EVERYWHERE,
    "set default_null_order = 'nulls_first'": EVERYWHERE,
    "alter role etl set timezone = 'UTC'": EVERYWHERE,
}
STAND_INS = StandIns(DUCKDB, ("db", "main"), {("db", "main", "orders"): Rows("scratch", ())})


@pytest.mark.parametrize("statement", EFFECTS)
def test_effect(statement):
    assert effect_of(statement, DUCKDB) == EFFECTS[statement]


def test_a_semicolon_in_a_string_ends_no_statement():
    assert split("select ';'; -- Done;\n select 2;", DUCKDB) == ["select ';'", "select 2"]


def test_the_case_of_a_name_counts_and_that_of_a_keyword_does_not():
    assert are_same("select userId from t", "SELECT userId\nFROM t -- All.", DUCKDB)
    assert not are_same("select userId from t", "select userid from t", DUCKDB)


@pytest.mark.parametrize("name", ['"db"."main"."orders"', "main.orders", "db.orders", "ORDERS"])
def test_a_table_is_redirected_however_it_is_named_and_a_string_never(name):
    query = STAND_INS.redirected(f"select 'main.orders' from {name} as o")
    assert query == "select 'main.orders' from scratch as o"


def test_a_table_that_is_read_by_a_string_is_refused():
    with pytest.raises(WarehouseError, match="names orders in a string"):
        STAND_INS.redirected("select * from query_table('main.orders')")
