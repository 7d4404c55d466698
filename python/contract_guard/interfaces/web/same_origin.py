"""Turns away requests for another host or from another site, and sets the protective headers."""

from __future__ import annotations

from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class SameOrigin:
    app: ASGIApp
    origin: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        handler = self._refusal(scope["method"], Headers(scope=scope)) or self.app
        await handler(scope, receive, send_protected)

    def _refusal(self, method: str, headers: Headers) -> Response | None:
        if headers.get("host", "").lower() != urlsplit(self.origin).netloc:
            text = f"These pages are at {self.origin}. A proxy must pass on the Host header."
            return PlainTextResponse(text, HTTPStatus.MISDIRECTED_REQUEST)
        if method not in ("GET", "HEAD") and headers.get("origin") != self.origin:
            return PlainTextResponse("That came from another site.", HTTPStatus.FORBIDDEN)
        return None
