"""Mends staged rows as the contract permits: fixes some, and takes others out to be held."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from contract_guard.checks.audit import Audited, all_rules
from contract_guard.contracts import changes
from contract_guard.core.decisions import (
    Decision,
    Finding,
    Mode,
    Sample,
    Status,
    criticality_rank,
    violations,
)
from contract_guard.core.errors import error
from contract_guard.core.text import MASK, counted, listed, quoted
from contract_guard.core.types import Shape, row_type, spelling_in
from contract_guard.dialects import ambient_dialect
from contract_guard.ledger.tables import QUARANTINE
from contract_guard.lineage.radius import all_downstream
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.runner import Run
from contract_guard.rules import findings as wording
from contract_guard.rules.check import Subject, commonest
from contract_guard.rules.compile import compile_rule
from contract_guard.rules.conversion import conversion
from contract_guard.rules.membership import is_among
from contract_guard.rules.model import Contract, Field, OnViolation, Rule, label
from contract_guard.rules.values import TEXT, InapplicableError, pointer, top_value
from contract_guard.sql.nodes import ROWS, Expression, verbatim
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.protocol import Warehouse

_MOST_ROUNDS = 5


def has_remedies(contract: Contract) -> bool:
    parts = (*contract.rules, *contract.all_fields())
    return any(field.has_fixes for field in contract.fields) or any(
        part.on_violation is OnViolation.QUARANTINE for part in parts
    )


def as_json(shape: Shape, value_of: Callable[[str], str]) -> str:
    """A row with each value as text, which loses no digit."""
    pairs = (
        f"{ambient_dialect().literal(name)}, {ambient_dialect().cast_text(value_of(name), 'VARCHAR')}"
        for name, _ in shape
    )
    return ambient_dialect().call_text("json_object", *pairs)


def json_member(document: str, name: str) -> str:
    return ambient_dialect().call_text(
        "json_member_text",
        document,
        ambient_dialect().literal(name),
        ambient_dialect().literal(pointer(name)),
    )


@dataclass
class Remedy:
    run: Run
    warehouse: Warehouse
    asset: Asset
    contract: Contract
    stage: Rows
    """A table, which this changes."""
    stored_values: str | None = None
    """SQL on a staged row: the stored row that it would replace, by `as_json`."""
    only: str = "true"
    """SQL on a staged row: whether it is to be written."""
    obstacle: Callable[[Sequence[str]], str | None] = lambda _: None
    """Why the rows in these tables cannot be held."""
    key: str | None = None
    """SQL on a staged row: the text by which a later batch's row takes its place."""
    held: int = 0
    fixed: set[str] = field(default_factory=set)
    _findings: dict[object, Finding] = field(default_factory=dict)
    _holding: list[Rule] = field(default_factory=list)
    _tables: list[str] = field(default_factory=list)

    def audit(self, subject: Callable[[], Subject], audit: Callable[[], Audited]) -> Audited:
        """Audits again after each removal, since the rows that are left must stand alone."""
        if self.run.mode(self.asset.id) is Mode.OBSERVE:
            return audit()
        fixes = [found for own in self.contract.fields if own.has_fixes for found in self._fix(own)]
        first = audited = self._waived(audit())
        for _ in range(_MOST_ROUNDS):
            rules = self._holdable(violations(audited.findings), subject)
            if not rules:
                break
            self._hold(rules)
            for found in violations(audited.findings):
                self._findings.setdefault(found.key, replace(found, remedy="quarantined", fix=None))
            if obstacle := self.obstacle(self._tables) or self._past_cap(first.rows or 0):
                return Audited([*first.findings, self._refusal(obstacle)], first.rows)
            audited = self._waived(audit())
        result = fixes + [
            f if f.refuses else self._findings.get(f.key, f) for f in audited.findings
        ]
        return Audited([*result, *self._grounds(result)], first.rows)

    def _waived(self, audited: Audited) -> Audited:
        return replace(audited, findings=self.run.grants.waived(self.asset.id, audited.findings))

    def _fix(self, own: Field) -> Iterator[Finding]:
        try:
            value = top_value(self.stage.shape, own.path)
        except InapplicableError:
            return  # The shape check reports it.
        for rule, cases in (
            ("valueMapping", [(is_among(value, [old]), new) for old, new in own.mapping]),
            (
                "defaultValue",
                [(ambient_dialect().sql(":v is null", v=value.sql), own.default)]
                * (own.default is not None),
            ),
        ):
            if not cases:
                continue
            where = ambient_dialect().sql(
                ":written and :hit",
                written=verbatim(f"({self.only})"),
                hit=ambient_dialect().any_of([hit for hit, _ in cases]),
            )
            read, rows = self.warehouse.read, f"{self.stage.sql} as {ROWS}"
            if not (
                samples := [
                    Sample(*row)
                    for row in read(
                        ambient_dialect().render(commonest(value.as_text(), self.stage.sql, where))
                    )
                ]
            ):
                continue
            branches = " ".join(
                f"when {ambient_dialect().render(hit)} then {self._typed(own, new)}"
                for hit, new in cases
            )
            name = spelling_in(self.stage.shape, label(own.path))
            ((count,),) = read(
                f"select count(*) from {rows} where {ambient_dialect().render(where)}"
            )
            engine().update(
                read,
                self.stage.sql,
                self.stage.shape,
                name,
                f"case {branches} end",
                ambient_dialect().render(where),
            )
            self.fixed.add(name)
            found = Finding(
                asset=self.contract.asset,
                rule=rule,
                column=name,
                status=Status.FAIL,
                remedy="fixed",
                expected=listed(dict.fromkeys(quoted(new) for _, new in cases))
                if not own.classified
                else MASK,
                observed=f"{counted(count, 'row')} had",
                failing_rows=count,
                location=own.location,
            )
            yield wording.with_samples(found, samples, masked=self.contract.is_classified(own.path))

    def _typed(self, own: Field, text: str | None) -> str:
        kind = row_type(self.stage.shape).member(label(own.path)) or TEXT
        given = ambient_dialect().cast_text(
            "null" if text is None else ambient_dialect().literal(text), "VARCHAR"
        )
        result, differs = conversion(given, TEXT, kind)
        if differs and self.warehouse.read(f"select {differs}")[0][0]:
            cause = f"The fix {quoted(text)} cannot be stored as {kind.text}."
            raise error(cause, "Write a value of the column's type.", own.location)
        return result

    def _holdable(
        self, broken: Sequence[Finding], subject: Callable[[], Subject]
    ) -> list[tuple[Rule, Expression]]:
        """Nothing, unless holding rows answers every violation."""
        rules = {
            wording.not_evaluated(self.contract, rule, "").key: rule
            for rule in (all_rules(self.contract, self.stage.shape) if broken else ())
            if rule.on_violation is OnViolation.QUARANTINE
        }
        if not all(found.key in rules and found.failing_rows for found in broken):
            return []
        checks = [
            (rules[f.key], compile_rule(rules[f.key], self.contract, subject())) for f in broken
        ]
        holdable = [(rule, check.offends()) for rule, check in checks if check.offends]
        return holdable if len(holdable) == len(checks) else []

    def _hold(self, rules: Sequence[tuple[Rule, Expression]]) -> None:
        read, name = self.warehouse.read, f"contract_guard_scratch_{uuid.uuid4().hex}"
        labels = (
            f"case when {ambient_dialect().render(offends)} then {ambient_dialect().literal(f'{rule.id}:{rule.column}')} end"
            for rule, offends in rules
        )
        fails = f"{self.only} and ({ambient_dialect().render(ambient_dialect().any_of([offends for _, offends in rules]))})"
        engine().temporary_table(
            read,
            name,
            f"(select concat_ws(', ', {', '.join(labels)}) as rules, "
            f"{_or_null(self.key)} as row_key, "
            f"{as_json(self.stage.shape, ambient_dialect().name_of)} as row_values, "
            f"{_or_null(self.stored_values)} as stored_values from {self.stage.sql} as {ROWS} "
            f"where {fails})",
        )
        self._tables.append(engine().temporary(name))
        self._holding += [rule for rule, _ in rules]
        self.held += read(f"select count(*) from {self._tables[-1]}")[0][0]
        engine().delete(read, self.stage.sql, fails)

    def _past_cap(self, proposed: int) -> str | None:
        cap = self.run.policy.remedies
        if not cap.is_exceeded(self.held, proposed):
            return None
        return (
            f"{self.held:,} of {counted(proposed, 'row')} would be held, "
            f"past the cap of {cap.rows:,} rows and {cap.percent:g}%"
        )

    def _refusal(self, obstacle: str) -> Finding:
        self.held = 0
        return Finding(
            asset=self.contract.asset,
            rule="quarantine",
            status=Status.FAIL,
            expected="failing rows that can be held back",
            observed=obstacle,
            location=self.contract.location,
        )

    def _grounds(self, findings: Sequence[Finding]) -> Iterator[Finding]:
        if violations(findings) or not any(finding.remedy for finding in findings):
            return
        run, asset = self.run, self.asset
        ground = Finding(
            asset=asset.name,
            rule="",
            status=Status.FAIL,
            escalates=True,
            expected="",
            observed="",
            location=self.contract.location,
        )
        # Else a writer could drop the rows that it dislikes by "tightening" the contract.
        if (accepted := run.baseline.accepted.get(asset.id)) and accepted.was_ever_whole:
            in_force = run.baseline.deployed_contract(asset.id)
            own = [rule for rule in self._holding if rule in self.contract.rules]
            if in_force and (new := [rule.id for rule in own if not changes.is_in(in_force, rule)]):
                expected, observed = (
                    "a remedy that the contract in force permits",
                    f"{listed(new)} is new",
                )
                yield replace(ground, rule="remedyNotInForce", expected=expected, observed=observed)
        if level := run.policy.remedies.criticality:
            consumers = all_downstream(run.project, asset, run.promise)
            if names := [
                i.name
                for i in consumers
                if criticality_rank(i.criticality) >= criticality_rank(level)
            ]:
                expected = f"no remedy above a consumer of criticality {level}"
                yield replace(
                    ground,
                    rule="policy.remedy",
                    expected=expected,
                    observed=f"it feeds {listed(names, 5)}",
                )

    @property
    def keys(self) -> str:
        """A query for the key of each proposed row, held or not."""
        held = (f"select row_key from {table}" for table in self._tables)
        return " union all ".join(
            [f"select {_or_null(self.key)} from {self.stage.sql} as {ROWS}", *held]
        )

    def statements(self, decision: Decision) -> list[str]:
        """For the transaction that lands the other rows, on this connection."""
        facts = [
            ambient_dialect().cast_text(ambient_dialect().call_text("uuid"), "VARCHAR"),
            *map(ambient_dialect().literal, (decision.trace_id, decision.asset, self.asset.id)),
            engine().moment(decision.decided_at),
            ambient_dialect().literal(decision.action),
        ]
        values = ", ".join(f"{fact} as c{n}" for n, fact in enumerate(facts))
        return [
            statement
            for table in self._tables
            for statement in (
                self.run.ledger.inserting(
                    QUARANTINE,
                    f"select {values}, rules, row_key, row_values, stored_values from {table}",
                ),
                f"drop table {table}",
            )
        ]


def _or_null(text: str | None) -> str:
    return text or ambient_dialect().cast_text("null", "VARCHAR")
