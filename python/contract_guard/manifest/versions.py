"""dbt's model versions: their ids, their order and their deprecation dates."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from contract_guard.core.errors import error
from contract_guard.core.text import quoted
from contract_guard.manifest.project import PACKAGE, Asset, Project

DATE = "deprecation_date"
_PIN = re.compile(r"""\s*,\s*v(?:ersion)?\s*=\s*['"]?[\w.]+['"]?\s*(?=\))""")


@dataclass(frozen=True)
class Version:
    model_id: str
    """The id that the model would have without versions."""
    name: str
    v: str

    @classmethod
    def of(cls, asset_id: str, name: str) -> Version | None:
        """By its id, which is all that is known of a model that the project no longer has."""
        match = re.fullmatch(rf"(model\.[^.]+\.{re.escape(name)})\.v(.+)", asset_id)
        return cls(match[1], name, match[2]) if match else None

    @property
    def id(self) -> str:
        return f"{self.model_id}.v{self.v}"

    @property
    def ref(self) -> str:
        return f"ref({self.name!r}, v={self.v if self.v.isdecimal() else repr(self.v)})"

    def __lt__(self, other: Version) -> bool:
        """As dbt orders them."""
        try:
            return float(self.v) < float(other.v)
        except ValueError:
            return self.v < other.v

    def __str__(self) -> str:
        return f"{self.name} v{self.v}"


def versions_of(project: Project, model_id: str) -> list[Version]:
    """The oldest first."""
    found = (Version.of(a.id, a.name) for a in project.assets.values() if a.id.startswith(model_id))
    return sorted(each for each in found if each and each.model_id == model_id)


def label_of(asset_id: str, name: str) -> str:
    return str(Version.of(asset_id, name) or name)


def unpinned(text: str) -> str:
    """With each `ref` naming no version."""
    return _PIN.sub("", text)


def deprecation_date(asset: Asset) -> str | None:
    """dbt's own, or one in `meta`, of which dbt does not warn."""
    if date := asset.node.get(DATE):
        return str(date)
    settings = asset.meta.get(PACKAGE) if asset.node.get("version") is not None else None
    if not (isinstance(settings, Mapping) and (date := settings.get(DATE))):
        return None
    try:
        return datetime.fromisoformat(str(date)).isoformat()
    except ValueError:
        cause = f"The {DATE} in the meta of {asset.name} is {quoted(str(date))}."
        raise error(cause, "Write a date, such as 2030-01-31.", asset.location) from None
