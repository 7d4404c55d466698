from contract_guard.core.decisions import Status
from contract_guard.core.types import parse_type
from contract_guard.rules.shape import check_shape
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_text import document, read


def test_a_field_of_a_column_that_can_hold_none_is_reported():
    body = "properties: [{name: address, properties: [{name: zip, logicalType: integer}]}]"
    (contract,) = read(document("t", body))
    findings = check_shape(contract, (("address", parse_type("bigint")),), DUCKDB)
    assert [(f.column, f.status) for f in findings] == [
        ("address", Status.PASS),
        ("address.zip", Status.NOT_EVALUATED),
    ]
