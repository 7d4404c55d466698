"""Reads the running dbt invocation into plain values."""

from __future__ import annotations

import inspect
import os
from pathlib import Path
from typing import Any

from dbt import selected_resources
from dbt.adapters.factory import get_adapter_package_names
from dbt.context.configured import FQNLookup
from dbt.task.run import MicrobatchBatchRunner, RunTask
from dbt_common.invocation import get_invocation_id

from contract_guard.checks.invocation import Invocation
from contract_guard.interfaces.dbt.wiring import Wiring
from contract_guard.ledger.store import Ledger
from contract_guard.manifest.code import Settings
from contract_guard.manifest.project import GUARDED_MATERIALIZATIONS, PACKAGE, Project
from contract_guard.warehouse.registry import dialect_of


def read_project(config: Any, manifest: Any) -> Project:
    if not manifest.flat_graph:
        manifest.build_flat_graph()
    built_in = get_adapter_package_names(config.credentials.type)
    macros = {
        name: {"macro_sql": macro.macro_sql, "depends_on": {"macros": macro.depends_on.macros}}
        for name, macro in manifest.macros.items()
        if macro.package_name not in built_in
    }
    disabled = {name: [n.to_dict() for n in nodes] for name, nodes in manifest.disabled.items()}
    metadata = {"adapter_type": config.credentials.type}
    # From dbt 1.12 these are views, which convert a node anew at each look.
    sections = {name: dict(section) for name, section in manifest.flat_graph.items()}
    further = {"macros": macros, "disabled": disabled, "metadata": metadata}
    return Project(config.project_name, sections | further, dialect_of(config.credentials.type))


def read_ledger(config: Any) -> Ledger:
    """From the profile alone, so that no project setting can move it."""
    return Ledger(config.credentials.database or "", config.credentials.schema)


def read_invocation(config: Any, manifest: Any) -> Invocation:
    args = config.args
    # `dbt retry` leaves `selected_resources` unset, so ask the task where there is one.
    task = _caller(RunTask)
    nodes = task._flattened_nodes if task else None
    partials = {
        "dbt clone": args.which == "clone",
        "--empty": getattr(args, "EMPTY", False),
        "--sample": getattr(args, "SAMPLE", None),
    }
    return Invocation(
        id=get_invocation_id(),
        project_dir=Path(config.project_root).resolve(),
        target_name=config.target_name,
        selected=frozenset(
            (node.unique_id for node in nodes) if nodes else selected_resources.SELECTED_RESOURCES
        ),
        settings=read_settings(config),
        selects_everything=args.which == "build" and not (args.select or args.selector),
        full_refresh=bool(getattr(args, "FULL_REFRESH", False)),
        partial=next((name for name, is_on in partials.items() if is_on), None),
        deferred={
            name: node.defer_relation.relation_name
            for name, node in manifest.nodes.items()
            if getattr(args, "DEFER", False) and getattr(node, "defer_relation", None)
        },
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


def batch_position() -> tuple[int, int]:
    """This microbatch's number and the number of batches, which no macro can see."""
    runner = _caller(MicrobatchBatchRunner)
    if runner is None:
        raise RuntimeError("contract_guard cannot tell which microbatch this version of dbt runs.")
    return runner.batch_idx, len(runner.batches)


def _caller(kind: type) -> Any:
    frame = inspect.currentframe()
    while frame is not None:
        if "self" in frame.f_code.co_varnames and isinstance(frame.f_locals.get("self"), kind):
            return frame.f_locals["self"]
        frame = frame.f_back
    return None
