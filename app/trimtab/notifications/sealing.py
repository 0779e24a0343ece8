"""Seals webhooks' secrets under a key that is a file, so that reading the database is not enough to forge a message."""

from cryptography.fernet import Fernet, InvalidToken

from trimtab.audit.keys import create_once
from trimtab.errors import UnavailableError
from trimtab.settings import Settings

REMEDY = "Copy the keys folder from another replica or a backup"


def sealer(settings: Settings) -> Fernet:
    """A server calls it as it starts, so that a copy of its keys folder is whole."""
    path = settings.keys_folder / "webhooks.key"
    try:
        if not path.exists():
            create_once(path, Fernet.generate_key())
        return Fernet(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UnavailableError(f"the key {path} cannot be used: {error}. {REMEDY}") from None


def seal(settings: Settings, secret: str) -> str:
    return sealer(settings).encrypt(secret.encode()).decode()


def unseal(settings: Settings, sealed: str) -> str:
    try:
        return sealer(settings).decrypt(sealed).decode()
    except InvalidToken:
        raise UnavailableError(
            f"its secret was sealed under another webhooks.key. {REMEDY}, or remove the webhook and add it again"
        ) from None
