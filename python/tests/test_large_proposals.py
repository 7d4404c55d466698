"""A change set of a thousand members: its summary, its signature and what matching that costs."""

from dataclasses import replace
from datetime import timedelta

import pytest

from contract_guard import CheckReport, GuardError
from contract_guard.core.decisions import (
    Direction,
    Finding,
    Impact,
    ImpactStatus,
    Outcome,
    ProposedChange,
    Sample,
    Status,
)
from contract_guard.interfaces import wording
from contract_guard.interfaces.cli.check import as_format
from contract_guard.interfaces.summary.figures import Figure
from contract_guard.ledger.proposals import refused_sets
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.operations.approve import ApprovalService, sign
from contract_guard.pipeline.deployment import Built, deployment
from contract_guard.pipeline.entry import Entry
from contract_guard.policy import signatures
from contract_guard.policy.approvals import Verdict
from plain_project import DRAFT, PlainProject

NAMES = [f"m{n}" for n in range(1000)]
HELD = Finding(
    asset="",
    rule="changeConnected",
    status=Status.FAIL,
    escalates=True,
    expected="its change set is published",
    observed="it waits for m0",
)
BREACH = Finding(asset="m5", rule="enum", status=Status.FAIL, expected="on", observed="off")
DIFF = "--- macro cents (deployed)\n+++ macro cents (proposed)\n@@ -1 +1 @@\n-x * 1\n+x * 100"


def moved(name, before="sum 305, from 10 to 30", after="sum 610, from 20 to 60", **fields):
    return Finding(
        asset=name,
        rule="values",
        column="amount",
        status=Status.FAIL,
        escalates=True,
        expected="the same values",
        observed=f"3 rows changed, 0 added, 0 removed; before: {before}; after: {after}",
        before=before,
        after=after,
        rows_changed=3,
        samples=(Sample("id = 7: 10 -> 20", 1),),
        **fields,
    )


def exposure(name, table, status=ImpactStatus.AFFECTED):
    return Impact(
        name=name,
        unique_id=f"exposure.shop.{name}",
        kind="exposure",
        status=status,
        reason="reads it",
        path=(table, name),
        via=f"model.shop.{table}",
        distance=1,
        owner="Finance",
    )


def change(name, **fields):
    usual = {"asset_id": f"model.shop.{name}", "starts_from": "t0", "proposed": "new"}
    return ProposedChange(asset=name, summary="code changed (sql)", diff=DIFF, **usual | fields)


def traces(changes, findings, impacts=(), outcome=Outcome.ESCALATED):
    """The lead comes last, and has the changes and findings of all."""
    members = [
        replace(
            DRAFT,
            trace_id=f"{number:08}",
            asset=own.asset,
            asset_id=own.asset_id,
            proposed_change=f"Build table {own.asset}: {own.summary}.",
            outcome=outcome,
            changes=(own,),
            findings=(replace(HELD, asset=own.asset),),
            impacts=tuple(i for i in impacts if i.via == own.asset_id),
        )
        for number, own in enumerate(changes)
    ]
    lead = replace(
        members[0],
        changes=tuple(changes),
        findings=tuple(findings),
        undo="For 7 days, `contract-guard rollback` restores it.",
        next_step="Have an owner run `contract-guard approve 00000000`." * (outcome == "escalated"),
    )
    return [*members[1:], lead]


ECHOES = [moved(name, rule_name="from m0") for name in NAMES[1:]]
LARGE = traces(list(map(change, NAMES)), [moved("m0"), *ECHOES], [exposure("month_end", "m999")])


def test_exposed_figures_come_first_and_other_echoes_are_counted():
    lines = wording.summary(LARGE).splitlines()
    assert lines[2:7] == [
        "Exposed figures that move:",
        "  m999.amount: sum 305 -> sum 610 (+100%), 3 rows changed, follows from m0. "
        "Read by month_end (Finance).",
        "Where the values start to differ:",
        "  m0.amount: sum 305 -> sum 610 (+100%), 3 rows changed.",
        "Only following from those: 998 figures in 998 tables.",
    ]
    assert "  m0.amount, id = 7: 10 -> 20" in lines
    assert lines.count("  +x * 100") == 1


def test_the_summary_fits_one_screen_whatever_it_has_to_say():
    long = "\x1b```" + "very long " * 50
    findings = [
        finding
        for name in NAMES[:300]
        for finding in (
            moved(name, f"such as '{long}'", "such as 'x'"),
            moved(name, rule_name="from m0"),
            replace(HELD, asset=name, rule="consumer", observed=long, fix=long + name),
            replace(HELD, asset=name, rule="valuesUnknown", observed=long),
            replace(HELD, asset=name, rule="enum", direction=Direction.LOOSENED, before=long),
        )
    ]
    impacts = [exposure(f"{long}{name}", name, ImpactStatus.BROKEN) for name in NAMES[:100]]
    changes = [replace(change(n), summary=long + n, diff=DIFF + long + n) for n in NAMES]
    decisions = traces(changes, findings, impacts)
    _, *lines = wording.summary(decisions).splitlines()
    assert (len(lines) <= 30, max(map(len, lines)) <= 120) == (True, True)
    headings = [n for n, line in enumerate(lines) if line.endswith(" shown):")]
    assert len(headings) >= 6
    assert all(lines[n + 1].startswith("  ") for n in headings if not lines[n].startswith("Code"))
    assert len(wording.refusal(decisions[-1]).splitlines()) < 80

    report = CheckReport(decisions=tuple(decisions))
    assert len(as_format("text", report, None).splitlines()) < 35
    comment = as_format("markdown", report, None)
    assert (comment.count("\n````"), "\x1b" in comment) == (2, False)


