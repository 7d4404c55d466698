"""Where a refused change set stands with its signers, as far as the ledger alone can tell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime

from contract_guard.checks.context import Context
from contract_guard.core.decisions import ProposedChange
from contract_guard.ledger.proposals import RefusedSet, is_edit
from contract_guard.policy import drift
from contract_guard.policy.approvals import (
    Need,
    Part,
    Signed,
    Statement,
    Verdict,
    has_a_say,
    is_pinned_by,
    shortfall,
)
from contract_guard.policy.facts import broken_names
from contract_guard.policy.model import Approver
from contract_guard.policy.set_match import Holder

Needs = Mapping[Need, Sequence[str]]
"""The missing signatures, each with the names of the assets that it is for."""


def outline(context: Context, refused: RefusedSet) -> Statement:
    """An approval of the set, as yet without a reason or a period."""
    whole, approvals, now = refused.whole, context.approvals, datetime.now(UTC)
    return Statement(
        verdict=Verdict.APPROVE,
        ledger_id=context.deployed.ledger_id,
        trace_id=whole.trace_id,
        writer=whole.actor,
        reason="",
        signed_at=now,
        expires_at=now,
        parts=tuple(map(_part, whole.changes)),
        broken=tuple(broken_names(whole.findings, whole.impacts)),
        owners=approvals.owners(whole.impacts),
        promised_to=approvals.owners(whole.impacts, promised=True),
        drift=drift.held(whole.findings),
    )


def _part(change: ProposedChange) -> Part:
    return Part.model_validate(vars(change))


def is_current(context: Context, refused: RefusedSet) -> bool:
    """The changes connected to its lead may have been published since."""
    deployed, (own, *others) = context.deployed, refused.whole.changes
    return own.starts_from == deployed.starts_from(own.asset_id) and all(
        c.starts_from == deployed.starts_from(c.asset_id)
        or c.proposed == deployed.digest(c.asset_id)
        for c in others
    )


def is_rejected(context: Context, refused: RefusedSet) -> bool:
    """And nobody has approved it since."""
    changes, approvals = _to_sign(context, refused), context.approvals
    drifted = drift.held(refused.whole.findings)
    is_turned_down = changes and all(approvals.rejection(_part(c), drifted) for c in changes)
    return bool(is_turned_down) and not _signers(context, outline(context, refused), changes)


def may_sign(context: Context, refused: RefusedSet, approver: Approver) -> bool:
    statement = outline(context, refused)
    stakes = context.approvals.stakes(statement, _holders(context, refused.whole.changes))
    return has_a_say(approver, stakes, context.policy)


def needs_of(context: Context, refused: RefusedSet, signed: Statement | None = None) -> Needs:
    """For an approval, or for the verdict of a statement on the set."""
    statement, approvals = signed or outline(context, refused), context.approvals
    is_waiver = statement.verdict is Verdict.WAIVE
    if not (changes := refused.whole.changes[:1] if is_waiver else _to_sign(context, refused)):
        return {}
    signers, deployed = _signers(context, statement, changes), context.deployed
    waiting = [
        change
        for number, change in enumerate(refused.whole.changes)
        if (change.needs_signature or not number)
        and (is_waiver or change.starts_from == deployed.starts_from(change.asset_id))
    ]
    holders = _holders(context, waiting)
    # A build asks for each member in turn, with the consumers of that member.
    reaches = {approvals.owners(t.impacts, promised=True): t.impacts for t in refused.traces}
    return united(
        {need: names}
        for impacts in reaches.values()
        for stake, names in zip(
            approvals.stakes(statement, holders, impacts), holders.values(), strict=True
        )
        for need in shortfall(signers, stake, context.policy)
    )


def united(all_needs: Iterable[Needs]) -> Needs:
    """Without what another of them would give for the same assets anyway."""
    found: dict[Need, dict[str, None]] = defaultdict(dict)
    for needs in all_needs:
        for need, names in needs.items():
            found[need] |= dict.fromkeys(names)
    return {
        need: list(names)
        for need, names in found.items()
        if not any(o != need and o.meets(need) and names.keys() <= found[o].keys() for o in found)
    }


def _holders(context: Context, changes: Sequence[ProposedChange]) -> dict[Holder, list[str]]:
    found = defaultdict(list)
    for change in changes:
        if change.needs_signature or change is changes[0]:
            found[Holder.of(change.asset_id, context.diff)].append(change.asset)
    return found


def _to_sign(context: Context, refused: RefusedSet) -> Sequence[ProposedChange]:
    """None, for an unchanged model that was held up by others, once those are published."""
    whole, deployed = refused.whole, context.deployed
    edits = [
        change
        for change in whole.changes
        if change.needs_signature
        and is_edit(change.summary)
        and change.starts_from == deployed.starts_from(change.asset_id)
    ]
    is_held_up = any(change.needs_signature for change in whole.changes[1:]) and not broken_names(
        whole.findings, whole.impacts
    )
    return edits if edits or is_held_up else whole.changes[:1]


def _signers(
    context: Context, wanted: Statement, changes: Collection[ProposedChange]
) -> set[Approver]:
    """Signatures on other traces count, where they cover the same parts."""
    approvals, store = context.approvals, context.signatures()

    def is_as_signed(part: Part) -> bool:
        own = wanted.part(part.asset_id)
        is_same = own and (own.starts_from, own.proposed) == (part.starts_from, part.proposed)
        return bool(is_same) or part.proposed == context.deployed.digest(part.asset_id)

    def signer(signed: Signed) -> Approver | None:
        statement = signed.statement
        counts = (
            not statement.unseen(wanted.broken)
            and not drift.beyond(statement.drift, wanted.drift)
            and {*wanted.waived} <= {*statement.waived}
            and all(map(is_as_signed, statement.parts))
        )
        return approvals.signer(signed) if counts and not approvals.flaw(signed) else None

    covering = [
        frozenset(
            signed
            for signed, part in store.about(wanted.verdict, own.asset_id)
            if (part.starts_from, part.proposed) == (own.starts_from, own.proposed)
            and is_pinned_by(part.rests_on, own.rests_on)
        )
        for own in changes
    ]
    return {*context.policy.approvers}.intersection(*(map(signer, own) for own in {*covering}))
