"""Reads the rules that point at a property from elsewhere: relationships and SLAs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal

from contract_guard.contracts.model import (
    Contract,
    FieldPath,
    ForeignKey,
    Latency,
    Rule,
    Unenforced,
)
from contract_guard.contracts.odcs_quality import Scope
from contract_guard.contracts.odcs_settings import Settings
from contract_guard.contracts.references import Reference, find_field
from contract_guard.contracts.yaml_tree import Node
from contract_guard.errors import closest, suggest
from contract_guard.text import quoted

_LATENCY = ("latency", "ly", "freshness")
_SECONDS = {
    spelling: seconds
    for spellings, seconds in {
        "s sec second seconds": 1,
        "m min minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w wk week weeks": 7 * 86400,
        "mo month months": 30 * 86400,
        "y yr year years": 365 * 86400,
    }.items()
    for spelling in spellings.split()
}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]*)")
_ISO_DURATION = re.compile(r"p(?:(\d+)w)?(?:(\d+)d)?(?:t(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?)?")
_LONGEST_SECONDS = 1000 * _SECONDS["y"]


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
        blocking=scope.settings.within(node).blocking,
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
            blocking = Settings(blocking=contract.blocking).within(node).blocking
            yield contract, _sla_rule(node, contract, names, within, blocking)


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
    node: Node, contract: Contract, names: list[str], within: timedelta | None, blocking: bool
) -> Rule:
    field = find_field(contract.fields, names)
    path = field.path if field else tuple(names) if not contract.fields and len(names) == 1 else ()
    if within is not None and path:
        return Latency(
            id="latency",
            location=node.location,
            paths=(path,),
            within=within,
            blocking=blocking,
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
    return Unenforced(id=rule_id, location=node.location, name=name, promise=promise, why=why)


def _duration(node: Node) -> timedelta:
    text = node.need("value").text().strip().lower()
    seconds = Decimal(0)
    if iso := _ISO_DURATION.fullmatch(text):
        parts = zip(iso.groups(), "wdhms", strict=True)
        seconds = sum((Decimal(n) * _SECONDS[unit] for n, unit in parts if n), seconds)
    elif amount := _AMOUNT.fullmatch(text):
        unit = Node(amount[2], node.file, node.line, "the unit") if amount[2] else node.need("unit")
        seconds = Decimal(amount[1]) * _SECONDS[unit.choice(list(_SECONDS))]
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise node.error(f"The latency is {quoted(text)}.", "Write `value: 4` and `unit: h`.")
    return timedelta(seconds=float(seconds))
