"""The roles under which an agent can only append to the ledger, and only read sources."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from contract_guard.warehouse.postgres.dialect import POSTGRES

_OWNER, _WRITER = "contract_guard_owner", "contract_guard_writer"


def script(
    profile: Mapping[str, str],
    ledger_tables: Collection[str],
    sources: Mapping[str, Collection[str]],
) -> Iterator[str]:
    agent = POSTGRES.name_of(profile.get("role") or profile.get("user"))
    schema = POSTGRES.name_of(profile.get("schema"))
    ledger = ", ".join(f"{schema}.{table}" for table in ledger_tables)
    yield "-- As an administrator, after the first build. The agent's role must not be a superuser,"
    yield "-- or own the database, a source schema or a source table."
    for role in (f"{_OWNER} nologin", f"{_WRITER} login"):
        yield f"do $$ begin create role {role}; exception when duplicate_object then null; end $$;"
    yield f"alter schema {schema} owner to {_OWNER};"
    yield from (f"alter table {schema}.{table} owner to {_OWNER};" for table in ledger_tables)
    yield f"revoke all on {ledger} from public, {agent};"
    yield f"grant select, insert on {ledger} to {agent}, {_WRITER};"
    yield f"grant usage, create on schema {schema} to {agent};"
    yield f"grant usage on schema {schema} to {_WRITER};"
    yield f"grant select on all tables in schema {schema} to {_WRITER};"
    yield f"alter default privileges for role {agent} grant select on tables to {_WRITER};"
    yield f"-- Only `contract-guard write` and `mcp` connect as {_WRITER}. Give it a password"
    yield "-- that the agent cannot read."
    for own, tables in sorted(sources.items()):
        relations = ", ".join(sorted(POSTGRES.name_of(own, table) for table in tables))
        yield f"grant usage on schema {POSTGRES.name_of(own)} to {agent}, {_WRITER};"
        yield f"revoke insert, update, delete, truncate on {relations} from public, {agent};"
        yield f"grant select on {relations} to {agent};"
        yield f"grant select, insert, update, delete on {relations} to {_WRITER};"
        yield f"grant usage on all sequences in schema {POSTGRES.name_of(own)} to {_WRITER};"
