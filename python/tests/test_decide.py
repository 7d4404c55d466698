"""Findings, policy and signatures in, a decision out."""

from dataclasses import replace
from datetime import timedelta

import pytest

from contract_guard.core.decisions import Difference, Direction, Finding, Mode, Status
from contract_guard.policy import signatures
from contract_guard.policy.approvals import Signed, Statement, breach_digest
from contract_guard.policy.decide import undecided
from contract_guard.policy.facts import Facts, Kind
from contract_guard.policy.model import Approver, Policy
from plain_project import DRAFT, PROPOSAL, decided

BREACH = Finding(asset="a", rule="enum", status=Status.FAIL, expected="on or off", observed="x")
PASS = replace(BREACH, status=Status.PASS)
WARNING = replace(BREACH, blocking=False)
UNKNOWN = replace(BREACH, status=Status.NOT_EVALUATED)
FIXED = replace(BREACH, remedy="fixed")
OTHER_BREACH = replace(BREACH, rule="required")
ORPHANS = replace(BREACH, asset="b", rule="relationship")
NEW_VALUES = replace(BREACH, rule="values", escalates=True)
LOOSENED = Difference("required", Direction.LOOSENED, "required", "optional")
TIGHTENED = Difference("required", Direction.TIGHTENED, "optional", "required")
DAY = timedelta(days=1)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return {name: signatures.new_key(folder / name) for name in ("olga", "stranger")}


@pytest.fixture(scope="module")
def policy(keys):
    return Policy(
        approvers=[Approver(name="olga", key=keys["olga"].with_suffix(".pub").read_text())]
    )


@pytest.fixture(scope="module")
def sign(keys):
    def signed(verdict, by="olga", **fields):
        usual = {
            "verdict": verdict,
            "ledger_id": "id",
            "trace_id": "refused",
            "writer": "agent",
            "reason": "agreed",
            "signed_at": DRAFT.decided_at - DAY,
            "expires_at": DRAFT.decided_at + DAY,
            "parts": [PROPOSAL.part(DRAFT.asset_id)],
            "waived": [breach_digest(BREACH)] if verdict == "waive" else [],
        }
        text = Statement(**usual | fields).model_dump_json(by_alias=True)
        return Signed(text, signatures.sign(text, keys[by]))

    return signed


OUTCOMES = {
    "every rule passes": (Facts(findings=[PASS]), "allowed"),
    "a warning": (Facts(findings=[WARNING]), "allowed"),
    "fixed rows": (Facts(findings=[FIXED]), "modified"),
    "a breach among passes": (Facts(findings=[PASS, BREACH, WARNING]), "blocked"),
    "a breach beside fixed rows": (Facts(findings=[FIXED, OTHER_BREACH]), "blocked"),
    "rows that cannot be stored": (Facts(unstorable=[BREACH]), "blocked"),
    "a tightened contract": (Facts(differences=[TIGHTENED]), "allowed"),
    "a loosened contract": (Facts(differences=[LOOSENED]), "escalated"),
    "changed values": (Facts(data_diff=[NEW_VALUES]), "escalated"),
    "changed values and fixed rows": (Facts(findings=[FIXED], review=[NEW_VALUES]), "escalated"),
    "blocked outranks escalated": (Facts(findings=[BREACH], differences=[LOOSENED]), "blocked"),
    "a build drops a key": (Facts(dropped_keys=[ORPHANS]), "allowed"),
    "a write drops a key": (Facts(kind=Kind.WRITE, dropped_keys=[ORPHANS]), "blocked"),
}


@pytest.mark.parametrize(("facts", "outcome"), OUTCOMES.values(), ids=OUTCOMES)
def test_the_outcome_under_the_default_policy(facts, outcome):
    decision = decided(facts).decision
    is_refused = outcome in ("blocked", "escalated")
    assert (decision.outcome, decision.is_publishable) == (outcome, not is_refused)
    assert bool(decision.next_step) == is_refused


@pytest.mark.parametrize(("setting", "outcome"), [("warn", "allowed"), ("block", "blocked")])
def test_the_policy_says_whether_a_build_may_drop_a_referenced_key(setting, outcome):
    decision = decided(Facts(dropped_keys=[ORPHANS]), Policy(referenced_keys=setting)).decision
    assert decision.outcome == outcome
    assert [(f.rule, f.status) for f in decision.findings] == [("relationship", "fail")]


