"""What `init` can learn from the profile without dbt or a connection."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import yaml
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from contract_guard.interfaces.project import ProjectPlace


def outputs(place: ProjectPlace) -> list[dict[str, str]]:
    """The project's targets, the chosen one first. None where dbt will have more to say."""
    file = (place.profiles_dir or Path.home() / ".dbt") / "profiles.yml"
    try:
        name = yaml.safe_load((place.directory / "dbt_project.yml").read_bytes())["profile"]
        profile = yaml.safe_load(file.read_bytes())[rendered(name)]
        chosen = place.target or rendered(profile.get("target", "default"))
        targets = sorted(profile["outputs"].items(), key=lambda pair: pair[0] != chosen)
        return [{key: rendered(value) for key, value in own.items()} for _, own in targets]
    except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        return []


def rendered(value: Any) -> str:
    def env_var(name: str, default: str | None = None) -> str:
        return os.environ.get(name, f"<{name}>" if default is None else default)

    try:
        return SandboxedEnvironment().from_string(str(value)).render(env_var=env_var)
    except TemplateError:
        return str(value)
