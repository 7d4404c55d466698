"""Quarantine, declared fixes and the engine's constraints, for builds and for writes."""

import csv
import io
import json

import duckdb
import pytest

from harness import STATUS_CONTRACT

HOLDS = "customProperties: [{property: onViolation, value: quarantine}]\n"
MAPS = (
    STATUS_CONTRACT
    + "    customProperties: [{property: valueMapping, value: {probably_churned: paused}}]"
)
KEYED = {"materialized": "incremental", "unique_key": "id"}
OLD = [(1, "active"), (2, "active")]
PUBLISHED = [(1, "paused"), (4, "active")]
# The contract, the config, and the table's rows or what the refusal says.
CASES = {
    "table": (HOLDS + STATUS_CONTRACT, {}, PUBLISHED),
    "batch": (HOLDS + STATUS_CONTRACT, KEYED, [(1, "paused"), (2, "active"), (4, "active")]),
    "merged": (
        HOLDS + STATUS_CONTRACT,
        KEYED | {"incremental_predicates": ["true"]},
        [(1, "paused"), (2, "active"), (4, "active")],
    ),
    "file": (
        HOLDS + STATUS_CONTRACT,
        {"materialized": "external", "location": "out.parquet"},
        PUBLISHED,
    ),
    "mapped": (HOLDS + MAPS, {}, [(1, "paused"), (2, "paused"), (4, "active")]),
    "too_few_left": (
        HOLDS + STATUS_CONTRACT + "quality: [{metric: rowCount, mustNotBe: 2}]",
        {},
        "rowCount",
    ),
    "flooded": (HOLDS + STATUS_CONTRACT, {}, "past the cap"),
    "grouped": (HOLDS + STATUS_CONTRACT, KEYED | {"unique_key": "day"}, "the same unique_key"),
    "cleared": (
        HOLDS + STATUS_CONTRACT,
        KEYED | {"pre_hook": "{% if is_incremental() %}delete from {{ this }}{% endif %}"},
        "a pre-hook may have deleted",
    ),
    "vital": (HOLDS + STATUS_CONTRACT, {}, "policy.remedy"),
    "newly_strict": (HOLDS + "properties: [{name: id}, {name: status}]", {}, "remedyNotInForce"),
}


@pytest.fixture(scope="module")
def build(shared_project):
    project = shared_project
    project.policy(remedies={"criticality": "critical"})
    project.raw("raw", f"from (values {str(OLD)[1:-1]}) as t (id, status)")
    project.raw("more", "select 9 as id, 'active' as status")
    for name, (contract, config, _) in CASES.items():
        extra = {
            "grouped": " select *, 1 as day",
            "flooded": " union all from more",
            "too_few_left": " union all from more where id = 9",
        }.get(name, "")
        more = "  - {name: day}" * (name == "grouped")
        project.model(name, f"from raw{extra}", contract + more, **config)
    project.exposure("close", "vital", ["id"], criticality="critical")
    project.write(
        "snapshots/history.yml",
        "snapshots: [{name: history, relation: ref('plain'), config: {unique_key: id, "
        "strategy: check, check_cols: all, hard_deletes: invalidate}}]",
    )
    project.model("plain", "from raw")
    project.contract("history", HOLDS + STATUS_CONTRACT.replace("primaryKey", "unique"))
    first = project.build()
    assert first.success, first.output
    rows = "(1, 'paused'), (2, 'probably_churned'), (3, 'active'), (3, 'paused'), (4, 'active')"
    project.raw("raw", f"from (values {rows}) as t (id, status)")
    project.raw("more", "select range::int + 9 as id, 'gone' as status from range(101)")
    project.contract("newly_strict", HOLDS + STATUS_CONTRACT)
    return project.build()


def held(project, *options):
    return json.loads(project.cli("quarantine", "--format=json", *options).stdout)


@pytest.mark.parametrize("name", CASES)
def test_a_build(shared_project, build, name):
    expected, trace = CASES[name][2], build.trace(name)
    rows = shared_project.sql(
        f"select count(*) from contract_guard_quarantine where asset = '{name}'"
    )
    if isinstance(expected, str):
        assert (trace["passed"], expected in trace["reason"], rows) == (False, True, [(0,)]), trace[
            "reason"
        ]
        assert shared_project.rows(f'"{name}"', "id, status")[:2] == OLD
    else:
        assert (trace["outcome"], build.statuses[name]) == ("modified", "success"), trace["reason"]
        assert shared_project.rows(f'"{name}"') == expected
        assert rows == [(trace["rows_held"],)] == [(2 if name == "mapped" else 3,)]


