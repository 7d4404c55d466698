"""Which columns' history an edit makes worthless, in its own table and in those below it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Finding, Status
from contract_guard.core.profiles import Resets
from contract_guard.lineage.radius import Touched
from contract_guard.manifest.project import Asset
from contract_guard.policy.facts import VALUES, VALUES_UNKNOWN


def resets_of(
    context: Context, edited: Asset, values: Sequence[Finding], touched: Mapping[str, Touched]
) -> Resets:
    """The data diff's findings tell it for promised columns, and lineage for the others."""
    project, contracts = context.guarded.project, context.guarded.contracts
    changed = defaultdict(list)
    for finding in values:
        if finding.rule in (VALUES, VALUES_UNKNOWN) and finding.status is Status.FAIL:
            changed[finding.asset].append(finding)
    below = [edited.id, *project.descendants(edited.id)] if changed else touched
    found: dict[str, frozenset[str | None]] = {}
    for asset in (project.assets[name] for name in below if name in contracts):
        own, names = changed.get(project.writer_of(asset).name, ()), set[str | None]()
        if any(not f.column or f.rows_added != f.rows_removed for f in own):
            names = {*everything(context, asset)}
        names.update(finding.column.lower() for finding in own if finding.column)
        if reach := touched.get(asset.id):
            others = unpromised(context, asset)
            names |= others if reach.rows else others & {path[0] for path in reach.columns}
        if names:
            found[asset.id] = frozenset(names)
    return found


def everything(context: Context, asset: Asset) -> frozenset[str | None]:
    return frozenset([None, *_columns(context, asset)])


def unpromised(context: Context, asset: Asset) -> set[str]:
    """The columns of a contracted table that no data diff compares."""
    contract = context.guarded.contracts.get(asset.id)
    if not (contract and contract.fields):
        return set()
    return _columns(context, asset) - {str(field.path[0]).lower() for field in contract.fields}


def _columns(context: Context, asset: Asset) -> set[str]:
    shape = context.deployed.shape(context.guarded.project.writer_of(asset))
    return {name.lower() for name, _ in shape or ()}