@pytest.mark.parametrize(
    ("mode", "facts", "is_published"),
    [
        (Mode.SANDBOX, Facts(differences=[LOOSENED]), True),
        (Mode.SANDBOX, Facts(findings=[BREACH]), False),
        (Mode.OBSERVE, Facts(differences=[LOOSENED]), True),
        (Mode.OBSERVE, Facts(findings=[BREACH]), True),
        (Mode.OBSERVE, Facts(unstorable=[BREACH]), False),
    ],
)
def test_a_mode_changes_what_is_published_but_not_the_outcome(mode, facts, is_published):
    decision = decided(facts, mode=mode).decision
    assert decision.outcome == decided(facts).decision.outcome
    assert (decision.is_publishable, decision.enforced) == (is_published, not is_published)


def test_a_live_audit_fails_in_any_mode_and_holds_nothing_back():
    decision = decided(Facts(kind=Kind.LIVE_AUDIT, findings=[BREACH]), mode=Mode.OBSERVE).decision
    assert (decision.outcome, decision.is_publishable, decision.enforced) == (
        "blocked",
        False,
        False,
    )


def test_the_data_diff_of_blocked_rows_is_left_out():
    ruling = decided(Facts(findings=[BREACH], data_diff=[NEW_VALUES]))
    assert (ruling.decision.findings, ruling.needs_signature) == ((BREACH,), False)


def test_a_rule_that_was_not_evaluated_is_reported_and_not_counted_as_a_pass():
    decision = decided(Facts(findings=[UNKNOWN])).decision
    assert decision.findings == (UNKNOWN,)
    assert "not evaluated" in decision.reason.lower()
    assert "not evaluated" not in decided(Facts(findings=[PASS])).decision.reason.lower()


@pytest.mark.parametrize("mode", Mode)
def test_no_mode_publishes_what_could_not_be_decided(mode):
    decision = undecided(replace(DRAFT, mode=mode, outcome="allowed"), Kind.BUILD, "It failed.")
    assert (decision.outcome, decision.is_publishable) == ("error", False)


def test_an_approval_allows_an_escalated_change(policy, sign):
    approval = sign("approve")
    ruling = decided(Facts(differences=[LOOSENED]), policy, approval)
    decision = ruling.decision
    assert (decision.outcome, decision.approved_by, decision.risk) == ("allowed", "olga", "high")
    assert ruling.approval.signed == [approval]


def test_an_approval_does_not_cover_a_breach_and_is_not_spent_on_it(policy, sign):
    ruling = decided(Facts(findings=[BREACH], differences=[LOOSENED]), policy, sign("approve"))
    assert (ruling.decision.outcome, ruling.decision.approved_by) == ("blocked", None)
    assert not ruling.approval


OTHER_CHANGE = PROPOSAL.part(DRAFT.asset_id).model_copy(update={"proposed": "other"})
FLAWS = {
    "not signed by an approver": {"by": "stranger"},
    "signed by the writer": {"writer": "olga"},
    "for another warehouse": {"ledger_id": "other"},
    "expired": {"expires_at": DRAFT.decided_at},
    "for a different change": {"parts": [OTHER_CHANGE]},
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flawed_signature_neither_approves_nor_waives(policy, sign, flaw):
    change = decided(Facts(differences=[LOOSENED]), policy, sign("approve", **FLAWS[flaw])).decision
    assert change.outcome == "escalated"
    assert flaw in change.reason
    rows = decided(Facts(findings=[BREACH]), policy, sign("waive", **FLAWS[flaw])).decision
    assert rows.outcome == "blocked"


def test_a_later_rejection_cancels_an_approval(policy, sign):
    rejection = sign("reject", signed_at=DRAFT.decided_at, reason="too risky")
    decision = decided(Facts(differences=[LOOSENED]), policy, sign("approve"), rejection).decision
    assert decision.outcome == "escalated"
    assert "too risky" in decision.reason


@pytest.mark.parametrize(
    ("facts", "outcome", "approved_by"),
    [
        (Facts(findings=[BREACH]), "allowed", "olga"),
        (Facts(findings=[BREACH, OTHER_BREACH]), "blocked", None),
        (Facts(findings=[BREACH], differences=[LOOSENED]), "escalated", None),
        (Facts(unstorable=[BREACH]), "blocked", None),
    ],
)
def test_a_waiver_covers_only_the_breach_that_it_names(policy, sign, facts, outcome, approved_by):
    decision = decided(facts, policy, sign("waive")).decision
    assert (decision.outcome, decision.approved_by) == (outcome, approved_by)
