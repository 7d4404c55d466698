"""One dbt invocation: what is in force, what is left to build and what was decided."""

from __future__ import annotations

import getpass
import os
import threading
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from contract_guard.contracts.model import Contract
from contract_guard.contracts.types import Shape
from contract_guard.decisions import Decision, Finding, Impact, Outcome, Risk, violations
from contract_guard.engines import duckdb
from contract_guard.engines.warehouse import Warehouse
from contract_guard.errors import GuardError, WarehouseError
from contract_guard.graph.code import Settings
from contract_guard.graph.context import Promise
from contract_guard.graph.lineage import Lineage
from contract_guard.graph.project import BUILT_KINDS, Asset, Project
from contract_guard.graph.radius import Verdict, all_downstream
from contract_guard.ledger.state import Accepted
from contract_guard.ledger.store import Ledger
from contract_guard.policy.decide import next_step_for, outcome_of, reason_for, risk_of
from contract_guard.rules.check import Rows
from contract_guard.sql import TableName
from contract_guard.workflows.audit import gist
from contract_guard.workflows.baseline import Baseline, Landing
from contract_guard.workflows.binding import Bound, bind_contracts
from contract_guard.workflows.live_views import LiveViews

_MOST_ADOPTED_IMPACTS = 20_000
Reviewed = tuple[tuple[Impact, ...] | None, bool]
"""The impacts by column if they are known, and whether the asset's columns change."""


@dataclass(frozen=True, kw_only=True)
class Invocation:
    id: str
    project_dir: Path
    target_name: str
    selected: frozenset[str]
    settings: Settings
    is_check: bool = False
    """Decide as a build would, and land nothing."""
    is_read_only: bool = False
    selects_everything: bool = False
    full_refresh: bool = False
    partial: str | None = None
    """`--empty`, `--sample` or `dbt clone`: what makes this run's rows stand-ins."""
    deferred: Mapping[str, str] = field(default_factory=dict)
    """Where `--defer` finds the assets that this target lacks."""


