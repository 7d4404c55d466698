"""The review server over HTTP, with passkeys in software. `browser/` has the pages themselves."""

import json
import shlex
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import duckdb
import pytest
import time_machine

from authenticator import WRONG_ANSWERS, Authenticator
from contract_guard.interfaces.web.tickets import Tickets
from harness import approver
from review_site import Visitor, finance_project, free_port, raise_prices, serving

pytestmark = pytest.mark.slow
SIGNINGS = (
    "select action, outcome, actor, approved_by from decision_traces where asset <> 'policy' "
)
SIGNINGS += "and action in ('approve', 'reject', 'waive') order by decided_at"
TEAMS = {"fiona": ["Finance"], "sam": ["Sales"], "agent": []}


@pytest.fixture(scope="module")
def running(shared_project, keys, tmp_path_factory):
    """The server has an empty folder and a profile. Its project has an escalated change."""
    project, port = finance_project(shared_project), free_port()
    origin = f"http://localhost:{port}"
    devices = {name: Authenticator(origin) for name in TEAMS}
    owners = [{"name": n, "passkeys": [d.entry], "teams": TEAMS[n]} for n, d in devices.items()]
    project.policy(approvers=[approver(keys["olga"]), *owners], review_url=origin)
    assert project.build().success
    raise_prices(project)
    trace = project.build().trace("orders")
    saved = project.copy_to(tmp_path_factory.mktemp("saved"))
    profiles = tmp_path_factory.mktemp("profiles")
    output = {"type": "duckdb", "path": str(project.path / "warehouse.duckdb")}
    (profiles / "profiles.yml").write_text(json.dumps({"shop": {"outputs": {"live": output}}}))
    options = (f"--profiles-dir={profiles}", "--profile=shop", "--target=live")
    with serving(tmp_path_factory.mktemp("empty"), port, *options) as said:
        assert origin in said
        yield SimpleNamespace(**locals())


@pytest.fixture
def site(running):
    """With the project and its warehouse as they were."""
    shutil.copytree(running.saved.path, running.project.path, dirs_exist_ok=True)
    return running


def signed_in(site, name="fiona"):
    visitor = Visitor(site.origin, site.devices[name])
    assert visitor.sign_in().ok
    return visitor


def invited(site, name="nina", *options):
    result = site.project.cli("invite", name, *options, "--format=json")
    address, _, token = json.loads(result.stdout)["link"].partition("#")
    assert address == f"{site.origin}/enrol"
    return Visitor(site.origin, Authenticator(site.origin)), token


def test_a_stranger_sees_nothing_of_the_ledger(site):
    stranger, known = Visitor(site.origin), site.trace["trace_id"]
    paths = ("/", "/held", f"/review/{known}", f"/review/{known[:-12]}{'0' * 12}")
    answers = [stranger.get(path) for path in paths]
    assert {(each.status_code, each.text) for each in answers} == {(401, answers[0].text)}
    assert "orders" not in answers[0].text
    assert not stranger.post("sign-in/begin").json()["options"]["allowCredentials"]
    choice = {"trace_id": known, "verdict": "approve", "reason": "x", "covers": [known]}
    assert stranger.post("verdict/begin", choice).status_code == 401


def test_signing_in_takes_a_fresh_and_true_answer_of_a_listed_passkey(site):
    own = site.devices["fiona"]
    visitor = Visitor(site.origin, own)
    for faults in (*WRONG_ANSWERS.values(), {"by": Authenticator(site.origin, own.credential_id)}):
        assert visitor.sign_in(**faults).status_code == 403, faults
    assert visitor.get("/").status_code == 401
    answer = visitor.answered("sign-in")
    cookie = visitor.post("sign-in", answer).headers["Set-Cookie"].lower()
    assert "httponly" in cookie
    assert "samesite=lax" in cookie
    assert visitor.page("/")["me"]["name"] == "fiona"
    thief = Visitor(site.origin)
    assert thief.post("sign-in", answer).status_code == 410
    fresh = thief.post("sign-in/begin").json()["ticket"]
    assert thief.post("sign-in", answer | {"ticket": fresh}).status_code == 403
    thief.http.cookies.update(visitor.http.cookies)
    visitor.post("sign-out")
    assert thief.get("/").status_code == 401


def test_an_approval_is_recorded_once_and_publishes(site):
    fiona = signed_in(site)
    assert [entry["assets"] for entry in fiona.page("/")["mine"]] == [["orders"]]
    answer = fiona.answered("verdict", fiona.choice(site.trace))
    assert [fiona.post("verdict", answer).status_code for _ in range(2)] == [200, 410]
    assert site.project.sql(SIGNINGS) == [("approve", "allowed", "fiona", "fiona")]
    assert (fiona.review(site.trace)["state"], fiona.page("/")["mine"]) == ("approved", [])
    assert site.project.build().trace("orders")["approved_by"] == "fiona"
    assert site.project.rows("revenue", "net") == [(166_925,)]
    page = fiona.review(site.trace)
    assert (page["state"], page["offers"]) == ("published", {})
    for (trace_id,) in site.project.sql("select trace_id from decision_traces"):
        assert fiona.get(f"/review/{trace_id}").status_code == 200
    assert site.project.cli("rollback", site.trace["trace_id"]).exit_code == 0
    assert fiona.review(site.trace)["state"] == "overtaken"
    assert fiona.get(f"/review/{trace_id[:-12]}{'0' * 12}").status_code == 404


