"""Finds the assets that a name in a contract stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from contract_guard.manifest.project import TABLE_KINDS, Asset


class Names:
    """Matches as `ref()` would: a bare name means the latest version, and a model over a source."""

    def __init__(self, assets: Iterable[Asset], root_package: str) -> None:
        self._root_package = root_package
        self._logical: dict[str, list[Asset]] = defaultdict(list)
        self._physical: dict[str, list[Asset]] = defaultdict(list)
        for asset in assets:
            if asset.kind in TABLE_KINDS:
                for name in set(_logical_names(asset)):
                    self._logical[name.lower()].append(asset)
                for start in range(3):
                    self._physical[".".join(asset.table_name[start:])].append(asset)

    def spellings(self) -> list[str]:
        return [name for name in (*self._logical, *self._physical) if "." not in name]

    def every(self, name: str) -> list[Asset]:
        return list(self._ranks(name, physical=False))

    def best(self, name: str, *, physical: bool = False) -> list[Asset]:
        """More than one if the name is ambiguous."""
        ranks = self._ranks(name, physical)
        return [asset for asset, rank in ranks.items() if rank == min(ranks.values())]

    def _ranks(self, name: str, physical: bool) -> dict[Asset, tuple[bool, int, bool]]:
        indexes = (self._physical, self._logical) if physical else (self._logical, self._physical)
        ranks: dict[Asset, tuple[bool, int, bool]] = {}
        for order, index in enumerate(indexes):
            for asset in index.get(name.lower(), ()):
                is_imported = asset.package != self._root_package
                ranks.setdefault(asset, (asset.kind == "source", order, is_imported))
        return ranks


def _logical_names(asset: Asset) -> Iterator[str]:
    node = asset.node
    version = node.get("version")
    names = [] if version is None else [f"{asset.name}.v{version}", f"{asset.name}_v{version}"]
    if version is None or str(version) == str(node.get("latest_version")):
        names.append(asset.name)
    yield from names
    yield from (f"{node.get('source_name') or node['package_name']}.{name}" for name in names)


def qualified_name(asset: Asset) -> str:
    """A name that a contract can use for this asset alone."""
    return asset.id.split(".", 2 if asset.kind == "source" else 1)[-1]
