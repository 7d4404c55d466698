"""Serves the tools over stdio. The warehouse is open only while one of them runs."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import Tool
from mcp.types import ToolAnnotations

from contract_guard.core.errors import GuardError
from contract_guard.core.version import VERSION
from contract_guard.interfaces.mcp.bounds import bounded
from contract_guard.interfaces.mcp.tools import Document, Tools
from contract_guard.interfaces.project import ProjectPlace

_WAIT_SECONDS = 5
_INSTRUCTIONS = (
    "contract_guard checks changes to a dbt project and its tables before they are published. "
    "Read get_context before you change a table. A refusal says what to fix. Never loosen a "
    "contract or a test to pass: that needs an owner's signature, which no tool here can give."
)
_ONE_AT_A_TIME = threading.Lock()


def serve(place: ProjectPlace) -> None:
    tools = Tools(replace(place, wait_seconds=_WAIT_SECONDS))
    reading = (tools.list_assets, tools.get_context, tools.impact, tools.read_traces)
    served = []
    for tool in (*reading, tools.check_change, tools.write, tools.request_approval):
        hints = ToolAnnotations(
            read_only_hint=tool in reading, destructive_hint=tool == tools.write
        )
        served.append(
            _strict(
                Tool.from_function(
                    _served(tool), description=inspect.getdoc(tool), annotations=hints
                )
            )
        )
    MCPServer(
        "contract_guard",
        instructions=_INSTRUCTIONS,
        version=VERSION,
        log_level="WARNING",
        tools=served,
    ).run("stdio")


def _strict(tool: Tool) -> Tool:
    """The SDK ignores an unknown argument, so a misspelled `dry_run` would write."""
    arguments = tool.fn_metadata.arg_model
    arguments.model_config["extra"] = "forbid"
    arguments.model_rebuild(force=True)
    tool.parameters["additionalProperties"] = False
    return tool


def _served(tool: Callable[..., Document]) -> Callable[..., Document]:
    @functools.wraps(tool)
    def served(**arguments: Any) -> Document:
        # dbt keeps its settings in globals.
        with _ONE_AT_A_TIME:
            try:
                return bounded(tool(**arguments))
            except GuardError as failure:
                raise ToolError(str(failure)[:4000]) from failure

    return served
