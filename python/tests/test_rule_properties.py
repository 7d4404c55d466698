"""Generated contracts and rows: the compiled SQL must agree with plain Python."""

import ipaddress
import operator
import re
from datetime import date
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


def some_of(values, least, most):
    return st.lists(st.sampled_from(values), min_size=least, max_size=most, unique=True)


def surplus(keys):
    whole = [key for key in keys if None not in key]
    return len(whole) - len(set(whole))


def property_rules(draw, kind, values):
    """Yields a property's keys, with the rule's id and the number of rows that break it."""
    present = [value for value in values if value is not None]
    listed = draw(some_of(DOMAINS[kind], 1, 3))
    yield {"required": True}, "required", values.count(None)
    yield {"unique": True}, "unique", surplus([(value,) for value in values])
    yield {"enum": [{"value": v} for v in listed]}, "enum", sum(v not in listed for v in present)
    if kind == "VARCHAR":
        size, pattern = draw(st.integers(0, 4)), draw(st.sampled_from(PATTERNS))
        options = {
            "minLength": (size, lambda v: len(v) >= size),
            "maxLength": (size, lambda v: len(v) <= size),
            "pattern": (pattern, lambda v: re.search(pattern, v)),
        }
    else:
        bound = draw(st.sampled_from(DOMAINS[kind]))
        options = {
            key: (bound, lambda v, holds=holds: holds(v, bound)) for key, holds in BOUNDS.items()
        }
        if kind != "DATE":
            factor = draw(st.sampled_from(["0.1", "0.25", "2", "3"]))
            options["multipleOf"] = (factor, lambda v: Fraction(v) % Fraction(factor) == 0)
    for key, (argument, holds) in options.items():
        yield {"logicalTypeOptions": {key: argument}}, key, sum(not holds(v) for v in present)


def metrics(draw, kind, values):
    listed = draw(some_of(DOMAINS[kind], 2, 2)) + draw(st.sampled_from([[], [None]]))
    present = [value for value in values if value is not None]
    yield "nullValues", {}, values.count(None)
    yield "missingValues", {"missingValues": listed}, sum(v is None or v in listed for v in values)
    yield "invalidValues", {"validValues": listed}, sum(v not in listed for v in present)
    yield "duplicateValues", {}, surplus([(value,) for value in values])
    if kind == "VARCHAR":
        pattern = draw(st.sampled_from(PATTERNS))
        yield "invalidValues", {"pattern": pattern}, sum(not re.search(pattern, v) for v in present)


def measured(draw, metric, arguments, count, total):
    """A quality entry with a threshold at or near the truth, and whether it passes."""
    percent = metric != "rowCount" and draw(st.booleans())
    value = Fraction(100 * count, total or 1) if percent else count
    near = st.sampled_from([int(value) + step for step in (0, 0, -1, 1)])
    name = draw(st.sampled_from(list(OPERATORS)))
    threshold = sorted([draw(near), draw(near)]) if "Between" in name else draw(near)
    entry = {"metric": metric, "arguments": arguments, name: threshold}
    return entry | {"unit": "percent" if percent else "rows"}, OPERATORS[name](value, threshold)


@st.composite
def audits(draw):
    """A contract's schema object, the columns and rows of a table, and the expected findings."""
    columns = {name: draw(st.sampled_from(list(DOMAINS))) for name in draw(some_of(NAMES, 3, 3))}
    row = st.tuples(*(st.sampled_from([*DOMAINS[kind], None]) for kind in columns.values()))
    size = draw(st.sampled_from([4, 10, 25, 4, 1, 0]))
    rows = draw(st.lists(row, min_size=size, max_size=size))
    properties, expected = [], []
    for index, (name, kind) in enumerate(columns.items()):
        values = [row[index] for row in rows]
        # Every rule at once on the first column, and one at a time on the others.
        rules = list(property_rules(draw, kind, values))
        keys, options = {}, {}
        for own, rule, count in [draw(st.sampled_from(rules[::-1]))] if index else rules:
            options |= own.get("logicalTypeOptions", {})
            keys |= own | {"logicalTypeOptions": options}
            expected.append((rule, name, count, count == 0))
        quality = []
        for metric, arguments, count in metrics(draw, kind, values):
            entry, passes = measured(draw, metric, arguments, count, len(rows))
            quality.append(entry)
            expected.append((metric, name, count, passes))
        properties.append({"name": name, **keys, "quality": quality})
    pair, repeats = list(columns)[:2], surplus([row[:2] for row in rows])
    duplicates, passes = measured(draw, "duplicateValues", {"properties": pair}, repeats, len(rows))
    expected.append(("duplicateValues", ", ".join(pair), repeats, passes))
    row_count, passes = measured(draw, "rowCount", {}, len(rows), len(rows))
    expected.append(("rowCount", None, None, passes))
    return {"properties": properties, "quality": [duplicates, row_count]}, columns, rows, expected


@settings(max_examples=80)
@given(audits())
def test_the_audit_agrees_with_python(warehouse, audit):
    schema_object, columns, rows, expected = audit
    findings = warehouse.audit(schema_object, columns, rows)
    assert [
        (f.rule, f.column, f.failing_rows, f.status is Status.PASS) for f in findings
    ] == expected


def nullable_list(items, most):
    return st.lists(items | st.none(), max_size=most) | st.none()


LINE = st.fixed_dictionaries({"unit price": nullable_list(st.integers(-1, 1), 2)})


@settings(max_examples=20)
@given(st.lists(st.tuples(nullable_list(LINE, 3)), min_size=12, max_size=12))
def test_rules_inside_lists_of_structs_agree_with_python(warehouse, rows):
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


ODD_GROUPS = st.sampled_from(
    [(at, text) for at in range(-9, 0) for text in ("", "", "", "12345", "1.2.3.4")]
)


@st.composite
def addresses(draw):
    """Two to nine groups, of which up to three are empty, too long or an IPv4 address."""
    groups = ["0", "ff", "ABCD", "1", "2", "0", "ff", "ABCD", "1"][: draw(st.integers(2, 9))]
    for at, text in draw(st.lists(ODD_GROUPS, max_size=3)):
        groups[at % len(groups)] = text
    return ":".join(groups)


@settings(max_examples=8)
@given(st.sets(addresses(), min_size=60, max_size=60))
def test_the_ipv6_format_agrees_with_the_standard_library(warehouse, texts):
    def is_valid(text):
        try:
            return ipaddress.IPv6Address(text) is not None
        except ValueError:
            return False

    schema_object = {"properties": [{"name": "ip", "logicalTypeOptions": {"format": "ipv6"}}]}
    for validity in (True, False):
        rows = [(text,) for text in sorted(texts) if is_valid(text) == validity]
        (finding,) = warehouse.audit(schema_object, {"ip": "VARCHAR"}, rows)
        assert finding.failing_rows == (0 if validity else len(rows))
