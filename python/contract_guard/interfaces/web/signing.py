"""The server words a statement, the passkey signs it, and the approval service records it."""

from __future__ import annotations

from datetime import timedelta
from http import HTTPStatus

from pydantic import BaseModel, Field

from contract_guard.interfaces.web.ceremonies import Answer, Document, request_options, too_late
from contract_guard.interfaces.web.site import PageError, Site, Unsigned
from contract_guard.interfaces.web.standing import Standing
from contract_guard.operations.approve import Request, checked_reason
from contract_guard.policy import passkeys
from contract_guard.policy.approvals import Signed, Verdict, text_of


class Choice(BaseModel):
    trace_id: str
    verdict: Verdict
    reason: str
    covers: list[str]
    """The change sets that the page said it would cover."""
    is_new_normal: bool = False
    rules: list[str] = []
    hours: float | None = Field(default=None, gt=0, le=24 * 366)


def covered_by(request: Request) -> list[str]:
    return [each.lead.trace_id for each in request.sets]


def begin(site: Site, session: str, choice: Choice) -> Document:
    with site.visit(session) as visit:
        request = Standing.of(visit, choice.trace_id).offer(choice.verdict)
        if request is None or covered_by(request) != choice.covers:
            message = "This has changed since you opened it. Reload the page, and read it again."
            raise PageError(HTTPStatus.CONFLICT, message)
        if choice.verdict is Verdict.WAIVE and not choice.rules:
            raise PageError(HTTPStatus.BAD_REQUEST, "Choose at least one rule to waive.")
        statements = visit.service.statements(
            request,
            choice.verdict,
            checked_reason(choice.reason),
            timedelta(hours=choice.hours) if choice.hours else None,
            choice.rules,
            is_new_normal=choice.is_new_normal,
        )
    text = text_of(statements)
    challenge = passkeys.challenge(passkeys.STATEMENT, text)
    return {
        "ticket": site.statements.issue(Unsigned(visit.approver.name, request, text)),
        "options": request_options(site, challenge, site.passkeys_of([visit.approver])),
    }


def finish(site: Site, session: str, answer: Answer) -> Document:
    with site.visit(session, read_only=False) as visit:
        unsigned = site.statements.take(answer.ticket)
        if unsigned is None or unsigned.approver != visit.approver.name:
            raise too_late()
        signed = Signed(unsigned.text, str(answer.assertion))
        receipt = visit.service.file(unsigned.request, signed, to_file=False)
    return {"trace_id": receipt.decision.trace_id}
