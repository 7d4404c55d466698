import random
from decimal import Decimal

import duckdb
import pytest

from contract_guard.core.types import parse_type
from contract_guard.rules.conversion import plain_spelling


@pytest.mark.parametrize("kind", ["SMALLINT", "INTEGER", "BIGINT", "DECIMAL(9,2)", "DECIMAL(4,0)"])
def test_a_plain_spelling_is_stored_unchanged(kind):
    chance = random.Random(0)

    def digits(most):
        return "".join(chance.choices("0999\u0663", k=chance.randint(0, most)))

    texts = [
        chance.choice(["", "-"]) + digits(chance.choice([5, 20])) + chance.choice(endings)
        for _ in range(3000)
        for endings in [("", "", "\n", "e3", f".{digits(4)}")]
    ]
    plain = list(filter(plain_spelling(parse_type(kind)).fullmatch, texts))
    ((stored,),) = duckdb.sql(f"select cast(?::varchar[] as {kind}[])", params=[plain]).fetchall()
    assert len(plain) > 100
    assert stored == list(map(Decimal, plain))


@pytest.mark.parametrize("kind", ["DOUBLE", "VARCHAR", "UINTEGER", "numeric", "DECIMAL(2,2)"])
def test_other_types_have_none(kind):
    assert plain_spelling(parse_type(kind)) is None
