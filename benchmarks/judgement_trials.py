"""Builds edits without the guard to learn what they do, then with it to see what it decides."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from judgement_copies import Copy, Run
from judgement_edits import PROJECT_FILE, Edit
from judgement_oracle import differs
from judgement_subject import Subject
from judgement_verdicts import Decisions, Verdict

Result = dict[str, Any]


def batches(edits: Iterable[Edit], size: int) -> list[list[Edit]]:
    """Edits share a build only within a channel, lest one channel draw attention to another."""
    found: list[list[Edit]] = []
    for edit in edits:
        fitting = (b for b in found if len(b) < size and all(_apart(edit, other) for other in b))
        if batch := next(fitting, None):
            batch.append(edit)
        else:
            found.append([edit])
    return found


def _apart(one: Edit, other: Edit) -> bool:
    if one.is_global or other.is_global or one.channel != other.channel:
        return False
    files = [{each.path for each in edit.replacements} for edit in (one, other)]
    return not one.reach & other.reach and files[0] & files[1] <= {PROJECT_FILE}


class Bench:
    """One process's own copies of the project."""

    def __init__(self, subject: Subject, folder: Path) -> None:
        self.subject = subject
        self.plain = subject.plain.copy_to(folder / "plain")
        self.guarded = subject.guarded.copy_to(folder / "guarded")

    def judge(self, edits: Sequence[Edit]) -> list[Result]:
        truths = dict(self._truths(edits))
        sound = [edit for edit in edits if truths[edit.id]["oracle"] in ("changing", "harmless")]
        verdicts = dict(self._verdicts(sound)) if sound else {}
        return [
            {
                "id": edit.id,
                "channel": edit.channel,
                "kind": edit.kind,
                "intent": "refactor" if edit.is_refactor else "mutation",
                **truths[edit.id],
                **verdicts.get(edit.id, {"outcome": None, "published": False}),
                "diff": edit.diff(),
            }
            for edit in edits
        ]

    def _edited(self, copy: Copy, edits: Sequence[Edit]) -> AbstractContextManager[None]:
        baseline = self.subject.plain if copy is self.plain else self.subject.guarded
        return copy.edited(baseline, [each for edit in edits for each in edit.replacements])

    def _build(self, copy: Copy, edits: Sequence[Edit]) -> Run:
        total = Run(set(), {})
        nodes = [self.subject.nodes[id] for edit in edits for id in sorted(edit.reach)]
        for command, kind in (("seed", "seed"), ("run", "model")):
            if names := [".".join(node.fqn) for node in nodes if node.resource_type == kind]:
                run = copy.run(command, "--select", *names)
                total = Run(total.built | run.built, total.errors | run.errors)
        return total

    def _failure(self, edit: Edit, run: Run) -> str | None:
        if unbuilt := [id for id in self.subject.stored(edit.reach) if id not in run.built]:
            errors = (run.errors[id] for id in [*unbuilt, ""] if id in run.errors)
            return next(errors, f"{unbuilt[0]} was not built.")
        return None

    def _truths(self, edits: Sequence[Edit]) -> Iterator[tuple[str, Result]]:
        subject, contracted = self.subject, self.subject.contracted
        with self._edited(self.plain, edits):
            run = self._build(self.plain, edits)
            reached = {id for edit in edits for id in edit.reach if id in contracted}
            tables = subject.tables(self.plain, reached)
        for edit in edits:
            ids = sorted(edit.reach & reached)
            if "" in run.errors and len(edits) > 1:
                yield from self._truths([edit])
            elif failure := self._failure(edit, run):
                yield edit.id, {"oracle": "unbuildable", "reason": failure}
            elif changed := [
                id for id in ids if differs(subject.expected[id], tables[id], contracted[id])
            ]:
                yield edit.id, {"oracle": "changing", "changed": changed}
            elif any(subject.expected[id].types != tables[id].types for id in ids):
                yield edit.id, {"oracle": "reshaped"}
            else:
                yield edit.id, {"oracle": "harmless"}

    def _verdicts(self, edits: Sequence[Edit]) -> Iterator[tuple[str, Result]]:
        subject, is_shared = self.subject, len(edits) > 1
        with self._edited(self.guarded, edits):
            run = self._build(self.guarded, edits)
            reached = {id for edit in edits for id in edit.reach if id in subject.contracted}
            tables = subject.tables(self.guarded, reached)
            with self.guarded.connect() as connection:
                decisions = Decisions(connection, subject.earlier_traces)
        for edit in edits:
            verdict = decisions.verdict(edit.reach if is_shared else None)
            if verdict.outcome == "allowed" and (failure := self._failure(edit, run)):
                verdict = Verdict("error", failure)
            if is_shared and _may_be_a_neighbours_fault(edit, verdict):
                yield from self._verdicts([edit])
                continue
            # A table may keep its rows, or take the new rows as the unedited code would.
            wrong = [
                id
                for id in sorted(edit.reach & reached)
                if differs(subject.live[id], tables[id], subject.contracted[id])
                and differs(subject.expected[id], tables[id], subject.contracted[id])
            ]
            yield edit.id, {**asdict(verdict), "published": bool(wrong), "wrong_tables": wrong}


def _may_be_a_neighbours_fault(edit: Edit, verdict: Verdict) -> bool:
    if verdict.outcome == "allowed":
        return False
    has_own_cause = verdict.outcome == "blocked" or {*verdict.rules} - {"changeConnected"}
    return edit.is_refactor or not has_own_cause
