"""Which of a run's changes belong together, to be compared and approved as one."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from contract_guard.checks.context import Context
from contract_guard.manifest.project import Asset

_SHARED_PARTS = ("macro ", "var ", "env ", "ephemeral ", "source ", "hooks ", "materialization ")


@dataclass(frozen=True)
class ChangeSet:
    subject: Asset
    others: Sequence[Asset] = ()
    """The changes that lie above or below it, share an edit with it, or meet it downstream."""


def change_set_of(context: Context, subject: Asset, held: Collection[str]) -> ChangeSet:
    """`held` are the declarations whose change is not deployed."""
    graph, pending = context.guarded.history, context.pending
    if subject.id not in graph.assets:
        return ChangeSet(subject)
    built = (
        graph.assets[name]
        for name in pending
        if context.proposed.is_present(name) and name in graph.assets
    )
    changed = [a for a in built if a.is_stored and not a.is_ledger and a.kind != "source"]
    waiting = {a.id: a for a in changed if not context.diff.change(a).is_data_only}
    waiting |= {name: graph.assets[name] for name in held if name in graph.assets}
    waiting.pop(subject.id, None)
    found: list[Asset] = []
    members: set[str] = set()
    below: set[str] = set()
    below_code: set[str] = set()
    edits: set[str] = set()
    reach = {name: {name, *graph.descendants(name)} for name in (*waiting, subject.id)}
    fresh = [subject]
    while fresh:
        for asset in fresh:
            members.add(asset.id)
            below |= reach[asset.id]
            below_code |= reach[asset.id] if context.diff.change(asset).code else set()
            edits |= {p for p in context.diff.change(asset).code if p.startswith(_SHARED_PARTS)}
        fresh = [
            asset
            for asset in waiting.values()
            if asset.id in below
            or reach[asset.id] & members
            or edits.intersection(parts := context.diff.change(asset).code)
            or (parts and reach[asset.id] & below_code)
        ]
        found += [waiting.pop(asset.id) for asset in fresh]
    return ChangeSet(subject, sorted(found, key=lambda asset: asset.id))
