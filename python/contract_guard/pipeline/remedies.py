"""Applies the remedies that a contract permits: fixes some staged rows, and quarantines others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from contract_guard.checks.audit import all_rules
from contract_guard.checks.candidate import Candidate, Result
from contract_guard.checks.context import Context
from contract_guard.checks.rows import subject_of
from contract_guard.contracts import changes
from contract_guard.core.decisions import (
    Decision,
    Finding,
    Mode,
    Sample,
    Status,
    criticality_rank,
)
from contract_guard.core.errors import error
from contract_guard.core.text import MASK, counted, listed, quoted
from contract_guard.core.types import Shape, row_type, spelling_in
from contract_guard.ledger.tables import QUARANTINE
from contract_guard.lineage.radius import all_downstream
from contract_guard.manifest.project import Asset
from contract_guard.rules import findings as wording
from contract_guard.rules.compile import compile_rule
from contract_guard.rules.conversion import conversion
from contract_guard.rules.membership import is_among
from contract_guard.rules.model import Contract, Field, OnViolation, Rule, label
from contract_guard.rules.subject import commonest
from contract_guard.rules.values import TEXT, InapplicableError, pointer, top_value
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import ROWS, Expression, verbatim
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.protocol import Warehouse
from contract_guard.warehouse.scratch import Scratch

_MOST_ROUNDS = 5
CheckFunction = Callable[[Context, Warehouse, Candidate], Result]


def has_remedies(contract: Contract) -> bool:
    parts = (*contract.rules, *contract.all_fields())
    return any(field.has_fixes for field in contract.fields) or any(
        part.on_violation is OnViolation.QUARANTINE for part in parts
    )


def as_json(shape: Shape, value_of: Callable[[str], str], dialect: Dialect) -> str:
    """A row with each value as text, which loses no digit."""
    pairs = (
        f"{dialect.literal(name)}, {dialect.cast_text(value_of(name), 'VARCHAR')}"
        for name, _ in shape
    )
    return dialect.call_text("json_object", *pairs)


def json_member(document: str, name: str, dialect: Dialect) -> str:
    return dialect.call_text(
        "json_member_text",
        document,
        dialect.literal(name),
        dialect.literal(pointer(name)),
    )


@dataclass
class Remedy:
    context: Context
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
    on_change: Callable[[set[str]], None] = lambda _: None
    """Called with the fixed columns, if any staged row was changed or removed."""
    held: int = 0
    fixed: set[str] = field(default_factory=set)
    _findings: dict[object, Finding] = field(default_factory=dict)
    _holding: list[Rule] = field(default_factory=list)
    _scratch: Scratch = field(init=False)

    def __post_init__(self) -> None:
        self._scratch = Scratch(self.warehouse, "held")

    def apply(self, check: CheckFunction, candidate: Candidate) -> Result:
        """Audits again after each removal, since the rows that are left must pass by themselves."""
        context, warehouse = self.context, self.warehouse
        if context.diff.mode(self.asset.id) is Mode.OBSERVE:
            return check(context, warehouse, candidate)
        fixes = [found for own in self.contract.fields if own.has_fixes for found in self._fix(own)]
        first = result = check(context, warehouse, candidate)
        broken = context.breaches(self.asset, result.findings)
        for _ in range(_MOST_ROUNDS):
            if not (rules := self._holdable(broken, candidate)):
                break
            self._hold(rules)
            for found in broken:
                self._findings.setdefault(found.key, replace(found, remedy="quarantined", fix=None))
            if obstacle := self.obstacle(list(self._scratch.names)) or self._past_cap(
                first.rows or 0
            ):
                return replace(first, findings=[*first.findings, self._refusal(obstacle)])
            result = check(context, warehouse, candidate)
            broken = context.breaches(self.asset, result.findings)
        findings = fixes + [
            f if f in broken else self._findings.get(f.key, f) for f in result.findings
        ]
        if self.held or self.fixed:
            self.on_change(self.fixed)
            findings += () if broken else self._escalations()
        return replace(result, findings=findings, rows=first.rows)

    def _fix(self, own: Field) -> Iterator[Finding]:
        dialect = self.warehouse.dialect
        try:
            value = top_value(self.stage.shape, own.path, self.warehouse.dialect)
        except InapplicableError:
            return  # The shape check reports it.
        for rule, cases in (
            ("valueMapping", [(is_among(value, [old]), new) for old, new in own.mapping]),
            (
                "defaultValue",
                [(dialect.sql(":v is null", v=value.sql), own.default)] * (own.default is not None),
            ),
        ):
            if not cases:
                continue
            where = dialect.sql(
                ":written and :hit",
                written=verbatim(f"({self.only})"),
                hit=dialect.any_of([hit for hit, _ in cases]),
            )
            read, rows = self.warehouse.read, f"{self.stage.sql} as {ROWS}"
            if not (
                samples := [
                    Sample(*row)
                    for row in read(
                        dialect.render(commonest(value.as_text(), self.stage.sql, where, dialect))
                    )
                ]
            ):
                continue
            branches = " ".join(
                f"when {dialect.render(hit)} then {self._typed(own, new)}" for hit, new in cases
            )
            name = spelling_in(self.stage.shape, label(own.path))
            ((count,),) = read(f"select count(*) from {rows} where {dialect.render(where)}")
            self.warehouse.engine.update(
                self.warehouse.execute,
                self.stage.sql,
                self.stage.shape,
                name,
                f"case {branches} end",
                dialect.render(where),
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
        dialect = self.warehouse.dialect
        kind = row_type(self.stage.shape).member(label(own.path)) or TEXT
        given = dialect.cast_text("null" if text is None else dialect.literal(text), "VARCHAR")
        result, differs = conversion(given, TEXT, kind, dialect)
        if differs and self.warehouse.read(f"select {differs}")[0][0]:
            cause = f"The fix {quoted(text)} cannot be stored as {kind.text}."
            raise error(cause, "Write a value of the column's type.", own.location)
        return result

    def _holdable(
        self, broken: Sequence[Finding], candidate: Candidate
    ) -> list[tuple[Rule, Expression]]:
        """Nothing, unless holding rows answers every violation."""
        rules = {
            wording.not_evaluated(self.contract, rule, "").key: rule
            for rule in (
                all_rules(self.contract, self.stage.shape, self.warehouse.dialect) if broken else ()
            )
            if rule.on_violation is OnViolation.QUARANTINE
        }
        if not all(found.key in rules and found.failing_rows for found in broken):
            return []
        checks = [
            (
                rules[f.key],
                compile_rule(
                    rules[f.key], self.contract, subject_of(self.context, self.warehouse, candidate)
                ),
            )
            for f in broken
        ]
        holdable = [(rule, check.offends()) for rule, check in checks if check.offends]
        return holdable if len(holdable) == len(checks) else []

    def _hold(self, rules: Sequence[tuple[Rule, Expression]]) -> None:
        dialect = self.warehouse.dialect
        labels = (
            f"case when {dialect.render(offends)} "
            f"then {dialect.literal(f'{rule.id}:{rule.column}')} end"
            for rule, offends in rules
        )
        fails = (
            f"{self.only} and ({dialect.render(dialect.any_of([offends for _, offends in rules]))})"
        )
        held = self._scratch.table(
            f"(select concat_ws(', ', {', '.join(labels)}) as rules, "
            f"{self._or_null(self.key)} as row_key, "
            f"{as_json(self.stage.shape, dialect.name_of, dialect)} as row_values, "
            f"{self._or_null(self.stored_values)} as stored_values from {self.stage.sql} as {ROWS} "
            f"where {fails})",
        )
        self._holding += [rule for rule, _ in rules]
        self.held += self._scratch.count(held)
        self.warehouse.engine.delete(self.warehouse.execute, self.stage.sql, fails)

    def _past_cap(self, proposed: int) -> str | None:
        cap = self.context.policy.remedies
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

    def _escalations(self) -> Iterator[Finding]:
        context, asset = self.context, self.asset
        escalation = Finding(
            asset=asset.name,
            rule="",
            status=Status.FAIL,
            escalates=True,
            expected="",
            observed="",
            location=self.contract.location,
        )
        # Else a writer could drop the rows that it dislikes by "tightening" the contract.
        if (state := context.deployed.assets.get(asset.id)) and state.was_ever_whole:
            deployed = context.diff.deployed_contract(asset.id)
            own = [rule for rule in self._holding if rule in self.contract.rules]
            if deployed and (
                new := [
                    rule.id
                    for rule in own
                    if not changes.is_in(deployed, rule, self.warehouse.dialect)
                ]
            ):
                expected, observed = (
                    "a remedy that the deployed contract permits",
                    f"{listed(new)} is new",
                )
                yield replace(
                    escalation, rule="remedyNotInForce", expected=expected, observed=observed
                )
        if level := context.policy.remedies.criticality:
            consumers = all_downstream(context.guarded.project, asset, context.guarded.promise)
            if names := [
                i.name
                for i in consumers
                if criticality_rank(i.criticality) >= criticality_rank(level)
            ]:
                expected = f"no remedy above a consumer of criticality {level}"
                yield replace(
                    escalation,
                    rule="policy.remedy",
                    expected=expected,
                    observed=f"it feeds {listed(names, 5)}",
                )

    @property
    def keys(self) -> str:
        """A query for the key of each proposed row, held or not."""
        held = (f"select row_key from {table}" for table in self._scratch.names)
        return " union all ".join(
            [f"select {self._or_null(self.key)} from {self.stage.sql} as {ROWS}", *held]
        )

    def statements(self, decision: Decision) -> list[str]:
        """For the transaction that publishes the other rows, on this connection."""
        dialect = self.warehouse.dialect
        facts = [
            dialect.cast_text(dialect.call_text("uuid"), "VARCHAR"),
            *map(dialect.literal, (decision.trace_id, decision.asset, self.asset.id)),
            self.warehouse.engine.moment(decision.decided_at),
            dialect.literal(decision.action),
        ]
        values = ", ".join(f"{fact} as c{n}" for n, fact in enumerate(facts))
        return [
            statement
            for table in self._scratch.names
            for statement in (
                self.context.ledger.inserting(
                    QUARANTINE,
                    f"select {values}, rules, row_key, row_values, stored_values from {table}",
                ),
                f"drop table {table}",
            )
        ]

    def _or_null(self, text: str | None) -> str:
        return text or self.warehouse.dialect.cast_text("null", "VARCHAR")
