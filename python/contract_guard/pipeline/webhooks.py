"""Posts notices to a webhook, in a bounded time."""

from __future__ import annotations

import html
import json
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from contract_guard.core.text import listed, printable
from contract_guard.policy.model import Webhook

Notice = dict[str, Any]
_MOST_SECONDS = 60
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 86_400
_TRY_AGAIN = (408, 425, 429)


class Answer(NamedTuple):
    failure: str | None
    retry_at: datetime | None = None
    """Before when the endpoint has asked not to be called."""


class _Response(NamedTuple):
    status: int
    retry_after: float = 0


def send_all(webhook: Webhook, url: str, notices: Sequence[Notice]) -> Iterator[Answer]:
    """One for each, in order. An endpoint that is down is not asked about the rest."""
    end, pause = time.monotonic() + _MOST_SECONDS, 0.0
    for notice in notices:
        body = {"text": _slack_text(notice)} if webhook.format == "slack" else notice
        for attempt in range(1, webhook.retries + 2):
            time.sleep(pause)
            answer = _post(url, body, notice["notice_id"], webhook.timeout_seconds)
            is_down = isinstance(answer, str) or answer.status >= 500 or answer.status in _TRY_AGAIN
            asked = 0 if isinstance(answer, str) else answer.retry_after
            pause = max(asked, _FIRST_PAUSE * 2**attempt if is_down else webhook.pause_seconds)
            is_out_of_time = time.monotonic() + pause > end
            if not is_down or is_out_of_time:
                break
        if isinstance(answer, str):
            yield Answer(answer)
        elif 200 <= answer.status < 300:
            yield Answer(None)
        else:
            retry_at = datetime.now(UTC) + timedelta(seconds=asked) if asked else None
            yield Answer(f"it answered {answer.status}", retry_at)
        if is_down or is_out_of_time:
            return


def _post(url: str, body: Notice, notice_id: str, seconds: float) -> _Response | str:
    """The response, or why there is none. That never quotes the address, which may be secret."""
    import requests

    answers: list[_Response | str] = []

    def post() -> None:
        headers = {"Content-Type": "application/json", "Idempotency-Key": notice_id}
        try:
            with requests.post(
                url,
                json.dumps(body),
                headers=headers,
                timeout=seconds,
                allow_redirects=False,
                stream=True,
            ) as response:
                asked = _seconds(response.headers.get("Retry-After", "0"))
                answers.append(_Response(response.status_code, asked))
        except (OSError, ValueError) as cause:
            answers.append(f"it cannot be reached ({type(cause).__name__})")

    # The library's time-out is for each read, so a server that drips bytes would outlast it.
    thread = threading.Thread(target=post, daemon=True)
    thread.start()
    thread.join(seconds)
    return answers[0] if answers else f"it did not answer within {seconds:g} s"


def _seconds(retry_after: str) -> float:
    """The header has seconds or a date."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    try:
        return min(Retry().parse_retry_after(retry_after), _LONGEST_PAUSE)
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def _slack_text(notice: Notice) -> str:
    consumers = (
        f"{each['name']} ({each['status'].replace('_', ' ')})" for each in notice["consumers"]
    )
    link, place = notice.get("review_url"), notice.get("target")
    is_to_sign = notice["outcome"] == "escalated"
    lines = [
        f"contract_guard{f' on {place}' if place else ''}, "
        f"for {listed(notice['owners'], 10) or 'the approvers'}: {notice['action']} of "
        f"{listed(notice['assets'], 10)} by {notice['actor']}: {notice['outcome']}.",
        notice["proposed_change"],
        notice["reason"][:1500],
        # With a page to go to, nobody is sent to a terminal.
        *filter(None, [None if link and is_to_sign else notice.get("next_step")]),
        *([f"Your consumers: {listed(consumers, 10)}."] if notice["consumers"] else []),
        *([] if link else [f"Evidence: contract-guard explain {notice['trace_id']}"]),
    ]
    # Slack reads <...> as a link or a mention, and nothing inside a code block as markup.
    text = html.escape("\n".join(map(printable, lines)), quote=False).replace("`", "'")
    return f"```{text}```" + (f"\nReview it: {link}" if link else "")
