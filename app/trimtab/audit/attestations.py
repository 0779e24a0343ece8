"""Reads what an auditor has kept outside the database: checkpoints, and the receipts and webhooks that carry them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from pydantic import ValidationError

from trimtab.audit import chain
from trimtab.audit.checkpoints import Checkpoint, PublicKey, Receipt
from trimtab_models.errors import InputError, describe_invalid


def attested(files: Sequence[Path], key_files: Sequence[Path]) -> dict[int, set[str]]:
    """The hashes that these files give to entries of the log. Each checkpoint must be signed by one of the keys."""
    keys = [_public_key(file) for file in key_files]
    hashes: dict[int, set[str]] = defaultdict(set)
    for file in files:
        for checkpoint, lines in _read(file):
            if not any(map(checkpoint.is_signed_by, keys)):
                given = ", ".join(PublicKey.of(key).id for key in keys)
                raise InputError(
                    f"{file}: its signature does not hold for key {given}. It names key {checkpoint.key_id!r:.20}"
                )
            hashes[1].add(checkpoint.log_id)
            hashes[checkpoint.size].add(checkpoint.head)
            for line in lines:
                seq, digest = _place_of(file, line)
                hashes[seq].add(digest)
            if lines and _place_of(file, lines[-1]) != (checkpoint.size, checkpoint.head):
                raise InputError(f"{file}: its last line is not the one that was signed")
    return dict(hashes)


def _read(file: Path) -> list[tuple[Checkpoint, list[str]]]:
    try:
        found = list(_within(json.loads(file.read_bytes())))
    except ValidationError as error:
        raise InputError(f"{file}: {describe_invalid(error.errors())}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{file} is not JSON") from None
    if not found:
        raise InputError(f"{file} holds no signed checkpoint")
    return found


def _within(value: Any) -> Iterator[tuple[Checkpoint, list[str]]]:
    """At any depth, so that an answer or a webhook's body can be kept just as it came."""
    if isinstance(value, dict) and value.keys() >= {"lines", "checkpoint"}:
        if (receipt := Receipt.model_validate(value)).checkpoint:
            yield receipt.checkpoint, receipt.lines
    elif isinstance(value, dict) and "log_id" in value:
        yield Checkpoint.model_validate(value), []
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _within(member)


def _place_of(file: Path, line: str) -> tuple[int, str]:
    seq, digest = line.removeprefix('{"seq":').partition(",")[0], chain.hash_of(line)
    if not (digest and seq.isdecimal() and len(seq) < 19):
        raise InputError(f"{file}: one of its lines was changed")
    return int(seq), digest


def _public_key(file: Path) -> Ed25519PublicKey:
    """From PEM, or from the JSON that the API and `trimtab audit key` give."""
    content = file.read_bytes()
    try:
        key = load_pem_public_key(content if b"{" not in content else PublicKey(**json.loads(content)).pem.encode())
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{file} is not an Ed25519 public key, in PEM or as GET /v1/audit/key gives it")
    return key
