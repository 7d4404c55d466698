"""Reads the rules that point at a property from elsewhere: relationships and SLAs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta

from contract_guard.contracts.odcs_quality import Scope
from contract_guard.contracts.odcs_settings import Settings
from contract_guard.contracts.references import Reference, find_field
from contract_guard.core.errors import closest, suggest
from contract_guard.core.text import quoted
from contract_guard.core.times import UNITS, to_duration
from contract_guard.core.yaml_tree import Node, to_number
from contract_guard.rules.freshness import Latency
from contract_guard.rules.keys import ForeignKey
from contract_guard.rules.model import Contract, FieldPath, OnViolation, Rule
from contract_guard.rules.unenforced import AVAILABLE_BY, Unenforced

_LATENCY = ("latency", "ly", "freshness")
_AVAILABILITY = ("timeofavailability", "td")


def read_relationship(node: Node, scope: Scope, own_names: Sequence[str]) -> Rule:
    if kind := node.get("type"):
        kind.choice(["foreignKey"])
    if scope.field and node.get("from"):
        raise node.error("A property's relationship cannot have 'from'.", "Remove it.")
    paths = (
        (scope.field.path,)
        if scope.field
        else tuple(_own_path(end, scope, own_names) for end in _ends(node.need("from")))
    )
    targets = tuple(end.text() for end in _ends(node.need("to")))
    if len(paths) != len(targets) or not paths:
        raise node.error(
            f"The relationship goes from {len(paths)} properties to {len(targets)}.",
            "Name as many on each side. A composite key belongs on the schema object.",
        )
    return ForeignKey(
        id="relationship",
        location=node.location,
        paths=paths,
        references=targets,
        name=node.text_of("id"),
        on_violation=scope.settings.within(node).on_violation,
    )


def _ends(node: Node) -> list[Node]:
    return node.value if isinstance(node.value, list) else [node]


def _own_path(node: Node, scope: Scope, own_names: Sequence[str]) -> FieldPath:
    names = Reference.parse(node.text()).names
    return scope.path_of(node, names[1:] if names[1:] and names[0].lower() in own_names else names)


def read_sla(
    node: Node, default_element: Node | None, contracts: Sequence[Contract]
) -> Iterator[tuple[Contract, Rule]]:
    """The rule that an SLA adds, for each schema object that it concerns."""
    name = node.need("property").text()
    if name.lower() not in _LATENCY and closest(name, _LATENCY[:1], cutoff=0.8):
        raise node.error(f"Unknown SLA property {quoted(name)}.", "Did you mean 'latency'?")
    within = _duration(node) if name.lower() in _LATENCY else None
    element = node.get("element") or default_element
    for text in element.text().split(",") if element else [""]:
        for contract, names in _concerned(text.strip(), contracts):
            on_violation = Settings(contract.on_violation).within(node).on_violation
            yield contract, _sla_rule(node, contract, names, within, on_violation)


def _concerned(element: str, contracts: Sequence[Contract]) -> list[tuple[Contract, list[str]]]:
    names = list(Reference.parse(element).names) if element else []
    for count in range(len(names), 0, -1):
        wanted = ".".join(names[:count]).lower()
        for contract in contracts:
            if wanted in own_names(contract.name, contract.physical_name, contract.object_id):
                return [(contract, names[count:])]
    holders = [contract for contract in contracts if find_field(contract.fields, names)]
    return [(contract, names) for contract in holders or contracts]


def own_names(*spellings: str | None) -> list[str]:
    return [spelling.lower() for spelling in spellings if spelling]


def _sla_rule(
    node: Node,
    contract: Contract,
    names: list[str],
    within: timedelta | None,
    on_violation: OnViolation,
) -> Rule:
    field = find_field(contract.fields, names)
    path = field.path if field else tuple(names) if not contract.fields and len(names) == 1 else ()
    if within is not None and path:
        return Latency(
            id="latency",
            location=node.location,
            paths=(path,),
            within=within,
            on_violation=on_violation,
            name=node.text_of("id"),
        )
    why = "the guard checks only the latency SLA"
    if within is not None:
        if len(names) == 1:
            known = (field.name for field in contract.fields)
            cause = f"{contract.name} has no property {quoted(names[0])}."
            raise node.error(cause, suggest(names[0], known, "Name a date or timestamp property."))
        why = "its `element` names no column of this contract"
    name = node.need("property").text()
    promise = " ".join(filter(None, [name, node.text_of("value"), node.text_of("unit")]))
    rule_id = "sla" if within is None else "latency"
    is_availability = name.lower() in _AVAILABILITY
    return Unenforced(
        id=rule_id,
        location=node.location,
        name=name,
        promise=promise,
        why="it is weighed only when a change slows the build" if is_availability else why,
        definition=AVAILABLE_BY if is_availability else "",
    )


def _duration(node: Node) -> timedelta:
    text = node.need("value").text().strip()
    if to_number(text) is not None:
        text += node.need("unit").choice(UNITS)
    if (duration := to_duration(text)) is None:
        raise node.error(f"The latency is {quoted(text)}.", "Write `value: 4` and `unit: h`.")
    return duration
