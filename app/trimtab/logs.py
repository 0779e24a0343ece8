"""The process's own log: a JSON object to a line, on stderr, with secrets taken out."""

import logging
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import structlog
from pydantic import BaseModel, Secret, SecretStr
from structlog.typing import EventDict, Processor

HIDDEN = "[hidden]"
SHORTEST_SECRET = 8
"""Hiding a shorter one wherever its letters occur would garble the log, and give it away."""
URL_PASSWORD = r"://[^\s:/@]*:(?P<password>[^\s@]+)(?=@)"
SHAPES = re.compile(
    r"(?P<kept>://[^\s:/@]*:(?=[^\s@]+@)|\bBearer\s|[?&](?:code|state|token|password|client_secret)=)[^\s@&'\"]+"
    r"|\btrimtab_\w{32,}|\bwhsec_[\w+/=]+|\beyJ[\w-]+\.[\w-]+\.[\w-]*"
)
"""A URL's password, a bearer token, a query's secret; Trimtab's tokens and cookies, a webhook's key, a JWT."""
QUIET = ("alembic", "httpx", "uvicorn.access")
"""The last two would write whole URLs. The gateway logs each request without its query."""


def configure(settings: BaseModel) -> None:
    """Call it once in each process that serves or works. Libraries' lines, warnings and crashes go the same way."""
    handler = logging.StreamHandler(sys.__stderr__)
    steps: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        structlog.processors.format_exc_info,
        Redaction(settings),
        structlog.processors.JSONRenderer(),
    ]
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=steps))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    for name in QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.captureWarnings(True)
    sys.excepthook = _crashed
    threading.excepthook = lambda crash: _crashed(crash.exc_type, crash.exc_value, crash.exc_traceback)


class Redaction:
    """A second line of defence: no line is meant to hold a secret, but a library's error may quote one."""

    def __init__(self, settings: BaseModel) -> None:
        forms = {form for secret in _secrets(settings) for form in (secret, quote(secret, safe=""), unquote(secret))}
        self.secrets = sorted((form for form in forms if len(form) >= SHORTEST_SECRET), key=len, reverse=True)

    def __call__(self, _: object, __: str, line: EventDict) -> EventDict:
        return {name: self._hide(value) if isinstance(value, str) else value for name, value in line.items()}

    def _hide(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, HIDDEN)
        return SHAPES.sub(rf"\g<kept>{HIDDEN}", text)


def _secrets(setting: object, name: str = "") -> Iterator[str]:
    """Each value of a secret type with any password in it, and the content of each password's or secret's file."""
    if isinstance(setting, Secret | SecretStr):
        yield (value := str(setting.get_secret_value()))
        yield from re.findall(URL_PASSWORD, value)
    elif isinstance(setting, Path) and name.endswith(("password_file", "secret_file")):
        yield setting.read_text().strip()
    elif isinstance(setting, BaseModel | Mapping):
        for key, inner in dict(setting).items():
            yield from _secrets(inner, key)
    elif isinstance(setting, list | tuple):
        for inner in setting:
            yield from _secrets(inner)


def _crashed(*error: Any) -> None:
    logging.getLogger(__name__).critical("an error was not handled", exc_info=error)
