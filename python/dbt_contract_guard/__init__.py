"""What dbt discovers, and the one package that touches dbt's private API. Internal.

dbt imports this for every project, so it does nothing unless the project has the package, or the
pipeline requires the guard.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from typing import Any

from dbt_contract_guard.private_api import (
    DbtRuntimeError,
    dbtPlugin,
    extend_order,
    extend_state,
    probe,
    run_hooks_first,
    wrap_context_modules,
)
from dbt_contract_guard.seed_order import seeds_before_readers


class _Modules(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        if name != "contract_guard":
            raise KeyError(name)
        from contract_guard.core.errors import GuardError
        from contract_guard.core.memory import uncollected

        try:
            probe()
        except GuardError as failure:
            raise DbtRuntimeError(str(failure)) from failure
        with uncollected():
            from dbt_contract_guard.bridge import call

        return call


def _is_guarded(manifest: Any) -> bool:
    return "macro.contract_guard.guard" in manifest.macros


def _contract_metadata(manifest: Any) -> dict[str, str]:
    if not _is_guarded(manifest):
        return {}
    from contract_guard.core.errors import GuardError

    try:
        from dbt_contract_guard.state_selection import metadata
    except GuardError:
        return {}  # The probe failed, which the start of a build reports.
    return metadata(manifest)


def _with_edited_contracts(manifest: Any, earlier: Any) -> set[str]:
    if not _is_guarded(manifest):
        return set()
    from dbt_contract_guard.state_selection import modified

    return modified(manifest, earlier)


def _further_order(manifest: Any, queued: Collection[str]) -> Iterable[tuple[str, str]]:
    return seeds_before_readers(manifest, queued) if _is_guarded(manifest) else ()


class ContractGuardPlugin(dbtPlugin):
    def initialize(self) -> None:
        # No plugin hook runs for each model, and `modules` survives --defer and a
        # preloaded manifest, where `graph` does not.
        wrap_context_modules(_Modules)
        # So that an edited hook can be stopped before it runs.
        run_hooks_first("contract_guard")
        extend_state(_contract_metadata, _with_edited_contracts)
        extend_order(_further_order)
        if os.environ.get("CONTRACT_GUARD_REQUIRED"):
            from dbt_contract_guard.required import install

            install()


plugins = [ContractGuardPlugin]
