"""Seeded random contracts and rows: the compiled SQL must agree with plain Python."""

import ipaddress
import operator
import random
import re
from datetime import date
from decimal import Decimal
from fractions import Fraction

import pytest

from contract_guard.core.decisions import Status
from plain_duckdb import Connection

NAMES = ["order", "unit price", 'say "hi"', "a'b", "{{ x }}", "ü;--", "a\\b", "guard_0", ":v", "%s"]
DOMAINS = {
    "VARCHAR": [
        "",
        " ",
        "NO",
        "010",
        "O'Hare",
        "a\\",
        "a\nb",
        "é",
        "'); --",
        "%",
        "null",
        "A1",
        "😀",
    ],
    "INTEGER": [-7, -1, 0, 1, 2, 3, 6, 10, 2**31 - 1],
    "DECIMAL(9,2)": [Decimal(text) for text in ("-0.05", "0", "0.10", "0.30", "2.50", "7.13")],
    "DOUBLE": [-1.5, 0.0, 0.25, 0.5, 3.0, 1e9],
    "DATE": [date(2023, 12, 31), date(2024, 1, 1), date(2024, 2, 29)],
}
PATTERNS = ["^[A-Z]+$", r"\d", "'", r"\\", "^.$", "^$|%"]
BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
OPERATORS = {
    "mustBe": operator.eq,
    "mustNotBe": operator.ne,
    "mustBeGreaterThan": operator.gt,
    "mustBeGreaterOrEqualTo": operator.ge,
    "mustBeLessThan": operator.lt,
    "mustBeLessOrEqualTo": operator.le,
    "mustBeBetween": lambda value, ends: ends[0] <= value <= ends[1],
    "mustNotBeBetween": lambda value, ends: not ends[0] <= value <= ends[1],
}


@pytest.fixture(scope="module")
def warehouse():
    return Connection()


def surplus(keys):
    whole = [key for key in keys if None not in key]
    return len(whole) - len(set(whole))


def property_rules(rng, kind, values):
    """Yields a property's keys, with the rule's id and the number of rows that break it."""
    present = [value for value in values if value is not None]
    listed = rng.sample(DOMAINS[kind], rng.randint(1, 3))
    yield {"required": True}, "required", values.count(None)
    yield {"unique": True}, "unique", surplus([(value,) for value in values])
    yield {"enum": [{"value": v} for v in listed]}, "enum", sum(v not in listed for v in present)
    if kind == "VARCHAR":
        size, pattern = rng.randint(0, 4), rng.choice(PATTERNS)
        options = {
            "minLength": (size, lambda v: len(v) >= size),
            "maxLength": (size, lambda v: len(v) <= size),
            "pattern": (pattern, lambda v: re.search(pattern, v)),
        }
    else:
        bound = rng.choice(DOMAINS[kind])
        options = {
            key: (bound, lambda v, holds=holds: holds(v, bound)) for key, holds in BOUNDS.items()
        }
        if kind != "DATE":
            factor = rng.choice(["0.1", "0.25", "2", "3"])
            options["multipleOf"] = (factor, lambda v: Fraction(v) % Fraction(factor) == 0)
    for key, (argument, holds) in options.items():
        yield {"logicalTypeOptions": {key: argument}}, key, sum(not holds(v) for v in present)


def metrics(rng, kind, values):
    listed = [*rng.sample(DOMAINS[kind], 2), *[None] * rng.randint(0, 1)]
    present = [value for value in values if value is not None]
    yield "nullValues", {}, values.count(None)
    yield "missingValues", {"missingValues": listed}, sum(v is None or v in listed for v in values)
    yield "invalidValues", {"validValues": listed}, sum(v not in listed for v in present)
    yield "duplicateValues", {}, surplus([(value,) for value in values])
    if kind == "VARCHAR":
        pattern = rng.choice(PATTERNS)
        yield "invalidValues", {"pattern": pattern}, sum(not re.search(pattern, v) for v in present)


