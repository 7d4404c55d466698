"""The project as this run guards it: the working tree, less the edits that await a signature."""

from __future__ import annotations

import re
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from contract_guard.checks.live_views import LiveViews
from contract_guard.ledger.deployed import DeployedState
from contract_guard.ledger.proposed import ProposedState
from contract_guard.lineage.graph import Promise
from contract_guard.manifest.project import Asset, Project
from contract_guard.manifest.setup import is_setup
from contract_guard.policy.model import POLICY
from contract_guard.rules.keys import ForeignKey
from contract_guard.rules.model import Contract
from contract_guard.sql.parsing import TableName

_QUALIFIED = re.compile(r'(?=\b(\w+)["`]?\s*\.\s*["`]?(\w+))')
_UNQUALIFIED = re.compile(r'\b(?:from|join)\s+["`]?(\w+)\b(?!["`]?\s*[.(\[])')
_CTE = re.compile(r'(\w+)["`]?\s+as\s*(?:(?:not\s+)?materialized\s*)?\(')


@dataclass(frozen=True)
class GuardedProject:
    """Fixed at the start of a run."""

    deployed: DeployedState
    proposed: ProposedState
    kept_exposures: Collection[str] = ()
    """Those that count as they are deployed."""
    kept_contracts: Mapping[str, Contract] = field(default_factory=dict)
    """The deployed contracts that still hold, since this run will not publish their edits."""
    live_views: LiveViews | None = None

    @cached_property
    def project(self) -> Project:
        kept = [self.deployed.as_asset(name) for name in self.kept_exposures]
        return self.proposed.project.with_assets(kept) if kept else self.proposed.project

    @cached_property
    def contracts(self) -> Mapping[str, Contract]:
        """Those that other assets' builds have to keep."""
        return ChainMap(dict(self.kept_contracts), self.proposed.bound.contracts)

    @cached_property
    def graph(self) -> Project:
        """The project, in which a model also still reads what its deployed code reads.

        Whatever reads a source also reads the asset that builds the source's table.
        """
        further = {}
        for asset_id, state in self.deployed.assets.items():
            asset = self.project.assets.get(asset_id)
            if asset and asset.kind != "exposure" and not {*state.inputs} <= {*asset.parents}:
                now = {parent.id for parent in self.project.inputs(asset)}
                further[asset_id] = [parent for parent in state.inputs if parent not in now]
        graph = self.project.with_parents(further)
        readers = (
            (reader, writer)
            for writer, sources in self.project.sources_on.items()
            for source in sources
            for reader in graph.children.get(source.id, ())
        )
        return _with_reads(graph, readers)

    @cached_property
    def history(self) -> Project:
        """The graph, with the assets that were once deployed and are gone."""
        states = (s for s in self.deployed.states.values() if s.snapshot or not s.is_retired)
        gone = (state.asset_id for state in states if state.asset_id not in self.graph.assets)
        tables = [self.deployed.as_asset(n) for n in gone if n != POLICY and not is_setup(n)]
        return _with_reads(self.graph.with_assets(tables), self.hard_coded)

    @cached_property
    def hard_coded(self) -> Collection[tuple[str, str]]:
        """The models whose deployed SQL spells out a table's name, each with that table's asset."""
        tables = {name[1:]: a.id for name, a in self.project.by_table_name.items()}
        return [
            (state.asset_id, tables[name])
            for state in self.deployed.assets.values()
            if state.asset_id in self.project.assets
            for query in state.queries.values()
            for name in _names_in(query, self.project.assets[state.asset_id].table_name[1])
            if name in tables and tables[name] not in (state.asset_id, *state.inputs)
        ]

    @cached_property
    def has_promises(self) -> bool:
        """Whether anything was promised when the run began."""
        states = self.deployed.assets.values()
        return any(state.snapshot and state.was_ever_whole for state in states) and bool(
            self.deployed.exposed or any(state.definition.contract for state in states)
        )

    @cached_property
    def classified_columns(self) -> set[str]:
        """By name, in any contract: a copy of a classified column is seldom declared again."""
        contracts = (*self.kept_contracts.values(), *self.proposed.contracts.values())
        return {str(f.path[0]).lower() for c in contracts for f in c.all_fields() if f.classified}

    @cached_property
    def referrers(self) -> Mapping[str, list[str]]:
        """For each asset, those whose contracts have a relationship to it."""
        found = defaultdict(list)
        for asset_id in self.contracts:
            for target in self._targets_of(asset_id):
                found[target].append(asset_id)
        return dict(found)

    def has_consumers(self, asset: Asset) -> bool:
        return asset.id in self.graph.children

    def promise(self, asset_id: str) -> Promise | None:
        return Promise.of(contract) if (contract := self.contracts.get(asset_id)) else None

    def contracted_views(self, asset: Asset) -> list[Asset]:
        """The live, contracted views and sources through which the asset's rows would show."""
        sources = (s for s in self.project.sources_on.get(asset.id, ()) if s.id in self.contracts)
        return [*self._showing(asset, self._contracted), *sources]

    def referenced_through(self, asset: Asset) -> list[Asset]:
        """The asset and the live views that show it, as far as a relationship points at them."""
        own = [asset] if asset.id in self.referrers else []
        return [*own, *self._showing(asset, self._referenced)]

    def _showing(self, asset: Asset, among: Mapping[TableName, Asset]) -> list[Asset]:
        if (views := self.live_views) is None or not among:
            return []
        names = set(views.showing(asset.table_name, among))
        # The catalog does not show a parent that is read through a function or a file.
        for reader in self.project.read_through(asset, ("view", "ephemeral", "table_function")):
            if reader.table_name in among and reader.table_name in views:
                names.add(reader.table_name)
        return [among[name] for name in sorted(names)]

    @cached_property
    def _contracted(self) -> Mapping[TableName, Asset]:
        return self._by_table(self.contracts)

    @cached_property
    def _referenced(self) -> Mapping[TableName, Asset]:
        return self._by_table(self.referrers)

    def _by_table(self, asset_ids: Collection[str]) -> Mapping[TableName, Asset]:
        assets = filter(None, map(self.project.assets.get, asset_ids))
        return {asset.table_name: asset for asset in assets}

    def _targets_of(self, asset_id: str) -> Collection[str]:
        # An origin lists them, which spares fetching every unchanged contract from the ledger.
        origin = self.proposed.bound.origins.get(asset_id)
        if origin and asset_id not in self.kept_contracts:
            return origin.targets
        rules = self.contracts[asset_id].rules
        return {rule.target_id for rule in rules if isinstance(rule, ForeignKey) and rule.target_id}


def _with_reads(graph: Project, reads: Iterable[tuple[str, str]]) -> Project:
    """`reads` pairs readers with tables. Those that would close a cycle are left out."""
    further = defaultdict(list)
    for reader, table in dict.fromkeys(reads):
        if table != reader and table not in graph.descendants(reader):
            further[reader].append(table)
    return graph.with_parents(further) if further else graph


def _names_in(query: str, schema: str) -> Iterator[tuple[str, str]]:
    """Each schema and table that it may name. Parsing every model would take too long."""
    text = query.lower()
    yield from _QUALIFIED.findall(text)
    yield from ((schema, name) for name in {*_UNQUALIFIED.findall(text)} - {*_CTE.findall(text)})
