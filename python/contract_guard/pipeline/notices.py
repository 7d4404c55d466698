"""Tells the owners of affected consumers: written with the trace, delivered afterwards."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision, Outcome, departures
from contract_guard.core.digests import digest
from contract_guard.core.text import counted
from contract_guard.ledger.proposals import is_held
from contract_guard.ledger.tables import DELIVERIES, OUTBOX, Record
from contract_guard.pipeline import webhooks
from contract_guard.policy.approvals import is_owned_by
from contract_guard.policy.model import Policy, is_web_address
from contract_guard.sql.nodes import verbatim
from contract_guard.warehouse.protocol import Warehouse

_MOST_CONSUMERS = 50
_TOLD = "trace_id action asset actor outcome risk proposed_change reason approved_by"
DEPRECATE, RETIRE = "deprecate", "retire"
DEPRECATED = "asset.deprecated"
_CHANGING = ("build", "write", "release", "rollback", "request", DEPRECATE, RETIRE)
_ALARMS = (("check", Outcome.ESCALATED), ("audit", Outcome.BLOCKED))


def for_decision(decision: Decision, policy: Policy) -> Iterator[Record]:
    is_news = (
        decision.outcome is not Outcome.ALLOWED
        or decision.approved_by
        or departures(decision.findings)
        or decision.action in ("rollback", "request", DEPRECATE, RETIRE)
    )
    is_told = decision.action in _CHANGING or (decision.action, decision.outcome) in _ALARMS
    # The trace that lists a whole change set speaks for the members that only wait for it.
    is_silent = is_held(decision) and not decision.changes[1:]
    if not (policy.webhooks and is_news and is_told) or is_silent:
        return
    date = next((f.after for f in decision.findings if f.rule == DEPRECATED), None)
    # Every reader of a deprecated version has to move, also one that nobody owns.
    consumers = [i for i in decision.impacts if date or (i.owner and i.kind != "test")]
    named = [*filter(None, [decision.owner]), *(i.owner for i in consumers)]
    for owner in dict.fromkeys(named or [None]):
        own = [impact for impact in consumers if impact.owner == owner]
        notice = {
            "owner": owner,
            **{key: getattr(decision, key) for key in _TOLD.split()},
            "decided_at": decision.decided_at.isoformat(),
            "landed": decision.is_publishable and decision.action != "check",
            **({"deprecation_date": date, "next_step": decision.next_step} if date else {}),
            "consumer_count": len(own),
            "consumers": [
                {"name": i.name, "type": i.kind, "status": i.status, "sla": i.sla}
                for i in own[:_MOST_CONSUMERS]
            ],
        }
        # A writer that retries all day tells each owner once.
        causes = [(f.asset, f.rule, f.column) for f in decision.findings if f.refuses or f.remedy]
        proposal = [change.proposed for change in decision.changes], causes or decision.trace_id
        occasion = [owner, decision.asset, decision.outcome, proposal, decision.decided_at.date()]
        # And so do two runs, or two targets, that announce the same date.
        occasion = [owner, decision.asset_id, date] if date else occasion
        for webhook in policy.webhooks:
            if not webhook.teams or is_owned_by(owner, webhook.teams):
                notice_id = digest([webhook.name, occasion])
                yield {
                    "notice_id": notice_id,
                    "trace_id": decision.trace_id,
                    "created_at": notice["decided_at"],
                    "webhook": webhook.name,
                    "notice": json.dumps({"notice_id": notice_id, **notice}),
                }


@dataclass
class Delivery:
    sent: int = 0
    waiting: int = 0
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        waiting = (
            f" {self.waiting:,} will be tried again by the next run, or by `contract-guard notify`."
        )
        return " ".join(
            [
                f"Delivered {counted(self.sent, 'notice')}.{waiting * (self.waiting > 0)}",
                *self.problems,
            ]
        )


def deliver_any(context: Context, warehouse: Warehouse) -> Delivery | None:
    """None if there was nothing to deliver."""
    delivery = deliver(context, warehouse) if context.policy.webhooks else Delivery()
    return delivery if delivery.sent or delivery.waiting else None


def deliver(context: Context, warehouse: Warehouse) -> Delivery:
    """A notice stays in the outbox until its webhook has taken it."""
    ledger, policy = context.ledger, context.policy
    undelivered = ledger.dialect.sql(
        "notice_id not in (select notice_id from :deliveries as d where delivered)",
        deliveries=verbatim(ledger.relation(DELIVERIES)),
    )
    rows = ledger.rows(warehouse.read_aside, OUTBOX, undelivered)
    newest = {row["notice_id"]: row for row in sorted(rows, key=lambda row: row["created_at"])}
    known = {webhook.name for webhook in policy.webhooks}
    # Nobody could make those of a removed webhook stop waiting.
    delivery = Delivery(waiting=sum(row["webhook"] in known for row in newest.values()))
    for webhook in policy.webhooks:
        own = [
            json.loads(row["notice"]) for row in newest.values() if row["webhook"] == webhook.name
        ]
        url = webhook.url or os.environ.get(webhook.url_env or "", "")
        if own and not is_web_address(url):
            delivery.problems.append(f"Set {webhook.url_env} to the address of {webhook.name}.")
            continue
        for notice, failure in webhooks.send_all(webhook, url, own):
            attempt = {
                "notice_id": notice["notice_id"],
                "attempted_at": datetime.now(UTC).isoformat(),
                "delivered": failure is None,
                "detail": failure,
            }
            warehouse.commit_aside([ledger.insert(DELIVERIES, [attempt])])
            if failure is None:
                delivery.sent, delivery.waiting = delivery.sent + 1, delivery.waiting - 1
            elif (problem := f"{webhook.name}: {failure}.") not in delivery.problems:
                delivery.problems.append(problem)
    for name in sorted({row["webhook"] for row in newest.values()} - known):
        delivery.problems.append(f"The policy no longer has the webhook {name}.")
    return delivery
