"""The rules on change since the previous build: how they are written, judged and compared."""

import json
from dataclasses import replace

import pytest

from contract_guard.checks.audit import Audit
from contract_guard.checks.profiles.profiling import Profiling, profile_of
from contract_guard.contracts import changes, codec
from contract_guard.contracts.dbt.contracts import merged, native_contracts
from contract_guard.core.errors import GuardError
from contract_guard.manifest.project import Project
from contract_guard.rules.subject import Subject
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_text import document, read
from plain_duckdb import Connection

ROWS, SUM, NULLS = "rowCountChange", "sumChange", "nullShareChange"
PASS, FAIL, SKIP = "pass", "fail", "not_evaluated"


def entry(rule, limits, **more):
    return {"type": "custom", "engine": "contract_guard", "implementation": {rule: limits}, **more}


def contract_with(rule, limits, **more):
    quality = {"quality": [entry(rule, limits, **more)]}
    body = quality if rule == ROWS else {"properties": [{"name": "Amount", **quality}]}
    return read(document("t", body))[0]


def judged(contract, before, now, kind="double", batches=(False, False)):
    warehouse = Connection()

    def table(values):
        return warehouse.filled({"amount": kind}, [(value,) for value in values])

    previous = None
    if before is not None:
        previous = profile_of(warehouse, table(before), Profiling(is_batch=batches[0]))
    rows = table(now)
    subject = Subject(rows, rows, lambda _: rows, lambda _: None, dialect=DUCKDB)
    profiled = Profiling(is_batch=batches[1]) if batches[1] is not None else None
    audit = Audit(contract, subject, warehouse, profiled=profiled, previous=previous)
    (finding,) = audit.run(contract.rules).findings
    return finding


@pytest.mark.parametrize(
    ("rule", "limits", "before", "now", "status", "observed"),
    [
        (ROWS, 20, [1] * 10, [1] * 5, FAIL, "5 rows, 50% fewer than the 10 of the previous build"),
        (ROWS, "30%", [1] * 10, [1] * 13, PASS, "13 rows, 30% more than the 10"),
        (ROWS, {"fall": 0}, [1], [1] * 30, PASS, "2,900% more"),
        (ROWS, {"rise": 0}, [1], [], PASS, "0 rows, 100% fewer"),
        (ROWS, 99, [1], [], FAIL, "0 rows"),
        (ROWS, 500, [], [1], FAIL, "1 row, against the 0 of"),
        (ROWS, 0, None, [1], SKIP, "no previous build"),
        (SUM, 25, [1000.5], [2001], FAIL, "a sum of 2,001, 100% more than the 1,000.50 of"),
        (SUM, 0, [0.1, 0.2, 0.3], [0.3, 0.2, 0.1], PASS, "a sum of 0.6, against the 0.6 of"),
        (SUM, 0, [0.1, 0.2, -0.3], [-0.3, 0.2, 0.1], PASS, "against"),
        (SUM, 10, [1], [1.1], PASS, "10% more"),
        (SUM, {"fall": 40}, [-100], [-150], FAIL, "a sum of -150, 50% less than the -100"),
        (SUM, {"fall": 0}, [-100], [5], PASS, "105% more"),
        (SUM, {"rise": 1000}, [0], [1], FAIL, "against the 0"),
        (SUM, {"rise": 0}, [0], [-1], PASS, "against the 0"),
        (SUM, 50, [5], [None], FAIL, "a sum of 0, 100% less"),
        (SUM, 50, [5], [5, float("inf")], FAIL, "not finite"),
        (SUM, 50, [float("inf")], [5], SKIP, "has no sum"),
        (NULLS, 5, [1, 1], [1, None], FAIL, "50% null, against the 0% of the previous build"),
        (NULLS, 10, [1] * 3 + [None] * 7, [1] * 2 + [None] * 8, PASS, "80% null"),
        (NULLS, {"rise": 0}, [None], [1], PASS, "0% null"),
        (NULLS, 5, [None], [], SKIP, "this build has no rows"),
    ],
)
def test_a_figure_is_judged_against_the_previous_one(rule, limits, before, now, status, observed):
    finding = judged(contract_with(rule, limits), before, now)
    assert (finding.rule, finding.status, finding.blocking) == (rule, status, True)
    assert observed in finding.observed


@pytest.mark.parametrize(
    ("before", "now", "batches", "status", "observed"),
    [
        ([1], [1, 1], (True, True), FAIL, "of the previous batch"),
        ([1], [], (True, True), SKIP, "this build has no rows"),
        ([], [1], (True, True), SKIP, "the previous build has no rows"),
        ([1, 1], [1], (False, True), SKIP, "a whole table"),
        ([1, 1], [1], (False, None), SKIP, "only a whole build"),
    ],
)
def test_only_like_is_compared_with_like(before, now, batches, status, observed):
    finding = judged(contract_with(ROWS, 10), before, now, batches=batches)
    assert finding.status == status
    assert observed in finding.observed


def test_a_sum_of_text_fails_even_in_a_first_build():
    finding = judged(contract_with(SUM, 10), None, ["a"], kind="varchar")
    assert finding.status == FAIL
    assert finding.observed == "the rule cannot apply to a value of type varchar"


