"""A backup's format: gzipped JSON Lines, written and read as a stream.

A header comes first, then each table's heading (an object) and rows (arrays), and last the SHA-256 of all before.
"""

import gzip
import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from hashlib import sha256
from typing import IO, Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from trimtab_models.errors import InputError

SIGNATURE = b'{"format":"trimtab backup 1"}\n'
DAMAGED = "the backup is damaged or cut short, so nothing was restored"
DECODERS: dict[type, Callable[[str], object]] = {
    bytes: b64decode,
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
}


class Header(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", hide_input_in_errors=True)

    revision: str
    taken_at: AwareDatetime
    keys: dict[str, bytes] = Field(repr=False)
    """The files of the keys folder, by their paths within it."""


def write(out: IO[bytes], header: Header, records: Iterable[object]) -> str:
    """Gives the checksum."""
    digest = sha256()
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=out) as packed:

        def add(line: bytes) -> None:
            digest.update(line)
            packed.write(line)

        add(SIGNATURE)
        add(f"{header.model_dump_json()}\n".encode())
        encoder = json.JSONEncoder(separators=(",", ":"), default=_encode)
        for record in records:
            add(f"{encoder.encode(record)}\n".encode())
        packed.write(_ending(digest.hexdigest()))
    return digest.hexdigest()


def read(source: IO[bytes]) -> Iterator[bytes]:
    """The header's line and the records' lines. Trust none until the last has been read without an error."""
    digest = sha256(SIGNATURE)
    try:
        with gzip.GzipFile(fileobj=source, mode="rb") as packed:
            _require_signature(packed)
            held = packed.readline()
            for line in packed:
                digest.update(held)
                yield held
                held = line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{DAMAGED}: {error}") from None
    if held != _ending(digest.hexdigest()):
        raise InputError(f"{DAMAGED}: it does not match its checksum")


def _require_signature(packed: gzip.GzipFile) -> None:
    with suppress(gzip.BadGzipFile):
        if packed.read(len(SIGNATURE)) == SIGNATURE:
            return
    raise InputError("this is not a backup by this or an earlier release of Trimtab")


def _ending(checksum: str) -> bytes:
    return f'{{"sha256":"{checksum}"}}\n'.encode()


def _encode(value: Any) -> str:
    if isinstance(value, datetime):
        # SQLite keeps UTC without saying so, and Postgres answers in the session's zone.
        return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC).isoformat()
    return value.isoformat() if isinstance(value, date) else b64encode(value).decode()