class Run:
    def __init__(self, invocation: Invocation, project: Project, ledger: Ledger) -> None:
        self.invocation = invocation
        self.project = project
        self.ledger = ledger
        self.baseline = Baseline(project, invocation.settings)
        self.decisions: list[Decision] = []
        self.source_decisions: dict[str, Decision] = {}
        self.proven: dict[tuple[str, Shape], Mapping[str, Verdict]] = {}
        self.provisional: dict[tuple[str, bool], dict[str, bool]] = {}
        self.rehearsed: dict[str, Rows] = {}
        """In a check, the temporary rows that stand for what has passed."""
        self.lineages: dict[str, Lineage] = {}
        """By content, since changes that are built together have consumers in common."""
        self.bound: Bound
        self._views_at_start: LiveViews | None = None
        self._settled = {a.id for a in project.assets.values() if a.kind not in BUILT_KINDS}
        self._listed = 0
        self._locks: dict[str, threading.RLock] = {}

    def open_ledger(self, warehouse: Warehouse) -> bool:
        """Creates it now: doing so lazily loses traces under threads. True if it is new."""
        if statements := self.ledger.set_up(warehouse.read, self.invocation.target_name):
            if self.invocation.is_read_only:
                return True
            warehouse.write_aside(statements)
        self.baseline.accepted = self.ledger.accepted(warehouse.read_aside)
        return bool(statements)

    def load_contracts(self, warehouse: Warehouse) -> None:
        once_built = {accepted.known_as.lower() for accepted in self.baseline.accepted.values()}
        self.bound = bind_contracts(self.project, self.invocation.project_dir, once_built)
        self.baseline.contracts = self.contracts
        if self.contracts:
            self._views_at_start = self.read_views(warehouse)

    @property
    def contracts(self) -> Mapping[str, Contract]:
        return self.bound.contracts

    @property
    def is_empty(self) -> bool:
        return self.invocation.partial == "--empty"

    @cached_property
    def has_indexes(self) -> bool:
        selected = map(self.project.assets.get, self.invocation.selected)
        return any(asset.may_have_indexes for asset in selected if asset)

    def rebuilds(self, asset: Asset) -> bool:
        configured = asset.config.get("full_refresh")
        return self.invocation.full_refresh if configured is None else bool(configured)

    def deferred(self, asset: Asset) -> str | None:
        return self.invocation.deferred.get(asset.id)

    def read_views(self, warehouse: Warehouse) -> LiveViews:
        return LiveViews(duckdb.view_statements(warehouse.read), self.project.by_table_name)

    @cached_property
    def _contracted(self) -> Mapping[TableName, Asset]:
        assets = (self.project.assets[asset_id] for asset_id in self.contracts)
        return {asset.table_name: asset for asset in assets}

    def views_showing(self, asset: Asset) -> list[Asset]:
        """The live, contracted views through which the asset's rows would show."""
        views = self._views_at_start
        if views is None:
            return []
        names = set(views.showing(asset.table_name, self._contracted))
        # The catalog does not show a parent that is read through a function or a file.
        for reader in self.project.read_through(asset, ("view", "ephemeral", "table_function")):
            if reader.id in self.contracts and reader.table_name in views:
                names.add(reader.table_name)
        return [self._contracted[name] for name in sorted(names)]

    def lock(self, asset_id: str) -> threading.RLock:
        return self._locks.setdefault(asset_id, threading.RLock())

    def pending(self) -> frozenset[str]:
        """The selected assets that this run may still build."""
        return self.invocation.selected.difference(self._settled.copy())

    @cached_property
    def graph(self) -> Project:
        return self.baseline.graph()

    def has_consumers(self, asset: Asset) -> bool:
        return asset.id in self.graph.children

    def promise(self, asset_id: str) -> Promise | None:
        return Promise.of(contract) if (contract := self.contracts.get(asset_id)) else None

    def live_shape(self, warehouse: Warehouse, asset: Asset) -> Shape | None:
        """None if it has not been built, or cannot be read."""
        try:
            return (
                duckdb.describe(warehouse.read_aside, asset.relation) if asset.is_stored else None
            )
        except WarehouseError:
            return None

    def rely_on(self, asset: Asset, awaited: Mapping[str, bool], *, is_view: bool = False) -> None:
        """Notes the builds that its contract counts on, and whether each was foreseen."""
        if awaited:
            self.provisional.setdefault((asset.id, is_view), {}).update(awaited)

    def new_decision(self, asset: str, proposal: str, outcome: Outcome, reason: str) -> Decision:
        return Decision(
            trace_id=str(uuid.uuid4()),
            decided_at=datetime.now(UTC),
            invocation_id=self.invocation.id,
            actor=_actor(),
            action="check" if self.invocation.is_check else "build",
            asset=asset,
            proposed_change=proposal,
            reason=reason,
            outcome=outcome,
            risk=Risk.LOW if outcome.passed else Risk.HIGH,
        )

    def decide(
        self,
        asset: Asset,
        proposal: str,
        findings: Sequence[Finding],
        rows_audited: int | None = None,
        review: Reviewed = (None, False),
    ) -> Decision:
        decision = self._about(asset, proposal, outcome_of(findings), reason_for(findings), review)
        broken = violations(findings)
        return replace(
            decision,
            findings=tuple(findings),
            rows_audited=rows_audited,
            owner=decision.owner or self._owner_of(broken),
            next_step=next_step_for(asset.name, self._selector(asset), broken) if broken else None,
        )

    def decide_error(self, asset: Asset, proposal: str, cause: object) -> Decision:
        is_ours = isinstance(cause, GuardError)
        # The value that an error quotes may come from a classified column upstream.
        masked = any(contract.has_classified_fields for contract in self.contracts.values())
        reason = str(cause) if is_ours else f"It failed: {gist(cause, masked=masked)}"
        next_step = f"Mend the cause, then run `dbt build --select {self._selector(asset)}`."
        return replace(self._about(asset, proposal, Outcome.ERROR, reason), next_step=next_step)

    def _owner_of(self, broken: Sequence[Finding]) -> str | None:
        """The owner of a view or source whose contract refused an asset without an owner."""
        files = {finding.location.file for finding in broken if finding.location}
        contracts = self.contracts.values() if files else ()
        return next((c.owner for c in contracts if c.location.file in files and c.owner), None)

    def _selector(self, asset: Asset) -> str:
        is_source = asset.kind == "source"
        return (
            f"source:{asset.node['source_name']}.{asset.name}+" if is_source else f"{asset.name}+"
        )

    def _about(
        self,
        asset: Asset,
        proposal: str,
        outcome: Outcome,
        reason: str,
        review: Reviewed = (None, False),
    ) -> Decision:
        contract, change = self.contracts.get(asset.id), self.baseline.change(asset)
        impacts, is_reshaped = review
        change = replace(change, columns_changed=is_reshaped)
        if impacts is None:
            is_routine = outcome.passed and change.is_data_only
            # Adopting a deep project would list every pair of its models, and none has changed.
            is_spared = outcome.passed and change.is_new and self._listed > _MOST_ADOPTED_IMPACTS
            impacts = (
                () if is_routine or is_spared else all_downstream(self.project, asset, self.promise)
            )
            self._listed += len(impacts)
        promised = (i.kind == "exposure" or i.unique_id in self.contracts for i in impacts)
        return replace(
            self.new_decision(asset.name, f"{proposal} {asset.name}: {change}.", outcome, reason),
            asset_id=asset.id,
            contract_id=contract.id if contract else None,
            contract_version=contract.version if contract else None,
            owner=(contract.owner if contract else None) or asset.owner,
            risk=risk_of(change, outcome, reaches_a_promise=contract is not None or any(promised)),
            impacts=impacts,
        )

    def acceptance(self, asset: Asset, decision: Decision, landing: Landing) -> Accepted | None:
        """A check moves no baseline."""
        is_landing = decision.outcome.passed and not self.invocation.is_check
        return self.baseline.acceptance(asset, decision.trace_id, landing) if is_landing else None

    def record(
        self, warehouse: Warehouse, decision: Decision, accepted: Accepted | None = None
    ) -> None:
        """Writes a trace in a transaction of its own."""
        if not self.invocation.is_read_only:
            warehouse.write_aside(self.ledger.append(decision, accepted))
        self.note(decision, accepted)

    def note(self, decision: Decision, accepted: Accepted | None = None) -> None:
        """Takes note of a decision that is in the ledger."""
        self.decisions.append(decision)
        if accepted:
            self.baseline.accepted[accepted.asset_id] = accepted
        if decision.asset_id:
            self.settle(decision.asset_id)
            if not decision.outcome.passed:
                self._settled.update(self.project.descendants(decision.asset_id))

    def settle(self, asset_id: str) -> None:
        self._settled.add(asset_id)


def _actor() -> str:
    if actor := os.environ.get("CONTRACT_GUARD_ACTOR"):
        return actor.encode(errors="replace").decode()
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
