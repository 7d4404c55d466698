"""A batch is audited alone, except for the rules about the whole table."""

from types import SimpleNamespace

import pytest

KEYED = "properties: [{name: id, primaryKey: true}, {name: amount, logicalType: number}]\n"
LOOSE = "properties: [{name: id}, {name: amount, logicalType: number}]\n"
POSITIVE = LOOSE.replace("number", "number, logicalTypeOptions: {minimum: 1}")
WIDER = "properties: [{name: id}, {name: amount, logicalType: number}, {name: note}]\n"
THREE_ROWS = LOOSE + "quality: [{metric: rowCount, mustBeBetween: [2, 3]}]"
SMALL_SUM = (
    LOOSE + "quality: [{type: sql, query: 'select sum(amount) from {object}', mustBeLessThan: 35}]"
)
MERGE = {"unique_key": "id", "incremental_strategy": "merge"}
STORED = [(1, 10), (2, 20)]


def case(batch, contract, expect, *, stored=STORED, was=None, **config):
    """`expect` is the rules that fail, or the table's rows if the batch is published."""
    return SimpleNamespace(
        batch=batch,
        contract=contract,
        expect=expect,
        stored=stored,
        was=was or contract,
        config=config,
    )


CASES = {
    "repeats_stored_key": case([(2, 5)], KEYED, {"primaryKey"}),
    "replaces_stored_key": case([(2, 5)], KEYED, [(1, 10), (2, 5)], unique_key="id"),
    "repeats_in_batch": case([(2, 5), (2, 6)], KEYED, {"primaryKey"}, **MERGE),
    "merges_on_another_key": case([(2, 5)], KEYED, {"primaryKey"}, unique_key=["id", "amount"]),
    "expression_key": case([(2, 5)], KEYED, [(1, 10), (2, 5)], unique_key="id + 0"),
    "predicate_misses": case(
        [(2, 5)], KEYED, {"primaryKey"}, unique_key="id", incremental_predicates=["amount < 15"]
    ),
    "old_duplicates": case([(2, 5)], KEYED, {"primaryKey"}, stored=[(1, 1), (1, 2)], was=LOOSE),
    "new_rule_broken": case([(3, 0)], POSITIVE, {"minimum"}, was=LOOSE),
    "new_rule_old_rows": case([(3, 5)], POSITIVE, {"minimum"}, stored=[(1, 0)], was=LOOSE),
    "count_fits": case([(3, 1)], THREE_ROWS, [*STORED, (3, 1)]),
    "count_overflows": case([(3, 1), (4, 1)], THREE_ROWS, {"rowCount"}),
    "count_after_merge": case([(2, 1), (3, 1)], THREE_ROWS, [(1, 10), (2, 1), (3, 1)], **MERGE),
    "sum_overflows": case([(3, 5)], SMALL_SUM, {"sql"}),
    "would_round": case([(3, 0.4)], LOOSE, {"storedType"}),
    "casts_exactly": case([(3, 4.0)], LOOSE, [*STORED, (3, 4)]),
    "would_round_stored": case(
        [(3, 1)], LOOSE, {"storedType"}, stored=[(1, 0.4)], on_schema_change="sync_all_columns"
    ),
    "merge_invents_value": case(
        [(2, 5)], POSITIVE, {"minimum"}, **MERGE, merge_update_set_expressions={"amount": "0"}
    ),
    "column_not_stored": case([(3, 1, "x")], WIDER, {"storedColumn"}, was=LOOSE),
    "column_appended": case(
        [(3, 1, "x")],
        WIDER,
        [(1, 10, None), (2, 20, None), (3, 1, "x")],
        was=LOOSE,
        on_schema_change="append_new_columns",
    ),
    "pre_hook_makes_room": case(
        [(2, 5)],
        KEYED,
        [(1, 10), (2, 5)],
        pre_hook="{% if is_incremental() %} delete from {{ this }} where id = 2 {% endif %}",
    ),
    "pre_hook_is_undone": case(
        [(3, 0)],
        POSITIVE,
        {"minimum"},
        pre_hook="{% if is_incremental() %} delete from {{ this }} {% endif %}",
    ),
    "pre_hook_corrupts": case(
        [(3, 5)],
        POSITIVE,
        {"minimum"},
        pre_hook="{% if is_incremental() %} update {{ this }} set amount = 0 {% endif %}",
    ),
}


@pytest.fixture(scope="module")
def batch(shared_project):
    def write(name, rows, contract):
        columns = ", ".join(["id", "amount", "note"][: len(rows[0])])
        shared_project.raw(
            f"raw_{name}", f"from (values {', '.join(map(str, rows))}) as t ({columns})"
        )
        sql = f"from raw_{name}"
        shared_project.model(name, sql, contract, materialized="incremental", **CASES[name].config)

    for name, each in CASES.items():
        write(name, each.stored, each.was)
    first = shared_project.build()
    assert first.success, first.output
    stored = {name: shared_project.rows(name) for name in CASES}
    for name, each in CASES.items():
        write(name, each.batch, each.contract)
    return shared_project.build(), stored


@pytest.mark.parametrize("name", CASES)
def test_batch(shared_project, batch, name):
    build, stored = batch
    expect, reason = CASES[name].expect, build.trace(name)["reason"]
    if isinstance(expect, set):
        assert build.outcome(name) == "blocked", reason
        assert {rule for rule, _ in build.failures(name)} == expect
        assert build.trace(name)["enforced"]
        assert shared_project.rows(name) == stored[name]
    else:
        assert build.outcome(name) == "allowed", reason
        assert shared_project.rows(name) == expect


def test_snapshot_keys_are_unique_among_current_rows(project):
    project.write(
        "snapshots/history.yml",
        """
        snapshots:
          - name: history
            relation: ref('people')
            config: {unique_key: id, strategy: check, check_cols: all}
        """,
    )
    project.contract(
        "history",
        """
        properties:
          - {name: id, unique: true}
          - {name: status}
          - {name: dbt_scd_id, logicalType: string, primaryKey: true}
          - {name: dbt_valid_from, logicalType: timestamp, required: true}
        quality: [{metric: rowCount, mustBeLessThan: 3}]
        """,
    )

    def snapshot(status):
        project.raw("raw", f"select 1 as id, '{status}' as status")
        project.model("people", "from raw")
        return project.build()

    assert snapshot("active").success
    second = snapshot("paused")
    assert second.success, second.output
    assert second.findings_of("history", "not_evaluated") == []
    assert snapshot("churned").failures("history") == {("rowCount", None)}
    assert project.rows("history", "status, dbt_valid_to is null") == [
        ("active", False),
        ("paused", True),
    ]
