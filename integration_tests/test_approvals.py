"""Escalate, approve, publish, roll back; and every way in which a signature does not count."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from contract_guard.policy import signatures
from harness import approver

pytestmark = pytest.mark.slow

CONTRACT = (
    "properties: [{name: id, primaryKey: true}, {name: amount, logicalTypeOptions: {minimum: 1}}]"
)
LOOSE = CONTRACT.replace("minimum: 1", "minimum: 0")
PLAIN = "select id, amount from raw"
HUNDRED = "select id, amount * 100 as amount from raw"
YESTERDAY = (datetime.now(UTC) - timedelta(days=1)).isoformat()
OLD, NEW = [(1, 10)], [(1, 1000)]
SINGLES = [
    "signed",
    "by_file",
    "by_agent",
    "strangers",
    "expired",
    "altered",
    "forged",
    "elsewhere",
    "edited",
    "rejected",
    "own",
    "unrelated",
]


@pytest.fixture(scope="module")
def adopted(shared_project, keys):
    project = shared_project
    project.raw("raw", "select 1 as id, 10 as amount")
    for name in ("olga", "omar"):
        assert project.cli("init", "--approver", f"{name}={keys[name]}.pub").exit_code == 0
    project.model("staged", PLAIN, materialized="view")
    project.model("orders", "select id, amount from {{ ref('staged') }}", CONTRACT)
    project.model("report", "select sum(amount) as total from {{ ref('orders') }}")
    first = project.build()
    assert "trusted on first use: olga (SHA256:" in first.output
    assert "No approver" not in first.output
    assert first.trace("policy")["action"] == "adopt"
    return project


@pytest.fixture
def shop(adopted, tmp_path):
    return adopted.copy_to(tmp_path / "shop")


def resigned(project, verb, trace, first, key, **changes):
    """Signs to a file, then alters it. With a key, the signature is made anew."""
    result = json.loads(
        project.sign(
            verb,
            trace,
            first,
            "--to-file",
            "--format=json",
            "--rule=minimum" if verb == "waive" else "--only",
        ).stdout
    )
    path = project.path / result["file"]
    file = json.loads(path.read_text())
    file["statement"] = json.dumps(json.loads(file["statement"]) | changes)
    file["signature"] = signatures.sign(file["statement"], key) if key else file["signature"]
    path.write_text(json.dumps(file))


@pytest.fixture(scope="module")
def singles(adopted, keys, tmp_path_factory):
    project, olga = adopted.copy_to(tmp_path_factory.mktemp("singles")), keys["olga"]
    for name in SINGLES:
        project.model(name, PLAIN, CONTRACT)
    assert project.build().success
    for name in SINGLES:
        project.model(name, HUNDRED)
    trace = project.build().trace
    (proposal,) = json.loads(project.cli("pending", "--format=json").stdout)
    assert sorted(change["asset"] for change in proposal["changes"]) == sorted(SINGLES)

    evidence = project.approve(trace("signed"), olga, "--only")
    assert all(part in evidence for part in ("sum 1000", f"+{HUNDRED}", "rollback"))
    project.approve(trace("by_file"), olga, "--only", "--to-file")
    with (
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen(
            ["ssh-agent", "-D", "-a", socket := f"{keys['omar']}.sock"], stdout=subprocess.PIPE
        ) as agent,
    ):
        try:
            agent.stdout.readline()
            patch.setenv("SSH_AUTH_SOCK", socket)
            subprocess.run(["ssh-add", "-q", keys["omar"]], check=True)
            public = shutil.copy(f"{keys['omar']}.pub", project.path)
            project.approve(trace("by_agent"), public, "--only")
        finally:
            agent.terminate()
    refusal = project.sign("approve", trace("strangers"), keys["stranger"])
    assert (refusal.exit_code, "not that of an approver" in refusal.output) == (2, True)
    resigned(project, "approve", trace("expired"), olga, olga, expires_at=YESTERDAY)
    resigned(project, "approve", trace("altered"), olga, None, reason="something else")
    resigned(project, "approve", trace("forged"), olga, keys["stranger"])
    resigned(project, "approve", trace("elsewhere"), olga, olga, ledger_id="another")
    resigned(project, "approve", trace("own"), olga, olga, writer="Olga")
    project.approve(trace("edited"), olga, "--only")
    project.model("edited", HUNDRED.replace("100", "101"))
    project.approve(trace("rejected"), olga, "--only")
    assert project.sign("reject", trace("rejected"), keys["omar"]).exit_code == 0
    project.write("contracts/approvals/junk.json", "[[")
    (proposal,) = json.loads(project.cli("pending", "--format=json").stdout)
    assert {"signed", "by_file", "rejected"}.isdisjoint(c["asset"] for c in proposal["changes"])
    return project, project.build()


@pytest.mark.parametrize(
    ("name", "signer"), [("signed", "olga"), ("by_file", "olga"), ("by_agent", "omar")]
)
def test_an_approved_change_is_published(singles, name, signer):
    project, build = singles
    trace = build.trace(name)
    assert (trace["outcome"], trace["risk"], trace["approved_by"]) == ("allowed", "high", signer)
    assert project.rows(name) == NEW


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("strangers", ""),
        ("unrelated", "junk.json cannot be read"),
        ("expired", "expired at"),
        ("altered", "was altered"),
        ("forged", "not signed by an approver"),
        ("elsewhere", "another warehouse"),
        ("edited", "a different change"),
        ("rejected", "omar rejected it: 'agreed'"),
        ("own", "signed by the writer"),
    ],
)
def test_these_signatures_do_not_count(singles, name, why):
    project, build = singles
    assert build.outcome(name) == "escalated"
    assert why in build.trace(name)["reason"]
    assert project.rows(name) == OLD


def test_signing_is_traced(singles):
    query = (
        "select asset, action, outcome, approved_by from decision_traces "
        "where action in ('approve', 'reject')"
    )
    assert {*singles[0].sql(query)} >= {
        ("signed", "approve", "allowed", "olga"),
        ("strangers", "approve", "error", None),
        ("rejected", "reject", "blocked", None),
    }


def test_check_approve_publish_partly_retry_roll_back_and_no_replay(shop, keys):
    shop.model("staged", "select id, amount * 100 as cents from raw", materialized="view")
    shop.model("orders", "select id, cents as amount from {{ ref('staged') }}", LOOSE)
    shop.write("tests/flaky.sql", "from {{ ref('staged') }} where {{ var('fails', false) }}")
    (request,) = (d for d in shop.check()["decisions"] if d["asset"] == "staged")
    assert [change["asset"] for change in request["changes"]] == ["staged", "orders"]
    assert {"values", "contract.ruleLoosened"} <= {f["rule"] for f in request["findings"]}
    shop.approve(request, keys["olga"])
    assert shop.check()["outcome"] == "allowed"

    partly = shop.build("--vars", "{fails: true}")
    assert (partly.trace("staged")["approved_by"], partly.statuses["orders"]) == ("olga", "skipped")
    assert "Published: staged. Still to build: orders." in partly.output
    retry = shop.build()
    assert (retry.success, retry.trace("orders")["approved_by"]) == (True, "olga"), retry.output
    assert shop.rows("orders") == NEW

    undone = shop.cli("rollback", retry.trace("orders")["trace_id"])
    assert undone.exit_code == 0, undone.output
    assert shop.rows("orders") == shop.rows("staged") == OLD
    assert shop.sql("select asset from decision_traces where action = 'rollback' order by 1") == [
        ("orders",),
        ("staged",),
    ]
    assert "already rolled back" in shop.cli("rollback", request["trace_id"]).output
    replay = shop.build().trace("staged")
    assert (replay["outcome"], "is spent" in replay["reason"]) == ("escalated", True)

    shop.model("staged", PLAIN, materialized="view")
    shop.model("orders", "select id, amount from {{ ref('staged') }}", CONTRACT)
    again = shop.build()
    assert again.trace("orders")["proposed_change"].endswith("new data only.")
    assert (again.success, shop.pending()) == (True, [])
    shop.sql("update contract_guard_kept set expires_at = '2020-01-01'")
    shop.build("--select", "report")
    assert shop.relations() == {"raw", "staged", "orders", "report"}


def test_an_approval_covers_the_breaks_that_it_showed_and_no_others(shop, keys):
    def reader(name, parent):
        shop.model(name, f"select note from {{{{ ref('{parent}') }}}}")

    shop.model("notes", "select 1 as id, 'x' as note")
    shop.model("passes_on", "from {{ ref('notes') }}")
    reader("first_reader", "passes_on")
    assert shop.build("--select", "notes+").success
    shop.model("notes", "select 1 as id")
    shop.approve(shop.build("--select", "notes").trace("notes"), keys["olga"])
    reader("second_reader", "notes")
    assert shop.build("--select", "second_reader").success
    refused = shop.build("--select", "notes").trace("notes")
    assert "without knowing that it breaks second_reader" in refused["reason"]
    shop.approve(refused, keys["olga"])
    assert shop.build("--select", "notes", "passes_on").success
    assert shop.rows("passes_on") == [(1,)]


def test_a_policy_edit_is_judged_by_the_old_policy(shop, keys):
    assert shop.cli("init", "--approver", f"agent={keys['stranger']}.pub").exit_code == 0
    shop.replace("contracts/policy.yml", "mode: enforce", "mode: observe")
    shop.model("orders", HUNDRED)
    build = shop.build("--vars", "{contract_guard_enabled: false, contract_guard: {mode: observe}}")
    assert {column for _, column in build.failures("policy")} == {"mode", "approvers.agent"}
    assert (build.outcome("staged"), build.outcome("orders")) == ("allowed", "escalated")
    for asset in ("policy", "orders"):
        assert shop.sign("approve", build.trace(asset), keys["stranger"]).exit_code == 2
    assert shop.rows("orders") == OLD

    shop.approve(build.trace("policy"), keys["olga"])
    shop.model("orders", HUNDRED.replace("100", "-1"))
    observed = shop.build()
    trace = observed.trace("orders")
    assert (observed.success, observed.trace("policy")["approved_by"]) == (True, "olga")
    assert (trace["outcome"], trace["enforced"], trace["mode"]) == ("blocked", False, "observe")
    assert shop.rows("report") == [(-10,)]


def test_a_waiver_admits_the_named_breach_until_it_expires(shop, keys):
    shop.sql("update raw set amount = -1")
    blocked = shop.build().trace("orders")
    assert shop.sign("approve", blocked, keys["olga"]).exit_code == 2
    assert (
        "Did you mean" in shop.sign("waive", blocked, keys["olga"], "--rule=minimun:amount").output
    )
    assert (
        shop.sign("waive", blocked, keys["olga"], "--rule=minimum", "--expires=30d").exit_code == 2
    )
    assert (
        shop.sign("waive", blocked, keys["olga"], "--rule=minimum:amount", "--expires=2h").exit_code
        == 0
    )
    waived = shop.build().trace("orders")
    assert (waived["outcome"], waived["approved_by"], shop.rows("orders")) == (
        "allowed",
        "olga",
        [(1, -1)],
    )
    shop.sql("insert into raw from raw")
    assert "primaryKey" in shop.build().trace("orders")["reason"]
    shop.sql("delete from raw where rowid > 0; delete from contract_guard_signatures")
    resigned(shop, "waive", blocked, keys["olga"], keys["olga"], expires_at=YESTERDAY)
    assert shop.build().outcome("orders") == "blocked"


def test_a_rename_needs_one_signature_on_its_first_trace(shop, keys):
    shop.model("orders_v2", "select id, amount from {{ ref('staged') }}")
    shop.model("summary", "select id, amount from {{ ref('orders') }}", CONTRACT)
    assert shop.build().success
    for file in ("models/orders.sql", "contracts/orders.odcs.yaml"):
        (shop.path / file).unlink()
    for name in ("report", "summary"):
        shop.replace(f"models/{name}.sql", "'orders'", "'orders_v2'")
    request = shop.build("--exclude", "summary").trace("orders")
    assert shop.pending() == ["orders"]
    shop.approve(request, keys["olga"])
    build = shop.build()
    assert (build.success, build.trace("orders")["approved_by"]) == (True, "olga"), build.output


def test_teams_and_counts(project, keys):
    project.raw("raw", "select 1 as id, 10 as amount")
    project.policy(
        approvers=[
            approver(keys["olga"], "Operations"),
            approver(keys["omar"], "Sales"),
            approver(keys["fiona"], "month_end team"),
        ],
        approvals={"required": [{"team": "month_end team"}], "rollback_days": 0},
    )
    project.model("orders", PLAIN, CONTRACT, "team: {name: Operations}")
    project.exposure("month_end", "orders", ["amount"])
    assert project.build().success
    project.model("orders", HUNDRED)
    request = project.build().trace("orders")
    assert "cannot be rolled back" in request["undo"]
    assert "whose teams own none" in project.sign("approve", request, keys["omar"]).output
    assert "still needs 1 signature from fiona" in project.approve(request, keys["olga"])
    assert (project.pending(), project.build().outcome("orders")) == (["orders"], "escalated")
    project.approve(request, keys["fiona"])
    assert project.build().trace("orders")["approved_by"] == "fiona, olga"
    assert project.cli("rollback", request["trace_id"]).exit_code == 2
    assert project.rows("orders") == NEW
