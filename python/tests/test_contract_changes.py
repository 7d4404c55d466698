"""The direction of a contract edit."""

import copy
import json
import random

import pytest

from contract_guard.checks.audit import Audit
from contract_guard.contracts import changes, codec
from contract_guard.core.decisions import Direction, violations
from contract_guard.core.types import parse_type
from contract_guard.interfaces.cli.bundled import package_root
from contract_guard.rules.check import Subject
from contract_guard.rules.findings import promise_of
from contract_guard.sql.rows import Rows
from contract_text import HEADER, document, read
from plain_duckdb import Connection


def differences(old, new):
    return [
        (d.rule.removeprefix("contract."), d.direction)
        for d in changes.compare(old, new, promise_of)
    ]


def column(keys):
    return read(document("t", f"properties: [{{name: a, {keys}}}]"))[0]


def options(text):
    return f"logicalTypeOptions: {{{text}}}"


def nulls(limit):
    return f"quality: [{{metric: nullValues, {limit}}}]"


def query(text):
    return f"quality: [{{type: sql, query: '{text}', mustBe: 0}}]"


def on_violation(value):
    return nulls(f"mustBe: 0, customProperties: [{{property: onViolation, value: {value}}}]")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("physicalType: 'decimal(9,2)'", "physicalType: 'DECIMAL(9, 2)'", ""),
        ("physicalType: int", "physicalType: INTEGER, description: Count", ""),
        ("required: true", nulls("mustBeLessThan: 1"), ""),
        ("enum: [x, y]", "enum: [y, x]", ""),
        (query("select 0"), query("SELECT  0 -- none"), ""),
        ("physicalType: varchar(8)", "physicalType: varchar(40)", "typeWidened widened"),
        ("physicalType: 'int[]'", "physicalType: 'bigint[]'", "typeWidened widened"),
        ("physicalType: int", "physicalType: 'decimal(12,2)'", "typeWidened widened"),
        ("logicalType: integer", "logicalType: number", "typeWidened widened"),
        ("physicalType: 'decimal(12,4)'", "physicalType: 'decimal(12,0)'", "typeChanged breaking"),
        ("physicalType: 'decimal(12,2)'", "physicalType: 'decimal(12,4)'", "typeChanged breaking"),
        ("physicalType: bigint", "physicalType: double", "typeChanged breaking"),
        (
            "logicalType: integer",
            "logicalType: integer, physicalType: text",
            "typeChanged breaking",
        ),
        ("physicalType: 'decimal(9,2)'", "physicalType: decimal", "typeChanged loosened"),
        (
            "logicalType: number",
            "logicalType: number, physicalType: int",
            "typeTightened tightened",
        ),
        ("required: false", "required: true", "ruleAdded tightened"),
        ("unique: true", "unique: false", "ruleRemoved removed"),
        ("enum: [x]", "enum: [x, y]", "valuesAdded loosened"),
        ("enum: [x, y]", "enum: [x]", "valuesRemoved tightened"),
        (options("minimum: 1"), options("minimum: 0"), "ruleLoosened loosened"),
        (options("minimum: 1"), options("exclusiveMinimum: 1"), "ruleTightened tightened"),
        (options("maximum: 2024-01-01"), options("maximum: 2023-01-01"), "ruleTightened tightened"),
        (options("pattern: ^a"), options("pattern: ^ab"), "ruleEdited loosened"),
        (query("select 0"), query("select 0 where true"), "ruleEdited loosened"),
        (nulls("mustBeLessThan: 5"), nulls("mustBeLessThan: 6"), "ruleLoosened loosened"),
        (
            nulls("mustBeLessThan: 5"),
            nulls("mustBeLessThan: 1, unit: percent"),
            "ruleEdited loosened",
        ),
        (nulls("mustBe: 0"), nulls("mustBe: 0, severity: warning"), "onViolation loosened"),
        (on_violation("block"), on_violation("quarantine"), "onViolation loosened"),
        (on_violation("warn"), on_violation("block"), "ruleTightened tightened"),
        ("classification: pii", "classification: public", "classification loosened"),
        ("properties: [{name: x}]", "properties: []", "columnRemoved breaking"),
        ("properties: [{name: x}]", "properties: [{name: x}, {name: y}]", "columnAdded additive"),
    ],
)
def test_an_edit_to_a_column(old, new, expected):
    assert " ".join(map(" ".join, differences(column(old), column(new)))) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("latency, value: 1d", "latency, value: 24h", ""),
        ("latency, value: 1d", "latency, value: 25h", "slaLoosened loosened"),
        ("latency, value: 1d", "retention, value: 1d", "slaRemoved removed ruleAdded tightened"),
        (
            "timeOfAvailability, value: '09:00'",
            "timeOfAvailability, value: '8:00'",
            "ruleTightened tightened",
        ),
        (
            "timeOfAvailability, value: '09:00'",
            "timeOfAvailability, value: '10:00'",
            "slaLoosened loosened",
        ),
    ],
)
def test_an_edit_to_an_sla(old, new, expected):
    tops = (f"slaProperties: [{{element: a, property: {sla}}}]" for sla in (old, new))
    contracts = (read(document("t", "properties: [{name: a}]", top))[0] for top in tops)
    assert " ".join(map(" ".join, differences(*contracts))) == expected


