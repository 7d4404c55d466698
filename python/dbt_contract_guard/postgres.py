"""Runs the guard's statements on a psycopg2 connection, where no failure ends a transaction."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import IO, Any

import psycopg2
from psycopg2.extensions import STATUS_READY, TRANSACTION_STATUS_IDLE

from contract_guard.core.errors import WarehouseError
from contract_guard.warehouse.engine import Row
from contract_guard.warehouse.postgres.dialect import TRY_CAST
from contract_guard.warehouse.postgres.engine import PROBE

_TRY_CAST = f"""
create or replace function {TRY_CAST}(value anyelement, kind text, sample anycompatible)
returns anycompatible language plpgsql immutable as $$
declare result alias for $0;
begin
  if value is null then return null; end if;
  execute 'select cast($1 as ' || kind || ')' into result using value;
  return result;
exception when data_exception or cannot_coerce or check_violation then return null;
end $$;
"""
# Undoing a query also lets go of its locks, so that no audit holds up another build's rename.
_READS = re.compile(rf"\s*(select\b|with\b|\(|{re.escape(PROBE)})", re.IGNORECASE)


def is_idle(handle: Any) -> bool:
    """As the server has it: neither dbt nor psycopg2 notices a hook's own `commit`."""
    return bool(handle.get_transaction_status() == TRANSACTION_STATUS_IDLE)


def run(handle: Any, sql: str, file: IO[bytes] | None = None) -> list[Row]:
    """Outside a transaction, it is committed by itself. `file` is for a COPY."""
    try:
        with handle.cursor() as cursor:
            if sql.startswith("begin"):
                cursor.execute(sql if not _begins_itself(handle) else _as_setting(sql))
            elif sql in ("commit", "rollback"):
                _end(handle, cursor, sql)
            else:
                return _guarded(handle, cursor, sql, file)
            return []
    except (psycopg2.Error, ValueError) as cause:
        raise WarehouseError(str(cause).strip()) from cause


def cancel_if_held_up(waiter: Any, holder: Any) -> None:
    with suppress(psycopg2.Error, WarehouseError):  # One of them has just ended.
        blockers = f"pg_blocking_pids({waiter.get_backend_pid():d})"
        if run(holder, f"select pg_backend_pid() = any({blockers})")[0][0]:
            waiter.cancel()


def _begins_itself(handle: Any) -> bool:
    return bool(handle.status == STATUS_READY and not handle.autocommit)


def _as_setting(begin: str) -> str:
    return (
        "set transaction "
        f"{begin.removeprefix('begin').removeprefix(' transaction') or 'deferrable'}"
    )


def _end(handle: Any, cursor: Any, verb: str) -> None:
    # By its own method, psycopg2 knows to begin the next transaction, which dbt counts on.
    getattr(handle, verb)()
    if not is_idle(handle):
        cursor.execute(verb)


def _guarded(handle: Any, cursor: Any, sql: str, file: IO[bytes] | None) -> list[Row]:
    was_idle, is_kept = is_idle(handle), False
    start = "begin;" if was_idle and not _begins_itself(handle) else ""
    if not was_idle:
        # By itself, since the server runs no part of a text that has a syntax error.
        cursor.execute("savepoint guard")
    statement = f"{start}{_TRY_CAST * (TRY_CAST in sql)} {sql}"
    try:
        cursor.copy_expert(statement, file) if file else cursor.execute(statement)
        is_kept = not _READS.match(sql)
        return list(cursor.fetchall()) if cursor.description else []
    finally:
        if was_idle and not handle.closed:
            _end(handle, cursor, "commit" if is_kept else "rollback")
        elif not handle.closed:
            cursor.execute("rollback to guard; " * (not is_kept) + "release guard")
