"""Chooses how an asset is staged and published."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from contract_guard.manifest import hooks
from contract_guard.manifest.hooks import Hook
from contract_guard.manifest.project import Asset


class Mode(StrEnum):
    DIRECT = "direct"
    """No contract is at stake: dbt builds as it always does, and the guard adds the trace."""
    VIEW = "view"
    REPLACE = "replace"
    MERGE = "merge"
    """An incremental batch or a snapshot: the rows join those that are stored."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What dbt is about to do."""

    materialization: str
    live_type: str | None
    full_refresh: bool
    is_transactional: bool
    """Whether the profile and the asset's catalog use transactions."""
    can_roll_back: bool
    """Whether the catalog supports them, even if the profile turns them off."""
    pre_hooks: Sequence[Hook] = ()
    post_hooks: Sequence[Hook] = ()
    window: tuple[str, str] | None = None
    batch_number: int = 0
    batch_count: int = 1

    @property
    def adds_rows(self) -> bool:
        """Whether the rows join stored ones."""
        keeps = self.materialization == "incremental" and not self.full_refresh
        return self.live_type == "table" and (keeps or self.materialization == "snapshot")

    @property
    def is_last_batch(self) -> bool:
        return self.batch_number == self.batch_count - 1


@dataclass(frozen=True, kw_only=True)
class Plan:
    mode: Mode
    stage_name: str
    pre_hooks: list[Hook]
    post_hooks: list[Hook]
    """Run before the commit, where a rollback undoes them."""
    late_hooks: list[Hook]
    """Run after it."""
    accumulates: bool = False
    """A microbatch rebuild: its batches gather in the stage, and land together or not at all."""


def plan_for(asset: Asset, request: Request, *, is_guarded: bool) -> Plan:
    mode = _mode(request) if is_guarded else Mode.DIRECT
    post_hooks, late_hooks = hooks.split_at_commit(request.post_hooks)
    # No rollback brings an overwritten file back.
    if request.materialization == "external" or not request.can_roll_back:
        post_hooks, late_hooks = [], post_hooks + late_hooks
    return Plan(
        mode=mode,
        stage_name=stage_name(asset),
        pre_hooks=[hook for hook in request.pre_hooks if not hooks.is_enforce(hook)],
        post_hooks=list(request.post_hooks) if mode is Mode.DIRECT else post_hooks,
        late_hooks=[] if mode is Mode.DIRECT else late_hooks,
        accumulates=mode is Mode.REPLACE and request.window is not None,
    )


def _mode(request: Request) -> Mode:
    if request.materialization == "view":
        return Mode.VIEW
    return (
        Mode.MERGE if request.adds_rows or request.materialization == "snapshot" else Mode.REPLACE
    )


def carries_its_trace(request: Request, plan: Plan) -> bool:
    """Whether one transaction can cover the rows and the trace. None covers a file."""
    is_atomic = request.is_transactional if plan.mode is Mode.DIRECT else request.can_roll_back
    return is_atomic and request.materialization != "external"


def proposal_of(request: Request, plan: Plan, partial: str | None) -> str:
    """The start of a trace's `proposed_change`, up to the asset's name."""
    kind = request.materialization
    if request.window and not plan.accumulates:
        kind = f"the batch from {request.window[0]} of"
    elif kind == "incremental" and request.live_type:
        kind = "a full refresh of" if request.full_refresh else "a batch of"
    return f"Build, by {partial}, {kind}" if partial else f"Build {kind}"


def stage_name(asset: Asset) -> str:
    """The same in every run, so that the next one finds what a crash left behind."""
    digest = hashlib.sha256(asset.relation.encode()).hexdigest()[:12]
    return f"contract_guard_stage_{digest}"
