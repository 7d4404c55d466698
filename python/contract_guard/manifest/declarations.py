"""What consumers outside SQL say that they need: exposures, semantic models and metrics."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from contract_guard.core.errors import Location, error, suggest
from contract_guard.core.text import quoted
from contract_guard.core.times import Deadline
from contract_guard.manifest.project import Asset
from contract_guard.sql.dialect import Dialect

_SETTINGS = ("criticality", "sla", "expected_types")
_DEADLINE_KEYS = ("deadline", "available_by")
_TYPE_KEYS = ("expected_types", "types", "column_types")


@dataclass(frozen=True)
class Need:
    path: tuple[str, ...]
    """A column, and any struct fields below it, in lower case."""
    type: str | None = None
    model: str | None = None
    """The parent that must have it, where the consumer has several and says which."""
    version: str | None = None
    measure: str | None = None

    def concerns(self, parent: Asset) -> bool:
        is_version = self.version in (None, str(parent.node.get("version")))
        return is_version and self.model in (None, parent.name.lower())


def needs_of(consumer: Asset, dialect: Dialect) -> list[Need] | None:
    """None if the consumer does not say which columns it reads."""
    if consumer.kind == "semantic_model":
        return _semantic_needs(consumer.node, dialect)
    return exposure_needs(consumer) or None


def guard_settings(consumer: Asset) -> Mapping[str, Any]:
    settings = consumer.meta.get("contract_guard") or {}
    if not isinstance(settings, Mapping):
        raise _malformed(consumer, "contract_guard must be a mapping", "See docs/impact.md.")
    return settings


def unread_settings(consumer: Asset) -> Iterator[str]:
    for key in guard_settings(consumer):
        if key not in (*_SETTINGS, *_TYPE_KEYS):
            hint = suggest(str(key), _SETTINGS)
            yield f"{consumer.location}: {quoted(str(key))} is not evaluated. {hint}"


def sla_of(consumer: Asset) -> str | None:
    sla = guard_settings(consumer).get("sla")
    if isinstance(sla, Mapping):
        return ", ".join(f"{key} {value}" for key, value in sla.items())
    return None if sla is None else str(sla)


def criticality_of(consumer: Asset) -> str | None:
    given = guard_settings(consumer).get("criticality")
    return None if given is None else str(given)


def deadline_of(exposure: Asset) -> Deadline | None:
    sla = guard_settings(exposure).get("sla")
    if not isinstance(sla, Mapping):
        words = re.search(r"\bby (\d\d?:\d\d)\b", str(sla))
        return Deadline.parse(words[1] if words else str(sla))
    if (given := next((sla[key] for key in _DEADLINE_KEYS if key in sla), None)) is None:
        return None
    try:
        zone = ZoneInfo(str(sla.get("time_zone") or sla.get("timezone") or "UTC"))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise _malformed(exposure, "the time_zone is unknown", "Write Europe/Berlin.") from None
    if (deadline := Deadline.parse(str(given), zone)) is None:
        hint = "Write a time of day in quotes, such as '16:00', or a duration, such as 30 min."
        raise _malformed(exposure, f"the SLA's deadline is {quoted(str(given))}", hint)
    return deadline


def exposure_needs(exposure: Asset) -> list[Need]:
    entries = exposure.meta.get("referenced_columns") or []
    hint = "Write it as a list of `- column_name: ...`."
    if not isinstance(entries, list):
        raise _malformed(exposure, "referenced_columns is not a list", hint)
    settings = guard_settings(exposure)
    types = next((settings[key] for key in _TYPE_KEYS if key in settings), None) or {}
    if not isinstance(types, Mapping):
        raise _malformed(exposure, "expected_types is not a mapping", "Write `column: type` lines.")
    types = {str(name).lower(): str(kind) for name, kind in types.items()}
    needs = []
    for entry in entries:
        entry = entry if isinstance(entry, Mapping) else {"column_name": entry}
        if entry.get("column_name") in (None, ""):
            raise _malformed(exposure, "an entry of referenced_columns has no column_name", hint)
        name, kind = str(entry["column_name"]).lower(), entry.get("data_type")
        # Elementary writes the parent as `node: ref('orders')`.
        node = str(entry.get("node") or "")
        model = [node, *re.findall(r"""[(,]\s*['"]([^'"]+)""", node)][-1].lower() or None
        version = re.search(r"""\bv(?:ersion)?\s*=\s*['"]?([\w.]+)""", node)
        needs.append(
            Need((name,), types.get(name) or (kind and str(kind)), model, version and version[1])
        )
    listed = {need.path for need in needs}
    return needs + [Need((name,), kind) for name, kind in types.items() if (name,) not in listed]


def _malformed(consumer: Asset, cause: str, hint: str) -> Exception:
    where: Location = consumer.location
    return error(f"In the meta of {consumer.name}, {cause}.", hint, where)


def _semantic_needs(node: Mapping[str, Any], dialect: Dialect) -> list[Need] | None:
    needs = []
    for section in ("entities", "dimensions", "measures"):
        for element in node.get(section) or ():
            try:
                tree = sqlglot.parse_one(
                    str(element.get("expr") or element["name"]), read=dialect.name
                )
            except SqlglotError:
                return None
            measure = element["name"] if section == "measures" else None
            needs += [Need((c.name.lower(),), measure=measure) for c in tree.find_all(exp.Column)]
    return needs


def measures_of(metric: Asset) -> set[str]:
    inputs = (metric.node.get("type_params") or {}).get("input_measures") or ()
    return {measure["name"] for measure in inputs}
