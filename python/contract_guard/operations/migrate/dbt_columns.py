"""The columns, tests and constraints that each of the two versions has in dbt's YAML."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from contract_guard.checks.context import Context
from contract_guard.contracts import changes
from contract_guard.contracts.dbt.contracts import native_contracts
from contract_guard.core.types import ColumnType, Family, Shape, parse_type, row_type
from contract_guard.core.yaml_editor import remove, styled
from contract_guard.manifest import data_tests
from contract_guard.manifest.documentation import classification_of, unquoted
from contract_guard.operations.migrate import stored_yaml
from contract_guard.operations.migrate.entries import Entry, copied, drop, mentions, put, section
from contract_guard.operations.migrate.stored_contract import odcs_part
from contract_guard.operations.migrate.subject import Subject
from contract_guard.sql.dialect import Dialect

TESTS = ("data_tests", "tests")


@dataclass
class Declared:
    columns: list[Entry]
    tests: list[Any]
    constraints: list[Entry]
    dropped: list[str] = field(default_factory=list)
    """The tests and constraints that were left out, as they need a column that it lacks."""

    def copy(self) -> Declared:
        return Declared(copied(self.columns), copied(self.tests), copied(self.constraints))

    def column(self, name: str) -> Entry | None:
        return next((each for each in self.columns if name_of(each) == name.lower()), None)

    def leave_out(self, names: Collection[str]) -> None:
        def is_gone(column: Entry) -> bool:
            return bool({name_of(column), name_of(column).partition(".")[0]} & {*names})

        gone = [column for column in self.columns if is_gone(column)]
        self.columns = [column for column in self.columns if not is_gone(column)]
        self.dropped += [f"those on {c['name']}" for c in gone if any(map(c.get, TESTS))]
        own = {"tests": self.tests, "constraints": self.constraints}
        for holder in (own, *self.columns):
            for key in (*TESTS, "constraints"):
                found = drop(holder, key, lambda each: mentions(_inputs(each), names))
                self.dropped += map(_title, found)


def name_of(column: Entry) -> str:
    return unquoted(str(column["name"])).lower()


def was_enforced(subject: Subject) -> bool:
    contract = subject.contract
    if contract is None or contract.allows_extra_columns:
        return False
    is_typed = all(each.is_cast for each in contract.fields)
    return odcs_part(contract) is None or (is_typed and subject.asset.has_enforced_contract)


def for_new_version(
    written: Declared, subject: Subject, shape: Shape | None, dialect: Dialect
) -> Declared:
    own_ref = re.compile(rf"""ref\(\s*['"]{re.escape(subject.new.name)}['"][^)]*\)""")
    lists = (written.columns, written.tests, written.constraints)
    declared = Declared(*(copied(e, lambda t: own_ref.sub(subject.new.ref, t)) for e in lists))
    if shape is None:
        return declared
    was, is_enforced = row_type(subject.old_shape), subject.asset.has_enforced_contract
    lost = _names(subject.old_shape) - _names(shape)
    secrets = (classification_of(c) for c in declared.columns if name_of(c) in lost)
    label = next(filter(None, secrets), None)
    declared.leave_out(lost)
    for name, kind in shape:
        column, is_secret = declared.column(name), label and was.member(name) is None
        if column is None and (is_enforced or is_secret):
            declared.columns.append(column := _column(name))
            if is_secret:  # It may be the classified column under another name.
                put(column, "config", {"meta": {"classification": label}})
        if column and (is_enforced or (column.get("data_type") and was.member(name) != kind)):
            _set_type(column, kind, dialect)
    return declared


def for_old_version(
    written: Declared, subject: Subject, shape: Shape | None, context: Context
) -> Declared:
    declared, dialect = written.copy(), context.deployed.dialect
    contract, is_enforced = subject.contract, was_enforced(subject)
    if subject.old_shape:
        listed = {*map(name_of, declared.columns)} if is_enforced else set()
        declared.leave_out((_names(shape or ()) | listed) - _names(subject.old_shape))
    for name, kind in subject.old_shape:
        column, promised = declared.column(name), contract and contract.field_of(name)
        if promised and promised.is_cast:
            if column is None:
                declared.columns.append(column := _column(name))
            own = promised.physical_type
            if own and parse_type(str(column.get("data_type") or "unknown")) != own:
                put(column, "data_type", own.text)
            if promised.classified and not (odcs_part(contract) or classification_of(column)):
                put(section(column, "config", {}), "meta", {"classification": "restricted"})
        elif column and column.get("data_type") and row_type(shape or ()).member(name) != kind:
            _set_type(column, kind, dialect)
    if contract:
        _restore_tests(declared, subject, context)
        _restore_constraints(declared, subject, context)
    if is_enforced:  # dbt gives the table its columns in this order.
        order = {name.lower(): index for index, (name, _) in enumerate(subject.old_shape)}
        declared.columns.sort(key=lambda column: order.get(name_of(column), len(order)))
    return declared


def _restore_tests(declared: Declared, subject: Subject, context: Context) -> None:
    """Those of each column whose tests were edited. None stands for the model itself."""
    project, parameters = context.proposed.project, context.policy.run_parameters
    proposed = data_tests.tests_of(project, subject.asset, context.invocation.settings, parameters)
    was, now = (
        [test for test in tests if not test["is_singular"]]
        for tests in (context.deployed.terms(subject.asset.id), proposed)
    )
    edited = {test["column"] for test in (*was, *now) if (test in was) != (test in now)}
    declared.tests = [test for test in declared.tests if _column_of(test) not in edited]
    for name in sorted(edited, key=str):
        column = declared.column(unquoted(name)) if name else None
        if column is None and name in _names(subject.old_shape):
            declared.columns.append(column := _column(name))
        own = (test for test in was if test["column"] == name)
        tests = [stored_yaml.test_entry(t, project, names_column=column is None) for t in own]
        if column is None:
            declared.tests += map(styled, tests)
        else:
            remove(column, "tests")
            put(column, "data_tests", tests)


def _restore_constraints(declared: Declared, subject: Subject, context: Context) -> None:
    project, deployed = context.proposed.project, stored_yaml.constraints_of(subject.contract)
    natives = native_contracts(project, context.invocation.project_dir, subject.asset.__eq__)
    now = dict(natives).get(subject.asset.id)
    if all(now and changes.is_in(now, rule, project.dialect) for rule in deployed):
        return
    declared.constraints = []
    for each in declared.columns:
        remove(each, "constraints")
    for rule in deployed:
        entry = stored_yaml.constraint_entry(rule, project)
        if len(rule.paths) == 1 and (column := declared.column(entry["columns"][0])):
            del entry["columns"]
            section(column, "constraints", []).append(styled(entry))
        else:
            declared.constraints.append(styled(entry))


def _set_type(column: Entry, kind: ColumnType, dialect: Dialect) -> None:
    """Unless the type that it has will do."""
    if written := column.get("data_type"):
        own = dialect.declared(parse_type(str(written)))
        is_cast = dialect.takes_any_decimal and own.family is kind.family is Family.DECIMAL
        if is_cast or own.family is Family.UNKNOWN or own.admits(kind):
            return
    put(column, "data_type", kind.text)


def _column(name: str) -> Entry:
    is_plain = re.fullmatch(r"[a-z_][a-z0-9_]*", name)
    column: Entry = styled({"name": name} if is_plain else {"name": name, "quote": True})
    return column


def _names(shape: Shape) -> set[str]:
    return {name.lower() for name, _ in shape}


def _settings(test: Any) -> Entry:
    """Of a test or a constraint, wherever dbt lets them be written."""
    if not isinstance(test, dict):
        return {}
    own = next(iter(test.values())) if len(test) == 1 else test
    return {**own, **(own.get("arguments") or {})} if isinstance(own, dict) else {}


def _inputs(test: Any) -> Sequence[Any]:
    """What may name a column of its own model."""
    others = ("arguments", "name", "test_name", "type", "to", "to_columns", "field", "values")
    return [value for key, value in _settings(test).items() if key not in others]


def _column_of(test: Any) -> str | None:
    return str(_settings(test).get("column_name") or "").lower() or None


def _title(test: Any) -> str:
    return str(test.get("test_name") or test.get("type") or next(iter(test)))
