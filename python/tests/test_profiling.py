"""The figures of a profile, on the real engine that TEST_ENGINE names."""

import statistics
from dataclasses import replace
from datetime import UTC, datetime

import pytest

import warehouses
from contract_guard.checks.audit import Audit
from contract_guard.checks.profiles import profiling
from contract_guard.checks.profiles.profiling import Profiling, mixes_after, profile_of
from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.core.profiles import ColumnProfile, Family
from contract_guard.rules.subject import Subject
from contract_guard.warehouse.postgres.engine import Postgres
from contract_guard.warehouse.spark.engine import Spark
from contract_guard.warehouse.untested.dialect import TranslatedDialect
from contract_text import document, read
from plain_duckdb import Connection
from warehouses import ENGINE

pytestmark = [] if ENGINE == "duckdb" else [pytest.mark.slow]
TEXT, DOUBLE = ("string", "double") if ENGINE == "spark" else ("text", "float8")


class Server(Connection):
    def __init__(self, engine, database):
        self.engine, self.database = engine, database

    def execute(self, sql):
        try:
            return self.database.query(sql)[1]
        except Exception as cause:
            raise WarehouseError(str(cause)) from cause

    read_aside = execute


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    if ENGINE == "postgres":
        cluster = warehouses.PostgresCluster()
        yield Server(Postgres(), cluster.database())
        cluster.stop()
    elif ENGINE == "spark":
        session = warehouses.spark_session(tmp_path_factory.mktemp("spark"), "local[2]")
        session.conf.set("spark.sql.ansi.enabled", "true")
        schema = warehouses.SparkSchema(session)
        yield Server(Spark(schema.schema), schema)
        session.stop()
    else:
        yield Connection()


def numbered(warehouse, count, columns, rest=""):
    source = f"generate_series(0, {count - 1})" if ENGINE != "spark" else f"range({count})"
    return warehouse.rows(f"(select {columns} from {source} as numbers (i) {rest})")


def cycle(*values):
    cases = " ".join(f"when {n} then {value}" for n, value in enumerate(values))
    return f"(case i % {len(values)} {cases} end)"


def audit(warehouse, rows, rules, profiled):
    (contract,) = read(document("t", rules))
    subject = Subject(rows, rows, lambda _: rows, lambda _: None, dialect=warehouse.dialect)
    return Audit(contract, subject, warehouse, profiled=profiled).run(contract.rules)


STATUS = cycle("'paid'", "'paid'", "'NEW'", "''", "null")
ORDERS = (
    f"i as id, cast(i / 4.0 as decimal(12, 2)) as amount, {STATUS} as status, i % 4 = 0 as is_gift,"
    f" 'u' || cast(i as {TEXT}) as email, date '2024-01-01' + cast(i % 3 as int) as day"
)


def test_each_kind_of_column_gets_its_figures(warehouse):
    profile = profile_of(warehouse, numbered(warehouse, 20, ORDERS))
    amount, day, email = (profile.columns[name] for name in ("amount", "day", "email"))
    assert profile.row_count == 20
    assert (amount.sum, amount.mean, amount.min, amount.max) == (47.5, 2.375, 0, 4.75)
    assert amount.stddev == pytest.approx(statistics.pstdev(n / 4 for n in range(20)))
    assert profile.columns["status"] == ColumnProfile(
        name="status",
        family=Family.TEXT,
        null_share=0.2,
        distinct_count=3,
        mean_length=2.75,
        blank_share=0.25,
        upper_share=0.25,
        lower_share=0.5,
        mix={"paid": 0.5, "NEW": 0.25, "": 0.25},
    )
    assert profile.columns["is_gift"].mix == {"true": 0.25, "false": 0.75}
    first = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
    assert (day.family, day.min, day.max) == (Family.TIME, first, first + 2 * 86400)
    assert (email.mix, email.distinct_count) == (None, pytest.approx(20, abs=3))


def test_a_mix_keeps_only_values_that_repeat_and_cuts_them(warehouse):
    note = "case when i = 0 then 'ann@example.com' else repeat('x', 500) end as note"
    columns = profile_of(warehouse, numbered(warehouse, 100, f"{note}, i % 21 as n")).columns
    assert columns["note"].mix == {"x" * 60: 0.99}
    assert columns["note"].mean_length == pytest.approx(495.15)
    assert columns["n"].mix is None


