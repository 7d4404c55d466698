"""Reads the running dbt invocation into plain values."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from contract_guard.checks.invocation import Deferred, Invocation, Partial
from contract_guard.manifest.code import Settings
from contract_guard.manifest.project import GUARDED_MATERIALIZATIONS, PACKAGE, Project
from contract_guard.operations.wiring import Wiring
from contract_guard.warehouse.registry import dialect_of
from dbt_contract_guard.private_api import (
    FQNLookup,
    get_adapter_package_names,
    get_adapter_type_names,
    get_invocation_id,
    selected_ids,
)
from dbt_contract_guard.state_selection import selected_sources


def read_project(config: Any, manifest: Any) -> Project:
    if not manifest.flat_graph:
        manifest.build_flat_graph()
    built_in = get_adapter_package_names(config.credentials.type)
    macros = {
        name: {
            "macro_sql": macro.macro_sql,
            "depends_on": {"macros": macro.depends_on.macros},
            "original_file_path": macro.original_file_path,
        }
        for name, macro in manifest.macros.items()
        if macro.package_name not in built_in
    }
    disabled = {name: [n.to_dict() for n in nodes] for name, nodes in manifest.disabled.items()}
    adapter = config.credentials.type
    metadata = {"adapter_type": adapter, "adapter_types": get_adapter_type_names(adapter)}
    dbts = {n: m.macro_sql for n, m in manifest.macros.items() if m.package_name in built_in}
    # From dbt 1.12 these are views, which convert a node anew at each look.
    sections = {name: dict(section) for name, section in manifest.flat_graph.items()}
    further: dict[str, Any] = {"macros": macros, "disabled": disabled, "metadata": metadata}
    further |= {"built_in_macros": dbts, "dispatch": config.dispatch}
    return Project(config.project_name, sections | further, dialect_of(config.credentials.type))


def read_invocation(config: Any, manifest: Any) -> Invocation:
    args = config.args
    partials = {
        Partial.CLONE: args.which == "clone",
        Partial.EMPTY: getattr(args, "EMPTY", False),
        Partial.SAMPLE: getattr(args, "SAMPLE", None),
    }
    return Invocation(
        id=get_invocation_id(),
        project_dir=Path(config.project_root).resolve(),
        target_name=config.target_name,
        selected=selected_ids() | selected_sources(),
        settings=read_settings(config),
        selects_everything=args.which == "build" and not (args.select or args.selector),
        full_refresh=bool(getattr(args, "FULL_REFRESH", False)),
        event_time_start=getattr(args, "EVENT_TIME_START", None),
        partial=next((name for name, is_on in partials.items() if is_on), None),
        deferred={
            name: Deferred(other.database, other.schema, other.alias, other.relation_name)
            for name, node in manifest.nodes.items()
            if getattr(args, "DEFER", False) and (other := getattr(node, "defer_relation", None))
        },
        favors_state=bool(getattr(args, "FAVOR_STATE", False)),
    )


def read_settings(config: Any) -> Settings:
    def of(project: Any, package: str) -> dict[str, Any]:
        return dict(project.vars.vars_for(FQNLookup(package), config.credentials.type))

    variables = {
        name: of(package, name) | of(config, name) | config.cli_vars
        for name, package in config.load_dependencies().items()
    }
    roots = {name: package.project_root for name, package in config.load_dependencies().items()}
    return Settings(variables, dict(os.environ), roots)


def read_wiring(config: Any, manifest: Any) -> Wiring:
    adapter = config.credentials.type
    package = config.load_dependencies().get(PACKAGE)
    found = {
        name: manifest.find_materialization_macro_by_name(config.project_name, name, adapter)
        for name in GUARDED_MATERIALIZATIONS
    }
    return Wiring(
        adapter=adapter,
        package_version=str(package.version) if package else None,
        materializations={name: macro.macro_sql if macro else "" for name, macro in found.items()},
    )
