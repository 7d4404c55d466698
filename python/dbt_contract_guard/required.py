"""Under CONTRACT_GUARD_REQUIRED, the plugin itself makes sure that the package runs.

Otherwise only the package calls the plugin, and whoever edits the project can remove the package.
"""

from __future__ import annotations

import functools
from types import SimpleNamespace
from typing import Any

from contract_guard.core.bundled import package_root
from contract_guard.core.environment import REQUIRED, is_required
from contract_guard.core.text import listed
from contract_guard.manifest.project import PACKAGE
from dbt_contract_guard.bridge import call
from dbt_contract_guard.private_api import DbtRuntimeError, get_adapter, watch_tasks

_WRITING = ("build", "run", "seed", "snapshot", "clone")


@functools.cache
def install() -> None:
    watch_tasks(created=_check_package, running=_start_run)


def _check_package(task: Any) -> None:
    if is_required() and task.manifest is not None and (fault := _fault(task.manifest)):
        raise DbtRuntimeError(
            f"{REQUIRED} is set, but {fault}. Run `contract-guard init`, then `dbt deps`."
        )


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


def _start_run(task: Any) -> None:
    # `dbt clone` runs no hook, and a project can shadow the macro that a hook calls.
    if is_required() and task.args.which in _WRITING:
        resolver = SimpleNamespace(model=None, config=task.config, manifest=task.manifest)
        with get_adapter(task.config).connection_named("contract_guard"):
            call("start_run", resolver)
