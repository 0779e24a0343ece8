"""Changes to accounts take turns, so that none slips between another's check and its commit."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from trimtab.audit import service as audit
from trimtab.auth.tables import User
from trimtab.db import Database, fetch, take_turn
from trimtab.errors import UnauthenticatedError


def lock(session: Session, name: str) -> User:
    take_turn(session, "users")
    return fetch(session, User, name, lock=True)


def lock_unchanged(session: Session, user: User) -> User:
    """A request that was let in just before a reset must not leave a new secret behind it."""
    now = lock(session, user.name)
    if not now.active or (now.password_hash, now.own_roles) != (user.password_hash, user.own_roles):
        raise UnauthenticatedError("the account has just changed: sign in again")
    return now


@contextmanager
def changing(database: Database, user: User, tried: str, about: str) -> Iterator[Session]:
    """The transaction in which a user changes an account. A refusal is logged."""
    with audit.attempt(database, user.name, "user.refused", user.name, tried=tried, about=about[:200]) as session:
        lock_unchanged(session, user)
        yield session
