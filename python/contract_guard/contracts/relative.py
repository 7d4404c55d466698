"""Reads what compares a build with earlier ones, which ODCS and dbt's `meta` spell alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from contract_guard.core.errors import suggest
from contract_guard.core.profiles import Sensitivity
from contract_guard.core.text import quoted
from contract_guard.core.yaml_tree import Node, to_number
from contract_guard.rules import changes
from contract_guard.rules.changes import Change
from contract_guard.rules.model import FieldPath

DRIFT = "drift"


@dataclass(frozen=True)
class DriftSetting:
    action: str | None = None
    sensitivity: str | None = None

    def overridden(self, node: Node) -> DriftSetting:
        check_keys(node, ("action", "sensitivity"), "drift: {action: hold}")
        action, sensitivity = node.get("action"), node.get("sensitivity")
        levels = [level.value for level in Sensitivity]
        return DriftSetting(
            action.choice(("warn", "hold", "off")) if action else self.action,
            sensitivity.choice(levels) if sensitivity else self.sensitivity,
        )


def check_keys(node: Node, known: Sequence[str], example: str) -> None:
    if not (isinstance(node.value, dict) and node.value):
        raise node.error(f"{node.key} must be a mapping.", f"Write it as `{example}`.")
    for key, value in node.value.items():
        if key not in known:
            raise value.error(f"{node.key} has no key {quoted(key)}.", suggest(key, known))


def read_change(
    rule_id: str, limits: Node, path: FieldPath | None, *, is_classified: bool, **common: Any
) -> Change:
    """`limits` is a number, or a mapping of `rise` and `fall`. `path` is the column, if any."""
    if rule_id == changes.ROW_COUNT and path:
        raise limits.error(f"{rule_id} is about the whole table.", "Move it out of the column.")
    if rule_id != changes.ROW_COUNT and (path is None or path[1:]):
        raise limits.error(f"{rule_id} is about one column.", "Move it to a top-level column.")
    if rule_id == changes.SUM and is_classified:
        cause = f"{rule_id} cannot be checked, as {changes.NO_SUM_IS_KEPT}."
        raise limits.error(cause, f"Remove the rule, or use {changes.NULL_SHARE}.")
    rise = fall = limits
    if isinstance(limits.value, dict):
        check_keys(limits, ("rise", "fall"), f"{rule_id}: {{rise: 50, fall: 10}}")
        unset = replace(limits, value=None)
        rise, fall = limits.value.get("rise", unset), limits.value.get("fall", unset)
    if rise.value is None and fall.value is None:
        raise limits.error(f"{rule_id} has no limit.", f"Give one, as in `{rule_id}: 20`.")
    common |= {"id": rule_id, "paths": (path,) if path else ()}
    return Change(rise=_percentage(rise), fall=_percentage(fall), **common)


def written_limits(rule: Change) -> Decimal | dict[str, Decimal] | None:
    """What `read_change` reads."""
    limits = {"rise": rule.rise, "fall": rule.fall}
    return (
        rule.rise if rule.rise == rule.fall else {k: v for k, v in limits.items() if v is not None}
    )


def _percentage(node: Node) -> Decimal | None:
    if node.value is None:
        return None
    number = to_number(node.text().strip().removesuffix("%"))
    if number is None or number < 0:
        hint = "Use a percentage of 0 or more, such as 20 or 2.5."
        raise node.error(f"{node.key} is {quoted(node.text())}.", hint)
    return abs(number)
