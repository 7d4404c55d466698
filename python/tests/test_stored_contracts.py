"""Ledgers hold what the first release stored and hashed. The expected values are its output."""

import dataclasses
import json
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from contract_guard.contracts import codec
from contract_guard.contracts.binding import bind_contracts
from contract_guard.core.errors import Location
from contract_guard.core.types import Family, parse_type
from contract_guard.manifest.project import Project
from contract_guard.rules.model import OnViolation, Rule, Step
from contract_guard.rules.subject import Subject
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_text import document, read

RECORDED = json.loads((Path(__file__).parent / "recorded/stored_contracts.json").read_bytes())
ORDERS = """
quality:
  - {metric: rowCount, mustBeGreaterThan: 0}
  - {query: "select 1 from {object}", mustBe: 1}
  - {description: Looks right}
properties:
  - {name: id, primaryKey: true, logicalTypeOptions: {minimum: 1, multipleOf: 1, format: i32}}
  - {name: customer, enum: [1, 2], relationships: [{to: customers.id}]}
  - {name: tags, logicalTypeOptions: {uniqueItems: true, normalized: true}}
  - {name: placed}
"""
LATENCY = "slaProperties: [{property: latency, value: 4, unit: h, element: orders.placed}]"


def manifest():
    def model(name, **more):
        return {
            "unique_id": f"model.p.{name}",
            "resource_type": "model",
            "package_name": "p",
            "name": name,
            "alias": name,
            "schema": "main",
            "fqn": ["p", name],
            "original_file_path": f"models/{name}.sql",
            "config": {"materialized": "table", "contract": {"enforced": bool(more)}},
            "contract": {"enforced": bool(more)},
            **more,
        }

    columns = {
        "id": {"name": "id", "data_type": "int", "constraints": [{"type": "primary_key"}]},
        "fee": {
            "name": "fee",
            "data_type": "decimal(9,2)",
            "constraints": [{"type": "check", "expression": "fee > 0"}],
        },
    }
    nodes = [model("orders"), model("customers", columns=columns)]
    return {"nodes": {node["unique_id"]: node for node in nodes}}


@pytest.mark.parametrize("recorded", RECORDED, ids=lambda recorded: recorded["stored"]["is"])
def test_a_stored_record_is_read_written_and_hashed_as_released(recorded):
    record = codec.decode(recorded["stored"])
    assert json.dumps(codec.encode(record)) == json.dumps(recorded["stored"])
    assert codec.hashed_text(record) == recorded["hashed"]


def test_contracts_have_the_released_digests(tmp_path):
    (tmp_path / "contracts").mkdir()
    (tmp_path / "contracts/orders.odcs.yaml").write_text(document("orders", ORDERS, LATENCY))
    bound = bind_contracts(Project("p", manifest(), DUCKDB), tmp_path, lambda _: False)
    assert {contract.asset: contract.digest for contract in bound.contracts.values()} == {
        "orders": "d5f407d91db49fa9316a0605f91a9fe774adef7e",
        "customers": "1d33829d1bce85d03460b39bcd5e06563655a3d9",
    }


def test_every_attribute_is_stored_and_every_record_has_a_name_of_its_own():
    for kind, form in codec.FORMS.items():
        attributes = {field.name for field in dataclasses.fields(kind)}
        assert set(map(form.attribute, form.defaults)) == attributes, kind
    assert len({form.name for form in codec.FORMS.values()}) == len(codec.FORMS)


@pytest.mark.parametrize("member", [*OnViolation, *Step, *Family], ids=repr)
def test_every_member_of_an_enum_is_stored(member):
    assert codec.decode(codec.encode(member)) is member


def test_a_refactored_class_is_stored_and_hashed_as_before(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Renamed(Rule):
        added: bool = False
        placeholders: tuple[str, ...] = ("another default",)

        stored = replace(
            Rule.stored.extended("Present", missing_values=()).with_later(added=False),
            attributes={"missing_values": "placeholders"},
        )

    monkeypatch.setitem(codec.FORMS, Renamed, Renamed.stored)
    monkeypatch.setitem(codec._HASHED, Renamed, Renamed.stored)
    monkeypatch.setitem(codec._RECORDS, "Present", Renamed)
    rule = Renamed(id="r", location=Location("contracts/o.odcs.yaml", 7), placeholders=())
    assert {"stored": codec.encode(rule), "hashed": codec.hashed_text(rule)} == RECORDED[0]
    assert codec.decode(RECORDED[0]["stored"]) == rule
    assert codec.hashed_text(replace(rule, added=True)).endswith(", added=True)")


def test_a_rule_without_a_stored_form_is_not_stored_as_its_parent():
    class Unnamed(Rule):
        pass

    with pytest.raises(TypeError):
        json.dumps(codec.encode(Unnamed(id="r", location=Location("", 1))))


def test_the_sql_that_names_check_constraints_is_as_released():
    (contract,) = read(
        document(
            "t",
            """
            properties:
              - {name: f, logicalTypeOptions: {multipleOf: 2}}
              - {name: s, logicalTypeOptions: {format: uri}}
            """,
        )
    )
    rows = Rows("t", (("f", parse_type("double")), ("s", parse_type("varchar"))))
    subject = Subject(rows, rows, lambda _: rows, lambda _: None, dialect=DUCKDB)
    q = '(CAST("f" AS DOUBLE) / 2)'
    assert [
        DUCKDB.render(rule.compile(contract, subject).offends()) for rule in contract.rules
    ] == [
        f'NOT isfinite("f") OR ABS({q} - ROUND({q})) > 1e-14 * ABS({q})',
        r"""NOT regexp_matches("s", '(?i)^([a-z][a-z0-9+.-]*:\S+)$')""",
    ]