def test_the_promise_that_a_waiver_hashes():
    assert [
        contract_with(*given).rules[0].expected
        for given in ((ROWS, "20.0"), (SUM, {"rise": 100, "fall": 2.5}), (NULLS, {"rise": 5}))
    ] == [
        "the row count changes by at most 20% from the previous build",
        "the sum rises by at most 100% and falls by at most 2.5% from the previous build",
        "the share of nulls rises by at most 5 percentage points from the previous build",
    ]


@pytest.mark.parametrize(
    ("limits", "more", "expected"),
    [
        ({"rise": "20%", "fall": 20.0}, {}, []),
        (10, {}, ["contract.ruleTightened"]),
        (21, {}, ["contract.ruleLoosened"]),
        ({"fall": 20}, {}, ["contract.ruleLoosened"]),
        ({"rise": 5, "fall": 30}, {}, ["contract.ruleEdited"]),
        (20, {"severity": "warning"}, ["contract.onViolation"]),
    ],
)
def test_an_edit_has_a_direction(limits, more, expected):
    old, new = contract_with(SUM, 20), contract_with(SUM, limits, **more)
    assert [each.rule for each in changes.compare(old, new, DUCKDB)] == expected
    assert codec.decode(json.loads(json.dumps(codec.encode(new)))) == new


def test_one_figure_does_not_stand_in_for_another():
    old, new = contract_with(SUM, 20), contract_with(NULLS, 1)
    assert [each.rule for each in changes.compare(old, new, DUCKDB)] == ["contract.ruleEdited"]


def drift(value):
    return {"customProperties": [{"property": "drift", "value": value}]}


def on_a_column(**keys):
    return {"properties": [{"name": "a", **keys}]}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"quality": [entry("rowcountchanges", 5)]}, "Did you mean 'rowCountChange'"),
        ({"quality": [entry(ROWS, -5)]}, "0 or more"),
        ({"quality": [entry(ROWS, "2,5")]}, "0 or more"),
        ({"quality": [entry(ROWS, None)]}, "has no limit"),
        ({"quality": [entry(ROWS, {"drop": 5})]}, "has no key 'drop'"),
        ({"quality": [entry(ROWS, 5) | {"implementation": "5"}]}, "must be a mapping"),
        ({"quality": [entry(SUM, 5)]}, "about one column"),
        (on_a_column(quality=[entry(ROWS, 5)]), "about the whole table"),
        (on_a_column(quality=[entry(SUM, 5)], classification="pii"), "sum is not kept"),
        (drift("hold"), "drift: {action: hold}"),
        (drift({"action": "block"}), "cannot be 'block'"),
        (on_a_column(**drift({"action": "off"})), "about the whole table"),
    ],
)
def test_a_mistake_is_named(body, message):
    with pytest.raises(GuardError, match=message):
        read(document("t", body))


def test_an_object_overrides_each_key_of_the_drift_setting():
    top = "customProperties: [{property: drift, value: {action: hold, sensitivity: low}}]"
    (own,) = read(document("t", "customProperties: [{property: drift, value: {action: off}}]", top))
    assert (own.drift_action, own.drift_sensitivity) == ("off", "low")
    assert codec.decode(codec.encode(own)) == own
    assert "drift" not in json.dumps(codec.encode(contract_with(ROWS, 5)))


def native(tmp_path, meta, column_meta=None, kind="model"):
    column = {"name": "Amount", "config": {"meta": {"contract_guard": column_meta}}}
    config = {"materialized": "table", "meta": {"contract_guard": meta}}
    node = {"unique_id": "t", "name": "t", "resource_type": kind, "package_name": "shop"}
    node |= {"relation_name": "t", "config": config, "columns": {"Amount": column}}
    project = Project("shop", {"nodes": {"t": node}}, DUCKDB)
    return dict(native_contracts(project, tmp_path, lambda _: False)).get("t")


def test_dbt_meta_says_the_same_as_odcs(tmp_path):
    limits = {"rise": 25, "fall": 2.5}
    own = native(tmp_path, {ROWS: 10}, {SUM: limits | {"severity": "warn"}})
    alike = (contract_with(ROWS, 10), contract_with(SUM, limits, severity="warning"))
    for rule, contract in zip(own.rules, alike, strict=True):
        assert replace(contract.rules[0], location=rule.location) == rule
    assert native(tmp_path, {"other": 1}) is None


def test_the_drift_setting_in_dbt_meta(tmp_path):
    off, hold = (native(tmp_path, {"drift": {"action": a}}) for a in (False, "hold"))
    assert (off.drift_action, off.drift_sensitivity, hold.drift_action) == ("off", None, "hold")
    assert off.digest != hold.digest
    (odcs,) = read(document("t", drift({"action": "hold", "sensitivity": "high"})))
    assert merged(odcs, hold, DUCKDB).drift_sensitivity == "high"
    with pytest.raises(GuardError, match="is hold here, but off"):
        merged(odcs, off, DUCKDB)


def test_no_rule_in_dbt_meta_is_ignored(tmp_path):
    with pytest.raises(GuardError, match="Did you mean 'rowCountChange'"):
        native(tmp_path, {"row_count_change": 10})
    with pytest.raises(GuardError, match="a source's ODCS contract"):
        native(tmp_path, {ROWS: 10}, kind="source")
