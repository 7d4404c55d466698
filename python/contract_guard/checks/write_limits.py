"""What a writer may do to a table's values on its own authority."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from contract_guard.core.decisions import Finding, Status
from contract_guard.core.text import MASK, counted, listed, quoted, spell
from contract_guard.dialects import ambient_dialect
from contract_guard.ledger import history
from contract_guard.operations.write.stage import STAGE, Stage
from contract_guard.pipeline.runner import Run
from contract_guard.rules.check import MOST_SAMPLES, SAMPLE_LENGTH
from contract_guard.sql.dml import Dml

_MOST_SHOWN = 20


def protections(run: Run, asset_id: str, column: str) -> set[str]:
    """`immutable` and `owner_only`, as the contract or the policy marks the column."""
    contract, name = run.contracts[asset_id], run.project.assets[asset_id].name
    own = contract.field_of(column)
    marks = {"immutable": own and own.is_immutable, "owner_only": own and own.is_owner_only}
    by_policy = (rule.protection for rule in run.policy.writes.columns if rule.covers(name, column))
    return {*by_policy, *(mark for mark, is_set in marks.items() if is_set)}


@dataclass(frozen=True)
class Limits:
    run: Run
    stage: Stage

    def grounds(self) -> Iterator[Finding]:
        stage = self.stage
        for name, _ in stage.target.shape:
            marks = protections(self.run, stage.target.asset.id, name)
            tests = [stage.is_changed(name)] if marks and stage.counts[Dml.UPDATE] else []
            if "owner_only" in marks and name.lower() in stage.given.get(Dml.INSERT, ()):
                tests.append(
                    f"(guard_operation = '{Dml.INSERT}' and {ambient_dialect().name_of(name)} is not null)"
                )
            if tests and (found := self._change(name, " or ".join(tests))):
                is_fixed = "immutable" in marks
                expected = (
                    "no change once it is stored" if is_fixed else "no value but from its owner"
                )
                yield replace(
                    found,
                    rule="write.immutable" if is_fixed else "write.ownerOnly",
                    expected=expected,
                )
        yield from self._past_cap()

    def _past_cap(self) -> Iterator[Finding]:
        run, stage, cap = self.run, self.stage, self.run.policy.writes
        updated, deleted = stage.counts[Dml.UPDATE], stage.counts[Dml.DELETE]
        if not (updated or deleted):
            return
        asset, window = stage.target.asset, timedelta(minutes=cap.window_minutes)
        earlier = history.rows_rewritten(
            run.ledger, stage.read, asset.id, run.actor, datetime.now(UTC) - window
        )
        count, own = updated + deleted + sum(earlier), stage.contract.most_rows_per_write
        most = cap.most_rows if own is None else min(own, cap.most_rows)
        if count <= min(most, cap.rows):
            return
        total = stage.read(f"select count(*) from {asset.relation}")[0][0] + earlier[1]
        if count <= most and not cap.is_exceeded(count, total):
            return
        observed = f"{updated:,} updated and {deleted:,} deleted, of {counted(total, 'row')}"
        if sum(earlier):
            observed += f", after {sum(earlier):,} by the same writer in the last {spell(window)}"
        changes = [
            c
            for name in sorted(stage.given.get(Dml.UPDATE, ()))
            if (c := self._change(name, stage.is_changed(name)))
        ]
        yield replace(
            self._ground(),
            rule="write.cap",
            expected=f"at most {most:,} rows, and at most {cap.rows:,} rows "
            f"or {cap.percent:g}% of the table",
            observed="; ".join([observed, *(f"{c.column}: {c.observed}" for c in changes[:3])]),
            before="; ".join(
                [counted(total - earlier[1], "row"), *(f"{c.column}: {c.before}" for c in changes)]
            ),
            after="; ".join(
                [
                    counted(total - earlier[1] - deleted + stage.counts[Dml.INSERT], "row"),
                    *(f"{c.column}: {c.after}" for c in changes),
                ]
            ),
            failing_rows=updated + deleted,
            rows_added=stage.counts[Dml.INSERT],
            rows_changed=updated,
            rows_removed=deleted,
        )

    def _ground(self) -> Finding:
        contract = self.stage.contract
        return Finding(
            asset=contract.asset,
            rule="",
            status=Status.FAIL,
            escalates=True,
            expected="",
            observed="",
            location=contract.location,
        )

    def _change(self, name: str, where: str) -> Finding | None:
        own = ambient_dialect().name_of(name)
        rows = self.stage.read(
            f"select {_text(self.stage.target.old(name))}, {_text(own)}, count(*), "
            "sum(count(*)) over () "
            f"from {STAGE} where {where} group by 1, 2 order by 3 desc, 1, 2 limit {MOST_SAMPLES}"
        )
        if not rows:
            return None
        total = int(rows[0][3])
        shown = [
            (self._shown(name, old), self._shown(name, new), count) for old, new, count, _ in rows
        ]
        return replace(
            self._ground(),
            column=name,
            observed=f"{counted(total, 'row')}: "
            + ", ".join(f"{old} to {new} ({count:,})" for old, new, count in shown),
            before=listed(dict.fromkeys(old for old, _, _ in shown)),
            after=listed(dict.fromkeys(new for _, new, _ in shown)),
            failing_rows=total,
            rows_changed=total,
        )

    def _shown(self, name: str, value: str | None) -> str:
        return (
            MASK
            if value is not None and name.lower() in self.run.classified_columns
            else quoted(value)
        )

    def diff(self) -> str:
        """The first rows, before and after."""
        stage = self.stage
        names = [name for name, _ in stage.target.shape]
        values = [
            _text(side(name))
            for side in (stage.target.old, ambient_dialect().name_of)
            for name in names
        ]
        where = f"guard_operation <> '{Dml.UPDATE}' or {stage.is_changed()}"
        query = (
            f"select guard_operation, {', '.join(values)} from {STAGE} where {where} "
            "order by guard_row"
        )
        lines = []
        for operation, *row in stage.read(f"{query} limit {_MOST_SHOWN}"):
            for sign, side, absent in (
                ("-", row[: len(names)], Dml.INSERT),
                ("+", row[len(names) :], Dml.DELETE),
            ):
                pairs = (
                    f"{name}={self._shown(name, value)}"
                    for name, value in zip(names, side, strict=True)
                )
                lines += [f"{sign} {listed(pairs, 30)}"] * (operation != absent)
        rest = stage.counts.total() - _MOST_SHOWN
        return "\n".join(lines + [f"... and {counted(rest, 'more row')}"] * (rest > 0))


def _text(value: str) -> str:
    return f"left(cast({value} as varchar), {SAMPLE_LENGTH})"
