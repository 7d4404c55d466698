from decimal import Decimal

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contract_guard.core.types import parse_type
from contract_guard.rules.conversion import plain_spelling


@pytest.mark.parametrize("kind", ["SMALLINT", "INTEGER", "BIGINT", "DECIMAL(9,2)", "DECIMAL(4,0)"])
@settings(max_examples=8)
@given(data=st.data())
def test_a_plain_spelling_is_stored_unchanged(kind, data):
    spellings = st.from_regex(plain_spelling(parse_type(kind)), fullmatch=True)
    plain = data.draw(st.lists(spellings, min_size=10, max_size=10, unique=True))
    ((stored,),) = duckdb.sql(f"select cast(?::varchar[] as {kind}[])", params=[plain]).fetchall()
    assert stored == list(map(Decimal, plain))


@pytest.mark.parametrize("kind", ["DOUBLE", "VARCHAR", "UINTEGER", "numeric", "DECIMAL(2,2)"])
def test_other_types_have_none(kind):
    assert plain_spelling(parse_type(kind)) is None
