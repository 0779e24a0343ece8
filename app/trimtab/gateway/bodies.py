"""Refuses bodies that are too large or too deep. Starlette's own limit answers in plain text, and ignores the type."""

import json
import re
from collections import Counter
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trimtab import problems
from trimtab.auth.service import authenticate
from trimtab.db import Database
from trimtab.gateway.callers import credential_of

ORDINARY_MEGABYTES = 4
DEEPEST = 32
TOO_DEEP = f"the JSON is nested more than {DEEPEST} deep"
HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
"""JSON can spell it, and no database can store it."""


class BodyLimit:
    """It acts as the route reads the body, so that a page can show the refusal as a page."""

    def __init__(self, app: ASGIApp, database: Database, upload_megabytes: float) -> None:
        self.app, self.database, self.upload_megabytes = app, database, upload_megabytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        megabytes = self.upload_megabytes if kind == "multipart/form-data" else ORDINARY_MEGABYTES
        declared, received, known = int(headers.get("content-length", 0)), 0, False
        text = bytearray()

        async def checked() -> Message:
            nonlocal received, known
            message = await receive()
            received += len(message.get("body", b""))
            if (size := max(declared, received) / 1e6) > megabytes:
                raise HTTPException(413, f"the request is larger than {megabytes:g} MB")
            if size > ORDINARY_MEGABYTES and not known:
                await self._require_user(scope)
                known = True
            if kind.endswith("json") and message["type"] == "http.request":
                text.extend(message.get("body", b""))
                if not message.get("more_body"):
                    check_json(text)
            return message

        return await self.app(scope, checked, send)

    async def _require_user(self, scope: Scope) -> None:
        """A route reads the whole body before it asks who is calling, which would let strangers fill the disk."""
        try:
            await run_in_threadpool(authenticate, self.database, *credential_of(scope))
        except problems.EXPECTED as error:
            # FastAPI takes any other kind of error for a malformed body.
            problem = problems.problem_of(error)
            raise HTTPException(problem.status, problem.detail) from error


def check_json(text: bytearray) -> None:
    """Malformed JSON passes: the route says where it goes wrong."""
    try:
        _check_part(json.loads(text, object_pairs_hook=_without_repeats), ())
    except RecursionError:
        raise HTTPException(422, TOO_DEEP) from None
    except ValueError:
        return


def _check_part(part: Any, place: tuple[str | int, ...]) -> None:
    if isinstance(part, str) and HALF_A_CHARACTER.search(part):
        where = ".".join(map(str, place)) or "the JSON"
        raise HTTPException(422, f"{where:.200} holds half of a surrogate pair, which is no character")
    if isinstance(part, dict | list):
        if len(place) >= DEEPEST:
            raise HTTPException(422, TOO_DEEP)
        for key, value in part.items() if isinstance(part, dict) else enumerate(part):
            _check_part(key, place)
            _check_part(value, (*place, key))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two quantities for one symbol, a parser would silently keep the last."""
    if len(dict(pairs)) < len(pairs):
        ((twice, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise HTTPException(422, f"the JSON gives {twice!r:.80} twice in one object")
    return dict(pairs)
