"""Spellings that datacontract-cli writes."""

import pytest

from contract_guard.core.types import parse_type
from contract_text import document, read


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("timestamp_tz", "TIMESTAMP WITH TIME ZONE"),
        ("SMALLSERIAL", "SMALLINT"),
        ("SERIAL", "INTEGER"),
        ("BIGSERIAL", "BIGINT"),
    ],
)
def test_an_imported_type_admits_the_type_that_is_stored(written, stored):
    (contract,) = read(document("orders", {"properties": [{"name": "a", "physicalType": written}]}))
    assert contract.fields[0].physical_type.admits(parse_type(stored))
