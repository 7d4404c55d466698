"""A deployed contract, written as ODCS again, promises exactly the same."""

import pytest

from contract_guard.contracts import changes, codec
from contract_guard.contracts.renamed import as_renamed
from contract_guard.core.bundled import package_root
from contract_guard.core.yaml_editor import as_yaml
from contract_guard.operations.migrate.stored_contract import object_of, slas_of
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_text import document, read

EVERYTHING = """
customProperties:
  - {property: onViolation, value: quarantine}
  - {property: extraColumns, value: allow}
  - {property: maxRowsPerWrite, value: 5}
  - {property: drift, value: {action: off}}
properties:
  - {name: b, primaryKey: true, primaryKeyPosition: 2, unique: true}
  - {name: a, physicalName: A 1, primaryKey: true, primaryKeyPosition: 1, required: true}
  - name: code
    logicalType: string
    classification: pii
    enum: [{value: 'NO'}, {value: '010'}]
    logicalTypeOptions: {minLength: 2, pattern: '^\\w+$', format: email}
    customProperties:
      - {property: onViolation, value: block}
      - {property: valueMapping, value: {'no': 'NO', none: null}}
      - {property: defaultValue, value: 'NO'}
      - {property: immutable, value: true}
    quality:
      - {metric: missingValues, arguments: {missingValues: [n/a]}, mustBeLessThan: 2, unit: percent}
      - {metric: invalidValues, arguments: {validValues: [x], pattern: y}, mustBe: 0}
      - {metric: duplicateValues, mustBeBetween: [0, 3], severity: warning}
      - {type: sql, query: "select max({property}) from {object}", mustNotBe: zz}
    relationships: [{to: codes.code}]
  - name: price
    physicalType: decimal(8, 2)
    logicalType: number
    logicalTypeOptions: {exclusiveMinimum: 0, maximum: 9.5, multipleOf: 0.01}
    quality: [{type: custom, engine: contract_guard, implementation: {sumChange: {fall: 2.5}}}]
  - name: at
    logicalType: timestamp
    logicalTypeOptions: {timezone: false, defaultTimezone: Europe/Berlin, minimum: '2020-01-01'}
  - name: address
    logicalType: object
    logicalTypeOptions: {required: [city, street]}
    properties: [{name: city, logicalType: string}]
  - name: tags
    logicalType: array
    logicalTypeOptions: {uniqueItems: true, maxItems: 3}
    items: {logicalType: string, logicalTypeOptions: {maxLength: 4}}
relationships: [{from: [t.a, t.b], to: [u.a, u.b]}]
quality:
  - {metric: rowCount, mustBeGreaterThan: 0}
  - {metric: duplicateValues, arguments: {properties: [code, price]}, mustBe: 0}
  - {type: custom, engine: contract_guard, implementation: {rowCountChange: 0}}
  - {type: text, description: Looks right.}
  - {type: custom, engine: soda, implementation: {check: freshness}}
"""
SLAS = """
slaProperties:
  - {property: latency, value: 90, unit: m, element: t.at}
  - {property: timeOfAvailability, value: '09:00+01:00'}
  - {property: retention, value: 3, unit: y}
"""
ROOT = package_root()
FILES = [*ROOT.glob("contracts/**/*.odcs.yaml"), *ROOT.glob("integration_tests/**/*.odcs.yaml")]


@pytest.mark.parametrize(
    "text",
    [document("t", EVERYTHING, SLAS), *(path.read_text() for path in FILES)],
    ids=["everything", *(path.name for path in FILES)],
)
def test_it_promises_the_same(text):
    for contract in read(text):
        stored = codec.decode(codec.encode(contract))
        head = {"apiVersion": "v3.2.0", "kind": "DataContract", "id": "x", "version": "1"}
        body = {"schema": [object_of(stored, "t_v1", DUCKDB)]}
        (again,) = read(as_yaml(head | body | {"slaProperties": [*slas_of(stored, "t_v1")]}))
        assert list(changes.compare(as_renamed(contract, again, DUCKDB), again, DUCKDB)) == []
        assert again.drift_action == contract.drift_action
        links = ([getattr(r, "references", None) for r in c.rules] for c in (contract, again))
        assert {*next(links)} == {*next(links)}
