"""Writes a deployed model's tests and constraints as dbt's YAML again."""

from __future__ import annotations

from contract_guard.manifest.data_tests import DataTest
from contract_guard.manifest.project import Project
from contract_guard.manifest.versions import Version
from contract_guard.operations.migrate.entries import Entry
from contract_guard.operations.migrate.stored_contract import odcs_part
from contract_guard.rules.keys import ForeignKey
from contract_guard.rules.model import Contract, Rule, label
from contract_guard.rules.queries import Condition

_TYPES = {"required": "not_null", "primaryKey": "primary_key", "relationship": "foreign_key"}


def test_entry(test: DataTest, project: Project, *, names_column: bool) -> str | Entry:
    # The ledger has a test's package only in a digest.
    packages = [m.split(".")[1] for m in project.macros if m.endswith(f".test_{test['name']}")]
    is_imported = packages and project.name not in packages
    name: str = f"{packages[0]}.{test['name']}" if is_imported else test["name"]
    column = {"column_name": test["column"]} if names_column and test["column"] else {}
    own = {"arguments": column | test["arguments"], "config": test["settings"]}
    given = {key: value for key, value in own.items() if value}
    return {name: given} if given else name


def constraints_of(contract: Contract | None) -> list[Rule]:
    odcs = odcs_part(contract)
    rules = contract.rules if contract else ()
    return [rule for rule in rules if not (rule.test_id or (odcs and rule in odcs.rules))]


def constraint_entry(rule: Rule, project: Project) -> Entry:
    """With `columns`, which a column's own constraint does without."""
    entry: Entry = {"type": _TYPES.get(rule.id, rule.id)}
    if isinstance(rule, Condition):
        entry["expression"] = rule.sql
    elif isinstance(rule, ForeignKey) and (target := project.assets.get(rule.target_id or "")):
        version, source = Version.of(target.id, target.name), target.node.get("source_name")
        plain = f"source({source!r}, {target.name!r})" if source else f"ref({target.name!r})"
        entry["to"] = version.ref if version else plain
        entry["to_columns"] = [*map(label, rule.target_paths)]
    elif rule.id == "constraint":
        entry["type"], _, expression = rule.expected.partition(" ")
        entry |= {"expression": expression} if expression else {}
    return entry | ({"columns": [*map(label, rule.paths)]} if rule.paths else {})
