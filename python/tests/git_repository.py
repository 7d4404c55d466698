"""A real git repository, which none of the machine's own git settings reach."""

import os
import subprocess
from pathlib import Path


class Repository:
    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)

    def git(self, *arguments, by="bot"):
        own = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        own |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        who = ("-c", f"user.name={by}", "-c", f"user.email={by}@example.com")
        command = ["git", "-C", self.path, *who, *arguments]
        return subprocess.check_output(command, env=own, text=True).strip()

    def start(self):
        self.git("init", "--quiet", "--initial-branch=main")
        return self

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def commit(self, by, *paths):
        self.git("add", "--", *paths or ".")
        self.git("commit", "--quiet", "--message=Edit", by=by)
        return self.git("rev-parse", "HEAD")