def measured(rng, metric, arguments, count, total):
    """A quality entry with a threshold at or near the truth, and whether it passes."""
    percent = metric != "rowCount" and rng.random() < 0.5
    value = Fraction(100 * count, total or 1) if percent else count
    near = [int(value) + step for step in (-1, 0, 0, 1)]
    name = rng.choice(list(OPERATORS))
    threshold = sorted(rng.sample(near, 2)) if "Between" in name else rng.choice(near)
    entry = {"metric": metric, "arguments": arguments, name: threshold}
    return entry | {"unit": "percent" if percent else "rows"}, OPERATORS[name](value, threshold)


@pytest.mark.parametrize("seed", range(150))
def test_the_audit_agrees_with_python(warehouse, seed):
    rng = random.Random(seed)
    columns = {name: rng.choice(list(DOMAINS)) for name in rng.sample(NAMES, 3)}
    rows = [
        tuple(rng.choice([None, *DOMAINS[kind]]) for kind in columns.values())
        for _ in range(rng.choice([0, 1, 4, 10, 25]))
    ]
    properties, expected = [], []
    for index, (name, kind) in enumerate(columns.items()):
        values = [row[index] for row in rows]
        keys, rule, count = rng.choice(list(property_rules(rng, kind, values)))
        expected.append((rule, name, count, count == 0))
        quality = []
        for metric, arguments, count in metrics(rng, kind, values):
            entry, passes = measured(rng, metric, arguments, count, len(rows))
            quality.append(entry)
            expected.append((metric, name, count, passes))
        properties.append({"name": name, **keys, "quality": quality})
    pair, repeats = list(columns)[:2], surplus([row[:2] for row in rows])
    duplicates, passes = measured(rng, "duplicateValues", {"properties": pair}, repeats, len(rows))
    expected.append(("duplicateValues", ", ".join(pair), repeats, passes))
    row_count, passes = measured(rng, "rowCount", {}, len(rows), len(rows))
    expected.append(("rowCount", None, None, passes))

    schema_object = {"properties": properties, "quality": [duplicates, row_count]}
    findings = warehouse.audit(schema_object, columns, rows)
    assert [
        (f.rule, f.column, f.failing_rows, f.status is Status.PASS) for f in findings
    ] == expected


@pytest.mark.parametrize("seed", range(20))
def test_rules_inside_lists_of_structs_agree_with_python(warehouse, seed):
    rng = random.Random(seed)

    def some(make):
        return None if rng.random() < 0.2 else make()

    def line():
        return {
            "unit price": some(
                lambda: [some(lambda: rng.randint(-1, 5)) for _ in range(rng.randint(0, 2))]
            )
        }

    rows = [(some(lambda: [some(line) for _ in range(rng.randint(0, 3))]),) for _ in range(12)]
    prices = {
        "name": "unit price",
        "required": True,
        "items": {"logicalTypeOptions": {"minimum": 0}},
    }
    schema_object = {"properties": [{"name": "lines", "items": {"properties": [prices]}}]}
    findings = warehouse.audit(schema_object, {"lines": 'STRUCT("unit price" INTEGER[])[]'}, rows)
    lists = [[each["unit price"] for each in lines or () if each] for (lines,) in rows]
    assert [finding.failing_rows for finding in findings] == [
        sum(None in row for row in lists),
        sum(any(price == -1 for prices in row for price in prices or ()) for row in lists),
    ]


def test_the_ipv6_format_agrees_with_the_standard_library(warehouse):
    rng = random.Random(0)
    parts = ["0", "ff", "ABCD", "1", "2", "", "12345", "1.2.3.4"]
    texts = {
        ":".join(rng.choices(parts, [9, 9, 9, 9, 9, 9, 1, 2], k=rng.randint(2, 9)))
        for _ in range(800)
    }

    def is_valid(text):
        try:
            return ipaddress.IPv6Address(text) is not None
        except ValueError:
            return False

    schema_object = {"properties": [{"name": "ip", "logicalTypeOptions": {"format": "ipv6"}}]}
    for validity in (True, False):
        rows = [(text,) for text in sorted(texts) if is_valid(text) == validity]
        (finding,) = warehouse.audit(schema_object, {"ip": "VARCHAR"}, rows)
        assert len(rows) > 50
        assert finding.failing_rows == (0 if validity else len(rows))