def test_a_stored_contract_reads_back_the_same():
    root = package_root()
    files = [*(root / "contracts").rglob("*.odcs.yaml"), *root.glob("*/logistics/contracts/*.yaml")]
    contracts = [contract for file in files for contract in read(file.read_text())]
    assert len(contracts) > 4
    assert [codec.decode(json.loads(json.dumps(codec.encode(c)))) for c in contracts] == contracts


VALUES = {"n": [None, -1, 0, 1, 2, 3, 6], "s": [None, "", "a", "ab", "b", "7"]}
TYPES = {"n": ["INTEGER"] * 4 + ["BIGINT", "DOUBLE"], "s": ["VARCHAR"]}
OPERATORS = ["mustBe", "mustNotBe", "mustBeLessThan", "mustBeLessOrEqualTo", "mustBeGreaterThan"]


def metric(rng, name):
    values = rng.sample(VALUES[name][1:], rng.randint(1, 4))
    rule = rng.choice(
        [
            {"metric": "nullValues"},
            {"metric": "duplicateValues"},
            {"metric": "missingValues", "arguments": {"missingValues": values}},
            {"metric": "invalidValues", "arguments": {"validValues": values}},
        ]
    )
    unit = rng.choice(["rows", "rows", "percent"])
    limit = {rng.choice(OPERATORS): rng.choice([0, 1, 2] if unit == "rows" else [0, 40, 60])}
    return rule | limit | {"unit": unit, "severity": rng.choice(["error", "error", "warning"])}


def mutate(rng, schema):
    target = rng.choice(schema["properties"])
    name, bounds = target["name"], target.setdefault("logicalTypeOptions", {})
    keys = {
        "n": ["minimum", "maximum", "exclusiveMinimum", "multipleOf"],
        "s": ["minLength", "maxLength"],
    }[name]
    types = {"n": ["int", "bigint", "double"], "s": ["text", "varchar(1)", "varchar(2)"]}[name]
    quality = target.setdefault("quality", [])
    holder, key, value = rng.choice(
        [
            (target, rng.choice(["required", "unique", "primaryKey"]), True),
            (target, "enum", rng.sample(VALUES[name][1:], rng.randint(2, 5))),
            (target, "physicalType", rng.choice(types)),
            (target, "logicalType", rng.choice(["integer", "number"]) if name == "n" else "string"),
            (target, "quality", [metric(rng, name)]),
            (target, "quality", [old | _limit(metric(rng, name), old) for old in quality]),
            (bounds, rng.choice(keys), rng.choice([1, 2, 3])),
            (schema, "quality", [{"metric": "rowCount", rng.choice(OPERATORS): rng.randint(0, 3)}]),
            (schema, "customProperties", [{"property": "onViolation", "value": "warn"}]),
        ]
    )
    if key in holder and rng.random() < 0.4:
        del holder[key]
    else:
        holder[key] = value


def _limit(other, old):
    """Another rule's threshold, or its values, in place of this one's."""
    if other["metric"] == old["metric"] and "arguments" in old:
        return {"arguments": other["arguments"]}
    return dict.fromkeys(OPERATORS) | {
        key: other[key] for key in (*OPERATORS, "unit") if key in other
    }


def as_contract(schema):
    return read(f"{HEADER.format(id='t')}schema: {json.dumps([schema])}")[0]


def test_no_tightening_admits_what_the_old_contract_refused():
    rng, warehouse, tables = random.Random(4), Connection(), []
    for number in range(12):
        types = {name: rng.choice(kinds) for name, kinds in TYPES.items()}
        warehouse.read(f"create table t{number} (n {types['n']}, s {types['s']})")
        for _ in range(number % 4):
            warehouse.connection.execute(
                f"insert into t{number} values (?, ?)", [*map(rng.choice, VALUES.values())]
            )
        tables.append(Rows(f"t{number}", tuple((n, parse_type(kind)) for n, kind in types.items())))

    def admits(contract, rows):
        subject = Subject(rows, rows, lambda _: rows, lambda _: None)
        return not violations(Audit(contract, subject, warehouse).everything().findings)

    stricter = 0
    for _ in range(150):
        before = {"name": "t", "properties": [{"name": "n"}, {"name": "s"}]}
        for _ in range(rng.randint(1, 3)):
            mutate(rng, before)
        after = copy.deepcopy(before)
        while after == before or rng.random() < 0.3:
            mutate(rng, after)
        for old, new in ((before, after), (after, before)):
            contracts = as_contract(old), as_contract(new)
            if {way for _, way in differences(*contracts)} <= {Direction.TIGHTENED}:
                for rows in rng.sample(tables, 3):
                    was, now = (admits(contract, rows) for contract in contracts)
                    assert was or not now, (old, new, warehouse.read(f"from {rows.sql}"))
                    stricter += was and not now
    assert stricter > 30
