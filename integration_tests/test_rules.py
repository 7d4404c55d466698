"""Each kind of rule through real dbt: rows that keep it pass, and rows that break it do not."""

from types import SimpleNamespace

import pytest
import yaml


def column(spec, good, bad, rule, count=1, name="x"):
    """One column `x`. `good` and `bad` list SQL values; the bad ones are added to the good."""

    def query(values):
        return " union all ".join(f'select {value} as "{name}"' for value in values)

    properties = [{"name": name, **yaml.load(f"{{{spec}}}", yaml.BaseLoader)}]
    for rule_entry in properties[0].get("quality", ()):
        for key, values in rule_entry.get("arguments", {}).items():
            if isinstance(values, list):
                rule_entry["arguments"][key] = [None if v == "null" else v for v in values]
    return table({"properties": properties}, query(good), query([*good, *bad]), rule, count)


def options(logical, spec, good, bad, count=1):
    rule = spec.split(":")[0]
    return column(f"logicalType: {logical}, logicalTypeOptions: {{{spec}}}", good, bad, rule, count)


def retyped(spec, good, bad, rule="type"):
    body = f"properties: [{{name: x, {spec}}}]"
    return table(body, f"select {good} as x", f"select {bad} as x", rule, None)


def table(contract, good, bad, rule, count=1):
    return SimpleNamespace(contract=contract, good=good, bad=bad, rule=rule, count=count)


def valid(values):
    return f"quality: [{{metric: invalidValues, arguments: {{validValues: {values}}}, mustBe: 0}}]"


