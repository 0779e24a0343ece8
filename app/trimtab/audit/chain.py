"""The log's format: one JSON object a line, each holding its own hash and the one before it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

GENESIS = "0" * 64
SEAL = ',"hash":"{}"}}'
SEAL_LENGTH = len(SEAL.format(GENESIS))


@dataclass(frozen=True)
class Verification:
    events: int
    """How many were found sound, from the first on."""
    head: str
    """The hash of the last of them."""
    fault: str | None = None
    """What is wrong with the next."""


def seal(event: dict[str, Any]) -> tuple[str, str]:
    """The event's line and hash. The hash is the SHA-256 of the line's own text without its last member."""
    text = json.dumps(event, separators=(",", ":"), allow_nan=False)
    digest = sha256(text.encode()).hexdigest()
    return text[:-1] + SEAL.format(digest), digest


def verify(entries: Iterable[tuple[str, dict[str, Any]]]) -> Verification:
    """Walk lines from the first. Each comes with any members that it is known to need."""
    count, head = 0, GENESIS
    for line, indexed in entries:
        digest = sha256(f"{line[:-SEAL_LENGTH]}}}".encode()).hexdigest()
        if not line.endswith(SEAL.format(digest)):
            return Verification(count, head, "its content does not match its hash")
        try:
            event = json.loads(line)
        except ValueError:
            return Verification(count, head, "it is not JSON")
        if event.get("seq") != count + 1:
            return Verification(
                count, head, f"it is missing or out of place, and entry {event.get('seq')} stands there"
            )
        if event.get("previous") != head:
            return Verification(count, head, "it does not follow from the entry before it")
        if any(event.get(name) != value for name, value in indexed.items()):
            return Verification(count, head, "its index columns differ from its content")
        count, head = count + 1, digest
    return Verification(count, head)