def test_a_wrong_answer_approves_nothing_and_is_traced(site):
    fiona = signed_in(site)
    choice, impostor = fiona.choice(site.trace), Authenticator(site.origin)
    answers = [
        fiona.answered("verdict", choice, **faults)
        for faults in (WRONG_ANSWERS["another origin"], {"by": impostor}, {}, {})
    ]
    answers[2]["assertion"] = fiona.answered("sign-in")["assertion"]
    answers[3]["assertion"] = fiona.answered("verdict", choice | {"reason": "no"})["assertion"]
    assert {fiona.post("verdict", answer).status_code for answer in answers} == {409}
    assert site.project.sql(SIGNINGS) == [("approve", "error", "fiona", None)] * 4
    assert site.project.build().outcome("orders") == "escalated"


def test_an_approval_signs_nobody_in(site):
    fiona, thief = signed_in(site), Visitor(site.origin)
    approval = fiona.answered("verdict", fiona.choice(site.trace))
    assert thief.post("sign-in", approval).status_code == 410
    ticket = thief.post("sign-in/begin").json()["ticket"]
    assert thief.post("sign-in", approval | {"ticket": ticket}).status_code == 403


@pytest.mark.parametrize("name", ["sam", "agent"])
def test_another_team_and_the_writer_cannot_approve(site, name):
    visitor = signed_in(site, name)
    inbox = visitor.page("/")
    assert (inbox["mine"], len(inbox["others"])) == ([], 1)
    assert "approve" not in visitor.review(site.trace)["offers"]
    assert visitor.post("verdict/begin", visitor.choice(site.trace)).status_code == 409


def test_each_owner_is_led_to_their_own_dashboard(site):
    for name, expected in {"fiona": "month_end_close", "sam": "order_book"}.items():
        (own,) = (d for d in signed_in(site, name).review(site.trace)["dashboards"] if d["is_mine"])
        figure = own["figures"][0]
        assert (own["name"], figure["before"], figure["after"]) == (expected, "151750", "166925")


def test_a_rejection_reaches_the_writer_and_an_old_link_leads_on(site):
    fiona = signed_in(site)
    again = site.project.build().trace("orders")
    old = fiona.review(site.trace)
    assert (old["state"], old["newer"], old["offers"]) == ("replaced", again["trace_id"], {})
    assert fiona.post("verdict/begin", fiona.choice(again, reason=" ")).status_code == 409
    assert fiona.post("verdict/begin", fiona.choice(again, covers=[])).status_code == 409
    fiona.decide(again, "reject", reason="Not before March")
    assert fiona.review(again)["state"] == "rejected"
    assert "fiona rejected it: 'Not before March'" in site.project.build().trace("orders")["reason"]


def test_whoever_is_on_call_waives_alone_and_others_need_a_second(site, keys):
    project = site.project
    policy = json.loads((project.path / "contracts/policy.yml").read_text())
    project.policy(**policy, approvals={"count": 2, "on_call": ["sam"]})
    project.replace("models/orders.sql", "amount * 11 / 10 as amount", "amount")
    project.approve(project.build().trace("policy"), keys["olga"])
    project.sql("update raw_orders set status = 'lost' where id = 1")
    blocked, terms = project.build().trace("orders"), {"rules": ["enum:status"], "hours": 1}
    fiona, sam = signed_in(site), signed_in(site, "sam")
    assert fiona.post("verdict/begin", fiona.choice(blocked, "waive")).status_code == 400
    fiona.decide(blocked, "waive", **terms)
    assert fiona.review(blocked)["needs"].startswith("1 signature from olga")
    sam.decide(blocked, "waive", **terms)
    assert fiona.review(blocked)["needs"] is None
    assert project.build().trace("orders")["approved_by"] == "sam"


def test_requests_from_another_site_or_for_another_host_are_refused(site):
    fiona = signed_in(site)
    answer = fiona.answered("verdict", fiona.choice(site.trace))
    for origin in ("https://elsewhere.example", "http://localhost:1", "null", None):
        assert fiona.post("verdict", answer, Origin=origin).status_code == 403
    assert fiona.get("/", headers={"Host": "elsewhere.example"}).status_code == 421
    assert fiona.get("/api/sign-out").status_code == 405
    assert site.project.sql(SIGNINGS) == []
    for response in (fiona.get("/"), fiona.get("/nothing"), fiona.post("verdict")):
        policy = response.headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["Cache-Control"] == "no-store"
    assert fiona.post("verdict", {"ticket": ["x"]}).status_code == 400
    assert fiona.post("verdict", answer | {"padding": "x" * 70_000}).status_code == 413
    assert fiona.post("verdict", answer).ok


