"""The published builds of an asset that show what is usual for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from contract_guard.checks.context import Context
from contract_guard.checks.profiles.learning.history import is_rerun
from contract_guard.core.profiles import Acceptance, Profile
from contract_guard.ledger import metrics
from contract_guard.manifest.project import Asset
from contract_guard.warehouse.engine import Reader


def usual_builds(context: Context, read: Reader, asset: Asset) -> list[Profile]:
    """The oldest first, since the last reset or new normal, and without those that drifted."""
    usual: list[Profile] = []
    unusual = None
    for profile in _since_reset(context, read, asset):
        if profile.acceptance is Acceptance.NEW_NORMAL:
            usual, unusual = [profile], None
        elif profile.acceptance:
            unusual = profile
        # A rerun of a build that drifted is not marked itself.
        elif not (unusual and is_rerun(profile, unusual)):
            usual.append(profile)
    return usual


def _since_reset(context: Context, read: Reader, asset: Asset) -> Iterator[Profile]:
    ledger, keeps_rows = context.ledger, asset.materialized in ("incremental", "snapshot")
    batches = metrics.listed(ledger, read, asset.id, is_batch=True) if keeps_rows else []
    listed = batches or metrics.listed(ledger, read, asset.id, is_batch=False)
    resets = context.drift.resets_of(ledger, read, asset.id)
    for each, profile in zip(listed, metrics.profiles(ledger, read, asset.id, listed), strict=True):
        outdated = {name for name, at in resets.items() if each.measured_at < at}
        # The rules on changes skip an empty batch too.
        if None not in outdated and (profile.row_count or not profile.is_batch):
            kept = {name: c for name, c in profile.columns.items() if name not in outdated}
            yield replace(profile, columns=kept)
