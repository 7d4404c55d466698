"""A dbt that lacks a name that the plugin relies on stops the guard, and nothing else."""

import subprocess
import sys
from importlib.metadata import version

import pytest

from harness import PROFILE, PROJECT, Project

pytestmark = pytest.mark.slow

# Real dbt, as a later release might be: it works, but calls some things by other names.
RENAMING = """
import importlib.machinery, re, sys

loader, names = importlib.machinery.SourceFileLoader, re.compile(sys.argv.pop(1).encode())
get_code = loader.get_code

def renamed(self, module):
    if module.startswith("dbt.") and names.search(source := self.get_data(self.path)):
        return self.source_to_code(names.sub(rb"\\g<0>2", source), self.path)
    return get_code(self, module)

loader.get_code = renamed
"""
PROGRAMS = {
    "dbt": "from dbt.cli.main import cli; cli()",
    "contract-guard": "from contract_guard.interfaces.cli.main import main; main()",
}
NAMES = "_flattened_nodes|_write_node|FQNLookup"


def run(project, names, program, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", RENAMING + PROGRAMS[program], names, *arguments],
        cwd=project.path,
        capture_output=True,
        text=True,
    )
    return done.returncode, " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(
    ("command", "required"),
    [("dbt build", ""), ("dbt build", "1"), ("contract-guard check", "")],
)
def test_one_error_names_all_that_is_missing(project, monkeypatch, command, required):
    monkeypatch.setenv("CONTRACT_GUARD_REQUIRED", required)
    project.model("people", "select 1 as id")
    code, output = run(project, NAMES, *command.split())
    message = (
        f"(dbt-core {version('dbt-core')}), which lacks dbt.compilation.Compiler._write_node, "
        "dbt.context.configured.FQNLookup, dbt.task.runnable.GraphRunnableTask._flattened_nodes. "
        "Install dbt-core 1.10 to 1.12"
    )
    assert (code, output.count(message), "Traceback" in output) == (2, 1, False), output
    assert project.sql("show tables") == []


def test_a_dbt_whose_macros_cannot_reach_the_plugin_builds_nothing(project):
    project.model("people", "select 1 as id")
    code, output = run(project, "get_context_modules", "dbt", "build")
    assert (code, "lacks dbt.context.base.get_context_modules" in output) == (2, True), output
    assert project.sql("show tables") == []


def test_a_project_without_the_package_still_builds(tmp_path):
    project = Project(tmp_path)
    project.write("dbt_project.yml", PROJECT)
    project.write("profiles.yml", PROFILE)
    project.model("people", "select 1 as id")
    code, output = run(project, f"{NAMES}|get_context_modules", "dbt", "build")
    assert code == 0, output
    assert project.rows("people") == [(1,)]
