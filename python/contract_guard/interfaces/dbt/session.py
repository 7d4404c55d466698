"""The guard's part in one dbt invocation, from the start hook to the end hook."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from contract_guard.core.decisions import Decision, Outcome
from contract_guard.core.errors import GuardError, Problem, WarehouseError, error
from contract_guard.core.text import counted, listed, printable
from contract_guard.dialects import ambient_dialect
from contract_guard.interfaces import documents, wording
from contract_guard.interfaces.dbt.wiring import Wiring, installation_problems, wiring_problems
from contract_guard.operations.build import run_end
from contract_guard.operations.build.build import Build, RefusedError
from contract_guard.operations.build.rebuilds import Rebuilds
from contract_guard.pipeline import load, notices
from contract_guard.pipeline.plan import Request, stage_name
from contract_guard.pipeline.runner import Run
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse

REPORT = "contract_guard.json"
BuildKey = tuple[str, object]
"""An asset's id, and its microbatch if it has any."""


class StoppedError(Exception):
    """Carries the finished message with which dbt is to fail."""


class Session:
    def __init__(self, run: Run, target_dir: Path, say: Callable[[str], None]) -> None:
        self.run = run
        self.builds: dict[BuildKey, Build] = {}
        self.rebuilds = Rebuilds()
        self._report = run.invocation.project_dir / target_dir / REPORT
        self._say = say
        self._problems: Sequence[Problem] = ()
        self._is_started = False
        self._reporting = threading.Lock()

    def start(self, warehouse: Warehouse, wiring: Wiring) -> None:
        self._write_report(is_complete=False)
        try:
            self._start(warehouse, wiring)
            self._is_started = True
        except GuardError as failure:
            self._problems = failure.problems
            self._write_report(is_complete=True)

    def _start(self, warehouse: Warehouse, wiring: Wiring) -> None:
        run = self.run
        if problems := list(installation_problems(wiring)):
            raise GuardError(*problems)
        try:
            with run.starting(warehouse):
                if run.open_ledger(warehouse):
                    self._say(
                        f"contract_guard: created the ledger in {run.ledger.place}, "
                        f"with the id {run.identity['ledger_id']}. "
                        "This first run adopts the project as it finds it."
                    )
                load.review(run, warehouse, list(wiring_problems(wiring, run.project)))
        except WarehouseError as cause:
            raise error(
                f"The ledger cannot be used: {gist(cause)}",
                "Nothing may land without its trace: make the target's schema writable.",
            ) from cause
        for notice in run.bound.notices:
            self._say(printable(f"contract_guard: {notice}"))

    def check_started(self) -> None:
        if not self._is_started:
            heading = f"contract_guard found {counted(len(self._problems), 'problem')}"
            lines = [f"{heading}, so nothing was built.", *map(str, self._problems)]
            raise StoppedError("\n".join(map(printable, lines)))

    def open(self, key: BuildKey, warehouse: Warehouse, request: Request) -> Build:
        self.check_started()
        asset = self.run.project.assets[key[0]]
        request = self.rebuilds.continued(asset.id, request)
        build = self.builds[key] = Build(self.run, warehouse, asset, request)
        build.open()
        if self.rebuilds.is_abandoned(asset.id):
            self.builds.pop(key).close()
            raise StoppedError(f"contract_guard: skipped, as the rebuild of {asset.name} failed.")
        if build.plan.accumulates:
            self.rebuilds.begin_batch(asset.id, request)
        return build

    def close(self, key: BuildKey) -> None:
        build = self.builds.pop(key)
        if build.plan.accumulates:
            self.rebuilds.end_batch(build.asset.id, build.request)
        build.close()
        if build.decision:
            self._remark(build.decision)
        if self.run.invocation.partial == "dbt clone":  # It runs no end hook.
            self._write_report(is_complete=True)

    def fail(self, key: BuildKey, cause: Exception) -> None:
        """Raises the refusal. Returns if dbt's own error says it better."""
        if (build := self.builds.pop(key, None)) is None:
            return
        if build.plan.accumulates:
            self.rebuilds.abandon(build.asset.id)
        try:
            decision = build.fail(cause)
        except WarehouseError as failure:
            raise StoppedError(
                f"contract_guard stopped {build.asset.name}, and could not write its trace: "
                f"{gist(failure)} Make the ledger's tables writable, then build again."
            ) from cause
        self._write_report(is_complete=self.run.invocation.partial == "dbt clone")
        is_own = isinstance(cause, RefusedError | GuardError | WarehouseError)
        if is_own or decision.outcome is Outcome.BLOCKED:
            raise StoppedError(wording.refusal(decision)) from cause

    def end(self, warehouse: Warehouse, failures: Mapping[str, str | None]) -> str | None:
        """`failures` has dbt's error, or None, for each node. Returns why the run must fail."""
        run = self.run
        # Only a custom materialization, which the guard does not wrap, leaves a build open.
        for (asset_id, _), build in self.builds.items():
            if failure := failures.get(asset_id):
                build.fail(failure)
        load.trace_the_rest(run, warehouse, failures)
        run_end.recheck(run, warehouse)
        for decision in run.source_decisions.values():
            self._remark(decision)
        for asset in map(run.project.assets.__getitem__, self.rebuilds.unfinished()):
            stage = ambient_dialect().name_of(
                asset.node["database"], asset.node["schema"], stage_name(asset)
            )
            warehouse.commit_aside([engine().dropping("table", stage)])
        load.finish(run, warehouse)
        self._write_report(is_complete=True)
        self._notify(warehouse)
        self._say(f"{wording.summary(run.decisions)}\nEvidence: decision_traces, and {REPORT}.")
        # A refusal that failed no node of dbt's must still fail the run.
        unnoticed = [
            decision
            for decision in run.decisions
            if not decision.lands and not failures.get(decision.asset_id or "")
        ]
        for decision in unnoticed:
            if decision.asset_id not in run.source_decisions or not any(failures.values()):
                self._say(wording.refusal(decision))
        names = listed(decision.asset for decision in unnoticed)
        is_silent = unnoticed and not any(failures.values())
        return f"contract_guard refused {names}." if is_silent else None

    def _notify(self, warehouse: Warehouse) -> None:
        run = self.run
        if run.policy.webhooks:
            delivery = notices.deliver(run.ledger, warehouse, run.policy, os.environ)
            if delivery.sent or delivery.waiting:
                self._say(printable(f"contract_guard: {delivery}"))

    def _remark(self, decision: Decision) -> None:
        for remark in wording.remarks(decision):
            self._say(f"contract_guard: {printable(decision.asset)}: {remark}")

    def _write_report(self, *, is_complete: bool) -> None:
        with self._reporting:
            document = documents.run_document(
                self.run.invocation.id,
                list(self.run.decisions),
                self._problems,
                is_complete=is_complete,
            )
            self._report.parent.mkdir(parents=True, exist_ok=True)
            draft = self._report.with_suffix(".tmp")
            draft.write_text(_in_lines(document), encoding="utf-8")
            draft.replace(self._report)


def _in_lines(document: Mapping[str, Any]) -> str:
    """A line for each decision. With `indent`, Python would not use its C encoder."""
    facts = json.dumps({key: value for key, value in document.items() if key != "decisions"})
    decisions = ",\n".join(map(json.dumps, document["decisions"]))
    return f'{facts[:-1]}, "decisions": [\n{decisions}\n]}}\n'
