import io
import re
import subprocess
import sys
from datetime import UTC, datetime

import click
import pytest
from click.testing import CliRunner

from contract_guard.core.bundled import package_root
from contract_guard.interfaces.cli.main import main
from contract_guard.interfaces.cli.traces import as_table

STYLE = re.compile(r"\x1b\[[\d;]*m")
EVERY_HELP = """
import contextlib, io, sys
before = set(sys.modules)
from contract_guard.interfaces.cli.main import main
with contextlib.redirect_stdout(io.StringIO()):
    for command in ([], *([name] for name in main.commands)):
        main([*command, "--help"], standalone_mode=False)
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def capable_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


def test_help_imports_no_library_but_click():
    imported = subprocess.check_output([sys.executable, "-c", EVERY_HELP], text=True)
    assert set(imported.split()) - {"colorama"} == {"click", "contract_guard"}


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, click.Abort])
def test_an_interruption_is_no_verdict_and_no_traceback(monkeypatch, interruption):
    def interrupted(*_):
        raise interruption

    monkeypatch.setattr("contract_guard.interfaces.cli.lint.lint_files", interrupted)
    result = CliRunner().invoke(main, ["lint", "file"])
    assert (result.exit_code, result.output.strip()) == (130, "Interrupted.")


def lint(monkeypatch, stderr):
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    monkeypatch.setattr(sys, "stderr", stderr)
    main(["lint", str(package_root() / "contracts/policy.yml")], standalone_mode=False)
    return sys.stdout.getvalue(), stderr.getvalue()


def test_progress_goes_only_to_a_terminals_stderr(monkeypatch):
    result, progress = lint(monkeypatch, Terminal())
    assert "Reading the contracts" in progress
    assert lint(monkeypatch, io.StringIO()) == (result, "")


@pytest.mark.parametrize(("no_color", "is_styled"), [("", True), ("1", False)])
def test_no_color_leaves_no_style(monkeypatch, no_color, is_styled):
    monkeypatch.setenv("NO_COLOR", no_color)
    _, progress = lint(monkeypatch, Terminal())
    monkeypatch.setattr(sys, "stdout", Terminal())
    trace = dict.fromkeys(["trace_id", "actor", "asset", "outcome", "reason"], "blocked")
    table = as_table([trace | {"decided_at": datetime.now(UTC)}], 5)
    assert [bool(STYLE.search(text)) for text in (progress, table)] == [is_styled] * 2
