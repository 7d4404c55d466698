"""The faults, and a child process in which to suffer one."""

from __future__ import annotations

import faulthandler
import os
import resource
import select
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import rig
from contract_guard.ledger.tables import CHAIN, COLUMNS, FINDINGS, QUARANTINE, TRACES
from fault_stories import ROLE, Listener

_TICK, _END = b".", b"!"
_LONGEST_SILENCE = 60
_LONGEST_DELAY = 0.005
_SESSIONS = f"pg_stat_activity where usename = '{ROLE}'"


@dataclass
class Fault:
    """As it is, none."""

    project: rig.Project
    random: Random
    statement: int = 0
    """The one at which it strikes."""
    name = "none"
    engines = rig.ENGINES
    needs_ledger = False

    def prepare(self) -> None:
        pass

    def strike(self, child: int) -> None:
        pass

    def repair(self) -> None:
        pass


class Kill(Fault):
    name = "kill -9"

    def strike(self, child: int) -> None:
        os.kill(child, signal.SIGKILL)


class DroppedConnection(Fault):
    name = "dropped connection"
    engines = ("postgres",)

    def strike(self, child: int) -> None:
        self.project.sql(f"select pg_terminate_backend(pid) from {_SESSIONS}")


class FileSizeLimit(Fault):
    """No file may grow beyond about the write-ahead log's size, so its next entry is cut short."""

    name = "full disk"
    engines = ("duckdb",)

    def strike(self, child: int) -> None:
        try:
            size = (self.project.path / "warehouse.duckdb.wal").stat().st_size
        except FileNotFoundError:
            size = 0
        limit = size + self.random.randrange(4096)
        resource.prlimit(child, resource.RLIMIT_FSIZE, (limit, limit))


class DiskFullTrigger(Fault):
    name = "full disk"
    engines = ("postgres",)
    needs_ledger = True

    def prepare(self) -> None:
        table = self.random.choice([TRACES, FINDINGS, QUARANTINE, CHAIN])
        self.project.sql(
            "create function no_space() returns trigger language plpgsql as $$ begin "
            "raise disk_full using message = 'No space left on device'; end $$; "
            f"create trigger no_space before insert on {table} "
            "for each row execute function no_space()"
        )

    def repair(self) -> None:
        self.project.sql("drop function no_space cascade")


class ReadOnlyFile(Fault):
    name = "read-only ledger"
    engines = ("duckdb",)

    def prepare(self) -> None:
        read_only = {"config_options": {"access_mode": "read_only"}}
        rig.set_profile(self.project, rig.duckdb_output(self.project) | read_only)

    def repair(self) -> None:
        rig.set_profile(self.project, rig.duckdb_output(self.project))


class RevokedInsert(Fault):
    """The live tables stay writable."""

    name = "read-only ledger"
    engines = ("postgres",)
    needs_ledger = True

    def prepare(self) -> None:
        self.project.sql(f"revoke insert on {', '.join(COLUMNS)} from {ROLE}")

    def repair(self) -> None:
        self.project.sql(f"grant insert on {', '.join(COLUMNS)} to {ROLE}")


OTHER_FAULTS = (DroppedConnection, FileSizeLimit, DiskFullTrigger, ReadOnlyFile, RevokedInsert)


@dataclass(frozen=True)
class Ending:
    statements: int
    failure: str
    """Empty if the run reported success."""
    was_killed: bool
    has_hung: bool


def suffer(fault: Fault, act: Callable[[rig.Project, Listener], str]) -> Ending:
    """The child tells of each SQL statement as it sends it, and does not wait for the fault."""
    reading, writing = os.pipe()

    def work() -> None:
        faulthandler.register(signal.SIGTERM, chain=True)  # Shows where a hung run stood.
        try:
            failure = act(fault.project, lambda: os.write(writing, _TICK))
        except Exception as cause:  # noqa: BLE001 - a run may end in any way but untraced
            failure = repr(cause)
        os.write(writing, _END + failure.encode())

    fault.prepare()
    child = rig.fork(work)
    os.close(writing)
    heard, has_struck = b"", False
    while not (has_hung := not select.select([reading], [], [], _LONGEST_SILENCE)[0]):
        if not (more := os.read(reading, 65536)):
            break
        heard += more
        if not has_struck and len(heard) >= fault.statement:
            has_struck = True
            time.sleep(fault.random.uniform(0, _LONGEST_DELAY))
            fault.strike(child)
    if has_hung:
        os.kill(child, signal.SIGTERM)
        time.sleep(1)
        os.kill(child, signal.SIGKILL)
    os.close(reading)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    _await_sessions(fault.project)
    fault.repair()
    ticks, has_ended, failure = heard.partition(_END)
    why = " ".join(failure.decode().split()) if has_ended else f"ended with status {status}"
    return Ending(len(ticks), why, status == -signal.SIGKILL and not has_ended, has_hung)


def _await_sessions(project: rig.Project) -> None:
    """The server may still be committing what a dead client sent."""
    end = time.monotonic() + _LONGEST_SILENCE
    while project.warehouse.name == "postgres" and project.sql(f"select 1 from {_SESSIONS}"):
        assert time.monotonic() < end, "A dead client's session has not ended."
        time.sleep(0.01)
