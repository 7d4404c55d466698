"""The Postgres roles under which an agent can only append to the ledger, and only read sources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import yaml

from contract_guard.interfaces.cli.init_layout import Layout
from contract_guard.interfaces.cli.profiles import UNREADABLE, rendered
from contract_guard.ledger.tables import COLUMNS
from contract_guard.warehouse.postgres.dialect import POSTGRES

_OWNER, _WRITER = "contract_guard_owner", "contract_guard_writer"


def script(project_dir: Path, output: Mapping[str, str]) -> str:
    return "\n".join(_lines(project_dir, output))


def _lines(project_dir: Path, output: Mapping[str, str]) -> Iterator[str]:
    agent, schema = (
        POSTGRES.name_of(output.get("role") or output.get("user")),
        POSTGRES.name_of(output.get("schema")),
    )
    ledger = ", ".join(f"{schema}.{table}" for table in COLUMNS)
    yield "-- As an administrator, after the first build. The agent's role must not be a superuser,"
    yield "-- or own the database, a source schema or a source table."
    for role in (f"{_OWNER} nologin", f"{_WRITER} login"):
        yield f"do $$ begin create role {role}; exception when duplicate_object then null; end $$;"
    yield f"alter schema {schema} owner to {_OWNER};"
    yield from (f"alter table {schema}.{table} owner to {_OWNER};" for table in COLUMNS)
    yield f"revoke all on {ledger} from public, {agent};"
    yield f"grant select, insert on {ledger} to {agent}, {_WRITER};"
    yield f"grant usage, create on schema {schema} to {agent};"
    yield f"grant usage on schema {schema} to {_WRITER};"
    yield f"grant select on all tables in schema {schema} to {_WRITER};"
    yield f"alter default privileges for role {agent} grant select on tables to {_WRITER};"
    yield f"-- Only `contract-guard write` and `mcp` connect as {_WRITER}. Give it a password"
    yield "-- that the agent cannot read."
    for own, tables in sorted(_sources(project_dir, output).items()):
        relations = ", ".join(sorted(POSTGRES.name_of(own, table) for table in tables))
        yield f"grant usage on schema {POSTGRES.name_of(own)} to {agent}, {_WRITER};"
        yield f"revoke insert, update, delete, truncate on {relations} from public, {agent};"
        yield f"grant select on {relations} to {agent};"
        yield f"grant select, insert, update, delete on {relations} to {_WRITER};"
        yield f"grant usage on all sequences in schema {POSTGRES.name_of(own)} to {_WRITER};"


def _sources(project_dir: Path, output: Mapping[str, str]) -> dict[str, set[str]]:
    """The tables that the project declares, by schema."""
    found: dict[str, set[str]] = {}
    for folder in Layout(project_dir).folders("model-paths", "models"):
        for path in folder.rglob("*.y*ml"):
            with suppress(*UNREADABLE):  # dbt itself reports it, and says where.
                for source in yaml.safe_load(path.read_bytes()).get("sources") or ():
                    schema = rendered(source.get("schema") or source["name"], target=output)
                    for table in source.get("tables") or ():
                        name = rendered(table.get("identifier") or table["name"], target=output)
                        # A ledger table that is declared as a source must stay append-only.
                        if not (schema == output.get("schema") and name in COLUMNS):
                            found.setdefault(schema, set()).add(name)
    return found
