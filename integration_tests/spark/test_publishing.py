"""Spark has no transactions: a failed or interrupted publish must lose nothing."""

import pytest

from contract_guard.operations.build.materialization import Materialization
from harness import STATUS_CONTRACT

PLAIN = "select id, status from {{ target.schema }}.raw"


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.raw("raw", "select 1 as id, 'active' as status")
    project.model("whole", PLAIN, STATUS_CONTRACT)
    project.model(
        "by_id",
        "select status, id from {{ target.schema }}.raw",
        STATUS_CONTRACT,
        materialized="incremental",
        incremental_strategy="insert_overwrite",
        partition_by="id",
    )
    for n in range(3):
        project.model(f"plain_{n}", PLAIN)
    build = project.build()
    assert build.success, build.output
    assert sorted(trace["asset"] for trace in build.traces) == [
        "by_id",
        "plain_0",
        "plain_1",
        "plain_2",
        "whole",
    ]
    project.raw("raw", "select 1 as id, 'paused' as status")
    return project


def test_an_overwritten_partition_repeats_no_key(project):
    build = project.build("--select", "by_id")
    assert (build.outcome("by_id"), project.rows("by_id")) == ("allowed", [("paused", 1)])


def test_a_publish_that_fails_leaves_the_live_table(project):
    project.model("plain_0", PLAIN, grants={"select": ["nobody"]})
    build = project.build("--select", "plain_0")
    assert (build.outcome("plain_0"), project.rows("plain_0")) == ("error", [(1, "active")])


def test_the_next_run_settles_one_that_was_interrupted(project, monkeypatch):
    def die(*_):
        raise RuntimeError("killed")

    with monkeypatch.context() as patched:
        # As after kill -9: the new table is in place, and nothing more happens.
        for step in ("accept", "fail"):
            patched.setattr(Materialization, step, die)
        patched.setattr("contract_guard.interfaces.dbt.session.Session.end", die)
        assert project.build("--select", "whole").traces == []
    assert project.rows("whole") == [(1, "paused")]
    build = project.build("--select", "plain_1")
    assert (build.success, build.trace("whole")["action"]) == (True, "reconcile")
    assert project.rows("whole") == [(1, "active")]
    assert not [name for name in project.relations() if "backup" in name]
    assert project.cli("verify").exit_code == 0


def test_a_direct_write_is_refused(project):
    result = project.cli("write", "whole", "--sql", "delete from whole")
    assert (result.exit_code, "needs transactions" in result.output) == (2, True)
