"""One run's unrelated changes are one proposal: listed once, signed once, undone together."""

import json

import pytest

from contract_guard.core.errors import GuardError
from contract_guard.interfaces.mcp.tools import Tools
from contract_guard.interfaces.project import ProjectPlace
from harness import approver

pytestmark = pytest.mark.slow

CONTRACT = (
    "properties: [{name: id, primaryKey: true}, {name: amount, logicalTypeOptions: {minimum: 1}}]"
)
OWNERS = {"orders": "Sales", "refunds": "Sales", "fees": "Finance"}
OLD, NEW = [(1, 10)], [(1, 1000)]


def times(project, factor, *names):
    for name in names:
        project.model(name, f"select id, amount * {factor} as amount from raw")


def waiting(project):
    return json.loads(project.cli("pending", "--format=json").stdout)


def assets(project):
    return [sorted(c["asset"] for c in entry["changes"]) for entry in waiting(project)]


def published(project):
    return {name for name in OWNERS if project.rows(name) != OLD}


def set_up(project, keys):
    project.raw("raw", "select 1 as id, 10 as amount")
    teams = {"olga": [], "omar": ["Sales"], "fiona": ["Finance"]}
    project.policy(approvers=[approver(keys[name], *own) for name, own in teams.items()])
    times(project, 1, *OWNERS)
    for name, team in OWNERS.items():
        project.contract(name, CONTRACT, f"team: {{name: {team}}}")
    project.exposure("month_end", "fees", ["amount"])
    assert project.build().success
    times(project, 100, *OWNERS)
    return project, project.build()


@pytest.fixture(scope="module")
def escalated(shared_project, keys):
    return set_up(shared_project, keys)


@pytest.fixture
def shop(escalated, tmp_path):
    return escalated[0].copy_to(tmp_path / "shop")


@pytest.fixture
def trace(escalated):
    return escalated[1].trace


def test_the_build_check_and_explain_show_one_summary(escalated, shop, trace):
    figure = (
        "fees.amount: sum 10 -> sum 1000 (+9,900%), 1 row changed. Read by month_end (month_end"
    )
    explained = shop.cli("explain", trace("orders")["trace_id"]).output
    assert explained.splitlines()[1] == "Exposed figures that move:"
    for text in (
        escalated[1].output,
        explained,
        shop.cli("check", "--format=markdown").output,
        checked := shop.cli("check").output,
    ):
        assert text.count(figure) == 1
    assert checked.count("contract-guard approve") == 1
    assert "refunds: escalated" not in explained
    assert "refunds: escalated" in shop.cli("explain", trace("orders")["trace_id"], "--full").output
    assert assets(shop) == [sorted(OWNERS)]


def test_one_signature_publishes_all_and_its_id_undoes_all(new_project, keys):
    shop, build = set_up(new_project(), keys)
    assert assets(shop) == [sorted(OWNERS)]
    signing = shop.sign("approve", build.trace("refunds"), keys["olga"], "--format=json")
    receipt = json.loads(signing.stdout)
    assert (len(receipt["sets"]), receipt["left"], receipt["needs"]) == (3, [], None)
    assert waiting(shop) == []
    assert (shop.build().success, published(shop)) == (True, {*OWNERS})
    stored = "select count(statement), count(distinct signature) from contract_guard_signatures"
    assert shop.sql(stored) == [(1, 1)]
    assert " and 1 signature " in shop.cli("verify").output

    undone = shop.cli("rollback", build.trace("fees")["trace_id"]).output
    assert published(shop) == {"orders", "refunds"}
    assert f"`contract-guard rollback {receipt['trace_id'][:8]}` can undo that too" in undone
    assert shop.cli("rollback", receipt["trace_id"]).exit_code == 0
    assert published(shop) == set()


def test_each_signs_for_their_teams_and_pending_names_who_is_left(shop, trace, keys):
    assert "It needs 1 signature from olga or fiona, for fees." in shop.cli("pending").output
    said = shop.approve(trace("fees"), keys["omar"])
    assert "Left for another approval: fees" in said
    assert "fees.amount" not in said
    assert len(said.splitlines()) <= 30
    (entry,) = waiting(shop)
    assert entry["signers"] == [
        {"signatures": 1, "approvers": ["olga", "fiona"], "assets": ["fees"]}
    ]
    again = shop.build()
    assert published(shop) == {"orders", "refunds"}
    assert "fees: escalated" in shop.approve(again.trace("fees"), keys["fiona"], "--full")
    assert (shop.build().trace("fees")["approved_by"], waiting(shop)) == ("fiona", [])


def test_the_sets_of_one_signature_stand_or_fall_separately(shop, trace, keys):
    shop.approve(trace("orders"), keys["olga"])
    assert "Not rejected" in shop.sign("reject", trace("refunds"), keys["omar"]).output
    assert "refunds (trace" in shop.approve(trace("orders"), keys["olga"])
    times(shop, 101, "orders")
    build = shop.build()
    assert published(shop) == {"fees"}
    assert "omar rejected it" in build.trace("refunds")["reason"]
    assert assets(shop) == [["orders"]]


