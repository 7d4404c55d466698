"""Drift holds, blocked builds, direct writes and held rows on the review pages, at phone width."""

import json
import shlex
from types import SimpleNamespace

import drifting
import pytest
from browser.owner_phone import Phone
from browser.report_page import chromium

from review_site import free_port, serving

MARKUP = '</script><img src=x onerror="window.ran=1">'
CONTACTS = """
customProperties: [{property: onViolation, value: quarantine}]
properties:
  - {name: id, primaryKey: true}
  - {name: mood, enum: [good, bad]}
  - {name: email, classification: pii}
"""


@pytest.fixture(scope="module")
def owner(built_desk, keys, tmp_path_factory):
    """Signed in, on a project whose orders have a history."""
    project, port = built_desk.copy_to(tmp_path_factory.mktemp("kinds")), free_port()
    shop = drifting.Shop(project, keys, drift={"action": "hold"})
    shop.pipeline("sales")
    project.exposure("takings", "sales")
    with serving(project.path, port), chromium() as browser:
        phone, origin = Phone(browser), f"http://localhost:{port}"
        invited = project.cli("invite", f"fiona {MARKUP[:14]}", f"--port={port}", "--format=json")
        command = phone.enrol(json.loads(invited.stdout)["link"])[1]
        assert project.cli(*shlex.split(command)[1:]).exit_code == 0
        edit = shop.build().trace("policy")
        project.approve(edit, keys["olga"])
        shop.learn()
        phone.tab.goto(origin)
        phone.press("Sign in with your passkey")
        phone.shows("#mine", "Nothing waits for your decision")
        yield SimpleNamespace(phone=phone, shop=shop, project=project, origin=origin, edit=edit)


@pytest.fixture
def phone(owner):
    yield owner.phone
    assert owner.phone.tab.locator("img").count() == 0
    assert owner.phone.errors == []


def open_from_inbox(owner, section, title):
    owner.phone.tab.goto(owner.origin)
    owner.phone.shows(section, title)
    owner.phone.check_layout(f"inbox-{title.split()[0].lower()}")
    owner.phone.tab.locator(section).get_by_role("link", name=title).click()


def decide(phone, button, state):
    phone.tab.fill("[name=reason]", MARKUP)
    phone.press(button)
    phone.shows("#state h2", state)
    phone.shows("#signatures", MARKUP)


def test_a_policy_edit_shows_the_code_of_the_new_passkey(owner, phone):
    (invitation,) = json.loads(owner.project.cli("invitations", "--format=json").stdout)
    phone.tab.goto(f"{owner.origin}/review/{owner.edit['trace_id']}")
    phone.shows("#promises", invitation["fingerprint"])
    phone.shows("#state", "Approved and published")
    phone.check_layout("policy")


def test_drift_is_approved_as_the_new_normal(owner, phone):
    assert owner.shop.build(sales={"times": 100}).outcome("sales") == "escalated"
    open_from_inbox(owner, "#mine", "Unusual figures in sales")
    phone.shows("#drifted", "amount")
    phone.shows("#drift figure >> nth=0", "sales.amount")
    phone.check_layout("drift")
    phone.tab.get_by_label("it is the new normal").check()
    decide(phone, "Approve", "Approved")
    assert owner.shop.build(sales={"times": 100}).trace("sales")["approved_by"].startswith("fiona")
    after = owner.shop.build(sales={"times": 100})
    assert (after.outcome("sales"), after.trace("sales")["approved_by"]) == ("allowed", None)


def test_a_blocked_build_is_waived_and_the_waiver_is_ended(owner, phone):
    project = owner.project
    project.raw("raw_tickets", "select 1 as id, 'open' as status")
    contract = "properties: [{name: id}, {name: status, enum: [open]}]"
    project.model("tickets", "select * from raw_tickets", contract)
    assert project.build("--select", "tickets").success
    project.raw("raw_tickets", f"select 1 as id, '{MARKUP}' as status")
    assert project.build("--select", "tickets").outcome("tickets") == "blocked"
    open_from_inbox(owner, "#stopped", "Stopped update of tickets")
    phone.shows("#findings", MARKUP[:20])
    phone.check_layout("blocked")
    decide(phone, "Waive", "Waived")
    assert project.build("--select", "tickets").success
    assert project.rows("tickets", "status") == [(MARKUP,)]
    phone.tab.reload()
    phone.tab.fill("[name=reason]", "The source is mended")
    phone.press("End the waiver")
    phone.shows("#signatures", "The source is mended")
    assert project.build("--select", "tickets").outcome("tickets") == "blocked"


def test_a_direct_write_is_rejected_and_another_approved(owner, phone):
    for credit, (button, state, code) in enumerate(
        [("Reject", "Rejected", 3), ("Approve", "Approved", 0)]
    ):
        write = (
            "write",
            "customers",
            "--sql",
            f"update customers set credit = {credit} where id = 1",
        )
        assert owner.project.cli(*write).exit_code == 3
        open_from_inbox(owner, "#mine", "Edit to rows of customers")
        phone.shows("#change", f"credit='{credit}'")
        phone.check_layout("write")
        decide(phone, button, state)
        assert owner.project.cli(*write).exit_code == code
    assert owner.project.sql("select credit from app.customers where id = 1") == [(1,)]


def test_held_rows_are_shown_with_classified_values_masked(owner, phone):
    rows = f"(1, 'good', 'a@example.com'), (2, '{MARKUP}', 'secret@example.com')"
    owner.project.raw("raw_contacts", f"from (values {rows}) as t (id, mood, email)")
    owner.project.model("contacts", "select * from raw_contacts", CONTACTS)
    assert owner.project.build("--select", "contacts").outcome("contacts") == "modified"
    open_from_inbox(owner, "#held", "See 1 row")
    phone.shows("main li", MARKUP)
    phone.shows("main li", "***")
    assert "secret@" not in phone.tab.content()
    phone.check_layout("held")
    phone.tab.click("main li a")
    phone.shows("#held", "It set 1 row aside")
    phone.check_layout("record")