def test_a_blocked_proposal_lists_all_that_was_found_and_no_held_member():
    findings = [BREACH, moved("m0"), *ECHOES[:50]]
    text = wording.summary(traces(list(map(change, NAMES)), findings, outcome=Outcome.BLOCKED))
    assert all(f"  m{n}.amount: sum 305" in text for n in range(51))
    assert "m5 (enum): expected on, observed off" in text
    assert "Fix m5, then" in text
    assert not any(word in text for word in ("approve", "waits for", "m999"))


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("sum -200, from -9 to 0", "sum -190, from -9 to 0", "sum -200 -> sum -190 (+5%)"),
        (
            "sum 1e+15, from 0 to 1",
            "sum 9.99e+14, from 0 to 1",
            "sum 1e+15 -> sum 9.99e+14 (-0.1%)",
        ),
        ("sum 0, from 0 to 0", "sum 5, from 0 to 5", "sum 0 -> sum 5"),
        ("sum 5, from 0 to 5", "sum nan, from 0 to nan", "sum 5 -> sum nan"),
        ("sum 5, from 0 to 5", "sum 5, from 5 to 5, 2 null", "the same sum of 5, nulls 0 -> 2"),
        ("sum 5, from 0 to 5", "3 null", "sum 5, from 0 to 5 -> 3 null"),
        ("***", "***", "*** -> ***"),
    ],
)
def test_a_figure_has_a_relative_change_only_where_there_is_one(before, after, shown):
    assert str(Figure(moved("a", before, after), None, ())) == f"a.amount: {shown}, 3 rows changed."


def test_traces_that_each_list_some_of_the_others_are_one_set():
    a, b, c, d = map(change, "abcd")
    listed = [traces(own, ())[-1] for own in ([a, b], [c, b], [d])]
    assert sorted(sorted(each.names) for each in refused_sets(listed)) == [["a", "b", "c"], ["d"]]


@pytest.fixture
def shop(tmp_path):
    """Sixty models are deployed, and all are edited."""
    project, key = PlainProject(tmp_path), signatures.new_key(tmp_path / "olga")
    public = key.with_suffix(".pub").read_text().strip()
    (tmp_path / "contracts/policy.yml").write_text(f"approvers: [{{name: olga, key: {public}}}]")
    for name in NAMES[:60]:
        project.model(name)
    runner = project.start()
    assets = runner.context.proposed.project.assets.values()
    states = [deployment(runner.context.diff, asset, "first", Built()) for asset in assets]
    runner.record(
        project.warehouse, Entry(replace(DRAFT, trace_id="first", outcome=Outcome.ALLOWED), states)
    )
    for name in NAMES[:60]:
        project.model(name, "select 2 as id")
    return project, key


def refused(project, findings=(), outcome=Outcome.ESCALATED):
    runner = project.start()
    parts = [runner.context.diff.part(name).model_dump() for name in project.nodes]
    changes = [
        change(name, **part | {"needs_signature": True})
        for name, part in zip(NAMES, parts, strict=False)
    ]
    for trace in traces(changes, [moved("m0"), *findings], outcome=outcome):
        later = replace(trace, invocation_id="later", decided_at=DRAFT.decided_at + timedelta(1))
        runner.record(project.warehouse, Entry(later))
    return ApprovalService(project.start(), project.warehouse)


def approved(project, key):
    service = refused(project)
    (entry,) = service.pending()
    assert (entry.decision.trace_id, entry.needs) == ("00000000", "1 signature from olga")
    request = service.request("00000042", Verdict.APPROVE)
    signed = sign(service.statements(request, Verdict.APPROVE, "agreed"), key)
    assert service.file(request, signed, to_file=False).needs == {}
    return project.start()


def test_each_member_is_matched_without_looking_at_all_the_others(shop, monkeypatch):
    runner, looks, digests = approved(*shop), [], StateDiff.digests
    monkeypatch.setattr(StateDiff, "digests", lambda *given: looks.append(1) or digests(*given))
    for asset in runner.context.proposed.project.assets.values():
        for _ in range(3):
            (signed,) = runner.context.approvals.approval(asset.id).signed
            assert signed.statement.trace_id == "00000000"
        state = deployment(runner.context.diff, asset, asset.id, Built(), spends_approval=True)
        runner.catch_up(state)
    assert len(looks) <= 3 * 60


def test_what_is_published_otherwise_meanwhile_still_voids_the_approval(shop):
    runner = approved(*shop)
    before, state = runner.context, runner.context.deployed.states["model.shop.m9"]
    assert before.approvals.approval("model.shop.m1")
    runner.catch_up(replace(state, since="another run"))
    (note,) = runner.context.approvals.approval("model.shop.m1").notes
    assert "model.shop.m9, which is no longer the same" in note
    assert before.approvals.approval("model.shop.m1")


def test_a_set_with_a_blocked_member_cannot_be_approved(shop):
    service = refused(shop[0], [BREACH], Outcome.BLOCKED)
    assert service.pending() == []
    with pytest.raises(GuardError, match="Fix m5, then"):
        service.request("00000042", Verdict.APPROVE)
