"""The log's format: one JSON object a line, each holding its own hash and the one before it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any

GENESIS = "0" * 64
SEAL = ',"hash":"{}"}}'
SEAL_LENGTH = len(SEAL.format(GENESIS))

BLOCK = 1024
"""A database indexes times by blocks of so many entries."""
Indexed = tuple[int, int, datetime, str, str, str, str]
"""What a database's row repeats of its line: seq, block, time, actor, action, subject and hash."""
Entry = tuple[str, Indexed | None]


@dataclass(frozen=True)
class Verification:
    events: int = 0
    """How many follow from each other, from the first on."""
    head: str = GENESIS
    """The hash of the last of them."""
    fault: str | None = None
    """What is wrong with the next."""


START = Verification()


def seal(event: dict[str, Any]) -> tuple[str, str]:
    """The event's line and hash. The hash is the SHA-256 of the line's own text without its last member."""
    text = json.dumps(event, separators=(",", ":"), allow_nan=False)
    digest = sha256(text.encode()).hexdigest()
    return text[:-1] + SEAL.format(digest), digest


def hash_of(line: str) -> str | None:
    """None if it is not the hash that the line states."""
    digest = sha256(f"{line[:-SEAL_LENGTH]}}}".encode(errors="replace")).hexdigest()
    return digest if line.endswith(SEAL.format(digest)) else None


def verify(
    entries: Iterable[Entry], attested: Mapping[int, set[str]] | None = None, after: Verification = START
) -> Verification:
    """Walk the entries that follow `after`. `attested` has the hashes that checkpoints give to some of them."""
    count, head, attested = after.events, after.head, attested or {}
    for line, indexed in entries:
        if (digest := hash_of(line)) is None:
            return Verification(count, head, "its content does not match its hash")
        if fault := _fault(line, indexed, count + 1, head):
            return Verification(count, head, fault)
        if count + 1 in attested and attested[count + 1] != {digest}:
            cause = "it or an earlier entry was rewritten" if count else "the log was rewritten, or is another log"
            return Verification(count, head, f"it differs from the checkpoint, so {cause}")
        count, head = count + 1, digest
    if (size := max(attested, default=0)) > count:
        return Verification(count, head, f"it is missing: the log was cut short of a checkpoint's {size} entries")
    return Verification(count, head)


def _fault(line: str, indexed: Indexed | None, seq: int, previous: str) -> str | None:
    try:
        event = json.loads(line)
        time = datetime.fromisoformat(event["time"])
        stated = (event["seq"], seq // BLOCK, time, event["actor"], event["action"], event["subject"], event["hash"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return "it is not an entry of a log"
    if event["seq"] != seq:
        return f"it is missing or out of place, and entry {event['seq']!r:.20} stands there"
    if event.get("previous") != previous:
        return "it does not follow from the entry before it"
    if indexed and indexed != stated:
        return "its index columns differ from its content"
    return None
