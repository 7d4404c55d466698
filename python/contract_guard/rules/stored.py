"""The names and defaults under which contracts are stored and hashed, apart from Python's own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

NO_DEFAULT = object()


@dataclass(frozen=True)
class StoredForm:
    """Ledgers hold these names, their order and these defaults, so none may change once released.

    To rename an attribute, list it in `attributes`. To add one, use `with_later`.
    """

    name: str
    defaults: Mapping[str, object]
    """By stored name. A value that equals its default is not stored."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """By stored name, the attributes that Python calls otherwise."""
    later: frozenset[str] = frozenset()
    """Added after the record's first release: hashed only where they differ from the default."""

    def extended(self, name: str, /, *required: str, **defaults: object) -> StoredForm:
        """The form of a subclass, with the names that it adds."""
        added = dict.fromkeys(required, NO_DEFAULT) | defaults
        return replace(self, name=name, defaults={**self.defaults, **added})

    def with_later(self, **defaults: object) -> StoredForm:
        return replace(self.extended(self.name, **defaults), later=self.later | {*defaults})

    def attribute(self, stored_name: str) -> str:
        return self.attributes.get(stored_name, stored_name)
