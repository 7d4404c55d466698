"""Takes the working tree through a build's own decisions, in temporary tables. Nothing lands."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from contract_guard.checks.live_views import LiveViews
from contract_guard.checks.preview import Preview
from contract_guard.core.decisions import Decision, Finding, Outcome, Status
from contract_guard.core.errors import GuardError, Problem, WarehouseError, error
from contract_guard.manifest import config_uses, hooks
from contract_guard.manifest.project import BUILT_KINDS, GUARDED_MATERIALIZATIONS, Asset
from contract_guard.operations.build.build import Build, RefusedError
from contract_guard.pipeline import load
from contract_guard.pipeline.plan import Request
from contract_guard.pipeline.runner import Run
from contract_guard.policy.decide import outcome_of
from contract_guard.sql.nodes import as_rows
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    decisions: tuple[Decision, ...]
    """For each asset that changed, is refused, or has a contract downstream of a change."""
    notices: tuple[str, ...] = ()
    is_first_run: bool = False
    """True if nothing has landed on this target, so that there was nothing to compare with."""
    files: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The file of each of the project's own assets, by id."""

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst(decision.outcome for decision in self.decisions)

    @property
    def passed(self) -> bool:
        """Whether all of it would land, which a mode other than `enforce` can allow."""
        return all(decision.lands for decision in self.decisions)


def check(
    run: Run, warehouse: Warehouse, problems: Sequence[Problem], *, changed_only: bool
) -> CheckReport:
    with run.starting(warehouse):
        run.open_ledger(warehouse)
        is_first_run = not run.baseline.states
        load.review(run, warehouse, problems)
    project = run.project
    selected = {
        asset.id
        for asset in map(project.assets.get, run.invocation.selected)
        if asset and asset.kind in BUILT_KINDS and asset.is_stored and not asset.is_ledger
    }
    changed = {
        name for name in selected if not run.baseline.change(project.assets[name]).is_data_only
    }
    reached = changed.union(*map(project.descendants, changed))
    needed = {a.id for a in project.upstream_first([*run.contracts, *changed], lambda _: True)}
    rehearsal = _Rehearsal(run, warehouse, Preview(project, warehouse), run.read_views(warehouse))
    for asset in project.upstream_first(selected, lambda _: True):
        is_wanted = asset.id in selected and (asset.id in reached or not changed_only)
        if not is_wanted:
            run.settle(asset.id)
        elif asset.id in run.pending():
            is_reported = asset.id in changed or (asset.id in reached and asset.id in run.contracts)
            rehearsal.decide(asset, is_reported=is_reported, needs_rows=asset.id in needed)
    load.audit_unread_sources(run, warehouse, only_changed=changed_only)
    load.finish(run, warehouse)
    return CheckReport(
        decisions=tuple(
            d
            for d in run.decisions
            if not d.outcome.passed or d.changes or d.asset_id not in run.source_decisions
        ),
        notices=tuple(run.bound.notices),
        is_first_run=is_first_run,
        files={a.id: a.location.file for a in project.assets.values() if a.package == project.name},
    )


@dataclass(frozen=True)
class _Rehearsal:
    run: Run
    warehouse: Warehouse
    sandbox: Preview
    views: LiveViews

    def decide(self, asset: Asset, *, is_reported: bool, needs_rows: bool) -> None:
        build = Build(self.run, self.warehouse, asset, self._request(asset))
        try:
            build.open()
            self._rehearse(build, needs_rows)
            build.rehearsed()
        except (RefusedError, GuardError, WarehouseError) as cause:
            build.fail(cause)
            return
        self.run.settle(asset.id)
        if is_reported or outcome_of(build.findings) is not Outcome.ALLOWED:
            self.run.record(self.warehouse, build.decide(self._unseen(build)))

    def _request(self, asset: Asset) -> Request:
        is_in_place = self.run.baseline.shape(asset) and not self.run.baseline.has_moved(asset)
        is_live = is_in_place or self.run.live_shape(self.warehouse, asset)
        live_type = "view" if asset.table_name in self.views else "table" if is_live else None
        return Request(
            materialization=asset.materialized or "",
            live_type=live_type,
            # Compiled without a batch, a microbatch model gives all of its rows.
            full_refresh=self.run.rebuilds(asset)
            or asset.config.get("incremental_strategy") == "microbatch",
            is_transactional=True,
            can_roll_back=True,
        )

    def _rehearse(self, build: Build, needs_rows: bool) -> None:
        asset = build.asset
        if asset.is_python or asset.materialized not in GUARDED_MATERIALIZATIONS:
            return self._cannot(build, "only a build runs Python or a custom materialization")
        if config_uses.alters_its_table(asset):
            return self._cannot(build, "a post-hook alters its columns")
        try:
            query = self.sandbox.compile(asset)
            shape = self.sandbox.shape_of(query)
        except WarehouseError as cause:
            if not hooks.needs_its_build(asset):
                raise
            return self._cannot(build, f"it needs its hooks, header or batch ({gist(cause)})")
        build.review(self.sandbox.as_written(query), shape)
        rows = Rows(as_rows(query), shape)
        if needs_rows and asset.materialized != "view":
            began = time.perf_counter()
            rows = self.sandbox.stage(asset, query)
            self.run.rehearsal_seconds[asset.id] = time.perf_counter() - began
        after = build.audit(rows.sql)
        is_estimate = asset.kind == "snapshot" and after.shape == self.run.baseline.shape(asset)
        if not is_estimate and (needs_rows or after.shape != self.run.baseline.shape(asset)):
            query = f"select * from {after.sql} as proposed"
            self.run.rehearsed[asset.id] = self.sandbox.put(asset, after.shape, query)
        return None

    def _cannot(self, build: Build, why: str) -> None:
        """Unchanged, it counts with its live rows. Changed, it is unknown, which is not safe."""
        asset = build.asset
        build.rehearsed()
        is_at_stake = build.contract is not None or self.run.has_consumers(asset)
        if is_at_stake and self.run.baseline.has_new_code(asset):
            raise error(f"{asset.name} cannot be checked: {why}.", "Build it in a fresh schema.")
        self.run.bound.notices.append(f"{asset.name} is not evaluated: {why}.")

    def _unseen(self, build: Build) -> list[Finding]:
        config = build.asset.config
        own = [
            h
            for key in ("pre-hook", "post-hook")
            for h in config.get(key) or ()
            if not hooks.is_enforce(h)
        ]
        names = ["its hooks"] * hooks.may_change_rows(own)
        names += [f"the view {view.name}" for view in build.aftermath.unchecked_views]
        return [
            Finding(
                asset=build.asset.name,
                rule="check",
                rule_name=name,
                status=Status.NOT_EVALUATED,
                expected=f"no breach by way of {name}",
                observed="only a build can show it",
            )
            for name in names
        ]
