import subprocess
import sys
from pathlib import Path


def test_the_benchmarks_find_what_they_import():
    """They use private names. In a process of its own, as they alter the environment."""
    folder = Path(__file__).parents[2] / "benchmarks"
    names = [path.stem for path in folder.glob("[a-z]*.py")]
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert ("accuracy" in names, done.returncode) == (True, 0), done.stderr
