"""What a run says at its start about the things that it will not check."""

from __future__ import annotations

from collections.abc import Iterator

from contract_guard.checks.context import Context
from contract_guard.contracts.unchanged import Contracts
from contract_guard.core.text import listed
from contract_guard.manifest.project import BUILT_KINDS
from contract_guard.policy.model import Policy


def reminders(context: Context, policy: Policy, contracts: Contracts) -> Iterator[str]:
    """`policy` and `contracts` are the proposed ones."""
    created_for, own = context.deployed.target_name, context.invocation.target_name
    if own and (mode := policy.mode_for(created_for)).laxity > policy.mode_for(own).laxity:
        yield (
            f"This ledger was created for the target {created_for}, so a run under that name is in "
            f"{mode} mode here. If this is production, take it out of the policy's modes."
        )
    if names := listed(_unselected_edits(context, contracts), 10):
        yield f"These edited contracts are not checked, as they are not selected: {names}."


def _unselected_edits(context: Context, contracts: Contracts) -> Iterator[str]:
    for asset_id, state in context.deployed.assets.items():
        if asset_id in contracts.known or asset_id in context.invocation.selected:
            continue
        asset, contract = context.proposed.project.assets.get(asset_id), contracts.get(asset_id)
        is_built = asset and asset.is_stored and asset.kind in BUILT_KINDS
        if is_built and state.definition.contract != (contract and contract.digest):
            yield state.definition.name
