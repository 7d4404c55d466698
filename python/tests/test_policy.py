"""Reading the policy, and what it makes of plain facts."""

import json
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest
import yaml

from contract_guard.core.bundled import package_root
from contract_guard.core.decisions import Difference, Direction, Impact, ImpactStatus, violations
from contract_guard.core.errors import GuardError
from contract_guard.core.times import Deadline
from contract_guard.policy import schedule
from contract_guard.policy.facts import Facts
from contract_guard.policy.files import json_schema, parse_policy
from contract_guard.policy.model import Policy
from contract_guard.policy.schedule import Timing
from plain_project import decided

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43
NOW = datetime(2027, 2, 10, tzinfo=UTC)


def policy(text):
    return parse_policy(text, "policy.yml")


def test_the_shipped_policy_is_the_default_and_its_schema_is_current():
    folder = package_root() / "contracts"
    text, schema = (
        (folder / "policy.yml").read_text(),
        json.loads((folder / "policy.schema.json").read_text()),
    )
    assert policy(text) == policy("# Nothing.\n") == Policy()
    assert schema == json_schema(), "Write json_schema() to policy.schema.json."
    examples = "\n".join(
        line.replace("# ", "", 1) if ": " in line or line.endswith(":") else line
        for line in text.splitlines()[3:]
        if line[-1:] != "."
    )
    jsonschema.validate(yaml.safe_load(examples), schema)
    assert policy(examples).webhooks


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\naprovers: []", "policy.yml:2: Unknown key 'aprovers'. Did you mean 'approvers'?"),
        (
            "writers:\n- name: x\n  riks: low",
            "policy.yml:3: Unknown key 'riks'. Did you mean 'risk'?",
        ),
        ("mode: off", "'enforce', 'sandbox' or 'observe'"),
        ("limits: {broken_consumers: -1}", "greater than or equal to 0"),
        ("validation: {float_tolerance: .nan}", "float_tolerance"),
        ("approvers: olga", "should be a list"),
        ("approvers: [{name: olga}]", "'key' is missing"),
        ("approvers: [{name: olga, key: keys/olga.pub}]", "not an OpenSSH public key"),
        (f"approvers: [{{name: a, key: {KEY}}}, {{name: b, key: {KEY} b}}]", "the same key"),
        (f"approvers: [{{name: a, key: {KEY}}}]\napprovals: {{count: 2}}", "more signatures than"),
        ("freezes: [{name: close}]", "names no days"),
        ("freezes: [{weekdays: [sat], time_zone: Berlin}]", "no such time zone"),
        ("freezes: [{first_day: 01/02/2027}]", "Write it as 2027-01-31"),
        ("webhooks: [{name: a, url: 'file:///etc/passwd'}]", "not a web address"),
        ("- mode", "must be a mapping"),
    ],
)
def test_a_bad_policy_names_its_cause(text, message):
    with pytest.raises(GuardError) as failure:
        policy(text)
    assert message in str(failure.value)


@pytest.mark.parametrize(
    ("window", "moment", "holds"),
    [
        ("last_days_of_month: 3", "2028-02-26T23:59Z", False),
        ("last_days_of_month: 3", "2028-02-27T00:00Z", True),
        ("last_days_of_month: 3, time_zone: Asia/Tokyo", "2028-02-26T15:00Z", True),
        ("last_days_of_month: 3, time_zone: Asia/Tokyo", "2028-02-29T15:00Z", False),
        ("last_days_of_month: 1, first_days_of_month: 2", "2028-03-02T12:00Z", True),
        ("weekdays: [Sat, sun], last_day: 2027-12-31", "2027-12-26T12:00Z", True),
        ("weekdays: [Sat, sun], last_day: 2027-12-31", "2028-01-01T12:00Z", False),
    ],
)
def test_a_freeze(window, moment, holds):
    (freeze,) = policy(f"freezes: [{{{window}}}]").freezes
    assert freeze.holds(datetime.fromisoformat(moment)) == holds


def ruled(text, **facts):
    decision = decided(Facts(**facts), policy(text), actor="night-agent", decided_at=NOW).decision
    return decision.risk, [finding.rule for finding in violations(decision.findings)]


def test_the_default_risks():
    risks = {way: ruled("", differences=[Difference("r", way, "", "")])[0] for way in Direction}
    assert [*risks.values()] == ["low", "medium", "medium", "high", "high", "high"]
    assert ruled("", is_edited=True) == ("low", [])
    assert ruled("", is_edited=True, reaches_a_promise=True) == ("medium", [])


def test_a_writers_limits_only_add_to_the_general_ones():
    report = Impact(
        name="report",
        unique_id="exposure.p.report",
        kind="exposure",
        status=ImpactStatus.AFFECTED,
        reason="",
        path=(),
        via="",
        distance=1,
        sla="06:00",
        criticality="Tier 1",
    )
    facts = {"is_edited": True, "reaches_a_promise": True, "impacts": [report]}
    laxer = "limits: {consumers_with_sla: 0}\nwriters: [{name: '*', consumers_with_sla: 9}]"
    assert ruled(laxer, **facts) == ("high", ["policy.consumersWithSla"])
    assert ruled("writers: [{name: '*-agent', risk: low}]", **facts) == ("high", ["policy.risk"])
    assert ruled("writers: [{name: nightly, risk: low}]", **facts) == ("medium", [])
    assert ruled("limits: {criticality: high}", **facts) == ("high", ["policy.criticality"])
    assert ruled(laxer, impacts=[report]) == ("low", [])


def test_the_longest_chain_decides_when_a_consumer_is_ready():
    parents = {"report": ["fast", "slow"], "fast": ["raw"], "slow": ["raw"], "raw": []}
    assert schedule.ready_after("report", parents.get, {"fast": 1, "slow": 50, "raw": 10}) == 60


@pytest.mark.parametrize(
    ("deadline", "before", "after", "status"),
    [
        ("06:00", 3000, 3500, "pass"),
        ("06:00", 3000, 3700, "fail"),
        ("07:00+01:00", 3000, 3700, "fail"),
        ("04:00", 3000, 3700, "pass"),
        ("06:00", 4000, 3900, "pass"),
        ("1 s", 0.5, 1.5, "pass"),
        ("30 min", 100, 1900, "fail"),
    ],
)
def test_a_deadline(deadline, before, after, status):
    nightly = [NOW + timedelta(days=-n, hours=5) for n in range(4)]
    starts = [*nightly, NOW + timedelta(hours=5, minutes=59), NOW + timedelta(hours=14)]
    assert (
        schedule.judge("report", Deadline.parse(deadline), starts, Timing(before, after), 2).status
        == status
    )
