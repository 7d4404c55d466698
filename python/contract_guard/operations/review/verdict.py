"""Turns the members' own decisions into those of a change set that is published whole or not."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, Finding, Mode, Outcome, Status, is_drift
from contract_guard.core.text import listed
from contract_guard.ledger.unfinished import REVIEW
from contract_guard.manifest.project import Asset
from contract_guard.operations.review.dry_run import Tried
from contract_guard.pipeline.change_review import outline
from contract_guard.pipeline.change_sets import ChangeSet
from contract_guard.pipeline.entry import Entry, new_trace
from contract_guard.pipeline.review import Hold
from contract_guard.policy.facts import CONNECTED

_MOST_NAMES = 5


def obstacles(context: Context, change_set: ChangeSet, tried: Sequence[Tried]) -> list[Decision]:
    """What keeps the set from being published whole."""
    needed = context.guarded.history.upstream(asset.id for asset in change_set.built)

    def is_in_the_way(decision: Decision) -> bool:
        name, outcome = decision.asset_id, decision.outcome
        if name in change_set.ids or (name in needed and outcome is not Outcome.ESCALATED):
            return True
        # A consumer whose query breaks is on the trace of its cause, and an owner may agree to it.
        return name in change_set.reach and outcome is Outcome.BLOCKED

    decisions = (each.entry.decision for each in tried)
    return [d for d in decisions if not d.is_publishable and is_in_the_way(d)]


def may_hide_a_breach(decision: Decision) -> bool:
    """Of an escalation whose rows only a build can audit."""
    return decision.outcome is Outcome.ESCALATED and decision.rows_audited is None


def refusals(
    context: Context,
    change_set: ChangeSet,
    tried: Sequence[Tried],
    refused: Sequence[Decision],
) -> list[Entry]:
    """A trace for each member, and for each other model below one that is refused itself."""
    unfit = [d for d in refused if d.outcome is not Outcome.ESCALATED]
    ids = {decision.asset_id for decision in refused}
    members = [
        each
        for each in tried
        if each.asset.id in change_set.ids
        and (each.asset.id in ids or each.entry.decision.mode is Mode.ENFORCE)
    ]
    # The lead trace lists the whole set. A waiver must not rest on other members' code.
    suited = (each for each in members if not _is_final(each, ids))
    lead = max(suited, key=lambda each: not unfit and each.asset.id in ids, default=None)
    entries = []
    for each in members:
        if _is_final(each, ids):
            entries.append(each.entry)
            continue
        is_held = unfit or each.asset.id not in ids
        hold = Hold(findings=[_held(each.asset, unfit or refused)] if is_held else ())
        if each is lead:
            hold = _with_the_rest(context, hold, [m for m in members if m is not lead], refused)
        each.review.hold = hold
        entries.append(each.attempt.restated())
    others = change_set.reach - change_set.ids
    entries += [each.entry for each in tried if each.asset.id in ids and each.asset.id in others]
    action = "check" if context.invocation.is_check else "build"
    return [replace(entry, decision=replace(entry.decision, action=action)) for entry in entries]


def kept_review(context: Context, tried: Sequence[Tried]) -> Entry:
    """Of a set that has passed, for the runs that are to publish the rest of it."""
    names = listed((each.asset.name for each in tried), 10)
    decision = new_trace(
        context,
        Outcome.ALLOWED,
        action=REVIEW,
        asset=context.proposed.project.name,
        proposed_change=f"Review the change to {names}.",
        reason="All of it may be published. Later runs continue from this review.",
        findings=tuple(dict.fromkeys(f for each in tried for f in _of_the_change(each))),
        changes=tuple(
            replace(each.review.proposed(_is_signed_for(each)), diff="") for each in tried
        ),
    )
    return Entry(decision)


def _of_the_change(each: Tried) -> Iterator[Finding]:
    """The findings that a signer of the whole set has to see."""
    findings = each.entry.decision.findings
    return (f for f in findings if f.escalates and (f.refuses or not is_drift(f)))


def _held(asset: Asset, refused: Sequence[Decision]) -> Finding:
    is_escalated = refused[0].outcome is Outcome.ESCALATED
    names = listed(dict.fromkeys(decision.asset for decision in refused), _MOST_NAMES)
    why = "needs a signature" if is_escalated else "cannot be published"
    return Finding(
        asset=asset.name,
        rule=CONNECTED,
        status=Status.FAIL,
        escalates=is_escalated,
        expected="the whole change can be published",
        observed=f"{asset.name} belongs to one change with {names}, which {why}",
        fix=None if is_escalated else f"Fix {names}, then build again.",
        location=asset.location,
    )


def _is_final(each: Tried, refused: Collection[str | None]) -> bool:
    """Whether its own decision is at least as bad as its set's."""
    return each.asset.id in refused and each.entry.decision.outcome is not Outcome.ESCALATED


def _with_the_rest(
    context: Context, hold: Hold, others: Sequence[Tried], refused: Sequence[Decision]
) -> Hold:
    """An approval covers the whole set, so one trace has to show all of it."""
    assets, listed_ids = context.guarded.history.assets, {each.asset.id for each in others}
    is_escalated = all(decision.outcome is Outcome.ESCALATED for decision in refused)
    if not is_escalated:
        names = dict.fromkeys([*(e.asset.id for e in others), *(d.asset_id or "" for d in refused)])
        return replace(hold, others=[outline(context, assets[name], False) for name in names])
    theirs = (f for each in others for f in _of_the_change(each))
    sources = (assets[d.asset_id or ""] for d in refused if d.asset_id not in listed_ids)
    return Hold(
        findings=[*hold.findings, *dict.fromkeys(theirs)],
        others=[
            *(each.review.proposed(_is_signed_for(each)) for each in others),
            *(outline(context, source, True) for source in sources if source.kind == "source"),
        ],
        replaced=[each.asset for each in others],
    )


def _is_signed_for(each: Tried) -> bool:
    return any(change.needs_signature for change in each.entry.decision.changes[:1])
