"""Compares the working tree with what last landed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from contract_guard.contracts.model import Contract
from contract_guard.contracts.types import Shape
from contract_guard.graph.code import Code, Settings, code_of, differing_parts, environment_read
from contract_guard.graph.project import BUILT_KINDS, Asset, Project
from contract_guard.ledger.state import Accepted
from contract_guard.policy.decide import Change

FULL, INCREMENTAL = "full", "incremental"
_SECRET_NAME = re.compile("secret|token|passw|key|credential|salt|auth", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"contract_guard_(env|ref)\[([^\]]+)\]")


@dataclass(frozen=True, kw_only=True)
class Landing:
    """What a build adds to the working tree's description of an asset."""

    shape: Shape | None = None
    query: str | None = None
    branch: str = FULL
    is_partial: bool = False


@dataclass
class Baseline:
    project: Project
    settings: Settings
    accepted: dict[str, Accepted] = field(default_factory=dict)
    contracts: Mapping[str, Contract] = field(default_factory=dict)
    _code: dict[str, Code] = field(default_factory=dict)

    def code(self, asset: Asset) -> Code:
        if asset.id not in self._code:
            is_built = asset.kind in BUILT_KINDS
            self._code[asset.id] = code_of(self.project, asset, self.settings) if is_built else {}
        return self._code[asset.id]

    def change(self, asset: Asset) -> Change:
        if (accepted := self.accepted.get(asset.id)) is None:
            return Change(is_new=True)
        before, now = accepted.contract_digest, self._contract_digest(asset)
        return Change(
            code=differing_parts(accepted.code, self.code(asset)),
            contract_added=before is None and now is not None,
            contract_changed=None not in (before, now) and before != now,
            contract_removed=before is not None and now is None,
        )

    def has_new_code(self, asset: Asset) -> bool:
        if asset.kind not in BUILT_KINDS or not asset.is_stored or asset.is_ledger:
            return False
        accepted = self.accepted.get(asset.id)
        return accepted is None or accepted.code != self.code(asset)

    def shape(self, asset: Asset) -> Shape | None:
        return accepted.shape if (accepted := self.accepted.get(asset.id)) else None

    def queries(self, asset: Asset) -> dict[str, str]:
        """As they last landed, reading each parent where it is now."""

        def filled(placeholder: re.Match[str]) -> str:
            kind, name = placeholder.groups()
            if kind == "env":
                return self.settings.environment.get(name, "")
            parent = self.project.assets.get(name)
            return parent.relation if parent and parent.is_stored else "removed_model"

        accepted = self.accepted.get(asset.id)
        return {
            branch: _PLACEHOLDER.sub(filled, query)
            for branch, query in (accepted.queries.items() if accepted else ())
        }

    def holds_stand_ins(self, asset: Asset) -> bool:
        """A var can move a model, so a partial build vouches only for the table that it made."""
        accepted = self.accepted.get(asset.id)
        return bool(accepted and accepted.is_partial and not self.has_moved(asset))

    def has_moved(self, asset: Asset) -> bool:
        accepted = self.accepted.get(asset.id)
        return accepted is not None and accepted.stored_as != _stored_as(asset)

    def graph(self) -> Project:
        """The project, where an edit that has not landed hides no reader."""
        further = {}
        for asset_id, accepted in self.accepted.copy().items():
            if (asset := self.project.assets.get(asset_id)) and not {*accepted.inputs} <= {
                *asset.parents
            }:
                now = {parent.id for parent in self.project.inputs(asset)}
                further[asset_id] = [parent for parent in accepted.inputs if parent not in now]
        return self.project.with_parents(further)

    def acceptance(self, asset: Asset, trace_id: str, landing: Landing) -> Accepted | None:
        """The state to store when the asset lands, unless it is stored already."""
        previous, contract = self.accepted.get(asset.id), self.contracts.get(asset.id)
        code = self.code(asset)
        queries = (
            {landing.branch: self._with_placeholders(asset, landing.query)} if landing.query else {}
        )
        if previous and (previous.code, previous.is_partial, previous.shape) == (
            code,
            landing.is_partial,
            landing.shape,
        ):
            # The same code compiles to new dates on every run.
            queries |= previous.queries
        accepted = Accepted(
            asset_id=asset.id,
            revision=previous.revision + 1 if previous else 1,
            trace_id=trace_id,
            known_as=contract.written_name if contract else asset.name,
            stored_as=_stored_as(asset),
            code=code,
            contract_digest=self._contract_digest(asset),
            is_partial=landing.is_partial,
            shape=landing.shape,
            inputs=tuple(sorted(parent.id for parent in self.project.inputs(asset))),
            queries=queries,
        )
        return None if accepted == previous else accepted

    def _contract_digest(self, asset: Asset) -> str | None:
        return contract.digest if (contract := self.contracts.get(asset.id)) else None

    def _with_placeholders(self, asset: Asset, query: str) -> str:
        """For relations, which can move, and for environment values, which can be secret."""
        tables = [table for table in (asset, *self.project.inputs(asset)) if table.is_stored]
        for table in sorted(tables, key=lambda table: -len(table.relation)):
            query = query.replace(table.relation, f"contract_guard_ref[{table.id}]")
        for name in environment_read(self.code(asset)):
            value = self.settings.environment[name]
            if len(value) >= (4 if _SECRET_NAME.search(name) else 12):
                query = query.replace(value, f"contract_guard_env[{name}]")
        return query


def _stored_as(asset: Asset) -> str:
    return ".".join(asset.table_name[1:])
