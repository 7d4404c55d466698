"""What dbt's tests are read to claim, and the rules that enforce those claims."""

from decimal import Decimal

import pytest

from contract_guard.contracts.dbt.contracts import native_contracts
from contract_guard.contracts.dbt.reader import claims_of
from contract_guard.core.errors import Location
from contract_guard.manifest import data_tests
from contract_guard.manifest.code import Settings
from contract_guard.manifest.project import Project
from contract_guard.rules.queries import DbtTest
from contract_guard.warehouse.duckdb.dialect import DUCKDB


def node(name, kind="model", parents=(), **more):
    known = {"unique_id": name, "name": name, "resource_type": kind, "package_name": "shop"}
    return known | {"relation_name": name, "depends_on": {"nodes": parents}, **more}


def project_with(test, arguments, config, macros=()):
    package, _, name = test.rpartition(".")
    generic = {"name": name, "namespace": package, "kwargs": {"column_name": "id", **arguments}}
    nodes = [
        node("people"),
        node("orders", config={"materialized": "table"}),
        node("t", "test", ["people", "orders"], test_metadata=generic, config=config),
    ]
    sections = {
        "nodes": {each["name"]: each for each in nodes},
        "macros": {f"macro.shop.{macro}": {"macro_sql": ""} for macro in macros},
    }
    return Project("shop", sections, DUCKDB)


def claim_in(project):
    (claim,) = claims_of(project, project.assets["orders"])
    return claim


@pytest.mark.parametrize(
    ("test", "arguments", "config", "expected", "runs_as_dbt_sql"),
    [
        ("not_null", {}, {"severity": "WARN"}, {"kind": "required", "is_blocking": False}, False),
        ("not_null", {}, {"error_if": ">= 3"}, {"tolerated": 2}, False),
        ("not_null", {}, {"error_if": "= 3"}, {"tolerated": None}, False),
        ("not_null", {}, {"error_if": "between 1 and 2"}, {"tolerated": None}, True),
        ("not_null", {}, {"limit": 10}, {"tolerated": 0}, True),
        ("not_null", {}, {"limit": 1, "error_if": "> 1"}, {"tolerated": None}, True),
        ("unique", {}, {"where": "id > 1"}, {"where": "id > 1"}, False),
        ("unique", {}, {"where": "orders.id > 1"}, {"kind": "unique"}, True),
        ("unique", {"column_name": '"A b"'}, {}, {"paths": (("A b",),)}, False),
        ("unique", {"column_name": "a.b"}, {}, {"paths": (("a", "b"),)}, True),
        ("accepted_values", {"values": ["O''H", 2]}, {}, {"values": ("O'H", "2")}, False),
        ("accepted_values", {"values": ["'a'"], "quote": False}, {}, {"values": ("a",)}, True),
        ("accepted_values", {"values": ["f(a)"], "quote": False}, {}, {"values": ()}, True),
        ("accepted_values", {"values": ["{{ var('a') }}"]}, {}, {"values": ()}, True),
        (
            "relationships",
            {"to": "ref('people')", "field": "id"},
            {},
            {"target_columns": ("id",)},
            False,
        ),
        ("relationships", {"to": "raw.people", "field": "id"}, {}, {"target": None}, True),
        (
            "dbt_utils.accepted_range",
            {"min_value": 0, "inclusive": False},
            {},
            {"bounds": (("exclusiveMinimum", Decimal(0)),)},
            True,
        ),
        ("other.unique", {}, {}, {"kind": None}, True),
    ],
)
def test_a_generic_test(test, arguments, config, expected, runs_as_dbt_sql, tmp_path):
    project = project_with(test, arguments, config)
    assert {key: getattr(claim_in(project), key) for key in expected} == expected
    contract = dict(native_contracts(project, tmp_path, lambda _: True))["orders"]
    assert isinstance(contract.rules[0], DbtTest) is runs_as_dbt_sql


@pytest.mark.parametrize("macro", ["default__test_unique", "get_where_subquery"])
def test_a_project_macro_can_redefine_a_test(macro):
    assert claim_in(project_with("unique", {}, {}, [macro])).kind is None


@pytest.mark.parametrize(("name", "is_concerned"), [("odd (one)", True), ("odd", False)])
def test_an_edit_concerns_only_the_test_of_that_name(name, is_concerned):
    project, where = project_with("odd (one)", {}, {}), Location("", 1)
    deployed = data_tests.tests_of(project, project.assets["orders"], Settings(), ())
    (removal,) = data_tests.compare(deployed, [], where)
    assert data_tests.concerns(removal, DbtTest(id=name, location=where)) is is_concerned
