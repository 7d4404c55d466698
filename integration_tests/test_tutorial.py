"""Follows the tutorial, with the page's own files and commands."""

import contextlib
import json
import re
import shlex
import subprocess

import pytest

from contract_guard.core.bundled import package_root
from harness import Project

pytestmark = pytest.mark.slow

# A code block, and the file name on the line above it if there is one.
BLOCK = re.compile(r"(?:^`([^`\n]+)`\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FIRST = [(1, "placed", 20), (2, "shipped", 30)]
TAXED = [(1, "placed", 24), (2, "shipped", 36)]


def run(project, line):
    """Returns dbt's result, for a dbt command."""
    if "TRACE_ID" in line:
        (waiting,) = json.loads(project.cli("pending", "--format=json").stdout)
        line = line.replace("TRACE_ID", waiting["trace_id"])
    program, *arguments = shlex.split(line, comments=True)
    if program == "dbt":
        result = project.dbt(*arguments)
        assert result.success != line.endswith("# fails"), result.output
        return result
    if program == "contract-guard":
        result = project.cli(*arguments)
        assert result.exit_code == 0, result.output
    else:
        subprocess.run([program, *arguments], check=True)
    return None


def test_the_tutorial_goes_from_init_to_a_first_approval(tmp_path):
    project = Project(tmp_path / "shop")
    project.path.mkdir()
    page = (package_root() / "docs/getting-started.md").read_text()
    builds = []
    with contextlib.chdir(project.path):
        for file, language, text in BLOCK.findall(page):
            if file:
                project.write(file, text)
            elif language == "sh":
                for line in text.splitlines():
                    result = run(project, line)
                    if line.startswith("dbt build"):
                        trace = result.trace("orders")
                        facts = trace["outcome"], result.failures("orders"), trace["approved_by"]
                        builds.append((*facts, project.rows("orders")))
    assert builds == [
        ("allowed", set(), None, FIRST),
        ("blocked", {("enum", "status")}, None, FIRST),
        ("escalated", {("values", "amount")}, None, FIRST),
        ("allowed", {("values", "amount")}, "olga", TAXED),
    ]
