"""Builds, `verify` and exports check a passkey's signature themselves. No server runs here."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from authenticator import WRONG_ANSWERS, Authenticator
from contract_guard.core.decisions import Outcome
from contract_guard.core.errors import GuardError
from contract_guard.interfaces.project import ProjectPlace
from contract_guard.interfaces.web.ledger_access import service_at
from contract_guard.pipeline.entry import Entry, new_trace
from contract_guard.policy import passkeys, signatures
from contract_guard.policy.approvals import Signed, Verdict, text_of
from contract_guard.policy.files import as_plain, compare, parse_policy
from contract_guard.policy.model import Approver
from contract_guard.policy.passkeys import Assertion
from contract_guard.policy.signature_store import as_file
from harness import approver
from review_site import finance_project, raise_prices

pytestmark = pytest.mark.slow
ORIGIN = "https://review.example.com"
PHONE, LAPTOP, OMARS = (Authenticator(ORIGIN) for _ in range(3))
BEFORE, AFTER = [(151_750,)], [(166_925,)]
FORGERIES = {
    "another key": lambda text: Authenticator(ORIGIN, PHONE.credential_id).sign(text),
    "another text": lambda text: PHONE.sign(text.replace("agreed", "refused")),
    "a sign-in": lambda text: PHONE.sign(text, passkeys.SIGN_IN),
    "cut short": lambda text: PHONE.sign(text)[:-9],
    "no base64": lambda text: str(replace(Assertion.parse(PHONE.sign(text)), client_data="é")),
    **{name: lambda text, f=f: PHONE.sign(text, **f) for name, f in WRONG_ANSWERS.items()},
}


def statement(project, trace):
    with service_at(ProjectPlace.find(project.path)) as service:
        request = service.request(trace["trace_id"], Verdict.APPROVE)
        return text_of(service.statements(request, Verdict.APPROVE, "agreed"))


def insert(project, text, signature, by="fiona"):
    """As a server that was taken over could: sealed and linked, but checked by nobody."""
    with service_at(ProjectPlace.find(project.path), read_only=False) as service:
        facts = {"asset": "orders", "proposed_change": "Approve", "reason": "", "approved_by": by}
        trace = new_trace(service.context, Outcome.ALLOWED, action="approve", **facts)
        service.runner.record(service.warehouse, Entry(trace, signatures=[Signed(text, signature)]))


@pytest.fixture(scope="module")
def escalated(shared_project, keys):
    project = finance_project(shared_project)
    fiona = approver(keys["fiona"]) | {"passkeys": [PHONE.entry, LAPTOP.entry]}
    project.policy(approvers=[fiona, {"name": "omar", "passkeys": [OMARS.entry]}])
    assert project.build().success
    raise_prices(project)
    trace = project.build().trace("orders")
    return SimpleNamespace(project=project, trace=trace, text=statement(project, trace))


@pytest.fixture
def shop(escalated, tmp_path):
    return escalated.project.copy_to(tmp_path / "shop")


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_names_no_signer(name):
    fiona, text = Approver(name="fiona", passkeys=[PHONE.entry]), "agreed"
    assert signatures.signer(text, PHONE.sign(text), [fiona]) == fiona
    assert signatures.signer(text, FORGERIES[name](text), [fiona]) is None


def test_forgeries_in_the_ledger_publish_nothing(shop, escalated):
    for forge in FORGERIES.values():
        insert(shop, escalated.text, forge(escalated.text))
    build = shop.build()
    assert build.outcome("orders") == "escalated"
    assert "is not signed by an approver" in build.trace("orders")["reason"]
    assert shop.rows("revenue", "net") == BEFORE


@pytest.mark.parametrize("name", ["another key", "another text", "another origin", "a sign-in"])
def test_verify_finds_a_forgery(shop, escalated, name):
    insert(shop, escalated.text, FORGERIES[name](escalated.text))
    result = shop.cli("verify")
    assert (result.exit_code, "no approver of this ledger signed" in result.output) == (1, True)


def test_verify_finds_an_approval_under_another_name(shop, escalated):
    insert(shop, escalated.text, OMARS.sign(escalated.text), by="fiona")
    assert "it has no signature by fiona" in shop.cli("verify").output


def test_a_file_publishes_once_and_the_export_verifies_without_a_warehouse(shop, escalated):
    signature = LAPTOP.sign(escalated.text)
    shop.write("contracts/approvals/prices.json", as_file(Signed(escalated.text, signature)))
    assert shop.build().trace("orders")["approved_by"] == "fiona"
    assert shop.rows("revenue", "net") == AFTER
    assert shop.cli("export").exit_code == 0
    checked = shop.cli("verify", "evidence.jsonl")
    assert (checked.exit_code, LAPTOP.passkey.fingerprint in checked.output) == (0, True)
    shop.replace("evidence.jsonl", LAPTOP.entry, Authenticator(ORIGIN, LAPTOP.credential_id).entry)
    assert shop.cli("verify", "evidence.jsonl").exit_code == 1

    published = shop.sql("select trace_id from decision_traces where approved_by = 'fiona'")
    assert shop.cli("rollback", published[0][0]).exit_code == 0
    insert(shop, escalated.text, signature)
    assert shop.build().outcome("orders") == "escalated"
    assert shop.rows("revenue", "net") == BEFORE


def test_all_keys_of_one_approver_are_one_signer(shop, keys):
    policy = json.loads((shop.path / "contracts/policy.yml").read_text())
    shop.policy(**policy, approvals={"count": 2})
    shop.approve(shop.build().trace("policy"), keys["fiona"])
    trace = shop.build().trace("orders")
    text = statement(shop, trace)
    shop.approve(trace, keys["fiona"])
    for device in (PHONE, LAPTOP):
        insert(shop, text, device.sign(text))
    assert "still needs 1 signature from omar" in shop.build().trace("orders")["reason"]
    insert(shop, text, OMARS.sign(text), by="omar")
    assert shop.build().trace("orders")["approved_by"] == "fiona, omar"
    assert shop.cli("verify").exit_code == 0


def test_a_policy_without_passkeys_is_stored_and_compared_as_before(keys):
    key = " ".join(approver(keys["olga"])["key"].split()[:2])
    policy = parse_policy(f"approvers: [{{name: olga, key: {key}}}]", "policy.yml")
    assert as_plain(policy) == {"approvers": [{"name": "olga", "key": key}]}
    (edit,) = compare(parse_policy("", "policy.yml"), policy)
    assert json.loads(edit.after) == {"name": "olga", "key": key, "teams": []}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([PHONE.entry, str(replace(PHONE.passkey, credential_id=bytes(16)))], "the same key"),
        ([PHONE.entry.replace("https", "http")], "not a passkey"),
        ([PHONE.entry[:70]], "not a passkey"),
    ],
    ids=["one key twice", "no TLS", "cut short"],
)
def test_a_policy_refuses_bad_passkeys(entries, message):
    approvers = [{"name": f"a{n}", "passkeys": [entry]} for n, entry in enumerate(entries)]
    with pytest.raises(GuardError, match=message):
        parse_policy(json.dumps({"approvers": approvers}), "policy.yml")


def test_init_adds_passkeys_and_keeps_comments(project, keys):
    file = project.path / "contracts/policy.yml"
    comments = [line for line in file.read_text().splitlines() if line.startswith("#")]
    for key in (PHONE.entry, LAPTOP.entry, PHONE.entry, f"{keys['fiona']}.pub"):
        assert project.cli("init", "--approver", f"fiona={key}", "--team=Finance").exit_code == 0
    (fiona,) = parse_policy(file.read_text(), "policy.yml").approvers
    assert (fiona.passkeys, fiona.teams) == ((PHONE.entry, LAPTOP.entry), ("Finance",))
    assert len(fiona.all_keys) == 3
    assert [line for line in file.read_text().splitlines() if line.startswith("#")] == comments
    refused = project.cli("init", "--approver", f"fiona={OMARS.entry}", "--team=Sales")
    assert (refused.exit_code, "with other teams" in refused.output) == (2, True)
