"""What awaits a signature, one entry for each proposal, and whose signature."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, Outcome
from contract_guard.core.text import listed
from contract_guard.ledger import history, proposals
from contract_guard.ledger.history import Attempted
from contract_guard.ledger.proposals import RefusedSet, is_edit
from contract_guard.ledger.state import ABSENT
from contract_guard.manifest.project import BUILT_KINDS
from contract_guard.operations.signers import Needs, is_current, is_rejected, needs_of, united
from contract_guard.policy.approvals import WRITE, Verdict, spelled
from contract_guard.warehouse.engine import Reader


@dataclass(frozen=True)
class Pending:
    sets: Mapping[RefusedSet, Needs]
    """Those that still lack a signature."""
    blocked_by: Sequence[str] = ()
    """The assets to fix before anyone is asked."""

    @property
    def decision(self) -> Decision:
        return proposals.together(list(self.sets))

    @property
    def signers(self) -> Needs:
        return {} if self.blocked_by else united(self.sets.values())

    @property
    def needs(self) -> str:
        return spelled(self.signers) or f"a fix to {listed(self.blocked_by, 10)} first"


def pending(context: Context, read: Reader) -> list[Pending]:
    """The oldest first. The policy is signed by itself, so it has an entry of its own."""
    ledger, found = context.ledger, []
    held = [
        each
        for each in history.escalations(ledger, read)
        if each.starts_from == context.deployed.starts_from(each.asset_id)
    ]
    writes = {each.trace_id for each in held if each.proposed.startswith(WRITE)}
    for write in ledger.decisions(read, "trace_id", writes):
        if not _is_written(context, write):
            found.append(Pending(_unsigned(context, [RefusedSet([write])])))
    runs = {each.invocation_id for each in held if each.trace_id not in writes}
    for sets in standing(context, read, history.refused_runs(ledger, read, runs)):
        to_fix = proposals.to_fix(sets)
        for is_policy in (True, False):
            own = [each for each in sets if each.is_policy == is_policy and not each.is_blocked]
            found.append(Pending(_unsigned(context, own), to_fix))
    return sorted(
        (entry for entry in found if entry.sets), key=lambda e: next(iter(e.sets)).lead.decided_at
    )


def _unsigned(context: Context, sets: Sequence[RefusedSet]) -> dict[RefusedSet, Needs]:
    current = (each for each in sets if is_current(context, each))
    needs = {each: needs_of(context, each) for each in current if not is_rejected(context, each)}
    return {each: own for each, own in needs.items() if own}


def _is_written(context: Context, write: Decision) -> bool:
    """A write leaves the state as it was."""
    store, own = context.signatures(), write.changes[0]
    return any(
        part.proposed == own.proposed
        and signed.text in store.used
        and signed.statement.signed_at > write.decided_at
        for signed, part in store.about(Verdict.APPROVE, own.asset_id)
    )


def standing(
    context: Context, read: Reader, runs: Collection[Sequence[RefusedSet]]
) -> Iterator[list[RefusedSet]]:
    """For each run, the sets that no later attempt has superseded."""
    attempts = defaultdict(list)
    if starts := [each.lead.decided_at for sets in runs for each in sets]:
        for attempt in history.attempts(context.ledger, read, min(starts)):
            attempts[attempt.asset_id].append(attempt)
    for sets in runs:
        later = {each: list(_superseding(context, each, attempts)) for each in sets}
        again = {
            attempt.action
            for each in sets
            for attempt in later[each]
            if attempt.actor == each.lead.actor and is_edit(attempt.proposed_change)
        }
        # What its writer has undone since gets no trace in a check, nor always in a build.
        yield [
            each
            for each in sets
            if not (later[each] or "check" in again or (again and not _is_rebuilt(each)))
        ]


def _is_rebuilt(refused: RefusedSet) -> bool:
    """Whether a build traces one of its members even after the change is undone."""
    changes = refused.whole.changes
    deployed = [c.asset_id for c in changes if c.starts_from != ABSENT]
    return any(name.startswith(BUILT_KINDS) for name in deployed) or not changes


def _superseding(
    context: Context, refused: RefusedSet, attempts: Mapping[str, Sequence[Attempted]]
) -> Iterator[Attempted]:
    lead, ended = refused.lead, max(trace.decided_at for trace in refused.traces)
    changes = {change.asset_id: change for change in refused.whole.changes}
    summaries = {name: change.summary for name, change in changes.items()}
    summaries |= {trace.asset_id or "": trace.proposed_change for trace in refused.traces}
    for asset_id in [name for name in summaries if is_edit(summaries[name])] or summaries:
        own = changes.get(asset_id)
        is_out = (
            own and not own.needs_signature and own.proposed == context.deployed.digest(asset_id)
        )
        for later in attempts.get(asset_id, ()):
            # A harmless member can be published by itself, and the others still wait.
            if later.decided_at <= ended or (
                is_out and not refused.is_blocked and later.outcome.passed
            ):
                continue
            is_same = own is not None and later.proposed == own.proposed
            if is_edit(later.proposed_change):
                # Another writer's different edit is another proposal.
                is_superseded = is_same or later.actor == lead.actor
            elif not refused.is_edited and later.outcome is Outcome.ESCALATED:
                is_superseded = is_same
            else:
                # A check may come from another branch than the build that follows it.
                is_undone = later.action == lead.action and later.outcome is not Outcome.ERROR
                is_superseded = is_undone and later.actor == lead.actor
            if is_superseded:
                yield later
