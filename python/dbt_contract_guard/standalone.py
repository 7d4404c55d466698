"""Reaches a project's warehouse and manifest from outside a dbt run."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dbt.adapters.factory import adapter_management, register_adapter
from dbt.cli.flags import Flags
from dbt.cli.main import dbtRunner
from dbt.cli.types import Command
from dbt.config.runtime import RuntimeConfig
from dbt.flags import set_flags
from dbt.mp_context import get_mp_context
from dbt_common.context import set_invocation_context
from dbt_common.events.event_manager_client import cleanup_event_logger
from dbt_common.exceptions import DbtBaseException

from contract_guard.engines.warehouse import Warehouse
from contract_guard.errors import WarehouseError, error
from contract_guard.graph.project import Project
from contract_guard.ledger.store import Ledger
from dbt_contract_guard import invocation
from dbt_contract_guard.connection import AdapterWarehouse


@dataclass(frozen=True)
class DbtProject:
    directory: Path
    profiles_dir: Path | None = None
    target: str | None = None

    def _arguments(self) -> dict[str, str]:
        profiles_dir = self.profiles_dir
        if profiles_dir is None and (self.directory / "profiles.yml").exists():
            profiles_dir = self.directory
        given = {"project_dir": self.directory, "profiles_dir": profiles_dir, "target": self.target}
        return {name: str(value) for name, value in given.items() if value is not None}

    def invoke(self, *command: str) -> Any:
        """Runs dbt in this process, without its console output."""
        options = [f"--{name.replace('_', '-')}={v}" for name, v in self._arguments().items()]
        with contextlib.chdir(self.directory), _releasing_database():
            return dbtRunner().invoke(
                [*command, *options, "--log-level=none", "--no-send-anonymous-usage-stats"]
            )

    def parse(self) -> Project:
        with TemporaryDirectory() as logs:
            result = self.invoke("parse", "--no-write-json", f"--log-path={logs}")
        if not result.success:
            raise error(
                f"dbt cannot parse the project: {_one_line(result.exception)}",
                "Mend that, or name contract files to check them without the project.",
            )
        with contextlib.chdir(self.directory):
            return invocation.read_project(self._config(), result.result)

    def _config(self) -> Any:
        set_invocation_context(os.environ)
        cleanup_event_logger()
        try:
            flags = Flags.from_dict(Command.PARSE, self._arguments())
            set_flags(flags)
            return RuntimeConfig.from_args(flags)
        except DbtBaseException as cause:
            raise error(
                f"dbt cannot load the project or its profile: {_one_line(cause)}",
                "Check --project-dir, --profiles-dir and --target.",
            ) from cause

    @contextlib.contextmanager
    def connect(self) -> Iterator[tuple[Warehouse, Ledger]]:
        with contextlib.chdir(self.directory), _releasing_database(), adapter_management():
            config = self._config()
            ledger = invocation.read_ledger(config)
            path = getattr(config.credentials, "path", "")
            # Connecting would create an empty database file.
            if path and ":" not in path and not Path(path).exists():
                raise ledger.absent()
            register_adapter(config, get_mp_context())
            warehouse = AdapterWarehouse(config)
            try:
                with warehouse.adapter.connection_named("contract_guard"):
                    yield warehouse, ledger
            except WarehouseError as cause:
                raise error(
                    f"Cannot read the ledger: {_one_line(cause)}",
                    "If dbt or another program has the database open, wait until it ends.",
                ) from cause


@contextlib.contextmanager
def _releasing_database() -> Iterator[None]:
    """dbt-duckdb keeps its file open, and so locked, until the process ends."""
    try:
        yield
    finally:
        if connections := sys.modules.get("dbt.adapters.duckdb.connections"):
            connections.DuckDBConnectionManager.close_all_connections()


def _one_line(cause: object) -> str:
    return " ".join(str(cause).split()).rstrip(".") + "."
