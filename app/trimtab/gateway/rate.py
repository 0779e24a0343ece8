"""Limits each caller's requests in a minute. Each API process counts for itself, so that none depends on Redis."""

import math
import time
from hashlib import sha256

from cachetools import LRUCache
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trimtab import problems
from trimtab.gateway.callers import address_of, credential_of, user_of

PROBES = ("/healthz", "/readyz")


class RateLimit:
    """A credential counts against its address until a route has accepted it, and from then on against its user.

    So neither made-up tokens nor further real ones buy more requests, and strangers cannot use up a user's.
    """

    def __init__(self, app: ASGIApp, per_minute: int) -> None:
        self.app, self.limit = app, RateLimitItemPerMinute(per_minute)
        self.counts = FixedWindowRateLimiter(MemoryStorage())
        self.users: LRUCache[bytes, str] = LRUCache(100_000)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            return await self.app(scope, receive, send)
        digest = sha256(credential_of(scope)[0].encode()).digest()
        caller = ("user", self.users[digest]) if digest in self.users else ("address", address_of(scope))
        if not self.counts.hit(self.limit, *caller):
            wait = max(1, math.ceil(self.counts.get_window_stats(self.limit, *caller).reset_time - time.time()))
            cause = f"more than {self.limit.amount:,} requests in a minute from this {caller[0]}: wait {wait} s"
            refusal = HTTPException(429, cause, {"Retry-After": str(wait)})
            return await problems.response_to(refusal)(scope, receive, send)

        async def noting(message: Message) -> None:
            if message["type"] == "http.response.start":
                if user := user_of(scope):
                    self.users[digest] = user
                elif message["status"] == 401:
                    self.users.pop(digest, None)
            await send(message)

        return await self.app(scope, receive, noting)
