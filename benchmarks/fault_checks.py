"""What must hold after a fault. The oracle is the same run without one."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

import rig
from contract_guard.ledger.tables import COLUMNS, KEPT, NAMES, QUARANTINE, RESOLVED, STATE, TRACES
from fault_stories import ASSETS, MEMBERS, Story


@dataclass(frozen=True)
class AssetState:
    """All that must be published together."""

    rows: list[tuple] | None
    held: list[tuple]
    publications: int
    """The traces that say that it was written."""
    deployed: object


@dataclass(frozen=True)
class Snapshot:
    assets: dict[str, AssetState]
    ledger_tables: set[str]
    other_relations: set[str]
    """Without the copies that the ledger lists for a rollback."""
    copies: int

    @classmethod
    def of(cls, project: rig.Project) -> Snapshot:
        with rig.connected(project) as query:
            listing = (
                "select table_name from information_schema.tables "
                "where table_schema not in ('pg_catalog', 'information_schema')"
            )
            names = {name for (name,) in query(listing)}
            ledger = query if names >= {*COLUMNS} else lambda _: []
            copies = names & {name for (name,) in ledger(f"select copy from {KEPT}")}
            assets = {
                name: _state(name, query if name in names else None, ledger) for name in ASSETS
            }
        return cls(assets, names & {*COLUMNS}, names - NAMES - copies, len(copies))

    def changed_since(self, old: Snapshot) -> set[str]:
        return {
            name
            for name in ASSETS
            if self.assets[name].publications > old.assets[name].publications
        }


def _state(name: str, query: rig.Query | None, ledger: rig.Query) -> AssetState:
    own = f"asset_id like '%.{name}'"
    states = ledger(f"select state from {STATE} where {own} order by revision desc limit 1")
    held = (
        f"select row_values from {QUARANTINE} where {own} "
        f"and held_id not in (select held_id from {RESOLVED})"
    )
    publications = (
        f"select 1 from {TRACES} where {own} and passed "
        "and (action = 'write' or build_seconds is not null)"
    )
    return AssetState(
        sorted(query(f"select * from {name}")) if query else None,
        sorted(ledger(held)),
        len(ledger(publications)),
        # A source's contract takes force as the run starts, with no rows.
        [json.loads(state)["definition"] for (state,) in states if name != "calls"],
    )


def _ages(now: AssetState, old: AssetState, new: AssetState) -> str:
    def age(part: str) -> str:
        is_old, is_new = (vars(now)[part] == vars(each)[part] for each in (old, new))
        return "unchanged" if is_old and is_new else "old" * is_old or "new" * is_new or "neither"

    return ", ".join(f"{part} {age(part)}" for part in vars(now))


def after_fault(
    project: rig.Project, now: Snapshot, old: Snapshot, new: Snapshot, *, has_succeeded: bool
) -> Iterator[str]:
    for name, own in now.assets.items():
        if own not in (old.assets[name], new.assets[name]):
            yield f"{name} is torn: {_ages(own, old.assets[name], new.assets[name])}"
        elif has_succeeded and own != new.assets[name]:
            yield f"the run reported success, and {name} was not published"
    if now.ledger_tables or old.ledger_tables:
        yield from _verify(project, may_wait=True)


def after_recovery(project: rig.Project, now: Snapshot, clean: Snapshot) -> Iterator[str]:
    for name, own in now.assets.items():
        # A model published before the fault is rightly published again. A write must not.
        parts = ["rows", "held", "deployed"] + ["publications"] * (name == "calls")
        if wrong := [p for p in parts if vars(own)[p] != vars(clean.assets[name])[p]]:
            yield f"after the next run, {name} has other {', '.join(wrong)} than a clean run's"
    if left := now.other_relations ^ clean.other_relations:
        yield f"the next run left or lost {', '.join(sorted(left))}"
    if now.copies != clean.copies:
        yield f"{now.copies} copies are kept for rollback, not {clean.copies}"
    yield from _verify(project, may_wait=False)


def after_rollback(story: Story, old: Snapshot) -> Iterator[str]:
    """Rolls the story's approved change back."""
    result = story.project.cli("rollback", story.approved)
    if result.exit_code:
        yield f"the rollback failed: {' '.join(result.output.split())}"
        return
    now = Snapshot.of(story.project)
    for name in story.restored:
        was, own = old.assets[name], now.assets[name]
        if (own.rows, own.deployed) != (was.rows, was.deployed):
            yield f"after the rollback, {name} has other rows or code than before the change"
    yield from _verify(story.project, may_wait=True)


def unfinished(project: rig.Project, published: set[str]) -> Iterator[str]:
    """`status` must list the members that are still to be built, once any is published."""
    changes = json.loads(project.cli("status", "--format=json").stdout)["unfinished"]
    waiting = {name for change in changes for name in change["waiting"]}
    if waiting != (due := MEMBERS - published if MEMBERS & published else set()):
        yield f"status has {sorted(waiting)} as still to build, not {sorted(due)}"


def _verify(project: rig.Project, *, may_wait: bool) -> Iterator[str]:
    result = project.cli("verify", "--format=json")
    if result.exit_code:
        yield f"verify failed: {' '.join(result.output.split())}"
    elif not may_wait and (unlinked := json.loads(result.stdout)["unlinked"]):
        yield f"the next run left {unlinked} traces unlinked"
