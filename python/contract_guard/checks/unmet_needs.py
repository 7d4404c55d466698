"""Tries the columns and types that an edit adds to an exposure on the deployed tables."""

from __future__ import annotations

from collections.abc import Iterator

from contract_guard.checks.context import Context
from contract_guard.checks.downstream.declared_columns import check_declarations
from contract_guard.core.decisions import Status
from contract_guard.manifest.project import Asset


def unmet_needs(context: Context, exposure: Asset) -> list[str]:
    """None for a new exposure, which protects its other columns only once it is deployed."""
    if exposure.kind != "exposure" or exposure.id not in context.deployed.assets:
        return []
    known = {*_unmet(context, exposure, context.deployed.as_asset(exposure.id))}
    return [need for need in _unmet(context, exposure, exposure) if need not in known]


def _unmet(context: Context, exposure: Asset, declared: Asset) -> Iterator[str]:
    project = context.proposed.project
    for parent in project.parents_of(exposure):
        # The same change may bring the column.
        if (shape := context.deployed.shape(parent)) and not _may_change(context, parent):
            findings = check_declarations(project, parent, declared, shape, shape)
            yield from (finding.expected for finding in findings if finding.status is Status.FAIL)


def _may_change(context: Context, table: Asset) -> bool:
    above = context.proposed.project.upstream_first([table.id], lambda _: True)
    return any(map(context.diff.has_new_code, above))
