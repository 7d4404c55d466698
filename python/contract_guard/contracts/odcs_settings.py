"""The guard's own settings, which ODCS carries in `customProperties`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from contract_guard.contracts.model import OnViolation
from contract_guard.contracts.yaml_tree import Node
from contract_guard.errors import closest
from contract_guard.text import quoted

_CHOICES = {"onViolation": ("block", "quarantine", "warn"), "extraColumns": ("block", "allow")}
_MILD_SEVERITIES = ("info", "information", "warn", "warning")


@dataclass(frozen=True)
class Settings:
    on_violation: OnViolation = OnViolation.BLOCK
    allows_extra_columns: bool = False

    def within(self, node: Node) -> Settings:
        """These settings as a contract, object, property or rule overrides them."""
        settings = self
        if (node.text_of("severity") or "").strip().lower() in _MILD_SEVERITIES:
            settings = replace(settings, on_violation=OnViolation.WARN)
        own = _own_settings(node)
        if "onViolation" in own:
            settings = replace(settings, on_violation=OnViolation[own["onViolation"].upper()])
        if "extraColumns" in own:
            settings = replace(settings, allows_extra_columns=own["extraColumns"] == "allow")
        return settings


def _own_settings(node: Node) -> dict[str, str]:
    settings: dict[str, str] = {}
    for entry in node.items_of("customProperties"):
        written = entry.need("property").text()
        if (name := closest(written, _CHOICES, cutoff=0.85)) is None:
            continue
        if name.lower() != written.lower():
            raise entry.error(f"Unknown setting {quoted(written)}.", f"Did you mean '{name}'?")
        if name in settings:
            raise entry.error(f"{name} is set twice.", "Remove one of them.")
        settings[name] = replace(entry.need("value"), key=name).choice(_CHOICES[name])
    return settings
