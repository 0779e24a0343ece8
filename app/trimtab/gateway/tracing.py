"""Gives each request an id, a log line and a place in the metrics. A bug ends here, as a 500 that quotes the id."""

import logging
import re
import time
from http import HTTPMethod
from uuid import uuid4

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bound_contextvars

from trimtab import problems
from trimtab.gateway.callers import address_of, user_of
from trimtab.metrics.traffic import Traffic

log = logging.getLogger(__name__)

HEADER = "X-Request-ID"
PROXYS_ID = re.compile(r"[A-Za-z0-9-]{8,64}")


class Tracing:
    def __init__(self, app: ASGIApp, traffic: Traffic) -> None:
        self.app, self.traffic = app, traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = Headers(scope=scope).get(HEADER, "")
        request_id, status, start = given if PROXYS_ID.fullmatch(given) else uuid4().hex, 0, time.perf_counter()

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)[HEADER] = request_id
            await send(message)

        with bound_contextvars(request_id=request_id):
            try:
                await self.app(scope, receive, marked)
            except Exception as error:
                log.exception("the request failed")
                if status:
                    # Too late for a 500. Breaking the connection keeps half a download from passing for a whole one.
                    raise
                await problems.response_to(error)(scope, receive, marked)
            finally:
                self._record(scope, status, time.perf_counter() - start)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from a closed set, or callers could make series without end.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        route = getattr(scope.get("route"), "path", "unmatched")
        self.traffic.observe(method, route, status, seconds)
        # No query, header or body: they carry sign-in codes, tokens and passwords.
        what = {"method": method, "route": route, "path": scope["path"][:200], "status": status}
        who = {"user": user_of(scope), "client": address_of(scope)}
        with bound_contextvars(**what, **who, milliseconds=round(1000 * seconds, 1)):
            log.info("request")
