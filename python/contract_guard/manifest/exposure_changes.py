"""How a proposed exposure differs from the deployed one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from contract_guard.core.decisions import CRITICALITIES, Difference, Direction, criticality_rank
from contract_guard.core.text import listed
from contract_guard.manifest import declarations
from contract_guard.manifest.project import Asset


def declared(exposure: Asset) -> dict[str, Any]:
    """The part of its manifest entry that the models upstream must respect."""
    keys = ("unique_id", "name", "resource_type", "package_name")
    meta = {key: exposure.meta.get(key) for key in ("referenced_columns", "contract_guard")}
    return {key: exposure.node[key] for key in keys} | {
        "owner": exposure.owner,
        "depends_on": {"nodes": sorted(exposure.parents)},
        "meta": meta,
    }


def compare(old: Asset, new: Asset) -> Iterator[Difference]:
    def found(
        rule: str, is_weaker: bool, before: object, after: object, column: str | None = None
    ) -> Difference:
        way = Direction.LOOSENED if is_weaker else Direction.TIGHTENED
        was, now = (str(side or "none") for side in (before, after))
        return Difference(f"exposure.{rule}", way, was, now, column, new.location)

    if {*old.parents} != {*new.parents}:
        before, after = (listed(sorted(p.split(".", 2)[2] for p in e.parents)) for e in (old, new))
        yield found("dependsOn", bool({*old.parents} - {*new.parents}), before, after)
    was, now = map(declarations.exposure_needs, (old, new))
    if now and not was:
        # An exposure that names no columns is taken to read them all.
        yield found("columns", True, "every column", listed(need.path[0] for need in now))
    for need in was:
        successors = [
            n
            for n in now
            if n.path == need.path
            and n.model in (None, need.model)
            and n.version in (None, need.version)
        ]
        if not successors:
            yield found("columns", True, "declared", None, need.path[0])
        elif not any(_is_same_type(successor.type, need.type) for successor in successors):
            yield found("type", need.type is not None, need.type, successors[0].type, need.path[0])
    for need in now if was else ():
        if all(need.path != earlier.path for earlier in was):
            yield found("columns", False, None, "declared", need.path[0])
    levels = [declarations.criticality_of(exposure) for exposure in (old, new)]
    if str(levels[0]).lower() != str(levels[1]).lower():
        is_known = all(str(level).lower() in CRITICALITIES for level in levels)
        is_raised = is_known and criticality_rank(levels[1]) > criticality_rank(levels[0])
        yield found("criticality", levels[0] is not None and not is_raised, *levels)
    slas = [declarations.sla_of(exposure) for exposure in (old, new)]
    if slas[0] != slas[1]:
        due, new_due = map(declarations.deadline_of, (old, new))
        is_earlier = bool(due and new_due and due != new_due and new_due.is_no_later_than(due))
        yield found("sla", slas[0] is not None and not is_earlier, *slas)


def _is_same_type(new: str | None, old: str | None) -> bool:
    return "".join(str(new).lower().split()) == "".join(str(old).lower().split())