def test_held_rows_are_whole_and_no_duplicate_is_picked(shared_project, build):
    rows = held(shared_project, "--asset=batch")
    assert [(r["row"], r["rules"], r["operation"]) for r in rows] == [
        ({"id": "2", "status": "probably_churned"}, "enum:status", "update"),
        ({"id": "3", "status": "active"}, "primaryKey:id", "insert"),
        ({"id": "3", "status": "paused"}, "primaryKey:id", "insert"),
    ]
    assert {row["trace_id"] for row in rows} == {build.trace("batch")["trace_id"]}


def test_a_later_build_takes_the_place_of_what_it_proposes_anew(shared_project, build, tmp_path):
    project = shared_project.copy_to(tmp_path)
    project.raw("raw", "from (values (2, 'paused'), (5, 'gone')) as t (id, status)")
    assert project.build("--select", "table", "batch").success
    ids = {
        a: sorted(r["row"]["id"] for r in held(project, f"--asset={a}")) for a in ("table", "batch")
    }
    assert ids == {"table": ["5"], "batch": ["3", "3", "5"]}


def test_a_snapshot_never_takes_a_held_row_for_deleted(shared_project, build):
    assert "would take a held row for deleted" in str(build.findings_of("history"))
    assert shared_project.rows("history", "id, dbt_valid_to") == [(1, None), (2, None)]


def test_a_write_is_remedied_and_its_rows_are_released_or_discarded(desk):
    def write(sql):
        return json.loads(desk.cli("write", "calls", "--sql", sql, "--format=json").stdout)

    first = write(
        "insert into calls values (2, 'great', 1), (3, null, 1), (4, 'bad', 777), (5, '=cmd()', 1)"
    )
    assert [first[key] for key in ("outcome", "rows_inserted", "rows_held")] == ["modified", 2, 2]
    assert write("update calls set customer = 777 where id = 1")["rows_held"] == 1
    assert desk.rows("app.calls") == [(1, "good", 1), (2, "good", 1), (3, "unknown", 1)]
    exported = csv.DictReader(io.StringIO(desk.cli("quarantine", "list", "--format=csv").stdout))
    assert {row["mood"] for row in exported} == {"good", "bad", "'=cmd()"}

    assert desk.cli("quarantine", "release", "--asset=calls").exit_code == 1
    (formula,) = (row for row in held(desk) if row["rules"] == "enum:mood")
    assert desk.cli("quarantine", "discard", formula["held_id"][:8]).exit_code == 0
    desk.sql("insert into app.customers (id, status) values (777, 'active')")
    released = desk.cli("quarantine", "release", "--asset=calls")
    assert released.exit_code == 0, released.output
    assert desk.rows("app.calls") == [
        (1, "good", 777),
        (2, "good", 1),
        (3, "unknown", 1),
        (4, "bad", 777),
    ]
    assert held(desk) == []
    assert desk.cli("quarantine", "release", first["trace_id"]).exit_code == 2


def test_constraints_stop_raw_sql_and_follow_the_contract(project):
    def admits(table, status):
        try:
            return project.sql(f"begin; update {table} set status = {status}; rollback") is not None
        except duckdb.ConstraintException as refusal:
            return "contract_guard: status" not in str(refusal)

    project.policy(constraints=True, mode="sandbox")
    project.raw("raw", "select 1 as id, 'active' as status")
    project.model("whole", "from raw", STATUS_CONTRACT)
    project.model("batch", "from raw", STATUS_CONTRACT, **KEYED, indexes=[{"columns": ["id"]}])
    project.model("mild", "from raw", HOLDS.replace("quarantine", "warn") + STATUS_CONTRACT)
    assert project.build().success
    for status in ("'probably_churned'", "null"):
        assert [admits(name, status) for name in ("whole", "batch", "mild")] == [False, False, True]

    project.replace("contracts/batch.odcs.yaml", "{value: churned}", "{value: gone}")
    project.sql("update batch set status = 'churned'; insert into raw values (2, 'gone')")
    assert project.build("--select", "batch").success
    assert (admits("batch", "'gone'"), admits("batch", "'churned'")) == (True, False)
    assert project.rows("batch") == [(1, "active"), (2, "gone")]
    assert project.sql("select table_name from duckdb_indexes()") == [("batch",)]

    project.policy(constraints=True, mode="observe")
    assert project.build().success
    assert [admits(name, "null") for name in ("whole", "batch")] == [True, True]
