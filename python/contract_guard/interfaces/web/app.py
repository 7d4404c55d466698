"""The addresses of the review pages, and the server that answers them."""

from __future__ import annotations

import socket
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlsplit

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from contract_guard.core.errors import error
from contract_guard.interfaces.web import ceremonies, inbox, page, signing
from contract_guard.interfaces.web.ceremonies import Answer, Invited, NewPasskey
from contract_guard.interfaces.web.review import review
from contract_guard.interfaces.web.same_origin import SameOrigin
from contract_guard.interfaces.web.signing import Choice
from contract_guard.interfaces.web.site import PageError, Site

_LARGEST_BODY = 64 * 1024
_Body = TypeVar("_Body", bound=BaseModel)


class _Nothing(BaseModel):
    pass


class _Routes:
    def __init__(self, site: Site) -> None:
        self.site, address = site, urlsplit(site.origin)
        self.is_secure = address.scheme == "https"
        # A host's cookies go to all of its ports.
        self.cookie = "__Host-session" if self.is_secure else f"session-{address.port}"

    def all(self) -> list[Route]:
        site = self.site
        return [
            self._page("/", "inbox", inbox.inbox),
            self._page("/held", "held", inbox.held_rows),
            self._page("/review/{trace_id:uuid}", "review", review),
            Route("/enrol", lambda _: HTMLResponse(page.as_page("enrol", {}))),
            Route("/review.js", lambda _: Response(page.script(), media_type="text/javascript")),
            Route("/review.css", lambda _: Response(page.style(), media_type="text/css")),
            self._call("invitation", Invited, lambda _, b: ceremonies.describe_invitation(site, b)),
            self._call("enrol/begin", Invited, lambda _, b: ceremonies.begin_enrolment(site, b)),
            self._call("enrol", NewPasskey, lambda _, b: ceremonies.finish_enrolment(site, b)),
            self._call("sign-in/begin", _Nothing, lambda *_: ceremonies.begin_sign_in(site)),
            self._call("sign-in", Answer, self._sign_in),
            self._call("sign-out", _Nothing, self._sign_out),
            self._call("verdict/begin", Choice, lambda who, b: signing.begin(site, who, b)),
            self._call("verdict", Answer, lambda who, b: signing.finish(site, who, b)),
        ]

    def _page(self, path: str, view: str, read: Callable[..., dict[str, Any]]) -> Route:
        """Signing in happens at the same address, so that a link survives it."""

        def answer(request: Request) -> Response:
            try:
                with self.site.visit(request.cookies.get(self.cookie, "")) as visit:
                    me = visit.approver.model_dump(include={"name", "teams"})
                    document = read(visit, *map(str, request.path_params.values()))
            except PageError as failure:
                return _problem_page(failure)
            return HTMLResponse(page.as_page(view, document | {"me": me}))

        return Route(path, answer)

    def _call(self, name: str, kind: type[_Body], act: Callable[[str, _Body], object]) -> Route:
        """`act` gets the session and the body."""

        async def answer(request: Request) -> Response:
            try:
                body = kind.model_validate_json(await request.body())
            except ValidationError:
                return JSONResponse(
                    {"message": "The request is malformed."}, HTTPStatus.BAD_REQUEST
                )
            try:
                result = await run_in_threadpool(act, request.cookies.get(self.cookie, ""), body)
            except PageError as failure:
                return JSONResponse({"message": failure.message}, failure.status)
            return result if isinstance(result, Response) else JSONResponse(result)

        return Route(f"/api/{name}", answer, methods=["POST"])

    def _sign_in(self, _: str, answer: Answer) -> Response:
        session = ceremonies.finish_sign_in(self.site, answer)
        return self._with_cookie(session, int(self.site.sessions.lifetime.total_seconds()))

    def _sign_out(self, session: str, _: _Nothing) -> Response:
        self.site.sessions.take(session)
        return self._with_cookie("", 0)

    def _with_cookie(self, session: str, seconds: int) -> Response:
        response = JSONResponse({})
        # With "strict", a link in a chat message would arrive without it.
        response.set_cookie(
            self.cookie, session, seconds, secure=self.is_secure, httponly=True, samesite="lax"
        )
        return response


def _problem_page(failure: PageError) -> Response:
    view = "sign-in" if failure.status is HTTPStatus.UNAUTHORIZED else "problem"
    document = {"message": failure.message, "status": failure.status}
    return HTMLResponse(page.as_page(view, document), failure.status)


def _not_found(*_: object) -> Response:
    message = "There is no such page. Is the link complete?"
    return _problem_page(PageError(HTTPStatus.NOT_FOUND, message))


def application(site: Site) -> ASGIApp:
    app = Starlette(
        routes=_Routes(site).all(),
        exception_handlers={HTTPStatus.NOT_FOUND: _not_found},
        max_body_size=_LARGEST_BODY,
    )
    app.router.redirect_slashes = False
    return SameOrigin(app, site.origin)


def listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as cause:
        problem = f"Cannot listen on port {port} of {host}: {cause.strerror}."
        raise error(problem, "Stop what uses it, or choose another --port.") from cause


def run(site: Site, listener: socket.socket) -> None:
    config = uvicorn.Config(
        application(site),
        lifespan="off",
        ws="none",
        log_level="warning",
        proxy_headers=False,
        server_header=False,
    )
    uvicorn.Server(config).run([listener])
