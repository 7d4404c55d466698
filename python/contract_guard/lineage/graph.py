"""The context graph: a project's assets, with their columns, lineage, owners and SLAs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from contract_guard.core.decisions import Impact, ImpactStatus
from contract_guard.core.text import spell
from contract_guard.lineage.column_lineage import Lineage, Tables, analyse
from contract_guard.lineage.scopes import Value, combined
from contract_guard.manifest import declarations
from contract_guard.manifest.project import EPHEMERAL_PREFIX, Asset, Project
from contract_guard.rules.freshness import Latency
from contract_guard.rules.model import Contract
from contract_guard.rules.unenforced import Unenforced
from contract_guard.sql.parsing import TableName, UnreadableSqlError

Analyser = Callable[[str, Mapping[str, Sequence[str] | None], Tables], Lineage]
"""Gets the SQL, its inputs' columns and the tables. The first two decide the result."""


@dataclass(frozen=True)
class Promise:
    """What the graph needs of an asset's contract."""

    contract_id: str
    owner: str | None
    sla: str | None

    @classmethod
    def of(cls, contract: Contract) -> Promise:
        slas = [
            f"latency {spell(rule.within)}" if isinstance(rule, Latency) else rule.promise
            for rule in contract.rules
            if isinstance(rule, Latency) or (isinstance(rule, Unenforced) and rule.id == "sla")
        ]
        return cls(contract.id, contract.owner, ", ".join(slas) or None)


@dataclass
class ContextGraph:
    project: Project
    queries: Callable[[Asset], Sequence[str]]
    """An asset's compiled SQL: for an incremental model, each branch that is known."""
    stored_columns: Callable[[Asset], Sequence[str] | None]
    promise: Callable[[str], Promise | None]
    analyser: Analyser | None = None
    """Takes the place of `analyse`, to cache its results."""
    _lineages: dict[str, Lineage | str] = field(default_factory=dict)
    _further_columns: dict[str, list[str]] = field(default_factory=dict)

    def also_has(self, asset: Asset, columns: Collection[str]) -> None:
        """Registers columns that a change adds or drops, so that stars and names find them."""
        self._further_columns.setdefault(asset.id, []).extend(sorted(columns))

    def columns(self, asset: Asset) -> list[str] | None:
        if (stored := self.stored_columns(asset) or self.proposed_columns(asset)) is None:
            return None
        names = [*(name.lower() for name in stored), *self._further_columns.get(asset.id, ())]
        return list(dict.fromkeys(names))

    def proposed_columns(self, asset: Asset) -> list[str] | None:
        """The columns of its SQL or seed file, which may differ from its table's."""
        if not asset.has_sql:
            return [name.lower() for name in self.stored_columns(asset) or ()] or None
        lineage = self.lineage(asset)
        return (
            list(lineage.outputs) if isinstance(lineage, Lineage) and lineage.is_complete else None
        )

    def lineage(self, asset: Asset) -> Lineage | str:
        """Its column lineage, or the reason why there is none."""
        if asset.id not in self._lineages:
            # Parents first, without recursion: a chain of models can be very long.
            for each in self.project.upstream_first([asset.id], self._needs_lineage):
                self._lineages[each.id] = "is part of a cycle"
                self._lineages[each.id] = self.lineage_of(
                    each, self.queries(each) if each.has_sql else ()
                )
        return self._lineages[asset.id]

    def _needs_lineage(self, asset: Asset) -> bool:
        return asset.id not in self._lineages and self.stored_columns(asset) is None

    def lineage_of(self, asset: Asset, queries: Sequence[str]) -> Lineage | str:
        if not queries:
            return "is a Python model" if asset.is_python else "has no compiled SQL"
        # A table that is also a source counts as the asset that builds it.
        parents = sorted(self.project.parents_of(asset), key=lambda p: p.kind == "source")
        columns = {parent.id: self.columns(parent) for parent in parents}
        if asset.materialized == "incremental":
            columns[asset.id] = [name.lower() for name in self.stored_columns(asset) or ()] or None
            parents.append(asset)

        def tables(name: TableName) -> tuple[str, Sequence[str] | None] | None:
            parent = next((parent for parent in parents if _is_called(parent, name)), None)
            return None if parent is None else (parent.id, columns[parent.id])

        def analysed(query: str) -> Lineage:
            if self.analyser:
                return self.analyser(query, columns, tables)
            return analyse(query, tables, self.project.dialect)

        try:
            return _merged([analysed(query) for query in queries])
        except UnreadableSqlError as cause:
            return f"has SQL that cannot be analysed ({cause})"

    def impact(
        self,
        asset: Asset,
        status: ImpactStatus,
        reason: str,
        path: Sequence[str],
        via: str,
        distance: int,
    ) -> Impact:
        promise = self.promise(asset.id)
        return Impact(
            name=asset.name,
            unique_id=asset.id,
            kind=asset.kind,
            status=status,
            reason=reason,
            path=tuple(path),
            via=via,
            distance=distance,
            owner=(promise.owner if promise else None) or asset.owner,
            sla=declarations.sla_of(asset) or (promise.sla if promise else None),
            criticality=declarations.criticality_of(asset),
        )


def _is_called(asset: Asset, name: TableName) -> bool:
    if asset.materialized == "ephemeral":
        return name == (EPHEMERAL_PREFIX + asset.table_name[-1],)
    # The database is left out, since a manifest or stored SQL may come from a copy of it.
    return name[-2:] == asset.table_name[-len(name[-2:]) :]


def _merged(branches: list[Lineage]) -> Lineage:
    if len(branches) == 1:
        return branches[0]
    outputs: dict[str, list[Value]] = {}
    for branch in branches:
        for name, value in branch.outputs.items():
            outputs.setdefault(name, []).append(value)
    return Lineage(
        {
            name: values[0] if len(set(values)) == 1 else combined(values)
            for name, values in outputs.items()
        },
        combined(branch.rows for branch in branches),
        frozenset().union(*(branch.named for branch in branches)),
        frozenset().union(*(branch.unexpanded for branch in branches)),
        all(branch.is_complete for branch in branches),
    )
