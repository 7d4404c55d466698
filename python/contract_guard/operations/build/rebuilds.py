"""Follows microbatch rebuilds, whose batches gather in one stage and are published together."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from contract_guard.core.errors import error
from contract_guard.pipeline.plan import Request


@dataclass
class _Rebuild:
    live_type: str | None
    gathered: set[int] = field(default_factory=set)
    is_abandoned: bool = False


class Rebuilds:
    def __init__(self) -> None:
        self._rebuilds: dict[str, _Rebuild] = {}

    def unfinished(self) -> list[str]:
        return list(self._rebuilds)

    def is_abandoned(self, asset_id: str) -> bool:
        return asset_id in self._rebuilds and self._rebuilds[asset_id].is_abandoned

    def continued(self, asset_id: str, request: Request) -> Request:
        """After the first batch, dbt believes that the table exists and is to be added to."""
        if (rebuild := self._rebuilds.get(asset_id)) is None:
            return request
        return replace(request, live_type=rebuild.live_type, full_refresh=True)

    def begin_batch(self, asset_id: str, request: Request) -> None:
        rebuild = self._rebuilds.setdefault(asset_id, _Rebuild(request.live_type))
        if request.is_last_batch and len(rebuild.gathered) < request.batch_count - 1:
            raise error("An earlier batch of this rebuild failed.", "Fix it and build again.")

    def end_batch(self, asset_id: str, request: Request) -> None:
        if request.is_last_batch:
            del self._rebuilds[asset_id]
        else:
            self._rebuilds[asset_id].gathered.add(request.batch_number)

    def abandon(self, asset_id: str) -> None:
        self._rebuilds.setdefault(asset_id, _Rebuild(None)).is_abandoned = True
