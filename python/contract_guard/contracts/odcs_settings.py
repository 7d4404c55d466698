"""The guard's own settings, which ODCS carries in `customProperties`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from contract_guard.contracts.relative import DRIFT, DriftSetting
from contract_guard.core.errors import closest
from contract_guard.core.text import quoted
from contract_guard.core.yaml_tree import Node
from contract_guard.rules.model import OnViolation

_OF_COLUMNS = ("valueMapping", "defaultValue", "immutable", "ownerOnly")
_NAMES = ("onViolation", "extraColumns", "maxRowsPerWrite", DRIFT, *_OF_COLUMNS)
_MILD_SEVERITIES = ("info", "information", "warn", "warning")


@dataclass(frozen=True)
class Settings:
    on_violation: OnViolation = OnViolation.BLOCK
    allows_extra_columns: bool = False
    most_rows_per_write: int | None = None
    drift: DriftSetting = DriftSetting()  # noqa: RUF009

    def within(self, node: Node, *, is_column: bool = False, is_table: bool = False) -> Settings:
        """These settings as a contract, object, property or rule overrides them."""
        settings = self
        if (node.text_of("severity") or "").strip().lower() in _MILD_SEVERITIES:
            settings = replace(settings, on_violation=OnViolation.WARN)
        own = _own_settings(node)
        if not is_column and (misplaced := next((own[n] for n in _OF_COLUMNS if n in own), None)):
            raise misplaced.error(
                f"{misplaced.key} is about one column.", "Move it to a top-level property."
            )
        if given := own.get("onViolation"):
            choice = given.choice([str(choice) for choice in OnViolation])
            settings = replace(settings, on_violation=OnViolation[choice.upper()])
        if given := own.get("extraColumns"):
            settings = replace(
                settings, allows_extra_columns=given.choice(("block", "allow")) == "allow"
            )
        if given := own.get("maxRowsPerWrite"):
            if not given.text().isdecimal():
                raise given.error(
                    f"maxRowsPerWrite is {quoted(given.text())}.", "Use a whole number."
                )
            settings = replace(settings, most_rows_per_write=int(given.number()))
        if given := own.get(DRIFT):
            if not is_table:
                raise given.error("drift is about the whole table.", "Move it to the object.")
            settings = replace(settings, drift=settings.drift.overridden(given))
        return settings


def column_settings(node: Node) -> dict[str, Any]:
    """As arguments of a `Field`."""
    own = _own_settings(node)
    pairs = own["valueMapping"].mapping().items() if "valueMapping" in own else ()
    for old, new in pairs:
        # A held row is fixed again as it is released.
        if new.value is not None and new.text() != old and new.text() in dict(pairs):
            cause = f"{quoted(old)} maps to {quoted(new.text())}, which is itself mapped."
            raise new.error(cause, "Map each value straight to its last one.")
    return {
        "mapping": tuple(
            sorted((old, None if new.value is None else new.text()) for old, new in pairs)
        ),
        "default": own["defaultValue"].text() if "defaultValue" in own else None,
        "is_immutable": "immutable" in own and own["immutable"].flag(),
        "is_owner_only": "ownerOnly" in own and own["ownerOnly"].flag(),
    }


def _own_settings(node: Node) -> dict[str, Node]:
    settings: dict[str, Node] = {}
    for entry in node.items_of("customProperties"):
        written = entry.need("property").text()
        if (name := closest(written, _NAMES, cutoff=0.88)) is None:
            continue
        if name.lower() != written.lower():
            raise entry.error(f"Unknown setting {quoted(written)}.", f"Did you mean '{name}'?")
        if name in settings:
            raise entry.error(f"{name} is set twice.", "Remove one of them.")
        settings[name] = replace(entry.get("value") or entry.need("value"), key=name)
    return settings
