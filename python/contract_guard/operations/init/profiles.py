"""What `init` can learn from the profile without dbt or a connection."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import yaml
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

UNREADABLE = (OSError, yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError)


def outputs(
    project_dir: Path, profiles_dir: Path | None, target: str | None
) -> tuple[dict[str, str], list[dict[str, str]]]:
    """The chosen target, and all of them. Empty if the profile is unreadable: dbt says why."""
    file = (profiles_dir or Path.home() / ".dbt") / "profiles.yml"
    try:
        name = yaml.safe_load((project_dir / "dbt_project.yml").read_bytes())["profile"]
        profile = yaml.safe_load(file.read_bytes())[rendered(name)]
        chosen = target or rendered(profile.get("target", "default"))
        targets = {
            each: {key: rendered(value) for key, value in own.items()} | {"name": str(each)}
            for each, own in profile["outputs"].items()
        }
    except UNREADABLE:
        return {}, []
    return targets.get(chosen, {}), list(targets.values())


def rendered(value: Any, **names: object) -> str:
    def env_var(name: str, default: str | None = None) -> str:
        return os.environ.get(name, f"<{name}>" if default is None else default)

    try:
        return SandboxedEnvironment().from_string(str(value)).render(env_var=env_var, **names)
    except (TemplateError, TypeError):
        return str(value)