def test_a_whole_proposal_can_be_rejected(shop, trace, keys):
    shop.approve(trace("orders"), keys["olga"])
    assert shop.sign("reject", trace("fees"), keys["olga"], "--all").exit_code == 0
    shop.build()
    assert (published(shop), waiting(shop)) == (set(), [])


def test_a_file_is_stored_once_and_an_export_of_any_member_verifies(shop, trace, keys):
    shop.approve(trace("orders"), keys["olga"], "--to-file")
    (file,) = (shop.path / "contracts/approvals").iterdir()
    assert shop.build("--threads=1").success
    file.unlink()
    assert shop.sql("select count(statement), count(*) from contract_guard_signatures") == [(1, 3)]
    assert shop.cli("verify").exit_code == 0

    assert shop.cli("export", "--asset=refunds", "-o", "out.jsonl").exit_code == 0
    assert "1 signature" in shop.cli("verify", "out.jsonl").output
    shop.replace("out.jsonl", "agreed", "forced")
    assert "signature" in (fault := shop.cli("verify", "out.jsonl")).output
    assert fault.exit_code == 1
    shop.sql("update contract_guard_signatures set statement = null")
    assert shop.cli("verify").exit_code == 1


def test_nobody_is_asked_while_another_change_is_blocked(shop, keys):
    times(shop, -1, "refunds")
    build = shop.build()
    ending = build.output[build.output.index("Proposal ") :].partition("Evidence:")[0]
    assert all(word in ending for word in ("refunds.amount (minimum)", "orders.amount", "fees."))
    assert "approve" not in ending
    (entry,) = waiting(shop)
    assert (entry["blocked_by"], entry["signers"]) == (["refunds"], [])
    assert "It needs" not in shop.cli("pending").output
    with pytest.raises(GuardError, match="Fix refunds"):
        Tools(ProjectPlace.find(project_dir=shop.path)).request_approval(entry["trace_id"], "Now")
    assert "waits for a fix to refunds" in shop.approve(entry, keys["olga"], "--only")

    times(shop, 1, "refunds")
    assert shop.build("--select=refunds").success
    (entry,) = waiting(shop)
    assert (entry["blocked_by"], len(entry["sets"])) == ([], 1)


def test_bad_new_data_elsewhere_holds_up_no_signature(shop):
    times(shop, 1, "refunds")
    shop.sql("insert into raw values (2, 0)")
    for name in ("orders", "fees"):
        shop.model(name, "select id, amount + 5 as amount from raw")
    assert shop.build().outcome("refunds") == "blocked"
    (entry,) = waiting(shop)
    assert (entry["blocked_by"], len(entry["sets"])) == ([], 2)


def test_a_later_attempt_supersedes_and_another_writers_does_not(shop, monkeypatch):
    times(shop, 1, "orders")
    times(shop, 7, "refunds")
    shop.check()
    assert assets(shop) == [["fees", "refunds"]]
    with monkeypatch.context() as patch:
        patch.setenv("CONTRACT_GUARD_ACTOR", "another")
        times(shop, 1, "fees")
        times(shop, 8, "refunds")
        shop.check()
    assert assets(shop) == [["fees", "refunds"], ["refunds"]]
    times(shop, -1, "refunds")
    shop.check()
    assert [entry["actor"] for entry in waiting(shop)] == ["another"]


def test_the_policy_is_signed_alone_and_two_signatures_cover_the_rest(shop, keys):
    shop.replace("contracts/policy.yml", '{"approvers"', '{"approvals": {"count": 2}, "approvers"')
    build = shop.build()
    assert assets(shop) == [["policy"], sorted(OWNERS)]
    assert "policy (trace" in shop.approve(build.trace("orders"), keys["omar"])
    shop.approve(build.trace("policy"), keys["olga"])
    build = shop.build()
    assert (build.outcome("policy"), published(shop)) == ("allowed", set())
    assert "still needs 1 signature from fiona, for fees" in shop.approve(
        build.trace("orders"), keys["olga"]
    )
    shop.approve(build.trace("orders"), keys["fiona"])
    assert (shop.build().success, published(shop)) == (True, {*OWNERS})


def test_every_table_that_an_exposure_reads_counts_as_exposed(shop):
    times(shop, 1, *OWNERS)
    shop.model("totals", "select sum(amount) as amount from {{ ref('fees') }}")
    shop.replace(
        "models/exposure_month_end.yml", "\"ref('fees')\"", "\"ref('fees')\", \"ref('totals')\""
    )
    assert shop.build().success
    times(shop, 2, "fees")
    build = shop.build()
    explained = shop.cli("explain", build.trace("fees")["trace_id"])
    for text in (build.output, explained.output, shop.cli("check").output):
        assert text.count("Read by month_end") == 2
