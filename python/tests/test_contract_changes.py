"""The direction of a contract edit."""

import copy
import itertools
import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from contract_guard.checks.audit import Audit
from contract_guard.contracts import changes, codec
from contract_guard.core.bundled import package_root
from contract_guard.core.decisions import Direction, violations
from contract_guard.rules.subject import Subject
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_text import HEADER, document, read
from plain_duckdb import Connection


def differences(old, new):
    return [
        (d.rule.removeprefix("contract."), d.direction) for d in changes.compare(old, new, DUCKDB)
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
N_TYPES = ["INTEGER"] * 4 + ["BIGINT", "DOUBLE"]
OPERATORS = ["mustBe", "mustNotBe", "mustBeLessThan", "mustBeLessOrEqualTo", "mustBeGreaterThan"]


def some_values(name, least, most):
    return st.lists(st.sampled_from(VALUES[name][1:]), min_size=least, max_size=most, unique=True)


@st.composite
def metrics(draw, name):
    kinds = ["nullValues", "duplicateValues", "missingValues", "invalidValues"]
    rule = {"metric": draw(st.sampled_from(kinds))}
    if key := {"missingValues": "missingValues", "invalidValues": "validValues"}.get(
        rule["metric"]
    ):
        rule["arguments"] = {key: draw(some_values(name, 1, 4))}
    unit = draw(st.sampled_from(["rows", "rows", "percent"]))
    limit = draw(st.sampled_from([0, 1, 2] if unit == "rows" else [0, 40, 60]))
    severity = draw(st.sampled_from(["error", "error", "warning"]))
    return rule | {draw(st.sampled_from(OPERATORS)): limit, "unit": unit, "severity": severity}


# Which property to edit, and which of the kinds of edit below to make.
PLACES = st.sampled_from([(column, kind) for kind in range(9) for column in range(2)])


def edit(draw, schema, column, kind):
    """Sets or removes one key."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    target = schema["properties"][column]
    name, bounds = target["name"], target.setdefault("logicalTypeOptions", {})
    keys = {
        "n": ["minimum", "maximum", "exclusiveMinimum", "multipleOf"],
        "s": ["minLength", "maxLength"],
    }[name]
    types = {"n": ["int", "bigint", "double"], "s": ["text", "varchar(1)", "varchar(2)"]}[name]
    quality = target.setdefault("quality", [])
    holder, key, value = (
        lambda: (target, pick("required", "unique", "primaryKey"), True),
        lambda: (target, "enum", draw(some_values(name, 2, 5))),
        lambda: (target, "physicalType", pick(*types)),
        lambda: (target, "logicalType", pick("integer", "number") if name == "n" else "string"),
        lambda: (target, "quality", [draw(metrics(name))]),
        lambda: (target, "quality", [old | _limit(draw(metrics(name)), old) for old in quality]),
        lambda: (bounds, pick(*keys), pick(1, 2, 3)),
        lambda: (schema, "quality", [{"metric": "rowCount", pick(*OPERATORS): pick(0, 1, 2, 3)}]),
        lambda: (schema, "customProperties", [{"property": "onViolation", "value": "warn"}]),
    )[kind]()
    if key in holder and pick(False, False, True):
        del holder[key]
    else:
        holder[key] = value


@st.composite
def edited_schemas(draw):
    before = {"name": "t", "properties": [{"name": "n"}, {"name": "s"}]}
    earlier = draw(st.lists(PLACES, min_size=1, max_size=3))
    for place in earlier:
        edit(draw, before, *place)
    after = copy.deepcopy(before)
    # Often where there is a rule already, since two rules of a kind are the hardest to order.
    for place in draw(st.lists(st.sampled_from(earlier) | PLACES, min_size=1, max_size=2)):
        edit(draw, after, *place)
    assume(after != before)
    return before, after


def _limit(other, old):
    """Another rule's threshold, or its values, in place of this one's."""
    if other["metric"] == old["metric"] and "arguments" in old:
        return {"arguments": other["arguments"]}
    return dict.fromkeys(OPERATORS) | {
        key: other[key] for key in (*OPERATORS, "unit") if key in other
    }


def as_contract(schema):
    return read(f"{HEADER.format(id='t')}schema: {json.dumps([schema])}")[0]


TABLES = st.tuples(
    st.sampled_from(N_TYPES).map(lambda kind: {"n": kind, "s": "VARCHAR"}),
    st.lists(st.tuples(*map(st.sampled_from, VALUES.values())), max_size=3),
)


def test_no_tightening_admits_what_the_old_contract_refused():
    warehouse, stricter = Connection(), []

    def admits(contract, rows):
        subject = Subject(rows, rows, lambda _: rows, lambda _: None, dialect=DUCKDB)
        return not violations(Audit(contract, subject, warehouse).everything().findings)

    @settings(max_examples=150)
    @given(edited_schemas(), st.lists(TABLES, min_size=3, max_size=3))
    def check(schemas, tables):
        for old, new in itertools.permutations(map(as_contract, schemas)):
            if {way for _, way in differences(old, new)} <= {Direction.TIGHTENED}:
                for table in tables:
                    rows = warehouse.filled(*table)
                    if admits(new, rows):
                        assert admits(old, rows)
                    elif len(stricter) <= 30 and admits(old, rows):
                        stricter.append(new)

    check()
    assert len(stricter) > 30, "Too few of the edits refuse anything more."
