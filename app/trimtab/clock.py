"""The service's one source of time, and of the ids that sort by it."""

import secrets
import time
from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def new_id(prefix: str) -> str:
    """Later ids sort later, so an id is also a list's cursor."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(4)}"
