"""A model's dbt tests as rules. The four built-in ones join the audit query where they can."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

from sqlglot import exp

from contract_guard.contracts.dbt.constraints import foreign_key, referenced
from contract_guard.contracts.dbt.places import Places
from contract_guard.dialects import ambient_dialect
from contract_guard.manifest import config_uses, data_tests
from contract_guard.manifest.project import Asset, Project
from contract_guard.rules import model
from contract_guard.rules.model import NONE_ALLOWED, Limit, OnViolation, Rule
from contract_guard.sql.parsing import UnreadableSqlError, parse_query, tables_read

_NAME = re.compile(r'([^\W\d]\w*)|"([^"]+)"|`([^`]+)`')
_THRESHOLD = re.compile(r"\s*(!=|<>|>=|<=|>|<|=)\s*(\d+)\s*")
# dbt says when a test fails, and a limit when it passes.
_PASSES = {
    "!=": "mustBe",
    "<>": "mustBe",
    ">": "mustBeLessOrEqualTo",
    ">=": "mustBeLessThan",
    "<": "mustBeGreaterOrEqualTo",
    "<=": "mustBeGreaterThan",
    "=": "mustNotBe",
}


def rules_of(project: Project, asset: Asset, places: Places) -> Iterator[Rule]:
    # A snapshot's tests are about its history, with the columns that dbt adds.
    is_plain = asset.kind != "snapshot"
    for test in data_tests.about(project, asset):
        generic = test.node.get("test_metadata") or {}
        column = _plain_name((generic.get("kwargs") or {}).get("column_name"))
        is_mild = str(test.config.get("severity")).lower() == "warn"
        common: dict[str, Any] = {
            "id": generic.get("name") or data_tests.SINGULAR,
            "location": places.of(asset, column, generic["name"]) if generic else test.location,
            "paths": ((column,),) if column else (),
            "on_violation": OnViolation.WARN if is_mild else OnViolation.BLOCK,
            "test_id": test.id,
        }
        warns, fails = (_limit(test.config.get(key) or "!= 0") for key in ("warn_if", "error_if"))
        rule = _built_in(project, test, common) if column and warns and fails and is_plain else None
        if rule and warns and fails:
            yield replace(rule, limit=warns if is_mild else fails)
            if warns != fails and not is_mild:
                yield replace(rule, limit=warns, on_violation=OnViolation.WARN)
        elif why := _obstacle(project, asset, test):
            yield model.Unenforced(promise=f"the dbt test {test.name} passes", why=why, **common)
        else:
            yield model.DbtTest(name=test.name, **common)


def _plain_name(written: object) -> str | None:
    """None for an expression."""
    match = _NAME.fullmatch(str(written).strip()) if written else None
    return next(filter(None, match.groups())) if match else None


def _limit(condition: str) -> Limit | None:
    if (match := _THRESHOLD.fullmatch(condition)) is None:
        return None
    is_any = data_tests.tolerated(condition) == 0
    return NONE_ALLOWED if is_any else Limit(((_PASSES[match[1]], (Decimal(match[2]),)),))


def _built_in(project: Project, test: Asset, common: dict[str, Any]) -> Rule | None:
    """None if only dbt's own SQL says what the test means."""
    generic, config = test.node["test_metadata"], test.config
    name, given, where = generic["name"], generic["kwargs"], config.get("where")
    is_altered = config.get("limit") is not None or config.get("fail_calc") not in (
        None,
        "count(*)",
    )
    is_overridden = (
        generic.get("namespace")
        or "*" in project.test_overrides
        or data_tests.is_redefined(project, test)
    )
    if is_altered or is_overridden or (where and not _is_on_its_own_rows(where)):
        return None
    common = common | {"where": where}
    if name == "not_null":
        return model.Present(**common)
    if name == "unique":
        return model.Distinct(**common)
    if name == "accepted_values" and (
        values := _values(given.get("values"), given.get("quote", True))
    ):
        return model.Allowed(values=values, **common)
    if name == "relationships":
        target, field = referenced(project, test, given.get("to")), _plain_name(given.get("field"))
        return foreign_key(target, [field], **common) if target and field else None
    return None


def _is_on_its_own_rows(where: str) -> bool:
    """In the audit query, the rows do not go by their table's name."""
    query = f"select 1 where (\n{where}\n)"
    try:
        columns = parse_query(query, ambient_dialect()).find_all(exp.Column)
    except UnreadableSqlError:
        return False
    return not (tables_read(query, ambient_dialect()) or any(column.table for column in columns))


def _values(written: object, is_quoted: object) -> tuple[str, ...] | None:
    if not isinstance(written, list):
        return None
    texts = [value for value in written if isinstance(value, str)]
    # dbt renders these as Jinja, and pastes the rest into its SQL.
    if (texts and not is_quoted) or any(data_tests.is_template(t) or "\\" in t for t in texts):
        return None
    return tuple(str(value).replace("''", "'") for value in written)


def _obstacle(project: Project, asset: Asset, test: Asset) -> str | None:
    """Why the test cannot be run on rows that have not landed."""
    others = {*test.parents} - {asset.id}
    if later := others & project.descendants(asset.id).keys() if others else ():
        return f"it reads {project.assets[min(later)].name}, which is built afterwards"
    if config_uses.reads_rows_to_compile(project, test):
        return "it runs queries as it compiles, which cannot see the new rows"
    return None