ADDRESS = "logicalType: object, properties: [{name: zip, logicalType: string, required: true}]"
LINES = "logicalType: array, items: {properties: [{name: qty, logicalTypeOptions: {minimum: 1}}]}"
PAIRS = "from (values (1, 1), (1, 2), (2, 1){}) as t (a, b)"
CASES = {
    "keyword_name": column("required: true", ["1"], ["null"], "required", name="order"),
    "spaced_name": column("required: true", ["1"], ["null"], "required", name="unit price"),
    "hostile_name": column("required: true", ["1"], ["null"], "required", name="a'; drop --.b"),
    "unique": column("unique: true", ["1", "null", "null"], ["1"], "unique"),
    "key_null": column("primaryKey: true", ["1"], ["null"], "required"),
    "yaml_words": table(
        "properties: [{name: x, enum: [{value: NO}, {value: ON}, {value: 010}]}]",
        "select unnest(['NO', 'ON', '010']) as x",
        "select unnest(['NO', 'false', 'true', '8', '10']) as x",
        "enum",
        4,
    ),
    "quotes": column(
        valid("""["O'Hare", ""]"""), ["'O''Hare'", "''"], ["'OHare'"], "invalidValues"
    ),
    "null_not_invalid": column(
        valid("[red, blue]"), ["'red'", "null"], ["'green'"], "invalidValues"
    ),
    "null_in_list": column(valid("[red, null]"), ["'red'", "null"], ["'green'"], "invalidValues"),
    "hostile_value": column(
        valid(r"""['x\', "') or true --", '{{ 1 }}', '%s :a ?']"""),
        [r"'x\'", "'{' || '{ 1 }}'", "'%s :a ?'"],
        ["'1'"],
        "invalidValues",
    ),
    "collation": retyped("enum: [{value: a}]", "'a'", "'A' collate nocase", "enum"),
    "enum_number": column("enum: [{value: 1.50}, {value: n/a}]", ["1.5"], ["2.5"], "enum"),
    "enum_flag": column("enum: [{value: true}]", ["true"], ["false"], "enum"),
    "enum_date": column(
        "enum: [{value: 2024-01-31}]", ["date '2024-01-31'"], ["date '2024-02-01'"], "enum"
    ),
    "enum_type": retyped(
        "enum: [{value: a}]", "'a'::enum('a', 'b')", "'b'::enum('a', 'b')", "enum"
    ),
    "respelled": retyped("physicalType: 'decimal(9,2)'", "1::DECIMAL(9, 2)", "1::decimal(9, 1)"),
    "int_alias": retyped("physicalType: int", "1::INTEGER", "1::bigint"),
    "any_decimal": retyped("physicalType: numeric", "1.5", "1.5::double"),
    "logical_only": retyped("logicalType: integer", "1::bigint", "1.5"),
    "zoned": retyped(
        "logicalType: timestamp, logicalTypeOptions: {timezone: true}", "now()", "now()::timestamp"
    ),
    "struct_type": retyped(
        "physicalType: 'struct(a int, b text[])'", "{'a': 1, 'b': ['x']}", "{'a': 1, 'b': [1]}"
    ),
    "varchar_length": column("physicalType: varchar(3)", ["'äöü'"], ["'four'"], "physicalType"),
    "nested_length": column(
        "physicalType: 'varchar(3)[]'", ["['abc']"], ["['a', 'four']"], "physicalType"
    ),
    "nested_missing": retyped(
        ADDRESS + ", customProperties: []", "{'zip': '1'}", "{'code': '1'}", "column"
    ),
    "nested_retyped": retyped(ADDRESS, "{'zip': '1'}", "{'zip': 1}"),
    "nested_null": column(ADDRESS, ["{'zip': '1'}", "null"], ["{'zip': null}"], "required"),
    "json_null": column(
        ADDRESS,
        ["""'{"zip": "1"}'::json"""],
        ["'{}'::json", """'{"zip": null}'::json"""],
        "required",
        2,
    ),
    "json_type": column(
        ADDRESS, ["""'{"zip": "1"}'::json"""], ["""'{"zip": 1}'::json"""], "logicalType"
    ),
    "list_of_structs": column(
        LINES, ["[{'qty': 1}]", "[]"], ["[{'qty': 2}, {'qty': 0}]"], "minimum"
    ),
    "map_values": column(
        "logicalType: map, map: {key: {logicalType: string}, value: {required: true}}",
        ["map {'a': 1}"],
        ["map {'a': null}"],
        "required",
    ),
    "min_length": options("string", "minLength: 2", ["'ab'", "null"], ["'a'"]),
    "pattern": options("string", r"pattern: '^A\d+$'", ["'A12'"], ["'A12x'", "'a1'"], 2),
    "uuid": options("string", "format: uuid", ["uuid()::varchar"], ["'1234'"]),
    "ipv4": options("string", "format: ipv4", ["'10.0.0.255'"], ["'10.0.0.256'"]),
    "nan": options("number", "minimum: 0", ["0::double"], ["'nan'::double", "-0.1"], 2),
    "exclusive": options("integer", "exclusiveMaximum: 5", ["4"], ["5"]),
    "multiple": options("number", "multipleOf: 0.1", ["0.3::double"], ["0.35"]),
    "width": options("integer", "format: u8", ["255"], ["256", "-1"], 2),
    "date_range": options(
        "date", "maximum: 2024-01-31", ["date '2024-01-31'"], ["date '2024-02-01'"]
    ),
    "offset_bound": options(
        "timestamp",
        "minimum: '2024-01-01T00:00:00Z', defaultTimezone: Asia/Tokyo",
        ["timestamp '2024-01-01 09:00'"],
        ["timestamp '2024-01-01 08:59'"],
    ),
    "time_range": options("time", "minimum: '08:30:00'", ["time '08:30'"], ["time '08:29'"]),
    "text_date": column(
        "logicalType: date, physicalType: text, logicalTypeOptions: {format: dd.MM.yyyy}",
        ["'31.01.2024'"],
        ["'2024-01-31'"],
        "format",
    ),
    "max_items": options("array", "maxItems: 2", ["[1, 2]"], ["[1, 2, 3]"]),
    "unique_items": options("array", "uniqueItems: true", ["[1, 2]"], ["[1, 1]"]),
    "dimensions": options("vector", "dimensions: 2", ["[0.6, 0.8]"], ["[1.0]"]),
    "normalized": options("vector", "normalized: true", ["[0.6, 0.8]"], ["[1.0, 1.0]"]),
    "max_properties": options(
        "object", "maxProperties: 1", ["map {'a': 1}"], ["map {'a': 1, 'b': 2}"]
    ),
    "required_keys": options("object", "required: [a]", ["map {'a': 1}"], ["map {'b': 1}"]),
    "null_percent": column(
        "quality: [{metric: nullValues, unit: percent, mustBeLessOrEqualTo: 50}]",
        ["1", "null"],
        ["null"],
        "nullValues",
        2,
    ),
    "missing": column(
        "quality: [{metric: missingValues, arguments: {missingValues: [null, N/A]}, "
        "mustBeLessThan: 2}]",
        ["'a'", "null"],
        ["'N/A'"],
        "missingValues",
        2,
    ),
    "composite_key": table(
        "properties: [{name: a, primaryKey: true}, {name: b, primaryKey: true}]",
        PAIRS.format(""),
        PAIRS.format(", (1, 2)"),
        "primaryKey",
    ),
    "composite_duplicates": table(
        "quality: [{metric: duplicateValues, arguments: {properties: [a, b]}, mustBeLessThan: 2}]",
        PAIRS.format(", (1, 2)"),
        PAIRS.format(", (1, 2), (1, 2)"),
        "duplicateValues",
        2,
    ),
    "sql_placeholders": column(
        "quality: [{type: sql, query: 'select max({property}) from {object};', mustBeLessThan: 5}]",
        ["4"],
        ["5"],
        "sql",
        None,
        name="unit price",
    ),
    "sql_by_name": table(
        "quality: [{type: sql, query: 'select sum(a) = 4 from main.sql_by_name -- ok', "
        "mustBe: true}]",
        PAIRS.format(""),
        PAIRS.format(", (1, 2)"),
        "sql",
        None,
    ),
    "sql_null": table(
        "quality: [{type: sql, query: 'select max(x) from {object}', mustBeLessThan: 5}]",
        "select 1 as x",
        "select null::int as x",
        "sql",
        None,
    ),
    "reference": column("relationships: [{to: pairs.b}]", ["2", "null"], ["3"], "relationship"),
    "composite_reference": table(
        "relationships: [{from: [a, b], to: [pairs.a, pairs.b]}]",
        PAIRS.format(""),
        PAIRS.format(", (2, 2)"),
        "relationship",
    ),
    "own_reference": table(
        "properties: [{name: a}, {name: b, relationships: [{to: own_reference.a}]}]",
        PAIRS.format(""),
        PAIRS.format(", (2, 3)"),
        "relationship",
    ),
    "physical_name": table(
        "properties: [{name: Customer, physicalName: X, required: true}]",
        "select 1 as x",
        "select null::int as x",
        "required",
    ),
}


