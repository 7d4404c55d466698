"""The dbt tests of a contracted asset, which count as part of its contract."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from contract_guard.core.decisions import Difference, Direction
from contract_guard.core.digests import canonical, digest
from contract_guard.core.errors import Location
from contract_guard.manifest import code, normal_form, run_dates
from contract_guard.manifest.code import Settings
from contract_guard.manifest.project import Asset, Project
from contract_guard.rules.model import Rule

DataTest = Mapping[str, Any]
"""Plain values, as the ledger keeps them."""

LOOSENED, VALUES_REMOVED = "test.loosened", "test.valuesRemoved"
SINGULAR = "test"
"""The rule id of a singular test. That of a generic one is its name."""
_BUILT_IN = ("not_null", "unique", "accepted_values", "relationships")
_DEFAULTS = {"fail_calc": "count(*)", "error_if": "!= 0", "severity": "error"}
_THRESHOLD = re.compile(r"\s*(!=|<>|>=|<=|>|<|=)\s*(\d+)\s*")


@dataclass(frozen=True)
class Threshold:
    """A `warn_if` or `error_if` that compares the failures with a number."""

    operator: str
    digits: str

    @classmethod
    def parse(cls, condition: str) -> Threshold | None:
        match = _THRESHOLD.fullmatch(condition)
        return cls(match[1], match[2]) if match else None

    @property
    def tolerated(self) -> int | None:
        """The most failures that pass, if every smaller number passes too."""
        if self.operator == ">":
            return int(self.digits)
        if self.operator == ">=" and not self.digits.startswith("0"):
            return int(self.digits) - 1
        return 0 if self.operator in ("!=", "<>") and self.digits == "0" else None


@dataclass(frozen=True, kw_only=True)
class _Edit(Difference):
    """A deployed test that is changed or removed."""

    test_name: str


def tests_of(
    project: Project, asset: Asset, settings: Settings, run_parameters: Collection[str]
) -> list[DataTest]:
    tests = [_described(project, test, settings, run_parameters) for test in about(project, asset)]
    return sorted(tests, key=canonical)


def about(project: Project, asset: Asset) -> list[Asset]:
    children = map(project.assets.__getitem__, project.children.get(asset.id, ()))
    return sorted((test for test in children if _is_about(test, asset)), key=lambda test: test.id)


def _is_about(test: Asset, asset: Asset) -> bool:
    if test.kind != "test" or not test.node.get("test_metadata"):
        return test.kind == "test"
    return (test.node.get("attached_node") or test.parents[-1]) == asset.id


def _described(
    project: Project, test: Asset, values: Settings, run_parameters: Collection[str]
) -> DataTest:
    generic = test.node.get("test_metadata") or {}
    given = generic.get("kwargs") or {}
    # Packages' macros are left out, so that an upgrade does not count as editing a test.
    own = [m for m in code.macros_used(project, [test]) if m.startswith(f"macro.{project.name}.")]
    sources = [project.macros[name]["macro_sql"] for name in own]
    sources += project.test_overrides.get(generic.get("name") or "", ())
    sources += project.test_overrides.get("*", ())
    sources += [] if generic else [test.node["raw_code"]]
    forms = [normal_form.of_template(source, project.dialect) for source in sources]
    # dbt renders an argument that is written as a call, too.
    arguments = (
        normal_form.of_template(text if "{{" in text else f"{{{{ {text} }}}}", project.dialect)
        for text in _texts(given)
        if "var" in text
    )
    variables = values.variables.get(test.package, {})
    read = code.values_read([*forms, *arguments], variables, values, project.dialect)
    parts = code.without_parameters({part: digest(value) for part, value in read}, run_parameters)
    namespace = filter(None, [generic.get("namespace")])
    settings = {key: test.config.get(key) for key in ("limit", *_DEFAULTS)}
    settings["where"] = run_dates.where_of(test, values, run_parameters, project.dialect)
    settings["severity"] = str(settings["severity"] or "error").lower()
    return {
        "name": generic.get("name") or test.name,
        "is_singular": not generic,
        "column": str(given.get("column_name") or "").lower() or None,
        "arguments": {k: v for k, v in given.items() if k not in ("model", "column_name")},
        "code": digest([[form.text for form in forms], parts, *namespace]),
        "settings": {k: v for k, v in settings.items() if v not in (None, _DEFAULTS.get(k))},
    }


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)
    elif isinstance(value, str):
        yield value


def _is_same_test(new: DataTest, old: DataTest) -> bool:
    is_renamed = new["is_singular"] and old["is_singular"] and new["code"] == old["code"]
    return is_renamed or (new["name"], new["column"]) == (old["name"], old["column"])


def _has_fewer_values(new: DataTest, old: DataTest) -> bool:
    was, now = (test["arguments"].get("values") for test in (old, new))
    is_listed = old["name"] == "accepted_values" and isinstance(was, list) and isinstance(now, list)
    restored = {**new, "arguments": new["arguments"] | {"values": was}}
    return is_listed and {*map(str, now)} < {*map(str, was)} and _covers(restored, old)


def compare(
    old: Sequence[DataTest], new: Sequence[DataTest], where: Location
) -> Iterator[Difference]:
    fresh = [test for test in new if canonical(test) not in map(canonical, old)]
    for test in (test for test in old if canonical(test) not in map(canonical, new)):
        same_test = [t for t in new if _is_same_test(t, test)]
        successor = next((other for other in same_test if _covers(other, test)), None)
        rule, way = "test.tightened", Direction.TIGHTENED
        if successor is None:
            successor = next((other for other in same_test if other in fresh), None)
            rule, way = (
                (LOOSENED, Direction.LOOSENED) if successor else ("test.removed", Direction.REMOVED)
            )
            if successor and _has_fewer_values(successor, test):
                rule, way = VALUES_REMOVED, Direction.TIGHTENED
        after = _as_text(successor, test) if successor else "none"
        before = _as_text(test, test)
        yield _Edit(rule, way, before, after, test["column"], where, test_name=test["name"])
        fresh = [other for other in fresh if other is not successor]
    for test in fresh:
        after = _as_text(test, test)
        yield Difference("test.added", Direction.TIGHTENED, "none", after, test["column"], where)


def _covers(new: DataTest, old: DataTest) -> bool:
    """Whether the new test fails whenever the old one does."""
    now, was = (_DEFAULTS | test["settings"] for test in (new, old))
    thresholds = (Threshold.parse(settings["error_if"]) for settings in (now, was))
    most, most_before = (each.tolerated if each else None for each in thresholds)
    is_no_laxer = most is not None and most_before is not None and most <= most_before
    # Dropping a `where` tightens only the built-in tests: a recency test gets easier to pass.
    is_monotonic = old["name"] in _BUILT_IN and most_before is not None
    return (
        new["code"] == old["code"]
        and _arguments(new) == _arguments(old)
        and now["severity"] in ("error", was["severity"])
        and now["fail_calc"] == was["fail_calc"]
        and (now.get("where") == was.get("where") or (is_monotonic and "where" not in now))
        and now.get("limit") in (None, was.get("limit"))
        and (now["error_if"] == was["error_if"] or is_no_laxer)
    )


def _arguments(test: DataTest) -> str:
    arguments = dict(test["arguments"])
    if isinstance(arguments.get("values"), list):
        arguments["values"] = sorted(map(str, arguments["values"]))
    return canonical(arguments)


def title_of(rule: Rule) -> str:
    return f"dbt test {_test_name(rule)}"


def _test_name(rule: Rule) -> str | None:
    return rule.name if rule.id == SINGULAR else rule.id


def concerns(difference: Difference, rule: Rule) -> bool:
    """Whether it is an edit of the test that the rule stands for, or of one with its name."""
    return isinstance(difference, _Edit) and difference.test_name == _test_name(rule)


def _as_text(test: DataTest, before: DataTest) -> str:
    details = [f"{key} {value}" for key, value in (test["arguments"] | test["settings"]).items()]
    if test["code"] != before["code"]:
        details.append("with other SQL or vars")
    return f"dbt test {test['name']}" + (f" ({', '.join(details)})" if details else "")
