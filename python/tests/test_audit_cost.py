"""What keeps a large audit cheap, read from its plan, and that each shortcut counts the same."""

import json
from types import SimpleNamespace

import pytest
import re2
from hypothesis import given, settings
from hypothesis import strategies as st

from contract_guard.checks.audit import Audit
from contract_guard.checks.merge import Merge
from contract_guard.core.types import parse_type
from contract_guard.rules.subject import Subject
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_guard.warehouse.duckdb.engine import DuckDB
from contract_text import document, read
from plain_duckdb import Connection

RULES = """
properties:
  - {name: id, required: true, unique: true}
  - {name: status, required: true, enum: [{value: new}, {value: paid}]}
  - {name: amount, logicalTypeOptions: {minimum: 0, maximum: 5000}}
  - {name: code, logicalTypeOptions: {pattern: '^A-[0-9]{4}$'}}
quality: [{metric: rowCount, mustBeGreaterThan: 0}]
"""
KEYS = """
properties: [{name: id, unique: true}, {name: other, unique: true}]
quality:
  - {metric: duplicateValues, arguments: {properties: [id, other]}, mustBe: 0}
  - {metric: duplicateValues, arguments: {properties: [id]}, mustBeLessThan: 1, unit: percent}
  - {metric: rowCount, mustBe: 0}
"""
ORDERS = (
    "select i as id, if(i % 2 = 0, 'new', 'paid') as status, i as amount, "
    "'A-' || (1000 + i) as code from range({}, {}) as numbers (i)"
)


class Recording(Connection):
    def table(self, name, query):
        self.read_aside(f"create or replace table {name} as {query}")
        described = self.read_aside(f"describe {name}")
        return Rows(name, tuple((row[0], parse_type(row[1])) for row in described))

    def read(self, sql):
        self.statements.append(sql)
        return super().read(sql)

    def findings(self, rules, batch, table):
        self.statements = []
        (contract,) = read(document("t", rules))
        subject = Subject(batch, table, lambda _: table, lambda _: None, dialect=DUCKDB)
        return Audit(contract, subject, self).run(contract.rules).findings

    def plan(self):
        """Every operator of the audit's only statement."""
        (statement,) = self.statements
        found = [json.loads(self.read_aside(f"explain (format json) {statement}")[0][1])[0]]
        for node in found:
            found += node["children"]
        return found


def scans(plan, table):
    return sum(node["extra_info"].get("Table", "").split(".")[-1] == table for node in plan)


def merged(stored, batch):
    asset = SimpleNamespace(config={"unique_key": "id"}, kind="model")
    return Merge(asset, DuckDB()).after(stored, batch)


@pytest.fixture(scope="module")
def warehouse():
    own = Recording()
    own.statements = []
    return own


def test_a_table_is_read_once_and_its_key_once_more(warehouse):
    rows = warehouse.table("orders", ORDERS.format(0, 3000))
    warehouse.findings(RULES, rows, rows)
    assert scans(warehouse.plan(), "orders") == 2
    statement = warehouse.statements[0].lower()
    for costly in ("distinct", "regexp", " in (", '"status" is null then'):
        assert costly not in statement


def test_the_query_of_a_view_runs_once(warehouse):
    rows = Rows("(from orders)", warehouse.table("orders", ORDERS.format(0, 3000)).shape)
    warehouse.findings(RULES, rows, rows)
    assert scans(warehouse.plan(), "orders") == 1


@pytest.mark.parametrize(("rules", "most"), [(RULES.rpartition("quality")[0], 0), (RULES, 2)])
def test_a_keyed_batch_reads_stored_rows_only_to_count_them(warehouse, rules, most):
    stored = warehouse.table("live", ORDERS.format(0, 3000))
    batch = warehouse.table("batch", ORDERS.format(2900, 3100))
    warehouse.findings(rules, batch, merged(stored, batch))
    plan = warehouse.plan()
    assert min(most, 1) <= scans(plan, "live") <= most
    assert not any("ANTI" in node["extra_info"].get("Join Type", "") for node in plan)


@pytest.mark.parametrize(
    ("stored_type", "batch_type", "values"),
    [
        ("bigint", "bigint", [-65, -1, 0, 63, 64]),
        ("int", "decimal(4, 1)", [1, 1.2, 1.4, 2]),
        ("varchar collate nocase", "varchar", ["'a'", "'A'", "'b'"]),
        ("varchar", "varchar collate nocase", ["'a'", "'A'", "'b'"]),
    ],
)
@settings(max_examples=2)
@given(data=st.data())
def test_an_upsert_is_judged_like_the_rows_it_leaves(
    warehouse, stored_type, batch_type, values, data
):
    def table(name, kind, keys):
        # Some keys are given, so that even the simplest example has some to tell apart.
        keys += data.draw(st.lists(st.sampled_from(["null", *values]), min_size=3, max_size=3))
        listed = ", ".join(f"({key}, {data.draw(st.integers(0, 8))})" for key in keys)
        warehouse.read(f"create or replace table raw (id {kind}, other int)")
        warehouse.read(f"insert into raw values {listed}")
        return warehouse.table(name, "from raw")

    stored, batch = table("live", stored_type, values[:3]), table("batch", batch_type, values[1:4])
    after = merged(stored, batch)
    short, long = (
        warehouse.findings(KEYS, batch, rows) for rows in (after, Rows(after.sql, after.shape))
    )
    assert [(f.failing_rows, f.observed) for f in short] == [
        (f.failing_rows, f.observed) for f in long
    ]


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [("SMALLINT", -(2**15), 2**15), ("BIGINT", -(2**63), 2**63), ("UBIGINT", 0, 2**64)],
)
@settings(max_examples=2)
@given(data=st.data())
def test_the_bitmap_counts_repeats_across_the_whole_type(warehouse, kind, low, high, data):
    near = [*range(low, low + 70), *range(max(low, -70), 70), *range(high - 70, high)]
    keys = data.draw(st.lists(st.sampled_from(near), min_size=400, max_size=400))
    rows = warehouse.table("t", f"select unnest({[*map(str, keys)]}::{kind}[] || [null]) as id")
    (found,) = warehouse.findings("properties: [{name: id, unique: true}]", rows, rows)
    assert found.failing_rows == len(keys) - len(set(keys))


def test_a_fixed_code_matches_as_its_regular_expression_does(warehouse):
    patterns = [
        "^[A-Z]{2}$",
        r"^a-\d$",
        "^[a-zA-Z0-9]{2}$",
        "^A.$",
        "^[^a]B$",
        "^AB",
        "^A|B$",
        "^A*$",
    ]
    texts = ["", "AB", "ab", "AB\n", "ABC", "é", "Aé", "a-1", "A-1", "a-\u0661", "A*", "[]", "A"]
    values = ", ".join(f"('{text}')" for text in texts)
    rows = warehouse.table("t", f"select v collate nocase as v from (values {values}) as given (v)")
    quality = [
        {"metric": "invalidValues", "arguments": {"pattern": each}, "mustBe": 0}
        for each in patterns
    ]
    found = warehouse.findings({"properties": [{"name": "v", "quality": quality}]}, rows, rows)
    assert [each.failing_rows for each in found] == [
        sum(not re2.search(pattern, text) for text in texts) for pattern in patterns
    ]
