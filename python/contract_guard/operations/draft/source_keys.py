"""Reads a source's keys from the database, as claims like those of dbt's constraints."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from contract_guard.contracts.dbt.reader import Claim, Kind
from contract_guard.manifest.project import Asset, Project
from contract_guard.warehouse.protocol import Warehouse

_KINDS: dict[str, Kind] = {
    "primary key": "primaryKey",
    "unique": "unique",
    "not null": "required",
    "foreign key": "relationship",
}


class KeyClaim(Claim):
    """A claim that the database makes, and dbt does not."""


def key_claims(project: Project, asset: Asset, warehouse: Warehouse) -> Iterator[Claim]:
    """A table that the project builds has only the constraints that dbt or the guard gave it."""
    if asset.kind != "source" or not asset.is_table or project.writer_of(asset) is not asset:
        return
    keys = warehouse.engine.keys_of(warehouse.read, asset.table_name)
    primary = next((key.columns for key in keys if key.kind == "primary key"), ())
    for key in dict.fromkeys(keys):
        is_implied = key.kind == "not null" and key.columns[0] in primary
        if is_implied or (key.kind == "unique" and {*key.columns} == {*primary}):
            continue
        claim = KeyClaim(
            name=key.kind,
            title=f"the database's {key.kind} constraint on {', '.join(key.columns)}",
            paths=tuple((name,) for name in key.columns),
            kind=_KINDS[key.kind],
        )
        if key.target is None:
            yield claim
        elif target := project.by_table_name.get(key.target):
            yield replace(claim, target=target, target_columns=key.target_columns)
        else:
            yield replace(claim, obstacle=f"{'.'.join(key.target[1:])} is no source of the project")