def test_no_rows_give_no_figures(warehouse):
    profile = profile_of(warehouse, numbered(warehouse, 5, ORDERS, "where i < 0"))
    assert (profile.row_count, mixes_after(profile)) == (0, None)
    for name, column in profile.columns.items():
        assert column == ColumnProfile(name=name, family=column.family, distinct_count=0)


def test_classified_columns_keep_no_values(warehouse):
    rules = "properties: [{name: AMOUNT, classification: restricted}, {name: id, required: true}]"
    hidden = Profiling(hidden=frozenset({"status", "day"}))
    columns = audit(warehouse, numbered(warehouse, 20, ORDERS), rules, hidden).profile.columns
    for name in ("amount", "status", "day"):
        kept = {figure for figure, value in vars(columns[name]).items() if value is not None}
        assert kept == {"name", "family", "null_share", "distinct_count"}
    assert columns["id"].sum == 190


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(profiling, "SAMPLE_ROWS", 4000)


@pytest.mark.usefixtures("small_samples")
def test_a_large_table_is_sampled_by_its_values_and_summed_whole(warehouse):
    rows = numbered(warehouse, 40_000, ORDERS)
    profile = profile_of(warehouse, rows)
    status, key = profile.columns["status"], profile.columns["id"]
    assert (key.sum, key.max, status.null_share) == (sum(range(40_000)), 39_999, 0.2)
    assert status.mix == pytest.approx({"paid": 0.5, "NEW": 0.25, "": 0.25}, abs=0.03)
    assert status.mix["paid"] == status.lower_share != 0.5
    assert (status.distinct_count, key.distinct_count) == (3, pytest.approx(40_000, rel=0.25))
    assert mixes_after(profile) == {"status", "is_gift", "day"}

    backwards = numbered(warehouse, 40_000, ORDERS, "order by i desc")
    again = profile_of(warehouse, backwards, Profiling(mixes=frozenset({"status", "email"})))
    assert (again.columns["status"], again.columns["is_gift"].mix) == (status, None)
    assert again.columns["email"] == profile.columns["email"]
    assert again.columns["id"].stddev == pytest.approx(key.stddev)


@pytest.mark.usefixtures("small_samples")
def test_a_large_table_of_few_different_rows_has_no_sampled_figures(warehouse):
    rows = numbered(warehouse, 40_000, f"{STATUS} as status")
    status = profile_of(warehouse, rows).columns["status"]
    assert (status.null_share, status.mix, status.mean_length) == (0.2, None, None)


def typed(kind, *values):
    return cycle(*(f"cast('{value}' as {kind})" for value in values))


_NINES = "9" * 38
AWKWARD = {
    "big": typed("bigint", 2**63 - 1, 2**63 - 1, -(2**63)),
    "wide": typed("decimal(38, 0)", _NINES),
    "huge": typed(DOUBLE, "1.7e308", "1.7e308", "-1e308"),
    "tiny": typed(DOUBLE, "1e-300", "3e-300"),
    "nan": typed(DOUBLE, "NaN", "1"),
    "endless": typed(DOUBLE, "-Infinity", "1"),
    "single": typed("real", "3e38"),
    "nothing": "cast(null as int)",
    "span": "interval '1' day",
    "moment": typed("timestamp", "0001-01-01 00:00:00", "9999-12-31 00:00:00"),
    "Odd {0} 'name' %s \"x\"": "i",
} | {
    "duckdb": {
        "widest": typed("hugeint", 2**127 - 1, -(2**127)),
        "unsigned": typed("uhugeint", 2**128 - 1),
        "unbounded": typed("varint", "9" * 400),
        "forever": typed("date", "infinity", "2024-01-01"),
        "far": typed("date", "5000000-01-01"),
        "nanos": typed("timestamp_ns", "2024-01-01", "infinity"),
        "zoned": typed("timestamptz", "2024-01-01", "-infinity"),
        "cased": f"{typed('text', 'a', 'A')} collate nocase",
        "mood": typed("enum('a', 'A')", "a", "A"),
        "key": "cast(md5('a') as uuid)",
        "document": typed("json", "{}"),
        "nested": "{a: [i], b: map {1: 2}}",
        "bytes": typed("blob", "a"),
        "clock": typed("time", "10:00"),
    },
    "postgres": {
        "unbounded": typed("numeric", "1e100000", "1e-10000"),
        "unknown": typed("numeric(5, 2)", "NaN", "1"),
        "forever": typed("date", "infinity", "2024-01-01"),
        "far": typed("date", "5000000-01-01"),
        "zoned": typed("timestamptz", "2024-01-01", "-infinity"),
        "cased": f"{typed('text', 'a', 'A')} collate nocase",
        "mood": typed("mood", "a", "A"),
        "padded": typed("char(3)", "a"),
        "key": "cast(md5('a') as uuid)",
        "document": typed("json", "{}"),
        "markup": typed("xml", "<a/>"),
        "place": "point(1, 2)",
        "price": typed("money", "1"),
        "nested": "array[i]",
        "bytes": typed("bytea", "a"),
    },
    "spark": {
        "far": typed("date", "5000000-01-01"),
        "zoneless": typed("timestamp_ntz", "2024-01-01"),
        "cased": f"collate({typed('string', 'a', 'A')}, 'UTF8_LCASE')",
        "document": "parse_json('{}')",
        "nested": "struct(array(i), map(1, 2))",
        "bytes": typed("binary", "a"),
        "void": "null",
    },
}[ENGINE]


