"""Predicts the columns of a table from those of its query."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from contract_guard.checks.merge import Merge
from contract_guard.core.decisions import Status
from contract_guard.core.errors import Location
from contract_guard.core.types import ColumnType, Family, Shape, parse_type, row_type
from contract_guard.manifest.documentation import documented
from contract_guard.manifest.project import Asset
from contract_guard.rules.model import Contract, Field
from contract_guard.rules.shape import check_shape, fits
from contract_guard.sql.dialect import Dialect
from contract_guard.warehouse.engine import Engine


@dataclass(frozen=True)
class Storing:
    contracts: Mapping[str, Contract] = field(default_factory=dict)
    full_refresh: bool = False

    def is_rebuilt(self, asset: Asset) -> bool:
        """Whether its next build replaces its table, whatever columns that has."""
        if asset.materialized != "incremental":
            return asset.kind != "snapshot"
        configured = asset.config.get("full_refresh")
        return self.full_refresh if configured is None else bool(configured)

    def merged(self, asset: Asset, live: Shape, batch: Shape, engine: Engine) -> Shape | None:
        """The table once the batch is added. None if only a full refresh can publish the batch."""
        merge = Merge(asset, engine)
        after = merge.shape_after(live, batch)
        if asset.kind == "snapshot":
            return after
        if merge.mismatch(live, batch):
            return None
        if contract := self.contracts.get(asset.id):
            # No edit of the contract can make it fit both.
            of_batch, of_table = (_misfits(contract, s, engine.dialect) for s in (batch, after))
            if any(_differ(name, batch, after) for name in of_batch | of_table):
                return None
        return after


def _misfits(contract: Contract, shape: Shape, dialect: Dialect) -> set[str]:
    failed = (f for f in check_shape(contract, shape, dialect) if f.status is Status.FAIL)
    labels = [str(finding.column).lower() for finding in failed]
    names = {
        *(name.lower() for name, _ in shape),
        *(str(f.path[0]).lower() for f in contract.fields),
    }
    return {n for n in names if any(f"{at}.".startswith((f"{n}.", f"{n}[")) for at in labels)}


def _differ(name: str, batch: Shape, table: Shape) -> bool:
    new, old = (row_type(shape).member(name) for shape in (batch, table))
    return new is not None and not (old and old.admits(new))


def declared_type(written: str | None, observed: ColumnType, dialect: Dialect) -> ColumnType | None:
    """A dbt `data_type`, if dbt and the guard take the observed type for it."""
    if not written:
        return None
    kind = parse_type(written)
    own = Field(path=("",), name="", location=Location("", 0), physical_type=kind, is_cast=True)
    return kind if kind.family is not Family.UNKNOWN and fits(own, observed, dialect) else None


def as_declared(asset: Asset, query: Shape, dialect: Dialect) -> Shape:
    """Under an enforced contract, dbt makes the table with the YAML's types, in its order."""
    if not asset.has_enforced_contract:
        return query
    entries = documented(asset)
    order = {name: position for position, name in enumerate(entries)}

    def stored(name: str, kind: ColumnType) -> ColumnType:
        written = entries.get(name.lower(), {}).get("data_type")
        declared = declared_type(written, kind, dialect)
        if declared and (declared.parameters or declared.name == "TEXT"):
            return replace(kind, text=declared.text, parameters=declared.parameters)
        return kind

    columns = ((name, stored(name, kind)) for name, kind in query)
    return tuple(sorted(columns, key=lambda column: order.get(column[0].lower(), len(order))))
