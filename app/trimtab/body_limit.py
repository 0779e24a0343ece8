"""Refuses oversized requests. Starlette's own limit answers in plain text, not with problem details."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_JSON_MEGABYTES = 4


class BodyLimit:
    def __init__(self, app: ASGIApp, upload_megabytes: float) -> None:
        self.app, self.upload_megabytes = app, upload_megabytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        megabytes = self.upload_megabytes if scope["path"].startswith("/v1/datasets") else LARGEST_JSON_MEGABYTES
        declared, received = int(Headers(scope=scope).get("content-length", 0)), 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if max(declared, received) > megabytes * 1e6:
                raise HTTPException(413, f"the request is larger than {megabytes:g} MB")
            return message

        return await self.app(scope, counted, send)
