"""Sends Standard Webhooks, and only where the operator allows."""

import asyncio
import ssl
from datetime import UTC, datetime
from urllib.parse import unquote

import httpx
from pydantic import HttpUrl
from standardwebhooks.webhooks import Webhook

from trimtab.notifications.schemas import Notice
from trimtab.settings import Settings
from trimtab_models.errors import InputError


def require_allowed(settings: Settings, url: HttpUrl) -> None:
    """The URL is in normal form, and that form is what is stored and called, so no parser reads it another way."""
    if url.username or url.password or url.fragment is not None:
        raise InputError("a webhook's URL holds no user name, password or fragment")
    # A server that decodes the path could be led out of the allowed folder.
    if any(part in unquote(url.path or "") for part in ("..", "%", "\\")):
        raise InputError("a webhook's path holds no '..', and no encoded backslash or percent sign")
    for target in settings.webhook_targets:
        if origin_of(url) == origin_of(target) and f"{url.path}/".startswith(f"{(target.path or '').rstrip('/')}/"):
            return
    raise InputError(f"the operator has not allowed this URL at {origin_of(url)}, in TRIMTAB_WEBHOOK_TARGETS")


def origin_of(url: HttpUrl) -> str:
    """All of a URL that may be logged: its path and query often hold a secret."""
    return f"{url.scheme}://{url.host}:{url.port}"


def send(settings: Settings, *, url: str, secret: str, message_id: str, notice: Notice) -> None:
    require_allowed(settings, HttpUrl(url))
    body, now = notice.model_dump_json(), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "user-agent": "Trimtab",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body),
    }
    request = httpx.Request("POST", url, headers=headers, content=body)
    status = asyncio.run(asyncio.wait_for(_status_of(request), settings.delivery_timeout_seconds))
    if not httpx.codes.is_success(status):
        raise ConnectionError(f"it answered {status}{', and redirects are not followed' * (status // 100 == 3)}")


async def _status_of(request: httpx.Request) -> int:
    """A bare transport follows no redirect, takes no proxy from the environment, logs no URL and reads no body.

    It is asynchronous because only then can the whole exchange have one deadline, however slowly bytes trickle in.
    """
    async with httpx.AsyncHTTPTransport(verify=ssl.create_default_context()) as transport:
        return (await transport.handle_async_request(request)).status_code
