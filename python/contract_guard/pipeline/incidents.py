"""Tells which notices are about one incident, and makes one message of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, departures
from contract_guard.core.digests import digest
from contract_guard.ledger.proposals import is_edit, is_proposed
from contract_guard.pipeline.webhooks import Notice
from contract_guard.policy.approvals import Signed

LINKS = "links"
"""In the outbox, notices that share one of these are one incident. It is not posted."""
MOST_CONSUMERS = 50


class Message(NamedTuple):
    notice: Notice
    notice_ids: Sequence[str]
    """All that it speaks for."""


def of(
    context: Context, decision: Decision, signatures: Sequence[Signed]
) -> tuple[object, list[str]]:
    """What is the same when the incident shows again, as on a retry, and its notice's links."""
    causes = [f for f in decision.findings if f.refuses or f.remedy]
    day, run = decision.decided_at.date(), decision.invocation_id
    if signatures and not causes:
        # All that one approval or waiver lets through in a day.
        signed = sorted({each.signature for each in signatures})
        return [signed, day, decision.action], []
    is_edited = not is_proposed(decision) or is_edit(decision.proposed_change)
    proposal = [decision.asset, [change.proposed for change in decision.changes]]
    places = sorted({(f.asset, f.rule, f.column or "") for f in causes})
    occasion: list[object] = [decision.outcome, is_edited and proposal, places, day]
    if not causes:
        occasion, causes = [*occasion, decision.trace_id], departures(decision.findings)
    if not (causes and is_proposed(decision)):
        return occasion, []
    links: list[object] = [run] if is_edited else []
    links += ([run, f.rule, f.column, root] for root in _roots(context, decision) for f in causes)
    return occasion, sorted({digest(link)[:16] for link in links})


def _roots(context: Context, decision: Decision) -> list[str]:
    """Bad rows in one of these break the same rule in each table that they reach."""
    project = context.guarded.history
    own = filter(project.assets.__contains__, [decision.asset_id or ""])
    return [name for name in project.upstream(own) if not project.assets[name].parents]


def messages(notices: Iterable[Notice]) -> list[Message]:
    """They come oldest first, and the first of each incident leads its message."""
    groups: list[tuple[set[str], list[Notice]]] = []
    for notice in notices:
        links = {notice["notice_id"], *notice.pop(LINKS, ())}
        joined = [group for group in groups if not links.isdisjoint(group[0])]
        if not joined:
            groups.append((links, [notice]))
            continue
        (known, members), *others = joined
        known.update(links, *(other[0] for other in others))
        members += [*(each for other in others for each in other[1]), notice]
        groups = [group for group in groups if not any(group is other for other in others)]
    return [_merged(members) for _, members in groups]


def _merged(notices: Sequence[Notice]) -> Message:
    def united(key: str, older: str) -> list[str]:
        names = (name for each in notices for name in each.get(key, [each[older]]))
        return list(dict.fromkeys(filter(None, names)))

    consumers = list({(c["name"], c["type"]): c for n in notices for c in n["consumers"]}.values())
    whole = notices[0] | {
        "assets": united("assets", "asset"),
        "owners": united("owners", "owner"),
        "consumers": consumers[:MOST_CONSUMERS],
        "consumer_count": max(len(consumers), *(each["consumer_count"] for each in notices)),
    }
    return Message(whole, list(dict.fromkeys(each["notice_id"] for each in notices)))
