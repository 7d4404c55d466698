"""The dbt tests of a contracted asset, which count as part of its contract."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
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
_CEILING = re.compile(r"(?:!=|<>)\s*0|>\s*(\d+)|>=\s*([1-9]\d*)")
_TEMPLATE = re.compile(r"\{[{%]|^\s*(env_var|var|ref|source|doc)\s*\(")


def tests_of(
    project: Project, asset: Asset, settings: Settings, run_parameters: Collection[str]
) -> list[DataTest]:
    tests = [_described(project, test, settings, run_parameters) for test in about(project, asset)]
    return sorted(tests, key=canonical)


def about(project: Project, asset: Asset) -> list[Asset]:
    children = map(project.assets.__getitem__, project.children.get(asset.id, ()))
    return sorted((test for test in children if _is_about(test, asset)), key=lambda test: test.id)


def is_redefined(project: Project, test: Asset) -> bool:
    """Whether a generic test may mean something else here than its name usually does."""
    generic = test.node["test_metadata"]
    name, macros = generic["name"], test.node["depends_on"].get("macros") or ()
    is_replaced = any(each.endswith(f".test_{name}") and each in project.macros for each in macros)
    return name in project.test_overrides or (is_replaced and not generic.get("namespace"))


def is_template(argument: object) -> bool:
    """Whether dbt renders this argument of a test."""
    return _TEMPLATE.search(str(argument)) is not None


def tolerated(condition: str) -> int | None:
    """How many failures pass a `warn_if` or `error_if`. None if that is no plain number."""
    if (match := _CEILING.fullmatch(condition.strip())) is None:
        return None
    return int(match[1]) if match[1] else int(match[2] or 1) - 1


def _is_about(test: Asset, asset: Asset) -> bool:
    if test.kind != "test" or not test.node.get("test_metadata"):
        return test.kind == "test"
    return (test.node.get("attached_node") or test.parents[-1]) == asset.id


def _described(
    project: Project, test: Asset, values: Settings, run_parameters: Collection[str]
) -> DataTest:
    generic = test.node.get("test_metadata") or {}
    given = generic.get("kwargs") or {}
    # A package's tests change with its upgrades, which are not the writer's doing.
    own = [m for m in code.macros_used(project, [test]) if m.startswith(f"macro.{project.name}.")]
    sources = [project.macros[name]["macro_sql"] for name in own]
    sources += project.test_overrides.get(generic.get("name") or "", ())
    sources += project.test_overrides.get("*", ())
    sources += [] if generic else [test.node["raw_code"]]
    forms = list(map(normal_form.of_template, sources))
    # dbt renders an argument that is written as a call, too.
    arguments = (
        normal_form.of_template(text if "{{" in text else f"{{{{ {text} }}}}")
        for text in _texts(given)
        if "var" in text
    )
    read = code.values_read([*forms, *arguments], values.variables.get(test.package, {}), values)
    parts = code.without_parameters({part: digest(value) for part, value in read}, run_parameters)
    namespace = filter(None, [generic.get("namespace")])
    settings = {key: test.config.get(key) for key in ("limit", *_DEFAULTS)}
    settings["where"] = run_dates.where_of(test, values, run_parameters)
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


def _is_akin(new: DataTest, old: DataTest) -> bool:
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
        akin = [t for t in new if _is_akin(t, test)]
        heir = next((other for other in akin if _covers(other, test)), None)
        rule, way = "test.tightened", Direction.TIGHTENED
        if heir is None:
            heir = next((other for other in akin if other in fresh), None)
            rule, way = (
                (LOOSENED, Direction.LOOSENED) if heir else ("test.removed", Direction.REMOVED)
            )
            if heir and _has_fewer_values(heir, test):
                rule, way = VALUES_REMOVED, Direction.TIGHTENED
        after = _spelled(heir, test) if heir else "none"
        yield Difference(rule, way, _spelled(test, test), after, test["column"], where)
        fresh = [other for other in fresh if other is not heir]
    for test in fresh:
        after = _spelled(test, test)
        yield Difference("test.added", Direction.TIGHTENED, "none", after, test["column"], where)


def _covers(new: DataTest, old: DataTest) -> bool:
    now, was = (_DEFAULTS | test["settings"] for test in (new, old))
    most, most_before = (tolerated(settings["error_if"]) for settings in (now, was))
    is_no_laxer = most is not None and most_before is not None and most <= most_before
    # Another test may pass more easily on more rows, as one for a recent row does.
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
    return f"dbt test {rule.name if rule.id == SINGULAR else rule.id}"


def concerns(difference: Difference, rule: Rule) -> bool:
    """Whether it is an edit of the test that the rule stands for, or of a namesake."""
    return difference.before.partition(" (")[0] == title_of(rule)


def _spelled(test: DataTest, before: DataTest) -> str:
    details = [f"{key} {value}" for key, value in (test["arguments"] | test["settings"]).items()]
    details += ["with other SQL or vars"] * (test["code"] != before["code"])
    return f"dbt test {test['name']}" + (f" ({', '.join(details)})" if details else "")
