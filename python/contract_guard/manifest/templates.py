"""Compiles a simple model without dbt, for a manifest that was only parsed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from contract_guard.manifest.project import EPHEMERAL_PREFIX, Asset, Project

_ENVIRONMENT = ImmutableSandboxedEnvironment(
    undefined=jinja2.StrictUndefined, extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"]
)


def render_branches(project: Project, asset: Asset) -> list[str]:
    """The SQL of each branch. Empty if it needs more than `ref`, `source` and plain macros."""
    if asset.kind == "test" and (column := asset.node.get("column_name")):
        tested = project.assets.get(asset.node.get("attached_node") or asset.parents[-1])
        arguments = (asset.node.get("test_metadata") or {}).get("kwargs") or {}
        others = [p for p in project.parents_of(asset) if p != tested and arguments.get("field")]
        reads = [(column, tested), *((arguments["field"], parent) for parent in others)]
        return [f"select {name} from {_relation(parent)}" for name, parent in reads if parent]
    source = "".join([*macros_of(project, asset), asset.node.get("raw_code") or ""])
    branches = (False, True) if asset.materialized == "incremental" else (False,)
    try:
        template = _ENVIRONMENT.from_string(_without_config(_ENVIRONMENT.parse(source)))
        return [template.render(_names(project, asset, branch)) for branch in branches]
    except (
        jinja2.TemplateError,
        ArithmeticError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ):
        return []


def _without_config(template: nodes.Template) -> nodes.Template:
    """Empties each `config()` call: its arguments write no SQL, and often need dbt to render."""
    for call in list(template.find_all(nodes.Call)):
        if isinstance(call.node, nodes.Name) and call.node.name == "config":
            call.args, call.kwargs, call.dyn_args, call.dyn_kwargs = [], [], None, None
    return template


def macros_of(project: Project, asset: Asset) -> Iterator[str]:
    seen, waiting = set(), list(asset.node["depends_on"].get("macros") or ())
    while waiting:
        name = waiting.pop()
        if name not in seen and (macro := project.macros.get(name)):
            seen.add(name)
            waiting += macro["depends_on"]["macros"]
            if re.match(r"\{%-?\s*macro", macro["macro_sql"]):
                yield macro["macro_sql"]


def _relation(asset: Asset) -> str:
    is_inlined = asset.materialized == "ephemeral"
    return EPHEMERAL_PREFIX + asset.table_name[-1] if is_inlined else asset.relation


def _names(project: Project, asset: Asset, is_incremental: bool) -> dict[str, Any]:
    def parent(is_it: Callable[[Asset], bool]) -> str:
        (found,) = filter(is_it, project.parents_of(asset))
        return _relation(found)

    return {
        "ref": lambda *name, **_: parent(lambda p: p.kind != "source" and p.name == name[-1]),
        "source": lambda source, name: parent(
            lambda p: (p.node.get("source_name"), p.name) == (source, name)
        ),
        "config": lambda *_, **__: "",
        "is_incremental": lambda: is_incremental,
        "this": _relation(asset) if asset.node.get("relation_name") else "",
    }