@pytest.fixture(scope="module")
def builds(shared_project):
    project = shared_project
    project.model("pairs", PAIRS.format(""))
    for name, case in CASES.items():
        project.model(name, case.good, case.contract)
    good = project.build()
    published = {
        name: project.rows(f"main.{name}", "columns(*)::varchar") for name in project.relations()
    }
    for name, case in CASES.items():
        project.model(name, case.bad)
    return good, published, project.build()


@pytest.mark.parametrize("name", CASES)
def test_rows_that_keep_the_rule_are_published(builds, name):
    good, published, _ = builds
    assert good.outcome(name) == "allowed", good.trace(name)["reason"]
    assert good.findings_of(name) == good.findings_of(name, "not_evaluated") == []
    assert published[name]


@pytest.mark.parametrize("name", CASES)
def test_rows_that_break_the_rule_are_blocked(shared_project, builds, name):
    _, published, bad = builds
    case = CASES[name]
    assert bad.outcome(name) == "blocked", bad.trace(name)["reason"]
    (finding,) = (f for f in bad.findings_of(name) if f["rule"] == case.rule)
    assert case.count in (None, finding["failing_rows"])
    assert shared_project.rows(f"main.{name}", "columns(*)::varchar") == published[name]


def test_findings_use_the_names_as_written(builds):
    bad = builds[2]
    assert bad.failures("keyword_name") == {("required", "order")}
    assert bad.failures("spaced_name") == {("required", "unit price")}
    assert bad.failures("list_of_structs") == {("minimum", "x[].qty")}
    assert bad.findings_of("list_of_structs")[0]["observed"] == "1 of 3 rows fail: '0' (1)"
    assert bad.findings_of("yaml_words")[0]["expected"] == "one of 'NO', 'ON', '010'"
    assert bad.findings_of("composite_key")[0]["observed"] == "1 of 4 rows repeat a key: '1, 2' (2)"
