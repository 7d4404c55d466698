"""A model's declared columns, as the fields of a contract."""

from __future__ import annotations

from collections.abc import Iterator

from contract_guard.contracts.dbt.places import Places
from contract_guard.contracts.odcs import is_classified
from contract_guard.core.types import parse_type
from contract_guard.manifest.documentation import (
    classification_of,
    documented,
    path_in,
)
from contract_guard.manifest.project import Asset
from contract_guard.rules.model import Field


def fields_of(asset: Asset, places: Places) -> Iterator[Field]:
    """Without an enforced contract, a column counts only if it has a type or is classified."""
    columns = [(path_in(asset, column), column) for column in documented(asset).values()]
    types = {path[0].lower(): column.get("data_type") for path, column in columns if not path[1:]}
    # A struct is masked whole if one of its fields is.
    masked = {p[0].lower() for p, c in columns if is_classified(classification_of(c) or "")}
    for key, name in {path[0].lower(): path[0] for path, _ in columns}.items():
        if (kind := types.get(key)) or key in masked or asset.has_enforced_contract:
            yield Field(
                path=(name,),
                name=name,
                location=places.of(asset, name),
                physical_type=parse_type(kind) if kind else None,
                is_cast=True,
                classified=key in masked,
            )
