"""Tells a renamed model from a deleted one."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from contract_guard.core.types import Shape
from contract_guard.ledger.state import DeployedAsset
from contract_guard.manifest.project import TABLE_KINDS, Asset, Project
from contract_guard.operations.draft.history import History
from contract_guard.operations.draft.shapes import Shapes

_LEAST_SHARED_COLUMNS = 0.5
_Likeness = tuple[bool, bool, float]


@dataclass
class Successors:
    project: Project
    history: History
    shapes: Shapes

    def of(self, asset_id: str) -> Asset | None:
        """The asset that a deployed one has become, if it has another id now."""
        return self._pairs.get(asset_id)

    def previous(self, asset: Asset) -> DeployedAsset | None:
        """The asset as it is deployed, under whichever name."""
        earlier = (old for old, new in self._pairs.items() if new == asset)
        return self.history.state(asset.id) or self.history.state(next(earlier, ""))

    def with_columns(self, names: Collection[str], taken: Collection[str]) -> Asset | None:
        """Without a ledger, only the one unbuilt model with the very same columns can be told."""
        free = (a for a in self._new if a.id not in taken and not self.shapes.table(a))
        alike = [a for a in free if names and _names(self.shapes.of(a).query) == {*names}]
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _new(self) -> list[Asset]:
        stored = (a for a in self.project.assets.values() if a.is_stored and not a.is_ledger)
        return [asset for asset in stored if not self.history.state(asset.id)]

    @cached_property
    def _pairs(self) -> dict[str, Asset]:
        states = self.history.context.deployed.assets if self.history.context else {}
        present = {*self.project.assets, *(asset.id for asset in self.project.disabled)}
        gone = [s for n, s in states.items() if n.startswith(TABLE_KINDS) and n not in present]
        pairs: dict[str, Asset] = {}
        # A model's renamed inputs count as the same, so each round may find more.
        while found := self._clear_pairs([s for s in gone if s.asset_id not in pairs], pairs):
            pairs |= found
        return pairs

    def _clear_pairs(self, gone: list[DeployedAsset], pairs: dict[str, Asset]) -> dict[str, Asset]:
        """Those in which each is more like the other than anything else is."""
        scores = {
            (old.asset_id, new): score
            for old in gone
            for new in self._new
            if new not in pairs.values() and any(score := self._likeness(old, new, pairs))
        }
        return {
            old: new
            for (old, new), score in scores.items()
            if all(s < score for (o, n), s in scores.items() if (o == old) != (n == new))
        }

    def _likeness(self, old: DeployedAsset, new: Asset, pairs: dict[str, Asset]) -> _Likeness:
        context = self.history.context
        assert context is not None
        was = context.deployed.as_asset(old.asset_id)
        if was.kind != new.kind or new.kind == "source":
            is_same_kind = (was.kind == "source") == (new.kind == "source")
            return is_same_kind and was.table_name == new.table_name, False, 0
        part = "content" if new.kind == "seed" else "SQL"
        has_same_code = old.definition.code.get(part) == context.proposed.code(new).get(part, "")

        def current(asset_ids: Iterable[str]) -> set[str]:
            return {pairs[name].id if name in pairs else name for name in asset_ids}

        reads = {parent.id for parent in self.project.inputs(new)}
        readers = current(reader.asset_id for reader in context.deployed.readers(old.asset_id))
        has_same_place = bool(reads and reads == current(old.inputs)) or not readers.isdisjoint(
            self.project.children.get(new.id, ())
        )
        before = _names(old.shape)
        after = _names(self.shapes.of(new).stored) if has_same_place else set()
        shared = len(before & after) / max(len(before), len(after), 1)
        return (
            was.table_name == new.table_name,
            has_same_code,
            shared if shared >= _LEAST_SHARED_COLUMNS else 0,
        )


def _names(shape: Shape | None) -> set[str]:
    return {name.lower() for name, _ in shape or ()}
