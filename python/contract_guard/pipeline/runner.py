"""One invocation: what is in force, what is left to build and what was decided."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from contract_guard.checks.invocation import REQUIRED, Invocation, actor, pinned_ledger
from contract_guard.checks.live_views import LiveViews
from contract_guard.contracts.binding import Bound
from contract_guard.core.decisions import Decision, Mode, Outcome
from contract_guard.core.errors import WarehouseError, error
from contract_guard.core.types import Shape
from contract_guard.ledger import chain, formats, journal, tables
from contract_guard.ledger.differences import Differences
from contract_guard.ledger.state import POLICY, DeployedAsset
from contract_guard.ledger.state_diff import Baseline
from contract_guard.ledger.store import Ledger
from contract_guard.ledger.tables import KEPT, OUTBOX, SIGNATURES, Record
from contract_guard.lineage.column_lineage import Lineage
from contract_guard.lineage.graph import Promise
from contract_guard.lineage.radius import Verdict
from contract_guard.manifest.project import BUILT_KINDS, Asset, Project
from contract_guard.pipeline import notices
from contract_guard.policy.approval_matcher import ApprovalMatcher
from contract_guard.policy.approvals import Signed
from contract_guard.policy.decide import needs_signature
from contract_guard.policy.model import Policy
from contract_guard.policy.signature_store import SignatureStore, as_row
from contract_guard.rules.model import Contract
from contract_guard.sql.parsing import TableName
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.engine import Reader
from contract_guard.warehouse.protocol import Warehouse


class Run:
    def __init__(self, invocation: Invocation, project: Project, ledger: Ledger) -> None:
        self.invocation = invocation
        self.project = project
        """With the exposures that are in force."""
        self.ledger = ledger
        self.actor = actor()
        self.identity: Record = {"ledger_id": "", "target_name": invocation.target_name}
        self.policy = Policy()
        self.contracts: Mapping[str, Contract] = {}
        """Those that bind other assets' builds: as proposed, only if that is about to land."""
        self.baseline = Baseline(project, invocation.settings, ledger.database)
        self.differences = Differences(self.baseline, invocation.selected, self._mode_in)
        self.grants = ApprovalMatcher(self.baseline, invocation.selected, self._load_book)
        self.held: set[str] = set()
        """The exposures, sources and removals whose change has not taken force."""
        self.decisions: list[Decision] = []
        self.source_decisions: dict[str, Decision] = {}
        self.proven: dict[tuple[str, Shape], Mapping[str, Verdict]] = {}
        self.provisional: dict[tuple[str, bool], dict[str, bool]] = {}
        self.rehearsed: dict[str, Rows] = {}
        """In a check, the temporary rows that stand for what has passed."""
        self.rehearsal_seconds: dict[str, float] = {}
        self.approved_breaks: dict[str, str] = {}
        """In a check, who approved that each of these consumers breaks."""
        self.lineages: dict[str, Lineage] = {}
        """By content, since changes that are built together have consumers in common."""
        self.cases: dict[str, Any] = {}
        """Of microbatch rebuilds, whose batches are one proposal."""
        self.validating = threading.Lock()
        self.listed_impacts = 0
        self.bound: Bound
        self.views_at_start: LiveViews | None = None
        self._read: Reader | None = None
        self._settled = {a.id for a in project.assets.values() if a.kind not in BUILT_KINDS}
        self._locks: dict[str, threading.RLock] = {}

    def starting(self, warehouse: Warehouse) -> AbstractContextManager[None]:
        """Runs take turns to create the ledger, and to bring declarations into force."""
        return engine().locked(warehouse.read, [self.ledger.place])

    def open_ledger(self, warehouse: Warehouse, *, may_repair: bool = True) -> bool:
        """Creates it now: doing so lazily loses traces under threads. True if it is new."""
        ledger, read, pinned = self.ledger, warehouse.read, pinned_ledger()
        may_write = may_repair and not self.invocation.is_read_only
        is_new = not ledger.exists(read)
        if not is_new:
            self.identity = ledger.identity(read)
        if pinned and pinned != self.identity["ledger_id"]:
            found = "no ledger" if is_new else f"the ledger {self.identity['ledger_id']}"
            raise error(
                f"{REQUIRED} asks for the ledger {pinned}, but {ledger.place} has {found}.",
                "Use the profile and target of the guarded warehouse.",
            )
        if is_new and not may_write:
            return True
        if is_new:
            warehouse.commit_aside(ledger.set_up(read, self.invocation.target_name))
            self.identity = ledger.identity(read)
        else:
            self._repair(warehouse, may_write)
            self.baseline.take(chain.deployed_assets(ledger, read, self.identity))
        self._read = warehouse.read_aside
        self.baseline.read_texts = lambda keys: ledger.texts(warehouse.read_aside, keys)
        self.enact(self.baseline.deployed_policy())
        return is_new

    def _repair(self, warehouse: Warehouse, may_write: bool) -> None:
        if self.identity["format_version"] < tables.FORMAT_VERSION:
            if not may_write:
                raise self.ledger.outdated()
            formats.upgrade(self.ledger, warehouse)
        self.ledger.check_whole(warehouse.read)
        if may_write and not engine().has_transactions:
            journal.complete(self.ledger, warehouse)

    def enact(self, policy: Policy) -> None:
        self.policy = policy
        self.baseline.run_parameters = policy.run_parameters
        self.grants = ApprovalMatcher(self.baseline, self.invocation.selected, self._load_book)

    def _load_book(self) -> SignatureStore:
        book = SignatureStore(self.policy, self.identity["ledger_id"], self.baseline.states)
        return book.load(self.ledger, self._read, self.invocation.project_dir)

    def _mode_in(self, folder: str | None) -> Mode:
        """By the target that the ledger was created for, which no later run can rename."""
        return self.policy.mode_for(self.identity["target_name"], folder)

    def mode(self, asset_id: str | None) -> Mode:
        """The strictest of where the asset was, where it is, and whose table it writes."""
        if not self.policy.modes or asset_id in (None, POLICY):
            return self._mode_in(None)
        state = self.baseline.accepted.get(asset_id or "")
        known = [state.definition if state else None, self.baseline.definition(asset_id or "")]
        known += [other.definition for other in self.differences.stored_at(known[1])]
        modes = [self._mode_in(definition.folder) for definition in known if definition]
        return min(modes, key=lambda mode: mode.laxity, default=self._mode_in(None))

    def is_authorised(self, asset_id: str) -> bool:
        """Whether the promises that it proposes may take force."""
        return (
            not needs_signature(self.differences.of(asset_id))
            or self.mode(asset_id).publishes(Outcome.ESCALATED)
            or bool(self.grants.approval(asset_id))
        )

    @cached_property
    def classified_columns(self) -> set[str]:
        """By name, in any contract: a copy of a classified column is seldom declared again."""
        contracts = (*self.contracts.values(), *self.baseline.contracts.values())
        return {str(f.path[0]).lower() for c in contracts for f in c.all_fields() if f.classified}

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

    def read_views(self, warehouse: Warehouse, *, singly: bool = False) -> LiveViews:
        reading = engine().single_views if singly else engine().view_statements
        if (statements := reading(warehouse.read)) is None:
            baseline = self.baseline
            landed = (
                baseline.as_deployed(n) for n, s in baseline.accepted.copy().items() if s.is_view
            )
            statements = {
                view.table_name: query
                for view in landed
                for query in baseline.queries(view).values()
            }
        return LiveViews(statements, self.project.by_table_name)

    @cached_property
    def _contracted(self) -> Mapping[TableName, Asset]:
        assets = (self.project.assets[asset_id] for asset_id in self.contracts)
        return {asset.table_name: asset for asset in assets}

    def views_showing(self, asset: Asset) -> list[Asset]:
        """The live, contracted views through which the asset's rows would show."""
        views = self.views_at_start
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
        return self.baseline.graph(self.project)

    @cached_property
    def history(self) -> Project:
        """The graph, with the assets that once landed and are gone."""
        states = (s for s in self.baseline.states.copy().values() if s.snapshot or not s.is_retired)
        gone = [state.asset_id for state in states if state.asset_id not in self.graph.assets]
        return self.graph.with_assets([self.baseline.as_deployed(n) for n in gone if n != POLICY])

    def has_consumers(self, asset: Asset) -> bool:
        return asset.id in self.graph.children

    def promise(self, asset_id: str) -> Promise | None:
        return Promise.of(contract) if (contract := self.contracts.get(asset_id)) else None

    def live_shape(self, warehouse: Warehouse, asset: Asset) -> Shape | None:
        """None if it has not been built, or cannot be read."""
        try:
            return (
                engine().describe(warehouse.read_aside, asset.relation) if asset.is_stored else None
            )
        except WarehouseError:
            return None

    def rely_on(self, asset: Asset, awaited: Mapping[str, bool], *, is_view: bool = False) -> None:
        """Notes the builds that its contract counts on, and whether each was foreseen."""
        if awaited:
            self.provisional.setdefault((asset.id, is_view), {}).update(awaited)

    def entry(
        self,
        decision: Decision,
        states: Sequence[DeployedAsset] = (),
        signed: Sequence[Signed] = (),
        kept: Sequence[Record] = (),
    ) -> list[str]:
        """The statements that write a decision and all that goes with it."""
        signed = [*signed, *self.grants.waivers_used.pop(decision.asset_id or "", ())]
        further = {
            SIGNATURES: [as_row(decision, each) for each in dict.fromkeys(signed)],
            KEPT: [record | {"trace_id": decision.trace_id} for record in kept],
            OUTBOX: list(notices.for_decision(decision, self.policy)),
        }
        return self.ledger.append(decision, states, further)

    def record(
        self,
        warehouse: Warehouse,
        decision: Decision,
        states: Sequence[DeployedAsset] = (),
        signed: Sequence[Signed] = (),
        kept: Sequence[Record] = (),
    ) -> None:
        """Writes a trace in a transaction of its own. A check moves no state but its own."""
        if not self.invocation.is_read_only:
            landed = () if self.invocation.is_check else (states, signed, kept)
            warehouse.commit_aside(self.entry(decision, *landed))
        self.note(decision, states)

    def note(self, decision: Decision, states: Sequence[DeployedAsset] = ()) -> None:
        """Takes note of a decision that is in the ledger."""
        self.decisions.append(decision)
        self.baseline.take(states)
        if asset_id := decision.asset_id:
            self.settle(asset_id)
            if not decision.lands and self.baseline.is_present(asset_id):
                self._settled.update(self.project.descendants(asset_id))

    def settle(self, asset_id: str) -> None:
        self._settled.add(asset_id)
