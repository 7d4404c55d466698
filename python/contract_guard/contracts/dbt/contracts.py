"""Which models dbt's own declarations bind, and how they merge with an ODCS contract."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from contract_guard.contracts.dbt import constraints, tests
from contract_guard.contracts.dbt.places import Places
from contract_guard.core.digests import digest
from contract_guard.core.errors import GuardError, Location, Problem
from contract_guard.core.text import listed, quoted
from contract_guard.core.type_order import is_refinement
from contract_guard.core.types import Family, is_logically
from contract_guard.core.yaml_tree import to_flag, to_number
from contract_guard.manifest.project import BUILT_KINDS, GUARDED_MATERIALIZATIONS, Asset, Project
from contract_guard.policy.model import DbtContracts
from contract_guard.rules import model
from contract_guard.rules.model import NONE_ALLOWED, Contract, Field, Rule
from contract_guard.rules.order import folded, implies

_AGREE = "Make the two agree, or keep it in one of them."


def native_contracts(
    project: Project, project_dir: Path, extensions: Sequence[DbtContracts]
) -> Iterator[tuple[str, Contract]]:
    places = Places(project_dir)
    extensions = [each for each in extensions if each.folders or each.tags]
    for asset in project.assets.values():
        if asset.kind not in BUILT_KINDS or not asset.is_stored or asset.is_ledger:
            continue
        is_covered = asset.materialized in GUARDED_MATERIALIZATIONS and any(
            each.covers(project.folder_of(asset), asset.node.get("tags") or ())
            for each in extensions
        )
        if is_covered or asset.has_enforced_contract:
            contract = _contract(project, asset, places)
            yield from [(asset.id, contract)] * bool(contract.fields or contract.rules)


def _contract(project: Project, asset: Asset, places: Places) -> Contract:
    fields = tuple(constraints.fields_of(asset, places))
    declared = [
        *constraints.rules_of(project, asset, places),
        *tests.rules_of(project, asset, places),
    ]
    rules = tuple(_beyond((), declared))
    is_open = not asset.has_enforced_contract
    nowhere = Location("", 0)
    parts: list[Field | Rule] = [*fields, *rules]
    return Contract(
        id=asset.id,
        version=str(asset.node.get("version") or 1),
        name=asset.name,
        physical_name=None,
        object_id=None,
        location=places.of(asset),
        digest=digest([is_open, [repr(replace(part, location=nowhere)) for part in parts]]),
        asset=asset.name,
        owner=asset.owner,
        allows_extra_columns=is_open,
        fields=fields,
        rules=rules,
    )


def _beyond(known: Sequence[Rule], rules: Sequence[Rule]) -> Iterator[Rule]:
    """Those that no earlier rule already implies. Its own remedy then applies."""
    earlier = [rule for rule in known if rule.blocking]
    for rule in rules:
        alike = (
            other
            for other in earlier
            if other.column and rule.column and other.column.lower() == rule.column.lower()
        )
        if not any(other.limit == NONE_ALLOWED and implies(other, rule) for other in alike):
            earlier += [rule] * (rule.blocking and not rule.where)
            yield rule


def merged(odcs: Contract, native: Contract) -> Contract:
    """Raises if they contradict each other."""
    if problems := list(_conflicts(odcs, native)):
        raise GuardError(*problems)
    theirs = {folded(field.path): field for field in native.fields}
    fields = [_merged_field(own, theirs.pop(folded(own.path), None)) for own in odcs.fields]
    is_closed = not native.allows_extra_columns or (odcs.fields and not odcs.allows_extra_columns)
    return replace(
        odcs,
        digest=digest([odcs.digest, native.digest]),
        allows_extra_columns=not is_closed,
        fields=(*fields, *theirs.values()),
        rules=(*odcs.rules, *_beyond(odcs.rules, native.rules)),
    )


def _merged_field(own: Field, other: Field | None) -> Field:
    if other is None:
        return own
    own = replace(own, classified=own.classified or other.classified)
    mine, theirs = own.physical_type, other.physical_type
    if theirs is None:
        return own
    # Both hold, so the one that says more counts: `varchar(8)` beside `varchar`.
    is_enough = mine is not None and (
        is_refinement(mine, theirs) or theirs.family is Family.UNKNOWN
    )
    return replace(own, physical_type=mine if is_enough else theirs, is_cast=True)


def _conflicts(odcs: Contract, native: Contract) -> Iterator[Problem]:
    theirs = {folded(field.path): field for field in native.fields}
    for own in odcs.fields:
        name, other = model.label(own.path), theirs.get(folded(own.path))
        if other is None and not native.allows_extra_columns:
            cause = f"{name} is declared here, but not in dbt's contract at {native.location}."
            yield Problem(cause, _AGREE, own.location)
        elif other and other.physical_type and (declared := _other_type(own, other)):
            cause = (
                f"{name} is {declared} here, but {other.physical_type.text} at {other.location}."
            )
            yield Problem(cause, _AGREE, own.location)
    for mine in _value_lists(odcs):
        for rule in _value_lists(native):
            values = [sorted(own.values or ()) for own in (mine, rule)]
            if (
                folded(rule.paths[0]) == folded(mine.paths[0])
                and len({*map(_meanings, values)}) > 1
            ):
                here, there = (listed(map(quoted, each)) for each in values)
                cause = f"{mine.column} allows {here} here, but {there} at {rule.location}."
                yield Problem(cause, _AGREE, mine.location)


def _other_type(own: Field, other: Field) -> str | None:
    kind, physical = other.physical_type, own.physical_type
    if kind is None or kind.family is Family.UNKNOWN:
        return None
    if physical and physical.family is not Family.UNKNOWN:
        lengths = {physical.max_length, kind.max_length} - {None}
        agree = (physical.admits(kind) or kind.admits(physical)) and len(lengths) < 2
        return None if agree else physical.text
    is_text = own.logical_type == "string" and kind.family in (Family.JSON, Family.BINARY)
    fits = own.logical_type is None or is_text or is_logically(own.logical_type, kind)
    return None if fits else own.logical_type


def _value_lists(contract: Contract) -> list[model.Allowed]:
    return [
        rule
        for rule in contract.rules
        if isinstance(rule, model.Allowed)
        and rule.values is not None
        and (rule.blocking, rule.where, rule.limit) == (True, None, NONE_ALLOWED)
    ]


def _meanings(values: Sequence[str]) -> frozenset[object]:
    """Two spellings of a number or a flag are no conflict. Both rules hold in any case."""
    return frozenset(
        next((m for m in (to_number(value), to_flag(value)) if m is not None), value)
        for value in values
    )
