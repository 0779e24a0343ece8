"""The signing key. It is a file, so that whoever can rewrite the database still cannot sign for it."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.audit import service as audit
from trimtab.audit.checkpoints import PublicKey
from trimtab.audit.schemas import EventView
from trimtab.audit.tables import Event
from trimtab.db import Database, take_turn
from trimtab.errors import UnavailableError
from trimtab.settings import Settings

KEY_SET = "log.key_set"
REMEDY = "Copy the keys folder from another replica or a backup, or if the key is lost run: trimtab audit new-key"


def signing_key(session: Session, settings: Settings) -> Ed25519PrivateKey:
    """This host's key, if it is the one that the log names. It is made only while the log names none."""
    path, named = settings.signing_key_file, named_key(session)
    try:
        if not (named or path.exists()):
            _create(path)
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except OSError as error:
        raise UnavailableError(f"the log's signing key {path} cannot be used: {error.strerror}. {REMEDY}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UnavailableError(f"{path} is not an Ed25519 private key in PEM. {REMEDY}")
    if named and (own := PublicKey.of(key.public_key())) != named:
        raise UnavailableError(f"the log is signed with key {named.id}, but {path} is key {own.id}. {REMEDY}")
    return key


def named_key(session: Session) -> PublicKey | None:
    line = session.scalar(select(Event.line).filter_by(action=KEY_SET).order_by(Event.seq.desc()).limit(1))
    return PublicKey.model_validate(EventView.model_validate_json(line).data["key"]) if line else None


def adopt(database: Database, settings: Settings) -> None:
    """Name this host's key in the log if it names none, and refuse any other. A server does so before it serves."""
    with database.write() as session:
        take_turn(session, "signing key")
        key = PublicKey.of(signing_key(session, settings).public_key())
        if not named_key(session):
            audit.record(session, audit.SYSTEM, KEY_SET, "log", key=key)


def replace(database: Database, settings: Settings, *, actor: str, reason: str) -> PublicKey:
    """Sign with a new key from now on. Earlier checkpoints still verify, with the earlier public key."""
    path = settings.signing_key_file
    staged = path.with_suffix(".new")
    with database.write() as session:
        take_turn(session, "signing key")
        staged.unlink(missing_ok=True)
        key = PublicKey.of(_create(staged).public_key())
        audit.record(session, actor, KEY_SET, "log", key=key, replaces=named_key(session), reason=reason)
    staged.replace(path)
    return key


def create_once(path: Path, content: bytes) -> None:
    """A link appears whole and never replaces a file, so processes that race all end up reading one key."""
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, prefix=".", buffering=0) as draft, suppress(FileExistsError):
        draft.write(content)
        os.fsync(draft.fileno())
        os.link(draft.name, path)


def _create(path: Path) -> Ed25519PrivateKey:
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    create_once(path, pem)
    return key
