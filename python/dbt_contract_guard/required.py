"""Under CONTRACT_GUARD_REQUIRED, the plugin itself sees to it that the package runs.

Otherwise it is the package that calls the plugin, and the package is in the writer's hands.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from dbt.task.base import ConfiguredTask
from dbt.task.runnable import GraphRunnableTask
from dbt_common.exceptions import DbtRuntimeError

from contract_guard.checks.invocation import REQUIRED, is_required
from contract_guard.core.text import listed
from contract_guard.interfaces.cli.bundled import package_root
from contract_guard.manifest.project import PACKAGE
from dbt_contract_guard import bridge
from dbt_contract_guard.connection import AdapterWarehouse

_WRITING = ("build", "run", "seed", "snapshot", "clone")


@functools.cache
def install() -> None:
    ConfiguredTask.__init__ = _followed_by_check(ConfiguredTask.__init__)  # type: ignore[method-assign]
    GraphRunnableTask.execute_nodes = _after_start(GraphRunnableTask.execute_nodes)  # type: ignore[method-assign]


def _followed_by_check(original: Callable[..., None]) -> Callable[..., None]:
    def initialize(task: Any, *args: Any, **kwargs: Any) -> None:
        original(task, *args, **kwargs)
        if is_required() and task.manifest is not None and (fault := _fault(task.manifest)):
            raise DbtRuntimeError(
                f"{REQUIRED} is set, but {fault}. Run `contract-guard init`, then `dbt deps`."
            )

    return initialize


def _fault(manifest: Any) -> str | None:
    macros = [macro for macro in manifest.macros.values() if macro.package_name == PACKAGE]
    if not macros:
        return f"this project does not have the {PACKAGE} package"
    files = (package_root() / "macros").rglob("*.sql")
    shipped = "\n".join(path.read_text(encoding="utf-8") for path in files)
    if altered := [m.name for m in macros if m.macro_sql.replace("\r\n", "\n") not in shipped]:
        return f"these macros of the package are not the plugin's own: {listed(altered, 5)}"
    hooks = [
        node.raw_code
        for node in manifest.nodes.values()
        if node.resource_type == "operation" and node.package_name == PACKAGE
    ]
    own = ["{{ contract_guard._end_run(results) }}", "{{ contract_guard._start_run() }}"]
    return None if sorted(hooks) == own else "the package's run hooks are disabled or altered"


def _after_start(original: Callable[..., Any]) -> Callable[..., Any]:
    def execute_nodes(task: Any) -> Any:
        # `dbt clone` runs no hook, and a project can shadow the macro that a hook calls.
        if is_required() and task.args.which in _WRITING:
            resolver = SimpleNamespace(model=None, config=task.config, manifest=task.manifest)
            with AdapterWarehouse(task.config).adapter.connection_named("contract_guard"):
                bridge.call("start_run", resolver)
        return original(task)

    return execute_nodes
