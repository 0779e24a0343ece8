"""Makes calls, repeats those that are safe to repeat, and reads the answers."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar
from uuid import uuid4

import httpx
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from trimtab.client.errors import ApiError, NoAnswerError
from trimtab_models.errors import InputError

Answer = TypeVar("Answer", bound=BaseModel)
Number = Decimal | int | float | str
File = str | os.PathLike[str] | tuple[str, bytes]
"""A path, or a name and its content."""

UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
PASSING = (502, 503, 504)
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 60


class Hints(TypedDict, total=False):
    """They settle how a file is read, where it could be read in several ways."""

    date_order: Literal["dmy", "mdy"] | None
    decimal: Literal["point", "comma"] | None
    price_column: str | None
    sheet: str | None


class Connection:
    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 120, retries: int = 4
    ) -> None:
        """By default TRIMTAB_URL, or else where `trimtab serve` listens, and TRIMTAB_TOKEN."""
        url = url or os.environ.get("TRIMTAB_URL") or "http://127.0.0.1:8000"
        token = (token or os.environ.get("TRIMTAB_TOKEN", "")).strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError("set TRIMTAB_TOKEN to your API token")
        try:
            base = httpx.URL(url)
        except (httpx.InvalidURL, UnicodeError):
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or (base.port or 0) > 65535:
            raise InputError("TRIMTAB_URL must look like https://trimtab.example.com")
        self.url, self.retries = url.rstrip("/"), retries
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=f"{self.url}/v1/", headers=headers, timeout=timeout)

    def close(self) -> None:
        self.http.close()

    def get(self, shape: type[Answer], path: str, /, **query: object) -> Answer:
        return _read(shape, self.download(path, **query))

    def download(self, path: str, /, **query: object) -> bytes:
        return self._send("GET", path, params=_given(query))

    def pages(self, shape: type[Answer], path: str, /, **query: object) -> Iterator[Answer]:
        """Every item of a list. A page is fetched when it is reached."""
        from trimtab.web import Page

        cursor = None
        while True:
            page = self.get(Page[shape], path, **query, cursor=cursor)  # type: ignore[valid-type]
            yield from page.items
            if (cursor := page.next) is None:
                return

    def post(self, shape: type[Answer], path: str, body: Mapping[str, object], key: str | None = None) -> Answer:
        """A call with a `key` is retried, so give one only where a repeat counts once."""
        return _read(shape, self._send("POST", path, key, "application/json", content=_json_of(body)))

    def upload(
        self, shape: type[Answer], path: str, files: Iterable[File], form: Mapping[str, object], key: str
    ) -> Answer:
        parts = [("files", x if isinstance(x, tuple) else (Path(x).name, Path(x).read_bytes())) for x in files]
        return _read(shape, self._send("POST", path, key, files=parts, data=to_jsonable_python(_given(form))))

    def _send(self, method: str, path: str, key: str | None = None, media: str | None = None, **parts: Any) -> bytes:
        headers = _given({"Idempotency-Key": key, "Content-Type": media})
        repeatable, arrived = method == "GET" or key is not None, False
        for attempt in count():
            last, pause = attempt >= self.retries, FIRST_PAUSE * 2**attempt
            try:
                answer = self.http.request(method, path, headers=headers, **parts)
            except UnicodeError:
                raise InputError("an argument is not valid text: check its encoding") from None
            except httpx.RequestError as error:
                arrived = arrived or not isinstance(error, UNSENT)
                if last or (arrived and not repeatable):
                    doubt = ". The call may have counted: look before you repeat it" * (arrived and method != "GET")
                    raise NoAnswerError(f"no answer from {self.url}: {error or type(error).__name__}{doubt}") from error
            else:
                if answer.is_success:
                    break
                if last or not (answer.status_code == 429 or (repeatable and answer.status_code in PASSING)):
                    raise _problem_of(answer)
                arrived = arrived or answer.status_code != 429
                if (asked := answer.headers.get("Retry-After", "")).isdecimal():
                    pause = int(asked)
            time.sleep(min(pause, LONGEST_PAUSE))
        return answer.content


@dataclass(frozen=True)
class Part:
    """The calls about one kind of thing."""

    api: Connection


def at(folder: str, key: str, *rest: str) -> str:
    """A path in which the id is one segment, so that no id can lead to another call."""
    if not re.fullmatch(r"[\w-]+", key):
        raise InputError(f"{key!r:.80} is not an id")
    return "/".join((folder, key, *rest))


def once(key: str | None) -> str:
    """The caller's Idempotency-Key, or one for this call and its retries."""
    if key is not None and not re.fullmatch(r"[!-~]{1,200}", key):
        raise InputError("a key has up to 200 ASCII characters, and no spaces")
    return key or uuid4().hex


def _given(values: Mapping[str, object]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _json_of(body: Mapping[str, object]) -> str:
    """Decimals go as strings, and so keep every digit."""
    return json.dumps(body, default=to_jsonable_python, ensure_ascii=False)


def _read(shape: type[Answer], content: bytes) -> Answer:
    """Fields that a later release has added are left out."""
    try:
        return shape.model_validate_json(content, extra="ignore")
    except ValidationError as error:
        raise NoAnswerError("the answer is not one that this release of Trimtab gives: check TRIMTAB_URL") from error


def _problem_of(answer: httpx.Response) -> ApiError:
    if answer.headers.get("Content-Type") != "application/problem+json":
        return ApiError(answer.status_code, f"{answer.reason_phrase}, from something other than Trimtab's API")
    problem = json.loads(answer.content)
    return ApiError(answer.status_code, problem.get("detail", answer.reason_phrase), problem.get("request_id"))