@pytest.mark.parametrize("sample", [100_000, 1500])
def test_no_type_or_value_makes_an_audit_fail(warehouse, monkeypatch, sample):
    monkeypatch.setattr(profiling, "SAMPLE_ROWS", sample)
    if ENGINE == "postgres":
        warehouse.execute(
            "drop type if exists mood; create type mood as enum ('a', 'A'); create collation if "
            "not exists nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    named = (f"{value} as {warehouse.dialect.name_of(name)}" for name, value in AWKWARD.items())
    rows = numbered(warehouse, 3000, ", ".join(["i as id", *named]))
    rules = "properties: [{name: id, unique: true}, {name: nothing, required: true}]"
    result = audit(warehouse, rows, rules, Profiling())
    assert result.findings == audit(warehouse, rows, rules, None).findings
    columns = result.profile.columns
    assert list(columns) == ["id", *map(str.lower, AWKWARD)]
    assert columns["big"].sum == pytest.approx(1000 * 2**63)
    assert columns["wide"].sum == pytest.approx(3000 * 1e38)
    assert [columns[name].sum for name in ("huge", "nan", "endless", "nothing")] == [None] * 4
    assert (columns["endless"].min, columns["endless"].max) == (None, 1)
    assert (columns["nothing"].null_share, columns["nested"].null_share) == (1, 0)
    for name in columns.keys() & {"cased", "mood"}:
        assert columns[name].mix.keys() == {"a", "A"}
        assert columns[name].upper_share == columns[name].mix["A"]
    if "forever" in columns:
        assert (columns["forever"].min, columns["forever"].max) == (1704067200, None)


def test_a_table_may_have_more_figures_than_a_query_has_columns(warehouse):
    count = 40 if ENGINE == "spark" else 400
    rows = numbered(warehouse, 10, ", ".join(f"i + {n} as c{n}" for n in range(count)))
    sums = [column.sum for column in profile_of(warehouse, rows).columns.values()]
    assert sums == [45 + 10 * n for n in range(count)]


@pytest.mark.skipif(ENGINE != "duckdb", reason="It does not depend on the engine.")
class TestOnce:
    def test_an_unreadable_column_of_a_source_costs_only_the_profile(self, warehouse):
        rows = numbered(warehouse, 5, "i as id, cast('x' || i as int) as broken")
        rules, foreign = "properties: [{name: %s, required: true}]", Profiling(is_foreign=True)
        result = audit(warehouse, rows, rules % "id", foreign)
        assert replace(result, findings=()) == type(result)(rows=5)
        assert [finding.observed for finding in result.findings] == ["0 of 5 rows fail"]
        with pytest.raises(GuardError, match="The audit query failed"):
            audit(warehouse, rows, rules % "broken", foreign)

    def test_an_untested_engine_gets_the_portable_figures(self, warehouse, monkeypatch):
        rows = numbered(warehouse, 20, ORDERS)
        monkeypatch.setattr(warehouse.engine, "dialect", TranslatedDialect("duckdb"))
        columns = profile_of(warehouse, rows).columns
        assert (columns["amount"].sum, columns["amount"].max) == (47.5, 4.75)
        assert columns["status"] == ColumnProfile(name="status", family=Family.TEXT, null_share=0.2)
