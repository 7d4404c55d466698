"""An untested adapter's driver may have no commit, but a commit that fails is an error."""

import sqlite3
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from contract_guard.core.errors import WarehouseError
from contract_guard.warehouse.registry import engine_of
from dbt_contract_guard.connection.generic import GenericConnection
from dbt_contract_guard.connection.handles import Pool


def connection(**driver):
    pool = Mock(Pool, handle=SimpleNamespace(**driver), run=lambda _: [[1]])
    return GenericConnection(engine_of("other", "shop", "main", Mock()), pool)


@pytest.mark.parametrize(
    "driver",
    [
        {},
        {"commit": Mock(side_effect=NotImplementedError)},
        {"commit": Mock(side_effect=sqlite3.NotSupportedError)},
    ],
)
def test_a_driver_need_not_support_commit(driver):
    assert connection(**driver).execute("insert into t values (1)") == [(1,)]


@pytest.mark.parametrize("kind", [sqlite3.OperationalError, AttributeError])
def test_a_failed_commit_is_an_error(kind):
    with pytest.raises(WarehouseError, match="disk full"):
        connection(commit=Mock(side_effect=kind("disk full"))).execute("insert into t values (1)")
