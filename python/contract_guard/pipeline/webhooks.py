"""Posts notices to a webhook, in a bounded time."""

from __future__ import annotations

import html
import json
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from contract_guard.core.text import listed, printable
from contract_guard.policy.model import Webhook

Notice = dict[str, Any]
_MOST_SECONDS = 60
_FIRST_PAUSE = 0.2
_TRY_AGAIN = (408, 425, 429)


def send_all(
    webhook: Webhook, url: str, notices: Sequence[Notice]
) -> Iterator[tuple[Notice, str | None]]:
    """Each with why it failed, if it did. An endpoint that is down is not asked about the rest."""
    end = time.monotonic() + _MOST_SECONDS
    for notice in notices:
        body = {"text": _slack_text(notice)} if webhook.format == "slack" else notice
        for attempt in range(webhook.retries + 1):
            time.sleep(_FIRST_PAUSE * (2**attempt - 1))
            answer = _post(url, body, notice["notice_id"], webhook.timeout_seconds)
            is_down = isinstance(answer, str) or answer >= 500 or answer in _TRY_AGAIN
            if not is_down or time.monotonic() > end:
                break
        if isinstance(answer, str):
            yield notice, answer
        else:
            yield notice, None if 200 <= answer < 300 else f"it answered {answer}"
        if is_down or time.monotonic() > end:
            return


def _post(url: str, body: Notice, notice_id: str, seconds: float) -> int | str:
    """The status, or why there is none. That never quotes the address, which may be secret."""
    import requests

    answers: list[int | str] = []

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
                answers.append(response.status_code)
        except (OSError, ValueError) as cause:
            answers.append(f"it cannot be reached ({type(cause).__name__})")

    # The library's time-out is for each read, so a server that drips bytes would outlast it.
    thread = threading.Thread(target=post, daemon=True)
    thread.start()
    thread.join(seconds)
    return answers[0] if answers else f"it did not answer within {seconds:g} s"


def _slack_text(notice: Notice) -> str:
    consumers = (
        f"{each['name']} ({each['status'].replace('_', ' ')})" for each in notice["consumers"]
    )
    lines = [
        "contract_guard, "
        f"for {notice['owner'] or 'the approvers'}: {notice['action']} of {notice['asset']} "
        f"by {notice['actor']}: {notice['outcome']}.",
        notice["proposed_change"],
        notice["reason"][:1500],
        *filter(None, [notice.get("next_step")]),
        *([f"Your consumers: {listed(consumers, 10)}."] if notice["consumers"] else []),
        f"Evidence: contract-guard explain {notice['trace_id']}",
    ]
    # Slack reads <...> as a link or a mention, and nothing inside a code block as markup.
    text = html.escape("\n".join(map(printable, lines)), quote=False).replace("`", "'")
    return f"```{text}```"
