"""Under `orchestrated: true`, one reviewed change is published by one dbt run for each model."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from edits import only_on

from harness import approver

pytestmark = pytest.mark.slow

AMOUNTS = "properties: [{name: id, primaryKey: true}, {name: amount, required: true}]\n"
LAYERS = (("stg_sales", "stg_refunds"), ("passed_on",), ("sales", "refunds"))
MODELS = [name for layer in LAYERS for name in layer]


def write(project, column="amount", factor=""):
    for name in LAYERS[0]:
        project.model(name, f"select id, amount{factor} as {column} from raw")
    project.model("passed_on", "select * from {{ ref('stg_sales') }}")
    project.model("sales", f"select id, {column} as amount from {{{{ ref('passed_on') }}}}")
    project.model(
        "refunds",
        f"select id, r.{column} as amount from {{{{ ref('stg_refunds') }}}} as r "
        "join {{ ref('passed_on') }} as s using (id)",
    )


@pytest.fixture
def shop(new_project, keys):
    project = new_project()
    project.policy(approvers=[approver(keys["olga"])], orchestrated=True)
    project.raw("raw", "select 1 as id, 10 as amount")
    write(project)
    project.model("unrelated", "select 1 as id")
    project.contract("sales", AMOUNTS)
    project.contract("refunds", AMOUNTS)
    project.exposure("board", "sales", ["amount"])
    assert project.build().success
    return project


def run(project, name):
    return project.dbt("run", "--select", name)


def unfinished(project):
    return [
        json.loads(project.cli(each, "--format=json").stdout)["unfinished"]
        for each in ("status", "audit")
    ]


def test_a_rename_with_its_readers_needs_no_signature(shop):
    write(shop, "cents")
    assert run(shop, "unrelated").success
    assert "Build stg_sales first" in run(shop, "sales").output
    first, *rest = MODELS
    assert run(shop, first).success
    left = [{"published": ["stg_sales"], "waiting": ["stg_refunds", "refunds", "sales"]}]
    assert unfinished(shop) == [left, left]
    for name in rest:
        build = run(shop, name)
        assert build.success, build.output
        assert not [sql for sql in build.statements if "scratch_reviewed_rows" in sql]
    assert shop.rows("stg_sales", "cents") == [(10,)]
    assert shop.rows("sales") == shop.rows("refunds") == [(1, 10)]
    assert unfinished(shop) == [[], []]
    assert shop.cli("verify").exit_code == 0


def test_a_signature_on_check_carries_through_with_a_retry(shop, keys):
    write(shop, "cents", " * 100")
    shop.replace("models/exposure_board.yml", "board team", "another team")
    assert shop.check()["outcome"] == "escalated"
    assert run(shop, "unrelated").success
    (entry,) = json.loads(shop.cli("pending", "--format=json").stdout)
    shop.approve(entry, keys["olga"])
    assert all(run(shop, name).success for name in MODELS[:3])
    shop.sql("update passed_on set cents = null")
    assert run(shop, "sales").outcome("sales") == "blocked"
    for name in MODELS[2:]:
        build = run(shop, name)
        assert build.success, build.output
    assert build.trace("refunds")["approved_by"] == "olga"
    assert shop.rows("sales") == shop.rows("refunds") == [(1, 1000)]
    assert (shop.build().success, shop.pending()) == (True, [])


def test_no_run_publishes_a_part_of_a_refused_change(shop):
    write(shop, "cents")
    shop.replace("models/sales.sql", "cents as", "cents * 2 as")
    build = run(shop, "stg_refunds")
    assert (build.success, build.outcome("sales")) == (False, "escalated")
    assert shop.rows("stg_refunds", "amount") == [(10,)]
    assert run(shop, "unrelated").success


def test_a_member_that_is_edited_after_the_review_is_reviewed_again(shop):
    write(shop, "cents")
    assert all(run(shop, name).success for name in MODELS[:3])
    shop.replace("models/sales.sql", "cents as", "cents * 2 as")
    assert run(shop, "sales").outcome("sales") == "escalated"
    assert shop.rows("sales") == [(1, 10)]


@only_on("postgres")
@pytest.mark.parametrize("factor", ["", " * 100"])
def test_two_runs_at_a_time_share_one_review(shop, keys, factor):
    def task(name):
        command = [sys.executable, "-m", "dbt.cli.main", "run", "--select", name]
        own = ["--target-path", f"target/{name}", "--log-path", f"logs/{name}"]
        return subprocess.run([*command, *own], cwd=shop.path, capture_output=True, text=True)

    write(shop, "cents", factor)
    if factor:
        shop.replace("models/exposure_board.yml", "board team", "another team")
        shop.approve(shop.check()["decisions"][0], keys["olga"])
    with ThreadPoolExecutor(2) as workers:
        for layer in LAYERS:
            for done in workers.map(task, layer):
                assert done.returncode == 0, done.stdout
    assert shop.sql("select count(*) from decision_traces where action = 'review'") == [(1,)]
    assert shop.rows("sales") == shop.rows("refunds") == [(1, 1000 if factor else 10)]
    assert shop.cli("verify").exit_code == 0
