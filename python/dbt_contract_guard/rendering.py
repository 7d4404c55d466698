"""Compiles a model from a source snapshot, which may hold code that has since been edited."""

from __future__ import annotations

import copy
import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from contract_guard.manifest.code import config_with_effect
from contract_guard.manifest.project import PACKAGE, Asset
from contract_guard.manifest.source_snapshot import SourceSnapshot
from contract_guard.warehouse.engine import Engine
from dbt_contract_guard.private_api import (
    BaseResolver,
    BatchContext,
    DbtRuntimeError,
    change_vars,
    generate_runtime_model_context,
    get_adapter,
    get_rendered,
    with_macros,
)


@dataclass(frozen=True)
class Rendering:
    config: Any
    manifest: Any
    engine: Engine
    snapshot: SourceSnapshot
    stand_ins: Mapping[str, str]
    clock: float
    """What `datetime.now()` gives, so that two renderings can be compared."""

    def of(self, asset_id: str, *, is_incremental: bool) -> str:
        asset = self.snapshot.part(asset_id)
        node = self._node(asset)
        context = generate_runtime_model_context(node, self.config, self._with_its_macros())
        resolvers = {"ref": self._ref, "source": self._source}
        for name, resolver in resolvers.items():
            context["builtins"][name] = resolver
            # A project's own `ref` macro stays, and reaches this one through `builtins`.
            if isinstance(context[name], BaseResolver):
                context[name] = resolver
        self._set_values(context)
        context["modules"]["datetime"] = dict(
            context["modules"]["datetime"], datetime=_stopped_at(self.clock)
        )
        context["is_incremental"] = lambda: is_incremental
        if asset_id in self.stand_ins:
            context["this"] = self._relation(asset)
        return str(get_rendered(node.raw_code, context, node))

    def _node(self, asset: Asset) -> Any:
        nodes = self.manifest.nodes
        # For a model that has been deleted, any other model's node serves as the template.
        node = copy.copy(nodes.get(asset.id) or nodes[f"model.{PACKAGE}.decision_traces"])
        node.unique_id, node.name, node.raw_code = asset.id, asset.name, asset.node["raw_code"]
        if asset.package in self.config.load_dependencies():
            node.package_name = asset.package
        now = node.config.to_dict(omit_none=True)
        idle = {key: now[key] for key in now.keys() - config_with_effect(now).keys()}
        node.config = type(node.config).from_dict(idle | dict(asset.config))
        node.meta = node.config.meta
        if asset.config.get("incremental_strategy") == "microbatch":
            # One batch for all of time.
            ends = (datetime.datetime.fromtimestamp(t, datetime.UTC) for t in (0, self.clock))
            node.batch = BatchContext("whole", *ends)
        return node

    def _with_its_macros(self) -> Any:
        macros = self.manifest.macros
        edited = {
            name: source
            for name, source in self.snapshot.macros.items()
            if name not in macros or macros[name].macro_sql != source
        }
        hidden = {part.replace(" ", ".", 1) for part in self.snapshot.unset} & macros.keys()
        if not (edited or hidden):
            return self.manifest
        own = {name: macro for name, macro in macros.items() if name not in hidden}
        for name, source in edited.items():
            macro = own[name] = copy.copy(next(iter(macros.values())))
            _, macro.package_name, macro.name = name.split(".", 2)
            macro.unique_id, macro.macro_sql = name, source
        return with_macros(self.manifest, own)

    def _set_values(self, context: dict[str, Any]) -> None:
        values, unset = self.snapshot.values, self.snapshot.unset
        env_var = context["env_var"]
        stored = {p.removeprefix("var "): v for p, v in values.items() if p.startswith("var ")}
        change_vars(
            context["var"],
            lambda now: {name: v for name, v in now.items() if f"var {name}" not in unset} | stored,
        )

        def as_it_was(name: str, default: str | None = None) -> Any:
            if (part := f"env {name}") in unset:
                return default
            return values[part] if part in values else env_var(name, default)

        context["env_var"] = as_it_was

    def _ref(self, *names: str, **options: Any) -> Any:
        version = options.get("version", options.get("v"))

        def is_meant(asset: Asset) -> bool:
            wanted = asset.node.get("latest_version") if version is None else version
            is_named = asset.name == names[-1] and names[0] in (asset.name, asset.package)
            return (
                asset.kind != "source"
                and is_named
                and str(asset.node.get("version")) == str(wanted)
            )

        return self._only(is_meant, names)

    def _source(self, source_name: str, table_name: str) -> Any:
        names = (source_name, table_name)
        return self._only(lambda asset: (asset.node.get("source_name"), asset.name) == names, names)

    def _only(self, is_meant: Any, names: tuple[str, ...]) -> Any:
        found = [asset for asset in map(self.snapshot.part, self.snapshot.nodes) if is_meant(asset)]
        if len(found) != 1:
            raise DbtRuntimeError(f"{'.'.join(names)} is not one of its inputs")
        return self._relation(found[0])

    def _relation(self, asset: Asset) -> Any:
        relations = get_adapter(self.config).Relation
        if view := self.stand_ins.get(asset.id):
            return relations.create(*self.engine.temporary_schema, view)
        if asset.kind == "source":
            # A source is quoted by its own settings alone.
            unquoted = SimpleNamespace(quoting={})
            return relations.create_from(unquoted, self.manifest.sources[asset.id])
        return relations.create_from(self.config, self.manifest.nodes[asset.id])


def _stopped_at(moment: float) -> type:
    class Stopped(datetime.datetime):
        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> Any:
            return datetime.datetime.fromtimestamp(moment, tz)

        @classmethod
        def today(cls) -> Any:
            return cls.now()

        @classmethod
        def utcnow(cls) -> Any:
            return cls.now(datetime.UTC).replace(tzinfo=None)

    return Stopped
