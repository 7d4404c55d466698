"""Idempotency keys and approvals are stored with a request's digest, so it must not change."""

from types import SimpleNamespace

import pytest

from contract_guard.core.errors import GuardError
from contract_guard.operations.write.inputs import WriteInput, read_input
from contract_guard.warehouse.duckdb.engine import DuckDB
from contract_guard.warehouse.spark.engine import Spark

FILE_OPTIONS = {"upsert": True, "encoding": "cp1252", "decimal": ",", "date_format": "%d/%m/%Y"}


@pytest.mark.parametrize(
    ("given", "released"),
    [
        ({"sql": " delete from t\n"}, "88d337a3dcf5ccd517df1133a915b125313ee514"),
        ({"file": "rows.csv", **FILE_OPTIONS}, "d6c4a5c58de1715e8d4f5969f8cc285a97380e34"),
        (
            {"rows": [{"id": 1, "b": b"\x01", "n": None}]},
            "8db19a072d2d1dcf973042e5c2513ab31ee06a96",
        ),
    ],
)
def test_a_request_keeps_its_released_digest(tmp_path, monkeypatch, given, released):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_bytes(b"id\n1\n")
    warehouse = SimpleNamespace(engine=DuckDB(), execute=lambda statement: [])
    with read_input(WriteInput(**given), warehouse, None, None) as (_, digest):
        assert digest == released


def test_an_engine_without_a_screen_of_its_own_refuses_every_query():
    screen = Spark.__new__(Spark).query_screen(lambda query: [])
    with pytest.raises(GuardError, match="needs transactions"):
        screen("select 1")