def test_a_removed_approver_is_out_at_once(site, keys):
    fiona = signed_in(site)
    answer = fiona.answered("verdict", fiona.choice(site.trace))
    site.project.policy(approvers=[approver(keys["olga"])])
    site.project.approve(site.project.build().trace("policy"), keys["olga"])
    site.project.build()
    assert (fiona.post("verdict", answer).status_code, fiona.get("/").status_code) == (401, 401)


def test_it_waits_kindly_while_another_process_has_the_warehouse(site):
    fiona = signed_in(site)
    answer = fiona.answered("verdict", fiona.choice(site.trace))
    with duckdb.connect(site.project.path / "warehouse.duckdb"):
        assert "being updated right now" in fiona.page("/")["message"]
        assert fiona.post("verdict", answer).status_code == 503
    assert fiona.post("verdict", answer).ok


def test_an_invitation_works_once_and_grants_nothing(site, keys):
    nina, token = invited(site, "nina o'neil", "--team=Finance")
    project = site.project
    for faults in (WRONG_ANSWERS["another origin"], WRONG_ANSWERS["not unlocked"]):
        assert nina.post("enrol", nina.registered(token, **faults)).status_code == 400
    rival = Visitor(site.origin, Authenticator(site.origin))
    first, second = nina.registered(token), rival.registered(token)
    enrolled = nina.post("enrol", first).json()
    assert enrolled["fingerprint"] == nina.authenticator.passkey.fingerprint
    assert [nina.post("enrol", body).status_code for body in (first, second)] == [410, 410]
    assert nina.post("enrol/begin", {"token": token}).status_code == 410
    assert nina.sign_in().status_code == 403
    assert project.cli("export").exit_code == 0
    assert token not in (project.path / "evidence.jsonl").read_text()

    assert project.cli(*shlex.split(enrolled["command"])[1:]).exit_code == 0
    edit = project.build().trace("policy")
    assert nina.sign_in().status_code == 403
    assert enrolled["fingerprint"] in project.approve(edit, keys["olga"])
    project.build()
    assert nina.sign_in().ok
    assert nina.page("/")["me"] == {"name": "nina o'neil", "teams": ["Finance"]}
    assert "is in the deployed policy" in project.cli("invitations").output


def test_an_expired_or_unknown_invitation_is_refused(site):
    with time_machine.travel(datetime.now(UTC) - timedelta(hours=2)):
        nina, token = invited(site, "nina", "--expires=1h")
    for each in (token, token[:-1], ""):
        assert nina.post("invitation", {"token": each}).status_code == 410
        assert nina.post("enrol/begin", {"token": each}).status_code == 410
    assert "nina: expired at" in site.project.cli("invitations").output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["invite", "a=b"], "equals sign"),
        (["invite", " "], "cannot be a name"),
        (["invite", "nina", "--expires=1y"], "14 days at most"),
        (["invite", "nina", "--url=http://review.example.com"], "Use https://"),
        (["serve", "--url=https://127.0.0.1"], "with a host name"),
    ],
)
def test_bad_input_names_its_cure(site, arguments, message):
    result = site.project.cli(*arguments)
    assert (result.exit_code, message in result.output) == (2, True)


def test_a_port_that_is_taken_is_named(site):
    assert "choose another --port" in site.project.cli("serve", f"--port={site.port}").output


def test_behind_tls_the_cookie_is_secure_and_the_first_approver_is_trusted(project):
    assert finance_project(project).build().success
    origin, port = "https://review.example.com", free_port()
    url, device = f"--url={origin}:443", Authenticator(origin)
    token = json.loads(project.cli("invite", "nina", url, "--format=json").stdout)["link"][-43:]
    nina = Visitor(f"http://127.0.0.1:{port}", device)
    nina.http.headers["Host"] = "review.example.com"
    nina.headers = {"Origin": origin}
    with serving(project.path, port, url):
        command = nina.post("enrol", nina.registered(token)).json()["command"]
        assert project.cli(*shlex.split(command)[1:]).exit_code == 0
        assert device.passkey.fingerprint in project.build().trace("policy")["reason"]
        cookie = nina.sign_in().headers["Set-Cookie"]
    assert cookie.startswith("__Host-session=")
    assert "Secure" in cookie


def test_check_links_to_the_page_unless_it_left_no_trace(site):
    comment = site.project.cli("check", "--format=markdown").output
    link = comment.partition("**Review:** [orders](")[2].partition(")")[0]
    assert signed_in(site).page(link.removeprefix(site.origin))["offers"]["approve"]
    assert f"Review: {site.origin}/review/" in site.project.cli("check", "--format=github").output
    assert "/review/" not in site.project.cli("check", "--read-only", "--format=markdown").output


def test_tickets_expire_and_are_bounded():
    tickets = Tickets(timedelta(minutes=5), 2)
    issued = [tickets.issue(value) for value in "abc"]
    assert list(map(tickets.get, issued)) == [None, "b", "c"]
    assert [tickets.take(issued[1]), tickets.take(issued[1])] == ["b", None]
    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=5)):
        assert tickets.take(issued[2]) is None
