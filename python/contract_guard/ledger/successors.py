"""Carries deployed states over to the id that a model has once it gets a version."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from contract_guard.core.digests import canonical, digest
from contract_guard.ledger.state import DeployedAsset
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.manifest.code import BATCHES, PLACE

Moves = Mapping[str, str]
"""New ids by old ones."""


def as_successor(diff: StateDiff, state: DeployedAsset, asset_id: str) -> DeployedAsset:
    """Its table is the same, though it takes an alias now to say so."""
    now = diff.proposed.code(diff.proposed.asset(asset_id))
    code = {part: d for part, d in state.definition.code.items() if part != PLACE}
    code |= {PLACE: now[PLACE]} if PLACE in now else {}
    return replace(state, asset_id=asset_id, definition=replace(state.definition, code=code))


def reading(diff: StateDiff, state: DeployedAsset, moves: Moves) -> DeployedAsset:
    """A model's state, naming the same tables by their new ids. Its code has not changed."""
    inputs = sorted(moves.get(name, name) for name in state.inputs)
    code, queries = dict(state.definition.code), dict(state.queries)
    if code.get("inputs") == digest(sorted(state.inputs)):
        code["inputs"] = digest(inputs)
    assets = diff.proposed.project.assets
    if BATCHES in code and assets.keys() >= {*inputs}:
        times = {n: assets[moves.get(n, n)].config.get("event_time") for n in state.inputs}
        if code[BATCHES] == digest(times):
            code[BATCHES] = digest({moves.get(name, name): time for name, time in times.items()})
    for old, new in moves.items():
        marks = f"contract_guard_ref[{old}]", f"contract_guard_ref[{new}]"
        queries = {branch: query.replace(*marks) for branch, query in queries.items()}
    snapshot = _snapshot(diff, state, moves)
    return replace(
        state,
        definition=replace(state.definition, code=code),
        inputs=tuple(inputs),
        queries=queries,
        snapshot=digest(snapshot),
        texts={digest(snapshot): snapshot},
    )


def _snapshot(diff: StateDiff, state: DeployedAsset, moves: Moves) -> str:
    (stored,) = diff.deployed.texts.get([state.snapshot or ""])
    nodes = {}
    for name, node in stored["nodes"].items():
        own = {"unique_id": moves.get(name, name)}
        if "parents" in node:
            own["parents"] = [moves.get(parent, parent) for parent in node["parents"]]
        nodes[own["unique_id"]] = node | own
    own_id = stored["asset_id"]
    return canonical(stored | {"asset_id": moves.get(own_id, own_id), "nodes": nodes})
